"""Lets the decoder answer dialogues with any assistant, as it does with a run's `Answerer`."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from t2t_avsd.asking.assistant import Assistant, Query, check_question
from t2t_avsd.asking.video_folder import VideoFolder
from t2t_avsd.data.batching import group
from t2t_avsd.data.dialogue import Dialogue, Example
from t2t_avsd.decoding.answerer import Beam
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import naming
from t2t_avsd.text.tokenizer import tokenize


class AssistantAnswerer:
    def __init__(self, assistant: Assistant, videos: VideoFolder, gives_evidence: bool) -> None:
        """`videos` is for a model that reads the clips themselves."""
        if gives_evidence:
            assistant.check_evidence()
        self._assistant, self._videos, self._gives_evidence = assistant, videos, gives_evidence
        description = assistant.description
        self.hparams = DecodeHParams().updated(description.decode_hparams)
        self.streams = [] if assistant.reads_pictures else description.streams
        self.reads_caption = description.reads_caption
        self.unknown_words = assistant.unknown_words

    def check(self, dialogues: Iterable[Dialogue]) -> None:
        """Hours of answers are not to be lost to a fault near the file's end."""
        for dialogue in (dialogues := list(dialogues)):
            for number, turn in enumerate(dialogue.turns, 1):
                if turn.is_target:
                    with naming(f"Video {dialogue.video_id}, turn {number}"):
                        check_question(turn.question)
        if self._assistant.reads_pictures:
            asked = (d.video for d in dialogues if any(turn.is_target for turn in d.turns))
            self._videos.require_all(list(asked))

    def answer_all(
        self, examples: Iterable[Example]
    ) -> Iterator[tuple[Dialogue, list[list[Beam]]]]:
        asked = ((example.dialogue, self._queries(example)) for example in examples)
        for batch in group(asked, lambda pair: len(pair[1]), self._assistant.batch_size):
            answers = iter(self._assistant.answer([query for _, own in batch for query in own]))
            for dialogue, own in batch:
                beams = []
                for answer in islice(answers, len(own)):
                    # The challenges' files and scores have text split as the corpus is.
                    text = answer.tokens if self.streams else " ".join(tokenize(answer.text))
                    evidence = answer.evidence if self._gives_evidence else None
                    score = math.nan if answer.score is None else answer.score
                    beams.append([Beam(text, score, tuple(evidence or ()))])
                yield dialogue, beams

    def _queries(self, example: Example) -> list[Query]:
        """Each target comes after the true earlier answers."""
        dialogue = example.dialogue
        if not any(turn.is_target for turn in dialogue.turns):
            return []
        with naming(f"Video {dialogue.video_id}"):
            video = self._assistant.read(example.frames or self._videos.find(dialogue.video))
        return [
            Query(video, turn.question, history, dialogue.caption)
            for turn, history in zip(dialogue.turns, dialogue.histories(), strict=True)
            if turn.is_target
        ]
