// Where an answer looked: its frames, the spans that it rests on, and a strip for each word of the
// question, which is that word's attention over the video's time.

import { get } from "./api.js";
import { byId, chip, element } from "./dom.js";
import { player, playSpan, seek } from "./player.js";

const MAX_CELLS = 200; // Narrower cells than this gives would vanish on a phone.
const MAX_MIDDLES = 8;
const TICKS = 4;
const WHOLE = "(end)"; // The last token, which stands for the whole question.

let seconds = 0; // The strips' length. Where the rows' rate is unknown, it counts rows.
let fetching = new AbortController(); // For the pictures of the frames.

function clock(time, length) {
  if (length < 60) return `${time.toFixed(1)} s`;
  return `${Math.floor(time / 60)}:${String(Math.floor(time % 60)).padStart(2, "0")}`;
}

/** Each cell's mean attention, in few digits since it is stored. */
export function pooled(weights) {
  const count = Math.min(weights.length, MAX_CELLS);
  const edge = (cell) => Math.floor((cell * weights.length) / count);
  return Array.from({ length: count }, (_, cell) => {
    const part = weights.slice(edge(cell), edge(cell + 1));
    return Number((part.reduce((sum, weight) => sum + weight) / part.length).toPrecision(4));
  });
}

function movePlayhead() {
  const time = Math.min(player.currentTime, seconds);
  byId("strips").style.setProperty("--played", seconds ? time / seconds : 0);
  for (const strip of byId("strips").querySelectorAll(".strip")) {
    strip.ariaValueNow = time.toFixed(1);
  }
}

function strip(word, cells, top) {
  const cellSeconds = seconds / cells.length;
  const peak = (cells.indexOf(Math.max(...cells)) + 0.5) * cellSeconds;
  // A word such as "the" looks at nothing, and its even share would paint a short clip solid.
  const isEven = word !== WHOLE && cells.length > 1 && new Set(cells).size === 1;
  const row = Object.assign(element("div", "strip"), {
    role: "slider",
    tabIndex: 0,
    ariaLabel: `${word}: looked ${isEven ? "evenly" : `most at ${clock(peak, seconds)}`}`,
    ariaValueMin: 0,
    ariaValueMax: seconds,
  });
  for (const weight of cells) {
    row.appendChild(element("i")).style.opacity = isEven ? 0 : weight / top;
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

/** A button that plays one of the spans that the answer rests on, and ends on its last row. */
function span([start, end], rate) {
  const rest = Math.max(end - 0.5 / rate, (start + end) / 2);
  const text = `${clock(start, seconds)} to ${clock(end, seconds)}`;
  return chip(text, () => playSpan(start, end, rest));
}

/** Buttons that go to these times. Each gains its picture, if the server has kept the clip. */
function showFrames(times, video) {
  const frames = times.map((time) => {
    const frame = element("button", "frame");
    frame.append(element("span", "", clock(time, seconds)));
    return Object.assign(frame, { type: "button", onclick: () => seek(time) });
  });
  byId("frames").replaceChildren(...frames);
  byId("looked").hidden = !times.length;
  fetching.abort();
  fetching = new AbortController();
  if (!times.length) return;
  const query = new URLSearchParams(times.map((time) => ["time", time]));
  const add = (src, number) => frames[number].prepend(Object.assign(element("img"), { src, alt: "" }));
  get(`videos/${video.id}/frames?${query}`, fetching.signal, false).then(
    (urls) => urls.forEach(add),
    () => {},
  );
}

export function showAttention({ evidence, times, words, cells: rows }, video) {
  if (!rows) return hideAttention(); // Some models have none.
  seconds = video.rows / (video.rate ?? 1);
  const top = Math.max(...rows.map((cells) => Math.max(...cells))); // One scale for all words.
  byId("strips").replaceChildren(
    ...words.flatMap((token, index) => {
      const word = token === "<eos>" ? WHOLE : token;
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
  // A trained model attends to every frame, so the middle of each span stands for it.
  const middles = (evidence ?? []).slice(0, MAX_MIDDLES).map(([start, end]) => (start + end) / 2);
  showFrames(times.length ? times : middles, video);
  const spans = (evidence ?? []).map((each) => span(each, video.rate));
  byId("spans").replaceChildren(...spans);
  byId("evidence").hidden = !spans.length;
  byId("legend-top").textContent = `${Number((100 * top).toPrecision(2))}%`;
  setVisible(true);
  movePlayhead();
}

export const hideAttention = () => setVisible(false);

function setVisible(visible) {
  byId("heat").hidden = byId("legend").hidden = !visible;
  byId("attention-hint").hidden = visible;
}

player.addEventListener("timeupdate", movePlayhead);
