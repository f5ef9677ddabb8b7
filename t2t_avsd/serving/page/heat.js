// One strip for each word of a question: its attention over the video's time. Above them, the
// spans that the answer rests on.

import { byId, element } from "./dom.js";

const MAX_CELLS = 200; // Narrower cells than this gives would vanish on a phone.
const TICKS = 4;

const player = byId("player");
let seconds = 0; // The strips' length. Where the rows' rate is unknown, it counts rows.
let stopAt = Infinity; // The end of the span that is playing.

function clock(time, length) {
  if (length < 60) return `${time.toFixed(1)} s`;
  return `${Math.floor(time / 60)}:${String(Math.floor(time % 60)).padStart(2, "0")}`;
}

/** Each cell's mean attention. */
function pooled(weights) {
  const count = Math.min(weights.length, MAX_CELLS);
  const edge = (cell) => Math.floor((cell * weights.length) / count);
  return Array.from({ length: count }, (_, cell) => {
    const part = weights.slice(edge(cell), edge(cell + 1));
    return part.reduce((sum, weight) => sum + weight) / part.length;
  });
}

function seek(time) {
  if (player.hidden) return;
  player.pause();
  stopAt = Infinity;
  player.currentTime = Math.max(0, Math.min(time, seconds));
  movePlayhead();
}

function movePlayhead() {
  if (player.currentTime >= stopAt) {
    stopAt = Infinity;
    player.pause();
  }
  const time = Math.min(player.currentTime, seconds);
  byId("strips").style.setProperty("--played", seconds ? time / seconds : 0);
  for (const strip of byId("strips").querySelectorAll(".strip")) {
    strip.ariaValueNow = time.toFixed(1);
  }
}

function strip(word, cells, top) {
  const cellSeconds = seconds / cells.length;
  const peak = (cells.indexOf(Math.max(...cells)) + 0.5) * cellSeconds;
  const row = Object.assign(element("div", "strip"), {
    role: "slider",
    tabIndex: 0,
    ariaLabel: `${word}: looked most at ${clock(peak, seconds)}`,
    ariaValueMin: 0,
    ariaValueMax: seconds,
  });
  for (const weight of cells) {
    row.appendChild(element("i")).style.opacity = weight / top;
  }
  row.onclick = (event) => {
    const { left, width } = row.getBoundingClientRect();
    seek(((event.clientX - left) / width) * seconds);
  };
  row.onkeydown = (event) => {
    const time = {
      ArrowLeft: player.currentTime - cellSeconds,
      ArrowRight: player.currentTime + cellSeconds,
      Home: 0,
      End: seconds,
      Enter: peak,
    }[event.key];
    if (time === undefined) return;
    event.preventDefault();
    seek(time);
  };
  return row;
}

/** A button that plays one of the spans that the answer rests on. */
function span([start, end]) {
  const text = `${clock(start, seconds)} to ${clock(end, seconds)}`;
  return Object.assign(element("button", "chip", text), {
    type: "button",
    disabled: player.hidden,
    onclick() {
      seek(start);
      stopAt = end;
      player.play().catch(() => {}); // A seek may cut it short.
    },
  });
}

export function showAttention(reply, video) {
  if (!reply.frame_attention) return hideAttention(); // Some models have none.
  seconds = video.rows / (video.rate ?? 1);
  const rows = reply.frame_attention.map(pooled);
  const top = Math.max(...rows.map((cells) => Math.max(...cells))); // One scale for all words.
  byId("strips").replaceChildren(
    ...reply.question_tokens.flatMap((token, index) => {
      const word = token === "<eos>" ? "(end)" : token;
      const label = Object.assign(element("span", "word", word), { title: word, ariaHidden: true });
      return [label, strip(word, rows[index], top)];
    }),
  );
  byId("axis").replaceChildren(
    ...Array.from({ length: TICKS + 1 }, (_, tick) => {
      const time = (tick * seconds) / TICKS;
      return element("span", "", video.rate ? clock(time, seconds) : `row ${Math.round(time)}`);
    }),
  );
  const spans = (reply.reason ?? []).map(({ timestamp }) => span(timestamp));
  byId("spans").replaceChildren(...spans);
  byId("evidence").hidden = !spans.length;
  byId("legend-top").textContent = `${Number((100 * top).toPrecision(2))}%`;
  byId("heat-help").hidden = player.hidden;
  setVisible(true);
  movePlayhead();
}

export const hideAttention = () => setVisible(false);

function setVisible(visible) {
  stopAt = Infinity;
  byId("heat").hidden = byId("legend").hidden = !visible;
  byId("attention-hint").hidden = visible;
}

player.addEventListener("timeupdate", movePlayhead);
player.addEventListener("play", function follow() {
  movePlayhead();
  if (!player.paused) requestAnimationFrame(follow);
});
