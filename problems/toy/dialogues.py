"""Writes the dialogues.

A dialogue asks about each shape once, so the history never gives away a colour. The asker also
mentions two facts, drawn apart from the clip, and later asks for them back.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

from t2t_avsd.data.dialogue import Dialogue, Turn
from t2t_avsd.problems.toy.clips import COLOURS, SHAPES, Segment, clip
from t2t_avsd.text.tokenizer import tokenize

# By the number of shapes asked about.
COLOUR_QUESTIONS = {
    1: ("what colour is the {} ?", "what color is the {} ?", "which colour was the {} ?"),
    2: (
        "what colours are the {} and the {} ?",
        "what colors are the {} and the {} ?",
        "which colours were the {} and the {} ?",
    ),
}
# Sentences, because early stopping follows BLEU-4, which needs four tokens.
COLOUR_ANSWERS = {1: "it is {} .", 2: "they are {} and {} ."}
# How a fact is told, the ways of asking for it, what it can be, and how it is given back.
FACTS = (
    (
        "my name is {} .",
        ("what is my name ?", "do you remember my name ?"),
        ("anna", "ben", "carla", "dev", "emma", "felix"),
        "your name is {} .",
    ),
    (
        "i live in {} .",
        ("where do i live ?", "which city do i live in ?"),
        ("cairo", "lima", "oslo", "paris", "rome", "tokyo"),
        "you live in {} .",
    ),
)
# The share of each kind of question that a guess gets right.
CHANCE = {
    "one_segment": 1 / len(COLOURS),
    "two_segments": 1 / len(COLOURS) ** 2,
    "history": 1 / len(FACTS[0][2]),
}
_GROUPINGS = ((1, 1, 1, 2), (1, 2, 2))  # Ways to share the five shapes among questions.


def question_kind(question: str) -> str:
    """What answers a question: a key of `CHANCE`."""
    shapes = sum(token in SHAPES for token in tokenize(question))
    return {0: "history", 1: "one_segment"}.get(shapes, "two_segments")


def dialogue(video_id: str) -> Dialogue:
    """The dialogue that an id seeds. Its evidence is the true segments."""
    chance = random.Random(f"dialogue {video_id}")
    segments = list(clip(video_id).segments)
    chance.shuffle(segments)
    turns = [
        colour_turn([segments.pop() for _ in range(size)], chance)
        for size in chance.choice(_GROUPINGS)
    ]
    chance.shuffle(turns)
    return Dialogue(video_id, with_facts(turns, chance))


def with_facts(turns: Sequence[Turn], chance: random.Random) -> tuple[Turn, ...]:
    """Two of the questions also tell a fact, and a later turn asks for each."""
    turns = list(turns)
    for (telling, questions, values, reply), host in zip(
        FACTS, chance.sample(turns, 2), strict=True
    ):
        value, place = chance.choice(values), turns.index(host)
        turns[place] = replace(host, question=f"{telling.format(value)} {host.question}")
        turns.insert(
            chance.randint(place + 1, len(turns)),
            Turn(chance.choice(questions), (reply.format(value),)),
        )
    return tuple(turns)


def colour_turn(segments: list[Segment], chance: random.Random) -> Turn:
    question = chance.choice(COLOUR_QUESTIONS[len(segments)]).format(*(s.shape for s in segments))
    answer = COLOUR_ANSWERS[len(segments)].format(*(segment.colour for segment in segments))
    return Turn(question, (answer,), evidence=tuple(segment.span for segment in segments))
