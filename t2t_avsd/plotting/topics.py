"""Sorts questions into topics by keywords, to choose those of Figure 4."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from t2t_avsd.data.dialogue import Dialogue
from t2t_avsd.errors import UserError
from t2t_avsd.text.tokenizer import tokenize

Topics = Mapping[str, Sequence[str]]  # Words or phrases, by topic.
Place = tuple[int, int]  # A dialogue, and a turn of it.

MAX_QUESTIONS = 200  # In a figure.
EVERYDAY_TOPICS: Topics = {
    "People": ["how many people", "anyone else", "only person", "alone", "who"],
    "Sound": ["sound", "sounds", "audio", "hear", "noise", "say", "speak", "talk", "music"],
    "Place": ["where", "what room", "which room", "city"],
    "Looks": ["wearing", "wear", "color", "colour", "colors", "colours", "how old"],
    "Events": ["happens", "next", "after that", "start", "begin", "end"],
    "Mood": ["happy", "sad", "mood", "emotion", "angry", "upset"],
}


def read_topics(path: Path) -> Topics:
    layout = 'Expected {"TOPIC": ["keyword", "or a phrase"], ...}.'
    try:
        topics = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not JSON ({error}). {layout}") from None
    if not (topics and isinstance(topics, dict)):
        raise UserError(f"{path} holds no topics. {layout}")
    for topic, keywords in topics.items():
        is_list = keywords and isinstance(keywords, list)
        if not (is_list and all(isinstance(word, str) and tokenize(word) for word in keywords)):
            raise UserError(f"{path}: the topic {topic!r} needs a list of keywords. {layout}")
    return topics


def choose_questions(
    dialogues: Sequence[Dialogue], topics: Topics, count: int
) -> dict[str, list[Place]]:
    """Where each topic's commonest questions are first asked. One of two topics is in neither."""
    if count * len(topics) > MAX_QUESTIONS:
        raise UserError(f"{len(topics)} topics of {count} are over {MAX_QUESTIONS} questions.")
    phrases = {topic: list(map(_spaced, keywords)) for topic, keywords in topics.items()}
    asked: dict[str, Counter[str]] = defaultdict(Counter)
    places: dict[str, Place] = {}
    for number, dialogue in enumerate(dialogues):
        for index, turn in enumerate(dialogue.turns):
            question = _spaced(turn.question)
            found = [topic for topic, own in phrases.items() if any(p in question for p in own)]
            if len(found) == 1:
                asked[found[0]][question] += 1
                places.setdefault(question, (number, index))
    if not asked:
        raise UserError(f"No question is of just one of {', '.join(topics)}. Try --topics_file.")
    return {
        topic: [places[question] for question, _ in asked[topic].most_common(count)]
        for topic in topics
        if topic in asked
    }


def _spaced(text: str) -> str:
    """With a space on each side of every token, so that only whole words match."""
    return f" {' '.join(tokenize(text))} "
