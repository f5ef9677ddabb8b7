"""Findings as sentences and tables, which the terminal and the page both show."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from t2t_avsd.evaluation import measures
from t2t_avsd.evaluation.findings import FIRST_MODEL, LEAST_VIDEOS, Figure, Figures, Findings, Group
from t2t_avsd.evaluation.measures import EVIDENCE, LOSS, LOWER_IS_BETTER
from t2t_avsd.evaluation.trial import NO_HISTORY, OWN, SWAPPED
from t2t_avsd.scoring import report
from t2t_avsd.scoring.bootstrap import CONFIDENCE
from t2t_avsd.scoring.choices import RECALLS
from t2t_avsd.video.stream_folder import printable

LEGEND = (
    f"Brackets hold {CONFIDENCE:.0%} intervals, from a paired bootstrap over videos. "
    "A * marks a difference whose interval leaves out zero."
)


class _Words(NamedTuple):
    heading: str  # Of its column.
    phrase: str
    subject: str = ""


_BASELINES = {
    measures.ECHO: _Words("Echo", "echoing the question"),
    measures.COMMONEST: _Words("Commonest", "the commonest answer"),
    measures.CHANCE: _Words("Chance", "chance"),
    measures.WHOLE_CLIP: _Words("Whole clip", "the whole clip"),
}
_CONDITIONS = {
    SWAPPED: _Words("Swapped", "with another video", "the video"),
    NO_HISTORY: _Words("No history", "without the history", "the history"),
}
_UNTESTED = {
    SWAPPED: "There is no other video to swap in.",
    NO_HISTORY: "No question here has a history.",
}


class Cell(NamedTuple):
    key: str
    figure: Figure | None
    is_difference: bool = False
    has_interval: bool = True

    @property
    def gain(self) -> int:
        """1 for a difference in the model's favour, -1 for one against it, and else 0."""
        sign = self.figure.sign if self.figure and self.is_difference else 0
        return -sign if self.key in LOWER_IS_BETTER else sign

    @property
    def value(self) -> str:
        return self._shown(self.figure.value) if self.figure else ""

    @property
    def interval(self) -> str:
        bounds = self.has_interval and self.figure and self.figure.interval
        return f"[{', '.join(map(self._shown, bounds))}]" if bounds else ""

    def _shown(self, number: float) -> str:
        sign = "+" if self.is_difference else ""
        if self.key == LOSS:
            return f"{number:{sign}z.3f}"
        return (
            f"{number * report.scale(self.key):{sign}z.{2 if self.key in LOWER_IS_BETTER else 1}f}"
        )


class Section(NamedTuple):
    title: str
    verdict: str = ""  # In a word or two.
    text: str = ""  # A paragraph a line.
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str | Cell]] = ()


def describe(findings: Findings) -> str:
    exam, overall = findings.exam, findings.overall
    asked = _counted(overall.questions, "question")
    if overall.questions < exam.in_file:
        asked = f"a sample of {overall.questions:,} of {exam.in_file:,} questions"
    return f"{printable(str(exam.path))}: {asked}, about {_counted(overall.videos, 'video')}."


def model_names(findings: Findings) -> list[str]:
    names = [printable(trial.name) for trial in findings.trials]
    return (
        [f"Model {n}: {name}" for n, name in enumerate(names, 1)]
        if names[1:]
        else [f"Model: {names[0]}"]
    )


def label(key: str) -> str:
    return {"R@1": "Accuracy (R@1)", LOSS: "Loss per token"}.get(key) or report.label(key)


def scores_section(findings: Findings) -> Section:
    """Every model, beside the baselines."""
    overall, lines = findings.overall, []
    columns: dict[str, dict[str, Cell]] = {}
    for number, standing in enumerate(overall.models, 1):
        name = f"Model {number}" if overall.models[1:] else "The model"
        columns[name] = _cells(standing.scores[OWN])
        if FIRST_MODEL in standing.minus:
            columns[f"{number} minus 1"] = _cells(standing.minus[FIRST_MODEL], is_difference=True)
        rivals = {key: words.phrase for key, words in _BASELINES.items()} | {FIRST_MODEL: "model 1"}
        sentences = []
        for key in findings.main_score, EVIDENCE:
            gains = {
                phrase: Cell(key, figure, is_difference=True).gain
                for rival, phrase in rivals.items()
                if (figure := standing.minus.get(rival, {}).get(key)) and figure.interval
            }
            sentences += [f"On {_in_prose(key)}, {name.lower()} {_against(gains)}."] * bool(gains)
        lines.append(" ".join(sentences))
    for name, figures in overall.baselines.items():
        columns[_BASELINES[name].heading] = _cells(figures, has_interval=False)
    return Section("Scores", "", "\n".join(lines).strip(), *_by_score(findings, columns))


def use_sections(findings: Findings, model: int) -> Iterator[Section]:
    standing, replies = findings.overall.models[model], findings.trials[model].replies
    for condition, words in _CONDITIONS.items():
        title = f"Does it use {words.subject}?"
        if condition not in replies:
            yield Section(title, "Not tested", _UNTESTED[condition])
            continue
        minus = _cells(standing.minus[condition], is_difference=True)
        verdict, text = _verdict(minus, _shown_keys(findings, minus), words)
        pairs = zip(findings.exam.questions, replies[OWN], replies[condition], strict=True)
        changed = [a.text != b.text for q, a, b in pairs if q.history or condition == SWAPPED]
        text += f" Of {_counted(len(changed), 'answer')}, {sum(changed):,} changed."
        columns = {
            "As asked": _cells(standing.scores[OWN], has_interval=False),
            words.heading: _cells(standing.scores[condition], has_interval=False),
            "Difference": minus,
        }
        yield Section(title, verdict, text, *_by_score(findings, columns))


def group_sections(findings: Findings, model: int) -> Iterator[Section]:
    key = findings.main_score
    for by, groups in ("kind of question", findings.by_kind), ("turn", findings.by_turn):
        if groups:
            rows = {name: _group_row(group, model, key) for name, group in groups.items()}
            header = [by.split()[0].capitalize(), *next(iter(rows.values()))]
            listed = [[name, *row.values()] for name, row in rows.items()]
            yield Section(f"{label(key)} by {by}", header=header, rows=listed)


def as_text(findings: Findings) -> str:
    """The summary: all but the groups and the worst answers."""
    names = model_names(findings)
    blocks = ["\n".join([describe(findings), *names]), _as_text(scores_section(findings))]
    for model, name in enumerate(names):
        blocks += [name] * (len(names) > 1) + list(map(_as_text, use_sections(findings, model)))
    return "\n\n".join(blocks + [LEGEND] * (findings.overall.videos >= LEAST_VIDEOS))


def _as_text(section: Section) -> str:
    def plain(cell: str | Cell) -> str:
        if isinstance(cell, str):
            return cell
        mark = (" *" if cell.gain else "  ") * cell.is_difference
        return f"{cell.value} {cell.interval}".strip() + mark

    lines = [f"{section.title} {section.verdict}".strip()]
    lines += [textwrap.fill(paragraph, 100) for paragraph in section.text.splitlines()]
    if section.rows:
        columns = zip(section.header, *section.rows, strict=True)
        lines += ["", *report.aligned_rows([list(map(plain, column)) for column in columns])]
    return "\n".join(lines)


def _verdict(minus: Mapping[str, Cell], keys: Sequence[str], words: _Words) -> tuple[str, str]:
    """`keys` are the scores that the reader sees, with the main one first."""
    main, loss = minus[keys[0]], minus.get(LOSS)
    if not (main.figure and main.figure.interval):
        return "Cannot tell", "There are too few videos to tell a difference from chance."
    score, likelier = _in_prose(main.key), loss.gain if loss else 0
    text = {
        1: f"Its {score} is lower {words.phrase}",
        0: f"There is no clear difference in {score} {words.phrase}",
        -1: f"Its {score} is even higher {words.phrase}",
    }[main.gain]
    if loss:
        how = {1: "less likely", 0: "about as likely", -1: "more likely"}[likelier]
        text += f", {'and' if likelier == main.gain else 'but'} it finds the true answers {how}"
    if main.gain > 0:
        return "Yes", f"{text}."
    if likelier > 0:
        return "A little", f"{text}."
    if others := [label(key) for key in keys if minus[key].gain > 0]:
        return "Unclear", f"{text}. It does worse only on {' and '.join(others)}."
    return "No sign of it", f"{text}. Nothing here shows that it gains from {words.subject}."


def _against(gains: Mapping[str, int]) -> str:
    clauses = [
        f"{verb} {' and '.join(rivals)}"
        for gain, verb in ((1, "beats"), (0, "does not clearly differ from"), (-1, "loses to"))
        if (rivals := [rival for rival, own in gains.items() if own == gain])
    ]
    return ", and ".join(clauses)


def _group_row(group: Group, model: int, key: str) -> dict[str, str | Cell]:
    standing = group.models[model]
    row: dict[str, str | Cell] = {"Questions": f"{group.questions:,}"}
    row["Score"] = Cell(key, standing.scores[OWN][key])
    for name, figures in group.baselines.items():
        if key in figures:
            row[_BASELINES[name].heading] = Cell(key, figures[key], has_interval=False)
    others = {name: f"Gain from {words.subject}" for name, words in _CONDITIONS.items()}
    for name, heading in (others | {FIRST_MODEL: "Gain on model 1"}).items():
        if name in standing.minus:
            row[heading] = Cell(key, standing.minus[name][key], is_difference=True)
    return row


def _cells(figures: Figures, **style: bool) -> dict[str, Cell]:
    return {key: Cell(key, figure, **style) for key, figure in figures.items()}


def _by_score(
    findings: Findings, columns: Mapping[str, Mapping[str, Cell]]
) -> tuple[list[str], list[list[str | Cell]]]:
    """A header, and a row for each score."""
    rows: list[list[str | Cell]] = [
        [label(key), *(column.get(key, "") for column in columns.values())]
        for key in _shown_keys(findings, chain(*columns.values()))
    ]
    return ["", *columns], rows


def _shown_keys(findings: Findings, keys: Iterable[str]) -> list[str]:
    """The main score is first, and the loss last. R@5 says nothing of five candidates."""
    most = max(len(question.turn.candidates) for question in findings.exam.questions)
    hidden = {"Bleu_1", "Bleu_2", "Bleu_3", *(k for k, top in RECALLS.items() if top >= most)}
    shown = dict.fromkeys([findings.main_score, *(key for key in keys if key not in hidden)])
    return sorted(shown, key=lambda key: key == LOSS)


def _in_prose(key: str) -> str:
    return "accuracy" if label(key).startswith("Accuracy") else label(key)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
