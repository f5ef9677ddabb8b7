// Opens a clip, and keeps it and its conversation for the life of the tab.

import { download, forget, get, upload } from "./api.js";
import { converse } from "./conversation.js";
import { byId, chip, say } from "./dom.js";
import { backWith, cover, show } from "./player.js";

const UNITS = [[3600, "hours"], [60, "minutes"]];

let server = null; // What /v1/info says.
let opening = new AbortController(); // Aborted by Cancel, and when another clip is opened.
// { file, name, key, sample, video, turns, knowsAnyVideo }. A reload may lose the file.
let clip = null;

const size = (bytes) => (bytes < 1e9 ? `${bytes / 1e6} MB` : `${bytes / 1e9} GB`);

function showProgress(stage, fraction) {
  byId("progress").hidden = !stage;
  byId("stage").textContent = stage ?? "";
  if (fraction === undefined) byId("bar").removeAttribute("value");
  else byId("bar").value = fraction;
}

/** Runs one job under the progress bar, in place of any other. */
async function track(job) {
  opening.abort();
  const mine = (opening = new AbortController());
  say("clip-error");
  showProgress("Opening");
  try {
    await job(mine.signal);
  } finally {
    if (mine === opening) showProgress(null);
  }
}

function save() {
  try {
    sessionStorage.setItem("clip", JSON.stringify({ ...clip, file: null }));
  } catch {
    say("chat-error", "The browser has no room for this conversation, so a reload would lose some.");
  }
}

function takeUp(next) {
  clip = next;
  byId("name").textContent = byId("name").title = clip.name;
  converse({ clip, resend, onChange: save });
}

async function sampleFile(sample, signal) {
  return new File([await download(`samples/${sample.clip}`, signal)], `${sample.name}.mp4`);
}

async function resend(stopped) {
  if (!clip.file) throw new Error(`The server no longer has ${clip.name}. Choose it again to go on.`);
  await track(async (cancelled) => {
    const signal = AbortSignal.any([stopped, cancelled]);
    clip.video = await upload(clip.file, signal, showProgress).catch((error) => {
      throw signal.aborted ? new Error("The upload was cancelled.") : error;
    });
    save();
  });
}

/** The open clip stays until the new one is ready. The same one again keeps its conversation. */
function open(file, sample = null) {
  return track(async (signal) => {
    try {
      await describeServer(signal);
      file ??= await sampleFile(sample, signal);
      if (file.size > server.limits.upload_bytes) {
        throw new Error(`The file is over the limit of ${size(server.limits.upload_bytes)}.`);
      }
      if (!clip) show(file, sample?.opens_at);
      const video = await upload(file, signal, showProgress);
      const key = sample?.name ?? `${file.size} ${file.lastModified}`; // It outlasts a renaming.
      const turns = key === clip?.key ? clip.turns : [];
      if (clip) forget(clip.video);
      show(file, sample?.opens_at);
      backWith(video);
      takeUp({ file, name: file.name, key, sample, video, turns, knowsAnyVideo: !server.problem });
      save();
      // On a phone, the keyboard would cover the clip.
      if (matchMedia("(pointer: fine)").matches) byId("question").focus({ preventScroll: true });
    } catch (error) {
      if (!clip && signal === opening.signal) show(null);
      if (!signal.aborted) say("clip-error", file ? `${file.name}: ${error.message}` : error.message);
    }
  });
}

/** After a reload the browser has let go of the file, so the server gives it back. */
function restore(saved) {
  takeUp(saved);
  if (saved.sample) return open(null, saved.sample);
  if (/\.npy$/i.test(saved.name)) return cover("Features have no pictures to show.");
  return track(async (signal) => {
    cover(`Getting ${saved.name} back from the server…`);
    try {
      saved.file = new File([await download(`videos/${saved.video.id}/clip`, signal)], saved.name);
      show(saved.file);
      backWith(saved.video);
    } catch (error) {
      const cause = error.status === 404 ? "The server no longer has it. " : "";
      if (clip === saved) cover(`${cause}Choose ${saved.name} again to see it.`);
    }
  });
}

/** It is tried again until it has once succeeded. */
async function describeServer(signal) {
  if (server) return;
  const info = await get("info", signal);
  const samples = info.takes_clips ? await get("samples", signal) : [];
  const { about, streams, limits, takes_clips, reads_caption } = (server = info);
  byId("unreached").hidden = true;
  say("model", about);
  byId("caption").hidden = !reads_caption;
  if (takes_clips) {
    const seconds = limits.clip_seconds;
    const [unit, name] = UNITS.find(([unit]) => seconds > unit && seconds % unit === 0) ?? [1, "s"];
    const length = `${seconds / unit} ${name}`;
    say("drop-hint", `MP4, MOV, WebM and more, up to ${length} and ${size(limits.upload_bytes)}`);
    if (samples.length) say("drop-title", "Pick a sample below, or drop a video like them here");
  } else {
    say("drop-title", "Drop a .npy of features here, or choose one");
    say("drop-hint", `The server has no extractor for this model, which reads ${streams[0].name}.`);
  }
  const isOpen = (sample) => clip?.file && clip.key === sample.name;
  const choose = (sample) => (isOpen(sample) ? opening.abort() : open(null, sample));
  byId("samples").replaceChildren(...samples.map((each) => chip(each.name, () => choose(each))));
}

function connect() {
  byId("unreached").hidden = true;
  describeServer().catch((error) => {
    say("unreached-reason", error.message);
    byId("unreached").hidden = Boolean(server);
  });
}

byId("retry").onclick = connect;
byId("cancel").onclick = () => opening.abort();
byId("drop").onclick = byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = ""; // So that the same file can be chosen again.
  if (file) open(file);
};
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  const item = [...event.dataTransfer.items].find(({ kind }) => kind === "file");
  document.body.classList.remove("dragging");
  if (!item) return;
  event.preventDefault();
  const file = item.getAsFile();
  if (!item.webkitGetAsEntry()?.isDirectory) open(file);
  else say("clip-error", `${file.name} is a folder. Drop one of the videos in it.`);
};

connect();
const saved = sessionStorage.getItem("clip");
if (saved) restore(JSON.parse(saved));
