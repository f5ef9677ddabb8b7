// Calls to the server. XMLHttpRequest, because fetch cannot report an upload's progress.

import { byId } from "./dom.js";

const POLL_MS = 200;
const PATIENCE_MS = 20_000; // For a call that takes the server no work. The others can be cancelled.

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

let token = sessionStorage.getItem("token") ?? "";
let unlocking = null;

function askForToken() {
  unlocking ??= new Promise((resolve) => {
    const dialog = byId("unlock");
    byId("unlock-error").hidden = !token;
    dialog.onclose = () => {
      token = byId("token").value.trim().replace(/[^!-~]/g, "?");
      byId("token").value = "";
      sessionStorage.setItem("token", token);
      unlocking = null;
      resolve();
    };
    dialog.showModal();
  });
  return unlocking;
}

function send(method, path, { body, signal, isQuick, onUpload, onText, type = "text" }) {
  let timer;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    const giveUp = () => {
      reject(new ApiError("The server is not answering.", 0));
      abort();
    };
    request.open(method, `v1/${path}`);
    request.responseType = type;
    if (token) request.setRequestHeader("Authorization", `Bearer ${token}`);
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onprogress = () => request.status === 200 && onText?.(request.response);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new ApiError("The server cannot be reached.", 0));
    request.onabort = () => reject(signal?.reason);
    request.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    if (isQuick) timer = setTimeout(giveUp, PATIENCE_MS);
    request.send(body);
  }).finally(() => clearTimeout(timer));
}

async function reason({ status, response }) {
  try {
    const { error } = JSON.parse(response instanceof Blob ? await response.text() : response);
    return error.message ?? error;
  } catch {
    return `The server answered with status ${status}.`; // A proxy's page, perhaps.
  }
}

async function exchange(method, path, options) {
  for (;;) {
    const request = await send(method, path, options);
    if (request.status < 300) return request.response;
    if (request.status !== 401) throw new ApiError(await reason(request), request.status);
    await askForToken();
  }
}

export async function get(path, signal, isQuick = true) {
  return JSON.parse(await exchange("GET", path, { signal, isQuick }));
}

export const download = (path, signal) => exchange("GET", path, { signal, type: "blob" });

export function forget(video) {
  exchange("DELETE", `videos/${video.id}`, {}).catch(() => {}); // It may have been evicted already.
}

/** A request whose file cannot be read fails just as one whose server is down. */
async function checkReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
    if (!file.size) await file.arrayBuffer();
  } catch {
    throw new Error("The file has been moved, renamed or changed. Choose it again.");
  }
}

/** Uploads a clip or a .npy, and waits until it can be asked about. */
export async function upload(file, signal, onProgress) {
  const route = /\.npy$/i.test(file.name) ? "features?wait=false" : "videos?wait=false&keep=true";
  const onUpload = (fraction) => onProgress("Uploading", fraction);
  let video;
  onUpload(0);
  try {
    video = JSON.parse(await exchange("POST", route, { body: file, signal, onUpload }));
    while (video.state !== "ready") {
      if (video.error) throw new ApiError(video.error, 400);
      if (video.state === "waiting") onProgress("Waiting for its turn");
      else onProgress("Reading the video", video.progress);
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      video = await get(`videos/${video.id}`, signal);
    }
    return video;
  } catch (error) {
    if (video) forget(video);
    else if (!signal.aborted) await checkReadable(file);
    throw error;
  }
}

/** Streams an answer into `onPiece`, and gives its last chunk, which has the evidence. */
export async function chat(request, signal, onPiece) {
  let read = 0;
  let last;
  const onText = (text) => {
    for (let end; (end = text.indexOf("\n\n", read)) >= 0; read = end + 2) {
      const data = text.slice(read + "data: ".length, end);
      if (data === "[DONE]") continue;
      last = JSON.parse(data);
      const piece = last.choices?.[0].delta.content;
      if (piece) onPiece(piece);
    }
  };
  const body = JSON.stringify({ ...request, stream: true });
  onText(await exchange("POST", "chat/completions", { body, signal, onText }));
  if (last?.error) throw new ApiError(last.error.message, 0);
  if (!last?.choices[0].finish_reason) throw new ApiError("The answer was cut off.", 0);
  return last;
}
