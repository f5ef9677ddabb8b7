"""A conversation as the reader's tokens, in the words that SmolVLM2 was trained on."""

from collections.abc import Hashable, Sequence
from datetime import timedelta
from typing import NamedTuple

from num2words import num2words

from t2t_avsd.models.vlm.tokenizer import Tokenizer

END = "<end_of_utterance>"
_START, _EDGE, _WHOLE_PICTURE = "<|im_start|>", "<fake_token_around_image>", "<global-img>"


class Shot(NamedTuple):
    """A picture, by its video and its time."""

    video: Hashable
    second: float


class Patch(NamedTuple):
    """One of a picture's tokens."""

    shot: Shot
    number: int


Token = int | Patch


class Exchange(NamedTuple):
    shots: Sequence[Shot]  # Those that come with this question.
    question: str
    answer: str | None = None  # None for the one that is being asked.


class Prompter:
    def __init__(self, tokenizer: Tokenizer, picture_tokens: int) -> None:
        self._tokenizer, self._picture_tokens = tokenizer, picture_tokens
        self._start, self._end, self._edge, self._whole = (
            tokenizer.special_ids[name] for name in (_START, END, _EDGE, _WHOLE_PICTURE)
        )

    def __call__(
        self, exchanges: Sequence[Exchange], seconds: float, system: str = ""
    ) -> list[Token]:
        """`seconds` is the video's length. Only this method ever writes a special token."""
        encode = self._tokenizer.encode
        tokens: list[Token] = [self._start]
        text = ""  # What has been said since the last special token, to be tokenised as one.
        if system:
            tokens += [*encode(f"System: {system}"), self._end]
            text = "\n"
        for shots, question, answer in exchanges:
            text += "User: "
            if shots:
                text += (
                    f"You are provided the following series of {num2words(len(shots))} frames "
                    f"from a {timedelta(seconds=int(seconds))} [H:MM:SS] video.\n"
                )
            for shot in shots:
                minute, second = divmod(int(shot.second), 60)
                tokens += encode(f"{text}\nFrame from {minute:02}:{second:02}:")
                patches = (Patch(shot, number) for number in range(self._picture_tokens))
                tokens += [self._edge, self._whole, *patches, self._edge]
                text = ""
            text += "\n\n" * bool(shots) + question
            tokens += [*encode(text), self._end]
            if answer is None:
                tokens += encode("\nAssistant:")
            else:
                tokens += [*encode(f"\nAssistant: {answer}"), self._end]
            text = "\n"
        return tokens
