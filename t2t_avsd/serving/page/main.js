// Opens a clip, and holds the conversation about it.

import { call, upload } from "./api.js";
import { byId, element, say } from "./dom.js";
import { hideAttention, showAttention } from "./heat.js";

const SUGGESTIONS = 3;
const UNITS = [[3600, "hours"], [60, "minutes"]];

const player = byId("player");
const question = byId("question");
let opening = new AbortController(); // Aborted when another clip is opened.
let clip = null; // { file, video, questions }, once it can be asked about.
let history = [];
let isAsking = false;

const serverInfo = call("GET", "info");

function showProgress(stage, fraction) {
  byId("progress").hidden = !stage;
  byId("stage").textContent = stage ?? "";
  if (fraction === undefined) byId("bar").removeAttribute("value");
  else byId("bar").value = fraction;
}

function showFile(file) {
  URL.revokeObjectURL(player.src);
  if (file) player.src = URL.createObjectURL(file);
  else player.pause();
  player.hidden = !file;
  byId("drop").hidden = Boolean(file);
  byId("unplayable").hidden = true;
  byId("name").textContent = byId("name").title = file?.name ?? "";
}

/** `getFile` gives a promise of the file, so that a slow sample cannot overtake a later choice. */
async function open(getFile, questions = []) {
  opening.abort();
  const { signal } = (opening = new AbortController());
  clip = null;
  restart();
  say("clip-error");
  showProgress("Opening");
  let file;
  try {
    const { limits } = await serverInfo;
    file = await getFile(signal);
    signal.throwIfAborted();
    if (file.size > limits.upload_bytes) {
      throw new Error(`The file is over the limit of ${limits.upload_bytes / 1e6} MB.`);
    }
    showFile(file);
    clip = { file, questions, video: await upload(file, signal, showProgress) };
  } catch (error) {
    if (signal.aborted) return;
    showFile(null);
    say("clip-error", file ? `${file.name}: ${error.message}` : error.message);
  }
  showProgress(null);
  refresh();
  // On a phone, the keyboard would cover the clip.
  if (clip && matchMedia("(pointer: fine)").matches) question.focus({ preventScroll: true });
}

function restart() {
  history = [];
  isAsking = false;
  byId("log").replaceChildren();
  say("chat-error");
  hideAttention();
  refresh();
}

function refresh() {
  question.disabled = !clip;
  byId("send").disabled = !clip || isAsking;
  byId("restart").hidden = !history.length || isAsking;
  const hint = clip ? "Ask a question, then follow it up." : "Open a video, then ask about it.";
  say("chat-hint", history.length || isAsking ? "" : hint);
  const unasked = (clip?.questions ?? []).filter((text) => !history.includes(text));
  byId("suggestions").replaceChildren(
    ...unasked.slice(0, SUGGESTIONS).map((text) => chip(text, () => ask(text))),
  );
  byId("log").scrollTop = byId("log").scrollHeight;
}

function chip(text, onclick) {
  return Object.assign(element("button", "chip", text), { type: "button", onclick });
}

async function fetchReply(text, signal) {
  const caption = byId("caption").value;
  const body = JSON.stringify({ question: text, history, caption, attention: true, evidence: true });
  const request = () => call("POST", `videos/${clip.video.id}:ask`, { body, signal });
  try {
    return await request();
  } catch (error) {
    if (error.status !== 404) throw error;
  }
  try {
    clip.video = await upload(clip.file, signal, showProgress); // The server has evicted it.
  } finally {
    if (!signal.aborted) showProgress(null);
  }
  return request();
}

async function ask(text) {
  if (!clip || isAsking || !text.trim()) return;
  const { signal } = opening;
  const asked = element("p", "question", text);
  const waiting = Object.assign(element("p", "answer waiting", "…"), { ariaHidden: true });
  const wasSuggested = byId("suggestions").contains(document.activeElement);
  byId("log").append(asked, waiting);
  if (!wasSuggested) question.value = "";
  isAsking = true;
  say("chat-error");
  refresh();
  try {
    const reply = await fetchReply(text, signal);
    history.push(text, reply.answer);
    const answer = element("button", "answer", reply.text);
    answer.title = "Show where this question's words looked";
    answer.onclick = () => select(answer, reply);
    waiting.replaceWith(answer, ...reply.warnings.map((text) => element("p", "hint note", text)));
    select(answer, reply);
  } catch (error) {
    if (signal.aborted) return;
    asked.remove();
    waiting.remove();
    question.value ||= text;
    say("chat-error", error.message);
  }
  isAsking = false;
  refresh();
  byId("ask").scrollIntoView({ block: "nearest" }); // On a phone, the strips have pushed it down.
  if (wasSuggested) (byId("suggestions").firstChild ?? question).focus({ preventScroll: true });
}

function select(answer, reply) {
  for (const other of byId("log").querySelectorAll("button")) other.ariaPressed = other === answer;
  showAttention(reply, clip.video);
}

async function describeServer() {
  const { model, problem, streams, limits, takes_clips, reads_caption } = await serverInfo;
  byId("model").textContent = problem ? `${model}, trained on ${problem}` : `${model}, which sees but cannot hear`;
  byId("caption").hidden = !reads_caption;
  if (takes_clips) {
    const seconds = limits.clip_seconds;
    const [unit, name] = UNITS.find(([unit]) => seconds > unit && seconds % unit === 0) ?? [1, "s"];
    const length = `${seconds / unit} ${name}`;
    say("drop-hint", `MP4, MOV, WebM and more, up to ${length} and ${limits.upload_bytes / 1e6} MB`);
  } else {
    say("drop-title", "Drop a .npy of features here, or choose one");
    say("drop-hint", `The server has no extractor for this model, which reads ${streams[0].name}.`);
    return;
  }
  for (const sample of await call("GET", "samples")) {
    const getFile = async (signal) => {
      const blob = await call("GET", `samples/${sample.clip}`, { type: "blob", signal });
      return new File([blob], `${sample.name}.mp4`, { type: blob.type });
    };
    byId("samples").append(chip(sample.name, () => open(getFile, sample.questions)));
  }
}

byId("drop").onclick = byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = ""; // So that the same file can be chosen again.
  if (file) open(() => file);
};
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  const [file] = event.dataTransfer.files;
  document.body.classList.remove("dragging");
  if (!file) return;
  event.preventDefault();
  open(() => file);
};
player.onerror = () => {
  player.hidden = true;
  byId("unplayable").hidden = !byId("drop").hidden;
};
byId("ask").onsubmit = (event) => {
  event.preventDefault();
  ask(question.value);
};
byId("restart").onclick = () => {
  restart();
  question.focus();
};

describeServer().catch((error) => say("clip-error", error.message));
