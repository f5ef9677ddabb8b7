"""Keeps a pass's memory bounded, by training on a heavy batch a few turns at a time.

`batch_size` counts tokens, but each turn also reads its whole history and its video. The loss is a
sum over turns, so the passes' gradients add up to the batch's.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from t2t_avsd.data.batching import Batch, Item, collate, is_trained
from t2t_avsd.data.dialogue import Example

# In vectors, of which a million take 1 GB at a width of 256. `benchmarks/largest_dialogues.py`
# checks that they hold every built-in model.
_BUDGET, _BUDGET_TOKENS = 2_000_000, 1024
_PER_READ_TOKEN = 24  # The history's backward LSTM, and the decoder's keys and values.
_PER_SEEN_FRAME = 9  # Attention that gives each turn its own copy of the frames.
_PER_FRAME = 50  # The features, and an LSTM over them.
_PER_ANSWER_TOKEN = 800  # Logits over 50,000 words.

_ROUGH_TOKEN = re.compile(r"\w+|\S")  # The tokeniser itself would slow each step.


class _Load(NamedTuple):
    """A turn to train on."""

    place: int  # In its dialogue.
    read: int  # Tokens of the caption, the history and the question.
    question: int
    answer: int


class _Part(NamedTuple):
    """Some or all of a dialogue's turns."""

    example: Example
    turns: list[_Load]


def pass_budget(tokens: float) -> float:
    """For passes of that many tokens. Whoever asks for larger ones has the memory for them."""
    return _BUDGET * max(1, tokens / _BUDGET_TOKENS)


def affordable_batches(examples: Sequence[Example], budget: float) -> Iterator[Batch]:
    """Batches that hold each trained turn once: all in one, if that is within `budget`."""
    dialogues = [_Part(example, list(_loads(example))) for example in examples]
    for run in _runs(dialogues, lambda some: _cost(some) <= budget):
        if _cost(run) <= budget:
            yield collate([part.example for part in run], is_trained)
        else:
            yield from _by_turns(run[0], budget)


def _by_turns(whole: _Part, budget: float) -> Iterator[Batch]:
    """In each batch, the dialogue's other turns are history alone."""
    dialogue = whole.example.dialogue
    features = collate([whole.example], is_trained).features  # One copy serves them all.
    for loads in _runs(whole.turns, lambda some: _cost([whole._replace(turns=some)]) <= budget):
        places = {load.place for load in loads}
        turns = tuple(replace(t, is_target=n in places) for n, t in enumerate(dialogue.turns))
        text = collate([Example(replace(dialogue, turns=turns))], is_trained)
        yield text._replace(features=features)


def _runs(items: list[Item], fits: Callable[[list[Item]], bool]) -> Iterator[list[Item]]:
    """Each is as long as fits, or is one item that does not."""
    while items:
        size = len(items) if fits(items) else 1
        while size < len(items) and fits(items[: size + 1]):
            size += 1
        yield items[:size]
        items = items[size:]


def _loads(example: Example) -> Iterator[_Load]:
    said = _tokens(example.dialogue.caption)
    for place, turn in enumerate(example.dialogue.turns):
        if turn.answer is not None:
            question, answer = _tokens(turn.question), _tokens(turn.answer)
            if is_trained(turn):
                yield _Load(place, said + question, question, answer)
            said += question + answer


def _tokens(text: str) -> int:
    return len(_ROUGH_TOKEN.findall(text)) + 1


def _cost(parts: Sequence[_Part]) -> float:
    """About the most vectors that any built-in model holds, in a pass over these turns."""
    turns = [turn for part in parts for turn in part.turns]
    cost = sum(_PER_READ_TOKEN * turn.read + _PER_ANSWER_TOKEN * turn.answer for turn in turns)
    longest_video = 0
    for example, own_turns in parts:
        counts = list(map(len, example.frames.values()))
        cost += sum(counts) * (_PER_FRAME + _PER_SEEN_FRAME * len(own_turns))
        longest_video = max([longest_video, *counts])
    # Some tensors are [turns, words, items], padded to the longest of each.
    words = max(max(turn.question, turn.answer) for turn in turns)
    items = max(turn.read for turn in turns) + longest_video
    return cost + len(turns) * items * (2 + words / 16)
