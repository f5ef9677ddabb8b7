// The conversation about the open clip: its turns, the answer being written, and what to ask next.

import { chat } from "./api.js";
import { byId, chip, element, say } from "./dom.js";
import { hideAttention, pooled, showAttention } from "./heat.js";

const SUGGESTIONS = 3;
const FOR_ANY_VIDEO = { questions: ["Describe this video in one sentence."], follows: [null] };

const question = byId("question");
const log = byId("log");
let subject = null; // { clip, resend, onChange }
let asking = null; // The AbortController of the answer being written.

/** Takes up `clip.turns`. `resend` is for when the server has evicted the video. */
export function converse(next) {
  asking?.abort();
  [subject, asking] = [next, null];
  say("chat-error");
  hideAttention();
  log.replaceChildren(...subject.clip.turns.flatMap((turn) => [asked(turn), ...answered(turn)]));
  log.querySelector("button:last-of-type")?.click();
  refresh();
}

function refresh() {
  const { turns } = subject.clip;
  question.disabled = byId("send").disabled = false;
  byId("send").hidden = Boolean(asking);
  byId("stop").hidden = !asking;
  byId("restart").hidden = !turns.length || Boolean(asking);
  say("chat-hint", turns.length || asking ? "" : "Ask a question, then follow it up.");
  const offered = asking ? [] : suggestions();
  byId("suggestions").replaceChildren(...offered.map((text) => chip(text, () => ask(text))));
  log.scrollTop = log.scrollHeight;
}

/** A follow-up is offered straight after the turn that it needs, and ahead of the others. */
function suggestions() {
  const { clip } = subject;
  const offer = clip.sample ?? (clip.knowsAnyVideo ? FOR_ANY_VIDEO : { questions: [] });
  const said = clip.turns.map((turn) => turn.question);
  const after = (last) => offer.questions.filter((_, turn) => offer.follows[turn] === last);
  const ready = [...after(offer.questions.indexOf(said.at(-1))), ...after(null)];
  return [...new Set(ready)].filter((text) => !said.includes(text)).slice(0, SUGGESTIONS);
}

const asked = (turn) => element("p", "question", turn.question);

function answered(turn) {
  const notes = turn.warnings.map((text) => element("p", "note", text));
  if (!turn.grounds) return [element("p", "answer", turn.text), ...notes];
  const answer = element("button", "answer", turn.text);
  answer.title = "Show where this answer looked";
  answer.onclick = () => {
    for (const other of log.querySelectorAll("button")) other.ariaPressed = other === answer;
    showAttention(turn.grounds, subject.clip.video);
  };
  return [answer, ...notes];
}

async function write(turn, signal, onPiece) {
  const { clip, resend } = subject;
  const request = () => {
    const messages = [
      { role: "user", content: [{ type: "video_url", video_url: { url: clip.video.id } }] },
      ...clip.turns.flatMap((earlier) => [
        { role: "user", content: earlier.question },
        { role: "assistant", content: earlier.text },
      ]),
      { role: "user", content: turn.question },
    ];
    return chat({ messages, caption: byId("caption").value, attention: true }, signal, onPiece);
  };
  const last = await request().catch(async (error) => {
    if (error.status !== 404) throw error;
    await resend(signal);
    return request();
  });
  const { evidence, frame_times: times, question_tokens: words, frame_attention } = last;
  turn.grounds = { evidence, times, words, cells: frame_attention?.map(pooled) };
  turn.warnings = last.warnings;
}

async function ask(text) {
  if (asking) return;
  if (!text.trim()) {
    say("chat-error", "Type a question first.");
    return question.focus();
  }
  const mine = (asking = new AbortController());
  const turn = { question: text, text: "", warnings: [] };
  const [line, draft] = [asked(turn), element("p", "answer writing")];
  draft.ariaHidden = true; // A screen reader is given the whole answer, once.
  const wasSuggested = byId("suggestions").contains(document.activeElement);
  log.append(line, draft);
  if (!wasSuggested) question.value = "";
  say("chat-error");
  refresh();
  let failure = null;
  try {
    await write(turn, mine.signal, (piece) => {
      draft.textContent = turn.text += piece;
      log.scrollTop = log.scrollHeight;
    });
  } catch (error) {
    if (mine.signal.aborted) turn.warnings = ["You stopped this answer."];
    else failure = error;
  }
  if (asking !== mine) return; // Another clip has been opened.
  asking = null;
  if (failure || (!turn.text && !turn.grounds)) {
    line.remove();
    draft.remove();
    question.value ||= text;
    say("chat-error", failure?.message);
  } else {
    const [answer, ...notes] = answered(turn);
    draft.replaceWith(answer, ...notes);
    answer.click();
    subject.clip.turns.push(turn);
    subject.onChange();
  }
  refresh();
  byId("ask").scrollIntoView({ block: "nearest" }); // On a phone, the strips have pushed it down.
  if (wasSuggested) (byId("suggestions").firstChild ?? question).focus({ preventScroll: true });
}

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  ask(question.value);
};
question.oninput = () => say("chat-error");
byId("stop").onclick = () => {
  asking?.abort();
  if (matchMedia("(pointer: fine)").matches) question.focus();
};
byId("restart").onclick = () => {
  subject.clip.turns = [];
  subject.onChange();
  converse(subject);
  question.focus();
};
