"""Keeps a pass's memory bounded, by training on a heavy batch a few turns at a time.

`batch_size` counts tokens, but each turn also reads its whole history and its video. The loss is a
sum over turns, so the passes' gradients add up to the batch's.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from t2t_avsd.data.batching import Batch, collate, collate_frames, is_trained
from t2t_avsd.data.dialogue import Example

# In vectors, of which a million take 1 GB at a width of 256. `benchmarks/largest_dialogues.py`
# checks that they hold every built-in model.
_BUDGET, _BUDGET_TOKENS = 2_000_000, 1024
_PER_READ_TOKEN = 24  # The history's backward LSTM, and the decoder's keys and values.
_PER_SEEN_FRAME = 9  # Attention that gives each turn its own copy of the frames.
_PER_FRAME = 50  # The features, and an LSTM over them.
_PER_ANSWER_TOKEN = 800  # Logits over 50,000 words.

_READ_AHEAD_BYTES = 192 * 2**20  # Of one step's records. A few steps are in memory at once.
_ROUGH_TOKEN = re.compile(r"\w+|\S")  # The tokeniser itself would slow each step.


class _Load(NamedTuple):
    """What some turns and videos ask of a pass."""

    vectors: int = 0
    turns: int = 0
    # The longest of each, to which some tensors are padded.
    words: int = 0  # Of a question or an answer.
    read: int = 0  # Tokens of a turn's caption, history and question.
    frames: int = 0

    def plus(self, other: _Load) -> _Load:
        longest = map(max, self[2:], other[2:], strict=True)
        return _Load(self.vectors + other.vectors, self.turns + other.turns, *longest)

    @property
    def cost(self) -> float:
        """About the most vectors that any built-in model holds."""
        return self.vectors + self.turns * (self.read + self.frames) * (2 + self.words / 16)


def pass_budget(tokens: float) -> float:
    """For passes of that many tokens. Whoever asks for larger ones has the memory for them."""
    return _BUDGET * max(1, tokens / _BUDGET_TOKENS)


def read_ahead_limit(tokens: float) -> float:
    """The most bytes that a step of that many tokens may have, and be read before its time."""
    return _READ_AHEAD_BYTES * max(1, tokens / _BUDGET_TOKENS)


def affordable_batches(examples: Iterable[Example], budget: float) -> Iterator[Batch]:
    """Batches that hold each trained turn once: all in one, if that is within `budget`."""
    loaded = ((example, _dialogue_load(example)) for example in examples)
    for run, load in _runs(loaded, _Load(), budget):
        if load.cost <= budget:
            yield collate(run, is_trained)
        else:
            yield from _by_turns(run[0], budget)


def _by_turns(example: Example, budget: float) -> Iterator[Batch]:
    """In each batch, the dialogue's other turns are history alone."""
    dialogue = example.dialogue
    features = collate_frames([example])  # One copy serves them all.
    for places, _ in _runs(_turn_loads(example), _video_load(example), budget):
        turns = tuple(replace(t, is_target=n in places) for n, t in enumerate(dialogue.turns))
        text = collate([Example(replace(dialogue, turns=turns))], is_trained)
        yield text._replace(features=features)


def _runs[Item](
    items: Iterable[tuple[Item, _Load]], shared: _Load, budget: float
) -> Iterator[tuple[list[Item], _Load]]:
    """Each is as long as the budget allows, or is one item that is over it."""
    run: list[Item] = []
    total = shared
    for item, load in items:
        if run and total.plus(load).cost > budget:
            yield run, total
            run, total = [], shared
        run.append(item)
        total = total.plus(load)
    if run:
        yield run, total


def _dialogue_load(example: Example) -> _Load:
    turns = (load for _, load in _turn_loads(example))
    return functools.reduce(_Load.plus, turns, _video_load(example))


def _video_load(example: Example) -> _Load:
    counts = list(map(len, example.frames.values()))
    return _Load(_PER_FRAME * sum(counts), frames=max(counts, default=0))


def _turn_loads(example: Example) -> Iterator[tuple[int, _Load]]:
    """Each trained turn's place in its dialogue, and its load."""
    seeing = _PER_SEEN_FRAME * sum(map(len, example.frames.values()))
    said = _tokens(example.dialogue.caption)
    for place, turn in enumerate(example.dialogue.turns):
        if turn.answer is None:
            continue
        question, answer = _tokens(turn.question), _tokens(turn.answer)
        if is_trained(turn):
            read = said + question
            vectors = seeing + _PER_READ_TOKEN * read + _PER_ANSWER_TOKEN * answer
            yield place, _Load(vectors, 1, max(question, answer), read)
        said += 0 if example.dialogue.independent else question + answer


def _tokens(text: str) -> int:
    return len(_ROUGH_TOKEN.findall(text)) + 1
