"""The reader: SmolVLM2, which sees the chosen pictures and writes the answer."""

import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from t2t_avsd.asking.answer import Likelihood, Usage
from t2t_avsd.asking.writing import Writing
from t2t_avsd.data.limits import MAX_WORDS
from t2t_avsd.decoding.beam_search import BeamSearch
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.decoding.sampling import Sampling
from t2t_avsd.extractors.extractor import Picture
from t2t_avsd.models.kernels.self_attention import Cache
from t2t_avsd.models.layers.llama import Llama
from t2t_avsd.models.layers.picture_encoder import PictureEncoder
from t2t_avsd.models.vlm.prompt import END, Patch, Shot, Token
from t2t_avsd.models.vlm.script import Draft
from t2t_avsd.models.vlm.steering import Openings, evades
from t2t_avsd.models.vlm.tokenizer import Tokenizer
from t2t_avsd.pretrained.hub import ModelFiles
from t2t_avsd.pretrained.weights import Table, Weights, loading

_TOKENS_AT_ONCE = 384  # Attention's scores take memory for these times all that came before.
_ANSWERS_AT_ONCE = 32  # Of those that are weighed.
_OWN_SEARCH = Writing()
_RESTARTS = 2  # Of an answer that evades, each with another first token.


# The tokens of each of these pictures, [tokens, width], by `Reader.see`.
Look = Callable[[Sequence[Shot]], Sequence[np.ndarray]]


class _Prompt(NamedTuple):
    """What every beam of an answer shares."""

    caches: list[Cache]
    opening: list[np.ndarray]  # From `Openings`.
    sampling: Sampling | None


class _Memory(NamedTuple):
    tokens: Sequence[Token]
    caches: list[Cache]

    @property
    def size(self) -> int:
        keys = self.caches[0].keys
        return 2 * len(self.caches) * keys.shape.num_elements() * keys.dtype.size


class Reader:
    """It remembers its latest prompts, so a new one costs only what follows their common start.

    It is for one thread at a time.
    """

    cache_bytes = 100_000_000  # For those prompts. The latest one is kept, however long it is.

    def __init__(self, files: ModelFiles, precision: str, search: DecodeHParams) -> None:
        with loading(files):
            config = files.json("config.json")
            if config.get("model_type") != "smolvlm":
                raise ValueError(f"it is a {config.get('model_type')} model, and not a SmolVLM2.")
            processor = files.json("preprocessor_config.json")
            mean, deviation = processor["image_mean"], processor["image_std"]
            self.tokenizer = Tokenizer(files)
            end = self.tokenizer.special_ids[END]
            weights = Weights(files)
            text = weights / "model.text_model"
            head = (
                text / "embed_tokens" if config.get("tie_word_embeddings") else weights / "lm_head"
            )
            self.language_model = Llama(text, head, config["text_config"], precision)
            self.picture_encoder = PictureEncoder(weights / "model", config, precision)
            self._embedding = Table(text / "embed_tokens")

        side, model = self.picture_encoder.side, self.language_model
        self.picture_size = side, side
        self._see = tf.function(
            lambda picture: self.picture_encoder(
                (tf.cast(picture, tf.float32) / 255 - mean) / deviation
            ),
            [tf.TensorSpec([side, side, 3], tf.uint8)],
            autograph=False,
        )
        cache = tf.TensorSpec([None, model.key_heads, None, model.depth])
        caches = [Cache(cache, cache)] * len(model.blocks)
        self._read = tf.function(
            model,
            [tf.TensorSpec([None, None, model.width]), caches, caches],
            autograph=False,
        )
        self._openings = Openings(self.tokenizer, model.head.kernel.shape[0])
        self._max_length = search.max_length  # Each answer may have its own, up to the search's.
        search = search.replace(max_length=MAX_WORDS)
        self._search = BeamSearch(self._step, lambda memory, keep: memory, end, (), search)
        self._memories: list[_Memory] = []  # The latest is last.

    def see(self, picture: Picture) -> np.ndarray:
        """[side, side, 3] to [tokens, width]."""
        return self._see(picture).numpy()

    def longest(self, writing: Writing) -> int:
        """The most tokens that such an answer can have."""
        return min(writing.max_tokens or self._max_length, MAX_WORDS)

    def known(self, prompt: Sequence[Token]) -> int:
        """How many of the prompt's first tokens need not be read again."""
        return max((_common(prompt[:-1], memory.tokens) for memory in self._memories), default=0)

    def write(
        self,
        prompt: Sequence[Token],
        look: Look,
        asks_who: bool = False,
        may_decline: bool = True,
        writing: Writing = _OWN_SEARCH,
    ) -> Iterator[Draft]:
        """The best answer so far, after each token. Greedily, each is the last one and more."""
        usage = Usage(len(prompt), 0, self.known(prompt))
        logits, caches = yield from self._read_in_parts(prompt, look)
        log_probs = tf.nn.log_softmax(logits)
        opening = self._openings.for_who(log_probs.numpy()[0]) if asks_who else []
        sampling = Sampling.of(writing.temperature, writing.seed) if writing.temperature else None
        evaded: list[int] = []
        while True:
            is_last_try = may_decline or len(evaded) == _RESTARTS
            shared = _Prompt(caches, opening, sampling)
            for ids, draft in self._search_from(log_probs, shared, self.longest(writing), usage):
                verdict = "no" if is_last_try else evades(draft.text)
                if verdict == "yes":
                    evaded.append(ids[0])
                    break
                if verdict == "no":
                    yield draft
            else:
                yield draft
                return
            opening = self._openings.other_than(evaded)

    def weigh(
        self, prompt: Sequence[Token], look: Look, answers: Sequence[str]
    ) -> list[Likelihood]:
        """How likely each answer is after the prompt, with no steering. They share its cache."""
        logits, caches = self.read(prompt, look)
        ids = [
            [*self.tokenizer.encode(f" {text.strip()}"), self._search.eos_id] for text in answers
        ]
        batches = itertools.batched(ids, _ANSWERS_AT_ONCE, strict=False)
        losses = [loss for some in batches for loss in self._losses(logits, caches, some)]
        return [Likelihood(loss, len(own)) for loss, own in zip(losses, ids, strict=True)]

    def _losses(
        self, logits: tf.Tensor, caches: list[Cache], answers: Sequence[list[int]]
    ) -> list[float]:
        """From the prompt's `logits`, it steps through the answers side by side."""
        losses, own = [0.0] * len(answers), self.language_model.empty_caches()
        rows = dict.fromkeys(range(len(answers)), 0)  # Of `logits`, for each answer that goes on.
        for step in itertools.count():
            log_probs = tf.nn.log_softmax(logits).numpy()
            for number, row in rows.items():
                losses[number] -= log_probs[row, answers[number][step]].item()
            if not (going := [number for number in rows if answers[number][step + 1 :]]):
                break
            kept = functools.partial(tf.gather, indices=[rows[number] for number in going])
            embedded = self._embedding(answers[number][step] for number in going)[:, None]
            logits, own = self._read(embedded, caches, tf.nest.map_structure(kept, own))
            rows = {number: row for row, number in enumerate(going)}
        return losses

    def read(self, prompt: Sequence[Token], look: Look) -> tuple[tf.Tensor, list[Cache]]:
        """The next token's logits, [1, vocabulary], and each block's cache."""
        parts = self._read_in_parts(prompt, look)
        try:
            while True:
                next(parts)
        except StopIteration as end:
            return end.value

    def _read_in_parts(
        self, prompt: Sequence[Token], look: Look
    ) -> Generator[Draft, None, tuple[tf.Tensor, list[Cache]]]:
        """It pauses between the parts of a long prompt, so that other answers can go on."""
        known, caches = self._recall(prompt[:-1])
        embedded = self._embed(prompt[known:], look)
        empty = self.language_model.empty_caches()
        for start in range(0, len(embedded), _TOKENS_AT_ONCE):
            if start:
                yield Draft()
            part = embedded[None, start : start + _TOKENS_AT_ONCE]
            logits, caches = self._read(part, empty, caches)
        self._remember(_Memory(prompt, caches))
        return logits, caches

    def _search_from(
        self, log_probs: tf.Tensor, prompt: _Prompt, longest: int, usage: Usage
    ) -> Iterator[tuple[list[int], Draft]]:
        own = self.language_model.empty_caches()
        is_sure = self._search.hparams.beam_size == 1 or prompt.sampling is not None
        steps = self._search.word_by_word(prompt, own, self._steered(prompt, log_probs, 0))
        for found in itertools.islice(steps, longest):
            ids = [id_ for id_ in found.ids.numpy()[0].tolist() if id_ != self._search.eos_id]
            text, score = self.tokenizer.decode(ids).strip(), found.scores.numpy()[0].item()
            used = usage._replace(written=len(ids))
            yield ids, Draft(text, score, len(ids) == longest, used, is_sure)

    def _steered(self, prompt: _Prompt, log_probs: tf.Tensor, step: int) -> tf.Tensor:
        if prompt.opening[step:]:
            log_probs = tf.where(prompt.opening[step], log_probs, -np.inf)
        if prompt.sampling:
            log_probs = prompt.sampling.only_drawn(self._search, log_probs, step)
        return log_probs

    def _step(
        self, prompt: _Prompt, own: list[Cache], previous: tf.Tensor
    ) -> tuple[tf.Tensor, list[Cache]]:
        embedded = self._embedding(previous.numpy()[0])[:, None]
        logits, own = self._read(embedded, prompt.caches, own)
        return self._steered(prompt, tf.nn.log_softmax(logits), own[0].keys.shape[2]), own

    def _embed(self, tokens: Sequence[Token], look: Look) -> np.ndarray:
        """[tokens, width]"""
        names = list(dict.fromkeys(token.shot for token in tokens if isinstance(token, Patch)))
        seen = dict(zip(names, look(names), strict=True))
        words = iter(self._embedding(token for token in tokens if isinstance(token, int)))
        return np.stack(
            [next(words) if isinstance(t, int) else seen[t.shot][t.number] for t in tokens]
        )

    def _recall(self, prompt: Sequence[Token]) -> tuple[int, list[Cache]]:
        """How many of the prompt's first tokens have been read before, and their caches."""
        known, caches = max(
            ((_common(prompt, tokens), caches) for tokens, caches in self._memories),
            key=lambda pair: pair[0],
            default=(0, self.language_model.empty_caches()),
        )
        if known == caches[0].keys.shape[2]:
            return known, caches
        return known, tf.nest.map_structure(lambda part: part[:, :, :known], caches)

    def _remember(self, memory: _Memory) -> None:
        # One that the new prompt mostly repeats would save little.
        kept = [m for m in self._memories if 2 * _common(m.tokens, memory.tokens) < len(m.tokens)]
        kept.append(memory)
        while kept[1:] and sum(each.size for each in kept) > self.cache_bytes:
            del kept[0]
        self._memories = kept


def _common(first: Sequence[Token], second: Sequence[Token]) -> int:
    """The length of the start that they share."""
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
