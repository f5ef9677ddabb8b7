"""Writes `toy_hard`'s dialogues: `toy`'s questions, and three kinds that need more.

As in `toy`, no colour is asked for twice. Questions on order are drawn apart from the others, so
that the shapes named so far do not point to their answers.
"""

import random

from t2t_avsd.data.dialogue import Dialogue, Turn
from t2t_avsd.problems.toy import dialogues
from t2t_avsd.problems.toy.clips import Segment, clip
from t2t_avsd.text.tokenizer import tokenize

ENDS = {"first": min, "last": max}
ORDER_QUESTIONS = (
    "which shape comes {end} ?",
    "which shape appears {end} ?",
)
PAIR_QUESTIONS = (
    "which comes {end} , the {} or the {} ?",
    "does the {} or the {} appear {end} ?",
)
MOTION_QUESTIONS = ("which way does the {} move ?", "where does the {} move ?")
FOLLOW_UPS = ("what colour is it ?", "what color was it ?", "and which colour was it ?")


def question_kind(question: str) -> str:
    """What answers a question: one of `toy`'s kinds, order, second_stream or follow_up."""
    tokens = tokenize(question)
    marks = {"first": "order", "last": "order", "move": "second_stream", "it": "follow_up"}
    return next((marks[t] for t in tokens if t in marks), dialogues.question_kind(question))


def dialogue(video_id: str) -> Dialogue:
    """The dialogue that an id seeds. Its evidence is the true segments."""
    chance = random.Random(f"hard dialogue {video_id}")
    segments = list(clip(video_id).segments)
    chance.shuffle(segments)
    exchanges = [
        [dialogues.colour_turn(segments[:1], chance)],
        [dialogues.colour_turn(segments[1:3], chance)],
        *(_motion_and_follow_up(segment, chance) for segment in segments[3:]),
        [_order_turn(segments, chance)],
        [_order_turn(chance.sample(segments, 2), chance)],
    ]
    chance.shuffle(exchanges)
    turns = [turn for exchange in exchanges for turn in exchange]
    return Dialogue(video_id, dialogues.with_facts(turns, chance))


def _motion_and_follow_up(segment: Segment, chance: random.Random) -> list[Turn]:
    """Only the `motion` stream shows a direction, and only `appearance` shows whose it is."""
    motion = chance.choice(MOTION_QUESTIONS).format(segment.shape)
    colour = dialogues.COLOUR_ANSWERS[1].format(segment.colour)
    return [
        Turn(motion, (f"it moves {segment.direction} .",), evidence=(segment.span,)),
        Turn(chance.choice(FOLLOW_UPS), (colour,), evidence=(segment.span,)),
    ]


def _order_turn(among: list[Segment], chance: random.Random) -> Turn:
    """The first or last of two shapes that the question names, or of all."""
    end, is_pair = chance.choice(list(ENDS)), len(among) == 2
    found = ENDS[end](among, key=lambda segment: segment.span)
    form = chance.choice(PAIR_QUESTIONS if is_pair else ORDER_QUESTIONS)
    return Turn(
        form.format(*(segment.shape for segment in among), end=end),
        (f"the {found.shape} comes {end} .",),
        evidence=tuple(segment.span for segment in (among if is_pair else [found])),
    )
