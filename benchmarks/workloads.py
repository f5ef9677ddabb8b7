"""The inputs of the speed benchmark: real dialogues, reshaped, with random frames."""

import itertools
import json
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np

STREAM = "frames"
BATCH_TURNS = 80


@dataclass(frozen=True)
class Workload:
    dialogues: int = 400
    turns: int = 10  # In a dialogue.
    frames: tuple[int, int] = (120, 240)  # Charades' mean is 179.
    width: int = 2048
    words: int = 6144  # 0 leaves the text as it is.
    model: str = "question_guided"
    asked_turns: int = 8000  # At least. Decoding must last far longer than the noise in its start.
    lone_answers: int = 200
    last_turns: bool = False  # Only each dialogue's last turn is answered, and none is trained.

    @property
    def answered_turns(self) -> int:
        """In a dialogue."""
        return 1 if self.last_turns else self.turns

    @property
    def warm_up_dialogues(self) -> int:
        """Two batches, which the yardstick leaves out too."""
        return 2 * BATCH_TURNS // self.answered_turns

    @property
    def asked_dialogues(self) -> int:
        """Repeated if need be."""
        return max(self.dialogues, self.asked_turns // self.answered_turns)


WORKLOADS = {
    "avsd": Workload(),
    "1000_frames": Workload(dialogues=200, frames=(1000, 1000)),
    "128_wide": Workload(dialogues=200, width=128),
    "20_turns": Workload(dialogues=100, turns=20),
    "20000_words": Workload(dialogues=200, words=20_000),
    "one_turn": Workload(dialogues=1200, turns=1),
    "last_turns": Workload(dialogues=720, last_turns=True),
    "plus": Workload(model="question_guided_plus"),
    "language_model": Workload(
        64, words=0, model="question_guided_lm", asked_turns=0, lone_answers=12
    ),
}


def write(workload: Workload, source: Path, folder: Path) -> float:
    """Writes train.json, asked.json, first.json and the frames. Returns the tokens in a turn."""
    turns = [turn for d in json.loads(source.read_bytes())["dialogs"] for turn in d["dialog"][:10]]
    turns = turns[: workload.dialogues * workload.turns]
    tokens = _set_vocabulary_size(turns, workload.words)
    dialogues = [
        {"image_id": f"V{start}", "dialog": turns[start : start + workload.turns]}
        for start in range(0, len(turns), workload.turns)
    ]
    (folder / STREAM).mkdir(parents=True)
    rng = np.random.default_rng(0)
    for dialogue in dialogues:
        shape = rng.integers(*workload.frames, endpoint=True), workload.width
        frames = 0.1 * rng.standard_exponential(shape, np.float32)
        np.save(folder / STREAM / f"{dialogue['image_id']}.npy", frames)

    (folder / "train.json").write_text(json.dumps({"dialogs": dialogues}))
    for dialogue in dialogues if workload.last_turns else ():
        dialogue["dialog"][-1]["answer"] = "__UNDISCLOSED__"
    asked = list(itertools.islice(itertools.cycle(dialogues), workload.asked_dialogues))
    (folder / "asked.json").write_text(json.dumps({"dialogs": asked}))
    (folder / "first.json").write_text(json.dumps({"dialogs": asked[: workload.warm_up_dialogues]}))
    return tokens / len(turns)


def _set_vocabulary_size(turns: list[dict[str, str]], size: int) -> int:
    """Swaps repeated words for new ones, so that no length changes. Returns the tokens in all."""
    texts = [(turn, key, turn[key].split()) for turn in turns for key in ("question", "answer")]
    seen, repeats = {"<eos>", "<unk>"}, []
    for _, _, words in texts:
        for place, word in enumerate(words):
            repeats += [(words, place)] * (word in seen)
            seen.add(word)
    for number, (words, place) in enumerate(
        random.Random(0).sample(repeats, size and size - len(seen))
    ):
        words[place] = f"w{number}"
    for turn, key, words in texts:
        turn[key] = " ".join(words)
    return sum(len(words) + 1 for _, _, words in texts)
