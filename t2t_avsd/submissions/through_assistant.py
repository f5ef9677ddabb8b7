"""Lets the decoder answer dialogues with any assistant, as it does with a run's `Answerer`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from t2t_avsd.asking.answer import Answer, Likelihood
from t2t_avsd.asking.assistant import NO_LIKELIHOODS, Assistant, Query, check_question
from t2t_avsd.asking.video_folder import VideoFolder
from t2t_avsd.data.batching import group
from t2t_avsd.data.dialogue import Dialogue, Example, Span, Turn
from t2t_avsd.decoding.answerer import Beam
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError, naming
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
                        if turn.candidates and not self._assistant.gives_likelihoods:
                            raise UserError(NO_LIKELIHOODS)
        if self._assistant.reads_pictures:
            asked = (d.video for d in dialogues if any(turn.is_target for turn in d.turns))
            self._videos.require_all(list(asked))

    def answer_all(
        self, examples: Iterable[Example]
    ) -> Iterator[tuple[Dialogue, list[list[Beam]]]]:
        """A turn with candidates gets them for its beams, and gets its `ranking`."""
        asked = ((example.dialogue, self._queries(example)) for example in examples)
        for batch in group(asked, lambda pair: len(pair[1]), self._assistant.batch_size):
            turns = [turn for dialogue, _ in batch for turn in dialogue.turns if turn.is_target]
            found = self._answer([query for _, own in batch for query in own], turns)
            for dialogue, queries in batch:
                own = list(islice(found, len(queries)))
                rankings = (ranking for _, ranking in own)
                ranked = [
                    replace(turn, ranking=next(rankings)) if turn.is_target else turn
                    for turn in dialogue.turns
                ]
                yield replace(dialogue, turns=tuple(ranked)), [beams for beams, _ in own]

    def weigh(self, example: Example, answers: Sequence[Sequence[str]]) -> list[list[Likelihood]]:
        """`answers` has a list for each target."""
        return self._assistant.likelihoods(self._queries(example), answers)

    def _answer(
        self, queries: Sequence[Query], turns: Sequence[Turn]
    ) -> Iterator[tuple[list[Beam], tuple[int, ...]]]:
        pairs = list(zip(queries, turns, strict=True))
        answers = iter(self._assistant.answer([q for q, turn in pairs if not turn.candidates]))
        closed = [(query, turn.candidates) for query, turn in pairs if turn.candidates]
        choices = iter(self._assistant.choose(*zip(*closed, strict=True)) if closed else ())
        for turn in turns:
            if turn.candidates:
                answer, ranking, weighed = next(choices)
                spans = self._evidence(answer)
                yield [Beam(turn.candidates[n], -weighed[n].loss, spans) for n in ranking], ranking
            else:
                answer = next(answers)
                # The challenges' files and scores have text split as the corpus is.
                text = answer.tokens if self.streams else " ".join(tokenize(answer.text))
                score = math.nan if answer.score is None else answer.score
                yield [Beam(text, score, self._evidence(answer))], ()

    def _evidence(self, answer: Answer) -> tuple[Span, ...]:
        return tuple(answer.evidence or ()) if self._gives_evidence else ()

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
