// Calls to the server. XMLHttpRequest, because fetch cannot report an upload's progress.

import { byId } from "./dom.js";

const POLL_MS = 200;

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

function send(method, path, { body, signal, onUpload, type = "json" }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    request.open(method, `v1/${path}`);
    request.responseType = type;
    if (token) request.setRequestHeader("Authorization", `Bearer ${token}`);
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new ApiError("The server cannot be reached.", 0));
    request.onabort = () => reject(signal?.reason);
    request.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    request.send(body);
  });
}

export async function call(method, path, options = {}) {
  for (;;) {
    const { status, response } = await send(method, path, options);
    if (status < 300) return response;
    if (status !== 401) {
      throw new ApiError(response?.error ?? `The server answered with status ${status}.`, status);
    }
    await askForToken();
  }
}

export function forget(video) {
  call("DELETE", `videos/${video.id}`).catch(() => {}); // It may have been evicted already.
}

/** Uploads a clip or a .npy, and waits until it can be asked about. */
export async function upload(file, signal, onProgress) {
  const route = /\.npy$/i.test(file.name) ? "features" : "videos";
  const onUpload = (fraction) => onProgress("Uploading", fraction);
  onUpload(0);
  let video = await call("POST", `${route}?wait=false`, { body: file, signal, onUpload });
  signal.addEventListener("abort", () => forget(video));
  while (video.state !== "ready") {
    if (video.error) throw new ApiError(video.error, 400);
    if (video.state === "waiting") onProgress("Waiting for its turn");
    else onProgress("Extracting features", video.progress);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    video = await call("GET", `videos/${video.id}`, { signal });
  }
  return video;
}
