"""Splits typed text as the AVSD corpus is split, and joins an answer again for reading.

One list of rewrites drives both the Python tokeniser and the one inside an export, so it uses only
what the `regex` package and TensorFlow's RE2 read alike: no look-around, and no `\\w` or `\\s`.
"""

from collections.abc import Container
from typing import TYPE_CHECKING

import regex

if TYPE_CHECKING:
    import tensorflow as tf

_BLANKS = r"\p{Z}\p{Cc}" + "\u200b\ufeff"  # Zero-width spaces too.
_MARKS = r"\p{M}" + "\u00ad\u200c\u200d"  # Accents, soft hyphens and joiners split nothing.
_LETTERS = rf"\p{{L}}[\p{{L}}{_MARKS}]*"
_TOKEN = "|".join(
    [
        r"\p{N}+(?:[-.,/:]\p{N}+)+",  # 8.5, 2/3, 9:50
        rf"{_LETTERS}(?:(?:--?|\.|''){_LETTERS})+(?:'{_LETTERS})?",  # t-shirt, t-shirt's, a.m
        rf"[\p{{L}}\p{{N}}_{_MARKS}]+",
        rf"'{_LETTERS}",  # doesn 't
        r"\.+",
        r"[:=]-?\)",
        rf"[^{_BLANKS}][{_MARKS}]*",
    ]
)
_REWRITES = (
    ("[’‘ʼ´]", "'"),
    (r"(\p{N})'", r"\1 ' "),  # 30 ' s
    (rf"({_TOKEN})[{_BLANKS}]*|[{_BLANKS}]+", r"\1 "),
)
_COMPILED = [(regex.compile(pattern), rewrite) for pattern, rewrite in _REWRITES]


def tokenize(text: str) -> list[str]:
    """Lower-case tokens: "What's he doing?" gives what, 's, he, doing and ?."""
    for pattern, rewrite in _COMPILED:
        text = pattern.sub(rewrite, text)
    return text.lower().split()


def words_of(text: str) -> list[str]:
    """Its tokens, less those that are only punctuation."""
    return [token for token in tokenize(text) if any(map(str.isalnum, token))]


def words_outside(known: Container[str] | None, text: str) -> tuple[str, ...]:
    """Each once, in order. With no list of `known` words, every word is known."""
    if known is None:
        return ()
    return tuple(dict.fromkeys(word for word in words_of(text) if word not in known))


def tokenize_tensor(texts: tf.Tensor) -> tf.Tensor:
    """`tokenize` in core TensorFlow ops: strings [n] to their tokens joined by spaces [n]."""
    import tensorflow as tf

    for pattern, rewrite in _REWRITES:
        texts = tf.strings.regex_replace(texts, pattern, rewrite)
    # ASCII first, since the Unicode op follows the locale, and a Turkish one makes "I" dotless.
    return tf.strings.lower(tf.strings.lower(tf.strings.strip(texts)), encoding="utf-8")


def detokenize(text: str) -> str:
    """Tokens as a person would write them: "he doesn 't , no ." reads "He doesn't, no."."""
    from nltk.tokenize.treebank import TreebankWordDetokenizer

    # The Treebank has "does n't" and paired quotes, and expects one sentence at a time.
    text = regex.sub(r"(?<=\p{L}) '(?=\p{L})|(?<=\p{N}) ' (?=s\b)", "'", text)
    text = regex.sub(r'" (.*?) "', r"`` \1 ''", text)
    sentences = regex.split(r"(?<= [.?!]+) (?=\w)", text)
    joined = (TreebankWordDetokenizer().detokenize(sentence.split()) for sentence in sentences)
    text = " ".join(sentence[:1].upper() + sentence[1:] for sentence in joined)
    return regex.sub(r"(?<!\S)i(?![\w-]|\.\w)", "I", text)
