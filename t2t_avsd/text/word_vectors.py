"""Pretrained word vectors from a GloVe or fastText text file, as a start for the embeddings.

A line is a word and then its numbers. fastText puts a line of two counts first: words and numbers.
"""

import codecs
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from t2t_avsd.errors import UserError

Line = tuple[int, bytes]  # Its number, from 1, and its text.


def read_word_vectors(path: Path, words: Sequence[str]) -> tuple[list[int], np.ndarray]:
    """The ids of the `words` that the file has, and their vectors [ids, the file's width].

    A word that is there only with capitals takes the first such entry, which is the commonest.
    """
    ids = {word: number for number, word in enumerate(words)}
    found: dict[int, np.ndarray] = {}
    exact: set[str] = set()
    for line, width in _entries(path):
        word = line[1].split(None, 1)[0].decode(errors="replace")
        number = ids.get(word.lower())
        is_better = number not in found or (word in ids and word not in exact)
        if number is not None and is_better and not _is_phrase(line, width):
            found[number] = _vector(path, line, width)
            exact.add(word)
    if not any(vector.any() for vector in found.values()):
        raise UserError(f"{path} has a vector for none of the training split's words.")
    return list(found), np.stack(list(found.values()))


def as_embeddings(vectors: np.ndarray, width: int) -> np.ndarray:
    """[words, width]: the vectors on their principal axes, as long as random embeddings are.

    Narrower vectors keep every angle. Wider ones lose their weakest axes.
    """
    axes = np.linalg.svd(vectors, full_matrices=False).Vh[:width]
    axes *= np.where(axes.sum(1, keepdims=True) < 0, -1, 1)  # The same signs on every machine.
    rows = np.pad(vectors @ axes.T, [(0, 0), (0, width - len(axes))])
    return rows / np.sqrt(np.square(rows).sum(1).mean())


def _entries(path: Path) -> Iterator[tuple[Line, int]]:
    """Each word's line, and the file's width. Parsing is slow, so only the ends are checked."""
    lines = _lines(path)
    first = next(lines, None)
    if first is None:
        raise UserError(f"{path} is empty: expected word vectors.")
    fields = first[1].split()
    if len(fields) == 2 and all(field.isdigit() for field in fields):
        promised, width = map(int, fields)
    else:
        promised, width, lines = 0, len(fields) - 1, itertools.chain([first], lines)
    count = 0
    for count, line in enumerate(lines, 1):
        if count == 1:
            _vector(path, line, width)
        yield line, width
    if count < promised:
        raise UserError(f"{path} is cut short: it has {count:,} of its {promised:,} words.")
    if count and not _is_phrase(line, width):
        _vector(path, line, width)


def _lines(path: Path) -> Iterator[Line]:
    """As bytes, which split at ASCII spaces alone: the published files have others in words."""
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                if text := text.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, text
    except OSError as error:
        raise UserError(f"Cannot read the word vectors in {path}: {error.strerror}.") from None


def _is_phrase(line: Line, width: int) -> bool:
    """Whether the word has spaces in it, as a few of GloVe's do."""
    rest_of_word = line[1].split()[1:-width]
    return bool(rest_of_word) and _numbers(rest_of_word) is None


def _vector(path: Path, line: Line, width: int) -> np.ndarray:
    number, text = line
    vector = _numbers(text.split()[1:])
    if vector is None or not 0 < len(vector) == width:
        raise UserError(
            f"Line {number:,} of {path} is not a word and then {width or 'its'} numbers. "
            "word_vectors takes GloVe's .txt or fastText's .vec, whole and unzipped."
        )
    return vector


def _numbers(fields: Sequence[bytes]) -> np.ndarray | None:
    try:
        numbers = np.array([float(field) for field in fields])
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None
