"""Answers a script with SmolVLM2, in this process."""

import functools
import threading
from collections.abc import Generator, Sequence

import numpy as np

from t2t_avsd.asking.answer import Likelihood
from t2t_avsd.modeling.hardware import memory_advice
from t2t_avsd.models.vlm.album import Album
from t2t_avsd.models.vlm.footage import Footage
from t2t_avsd.models.vlm.prompt import Exchange, Patch, Prompter, Shot, Token
from t2t_avsd.models.vlm.reader import Reader
from t2t_avsd.models.vlm.script import Draft, NoRoomError, Script


class LocalReader:
    """Several threads may share it. They take turns, since one step keeps every core busy."""

    def __init__(self, network: Reader) -> None:
        self.network = network
        self.prompter = Prompter(network.tokenizer, network.picture_encoder.tokens)
        self.turn = threading.Lock()  # To be held for any use of the network.
        self._album = Album(network.see)

    def prompt(self, script: Script) -> list[Token]:
        prompt = self.prompter(script.exchanges, script.footage.index.seconds, script.system)
        room = self.network.language_model.positions - self.network.longest(script.writing)
        if len(prompt) > room:
            raise NoRoomError(f"it has {len(prompt):,} tokens, and there is room for {room:,}.")
        return prompt

    def look(self, footage: Footage, shots: Sequence[Shot]) -> list[np.ndarray]:
        """The summary (Eq. 49): each picture as the reader's tokens, [tokens, width]."""
        return list(self._album.look(footage, shots, self.network.picture_size))

    def write(self, script: Script) -> Generator[Draft]:
        return self._in_turns(self._drafts(script, self.prompt(script)))

    def weigh(self, script: Script, answers: Sequence[str]) -> list[Likelihood]:
        prompt, look = self.prompt(script), functools.partial(self.look, script.footage)
        with self.turn, memory_advice("Lower held_frames in --hparams."):
            return self.network.weigh(prompt, look, answers)

    def warm_up(self) -> None:
        self.network.see(np.zeros((*self.network.picture_size, 3), np.uint8))
        next(self.network.write(self.prompter([Exchange([], "?")], 0), lambda shots: []))

    def limit_cache(self, size: int) -> None:
        self.network.cache_bytes = size

    def _drafts(self, script: Script, prompt: Sequence[Token]) -> Generator[Draft]:
        unread = prompt[self.network.known(prompt) :]
        shots = list(dict.fromkeys(token.shot for token in unread if isinstance(token, Patch)))
        for _ in self._album.look(script.footage, shots, self.network.picture_size):
            yield Draft()  # A picture takes as long as ten tokens, so it is a step of its own.
        look = functools.partial(self.look, script.footage)
        yield from self.network.write(
            prompt, look, script.asks_who, script.may_decline, script.writing
        )

    def _in_turns(self, drafts: Generator[Draft]) -> Generator[Draft]:
        advice = "Lower held_frames in --hparams, or beam_size in --decode_hparams."
        while True:
            with self.turn, memory_advice(advice):  # For a step: the caller may never come back.
                draft = next(drafts, None)
            if draft is None:
                return
            yield draft
