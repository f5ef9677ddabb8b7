// The player: the file itself where the browser can play it, and otherwise the server's preview.

import { download } from "./api.js";
import { byId, say } from "./dom.js";

export const player = byId("player");

let shown = null; // { file, isPlayable, changed }
let span = null; // { end, rest }, while one is playing.

/** Whether there are pictures. Given a codec that it lacks, a browser may play the sound alone. */
function load(blob, opensAt) {
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(blob);
  return new Promise((resolve) => {
    player.onerror = () => resolve(false);
    player.onloadedmetadata = () => {
      if (opensAt) player.currentTime = opensAt;
      resolve(player.videoWidth > 0);
    };
  });
}

/** In place of the player, which comes back when there is no message. */
export function cover(message = "") {
  say("unplayable", message);
  player.hidden = Boolean(message);
  byId("drop").hidden = true;
  if (message) player.pause();
}

/** Shows a file at once or, given none, the place to drop one. */
export function show(file, opensAt = 0) {
  if (file && file === shown?.file) return;
  shown?.changed.abort();
  shown = null;
  cover();
  byId("previewed").hidden = true;
  if (!file) {
    player.pause();
    player.hidden = true;
    byId("drop").hidden = false;
    return;
  }
  const mine = (shown = { file, changed: new AbortController(), isPlayable: load(file, opensAt) });
  mine.isPlayable.then((is) => is || mine !== shown || cover("Your browser cannot play this file."));
}

/** Once the server has the file that is shown, it can stand in for the browser. */
export async function backWith(video) {
  const { changed, file, isPlayable } = shown;
  const preview = async () => {
    if (changed.signal.aborted) return;
    if (/\.npy$/i.test(file.name)) return cover("Features have no pictures to show.");
    cover("Your browser cannot play this file, so the server is making a preview…");
    try {
      const isPreviewed = await load(await download(`videos/${video.id}/preview`, changed.signal));
      if (!isPreviewed) throw new Error("Your browser cannot play H.264.");
      if (changed.signal.aborted) return;
      cover();
      byId("previewed").hidden = false;
    } catch (error) {
      if (!changed.signal.aborted) cover(`There is no preview, but you can ask. ${error.message}`);
    }
  };
  if (await isPlayable) player.onerror = preview; // The file may yet be moved, or fail to decode.
  else await preview();
}

export function seek(time) {
  if (player.hidden) return;
  player.pause();
  span = null;
  player.currentTime = Math.max(time, 0);
  player.scrollIntoView({ block: "nearest" });
  player.dispatchEvent(new Event("timeupdate")); // The browser's own comes only after the seek.
}

/** Plays up to `end`, where something else is on screen already, and so steps back to `rest`. */
export function playSpan(start, end, rest) {
  if (player.hidden) return;
  seek(start);
  span = { end, rest };
  player.play().catch(() => {}); // A seek may cut it short.
}

function endSpan() {
  if (!span || (player.currentTime < span.end - 0.05 && !player.ended)) return;
  player.pause();
  player.currentTime = span.rest;
  span = null;
}

player.addEventListener("emptied", () => (span = null));
player.addEventListener("timeupdate", endSpan);
player.addEventListener("play", function follow() {
  player.dispatchEvent(new Event("timeupdate")); // The browser's own comes four times a second.
  if (!player.paused) requestAnimationFrame(follow);
});
