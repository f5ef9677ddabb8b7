"""METEOR 1.5, by pycocoevalcap's jar with pycocoevalcap's options."""

from collections.abc import Sequence

import numpy as np

from t2t_avsd.scoring.java import Java, jar
from t2t_avsd.scoring.measure import Measure, Table

_ARGUMENTS = ["-Xmx2G", "-jar", jar("meteor/meteor-1.5.jar"), *("-", "-", "-stdio", "-l", "en")]
_SEPARATOR = "|||"
# Columns of the jar's statistics. Lengths and matches are the answer's, then the reference's.
_LENGTHS, _CHUNKS, _MATCHES = slice(0, 2), -3, slice(-2, None)


class Meteor(Java):
    """Aligns answers with references. It loads its paraphrases for seconds, so start it early."""

    def __init__(self) -> None:
        super().__init__([*_ARGUMENTS, "-norm"])

    def align(self, systems: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> None:
        """Returns at once. `measures` waits for the result."""
        self._systems = [
            [_request(answer, own) for answer, own in zip(answers, references, strict=True)]
            for answers in systems
        ]
        self._requests = list(dict.fromkeys(line for lines in self._systems for line in lines))
        self.send(self._requests)

    def measures(self) -> list[Measure]:
        """One for each system."""
        replies = dict(zip(self._requests, self.receive(len(self._requests)), strict=True))
        return [_measure([replies[line] for line in lines]) for lines in self._systems]


def _request(answer: str, references: Sequence[str]) -> str:
    texts = (text.replace(_SEPARATOR, "") for text in (*references, answer))
    return f" {_SEPARATOR} ".join(("SCORE", *texts))


def _measure(replies: Sequence[str]) -> Measure:
    statistics = np.array([reply.split() for reply in replies], float)
    # When the jar sums statistics, an answer that matches whole and in order adds no chunk.
    matches_whole = (statistics[:, _MATCHES] == statistics[:, _LENGTHS]).all(axis=1)
    statistics[matches_whole & (statistics[:, _CHUNKS] == 1), _CHUNKS] = 0
    return Measure(("METEOR",), statistics, _score)


def _score(sums: Table) -> Table:
    rows = (" ".join(map(str, row)) for row in sums.astype(int).tolist())
    # The formula needs the four stages' weights but not their tables, so this starts at once.
    with Java([*_ARGUMENTS, "-m", "exact exact exact exact"]) as java:
        java.send([f" {_SEPARATOR} ".join(("EVAL", *rows))])
        *scores, _of_all_rows = java.receive(len(sums) + 1)
    return np.array(scores, float)[:, None]
