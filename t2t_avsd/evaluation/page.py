"""The report as one HTML file, which loads nothing else and runs no script."""

import base64
import html
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.resources import files
from itertools import chain
from string.templatelib import Template

from t2t_avsd.data.layouts import evidence_cell
from t2t_avsd.evaluation import sections
from t2t_avsd.evaluation.findings import LEAST_VIDEOS, Findings
from t2t_avsd.evaluation.sections import Cell, Section
from t2t_avsd.evaluation.trial import OWN, SWAPPED
from t2t_avsd.evaluation.worst import Still, stills_for, worst_answers
from t2t_avsd.video.stream_folder import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_GAINS = {1: "gain", 0: "", -1: "loss"}
_BEFORE = "Turn before"
_TERMS = {
    "Swapped": "The same question and history, with another video of the file in place of its own. "
    "Its evidence is stretched to the true video's length.",
    "Difference": "The score as asked, minus the other. A model that gains has higher scores as "
    "asked, and a lower loss.",
    "Echo": "A system that answers by repeating the question.",
    "Commonest": "A system that gives the file's commonest answer to that kind of question.",
    "Chance": "A system that ranks the candidates at random.",
    "Whole clip": "A system that gives the whole video as its evidence.",
    "CIDEr": "How much an answer's wording overlaps with the references', as for BLEU and ROUGE-L.",
    "IoU-2": "How much the times given as evidence overlap with the true ones, as for IoU-1.",
    "Loss per token": "The negative log-likelihood of the true answers. Lower is better, and two "
    "models' losses do not compare.",
}


def as_html(findings: Findings) -> str:
    style = Template(files(__package__).joinpath("page.css").read_text())
    names, scores = sections.model_names(findings), sections.scores_section(findings)
    uses = [list(sections.use_sections(findings, model)) for model in range(len(names))]
    named = {
        str(text)
        for section in (scores, *(each for own in uses for each in own))
        for text in (*section.header, *(row[0] for row in section.rows))
    }
    terms = (t"<dt>{term}</dt><dd>{text}</dd>" for term, text in _TERMS.items() if term in named)
    return _render(t"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>Evaluation on {printable(findings.exam.path.name)}</title>
<style>{style}</style>
<header>
<h1>Evaluation</h1>
<p>{sections.describe(findings)}</p>
{(t"<p><b>{name}</b></p>" for name in names)}
{_notes(findings.notes)}
</header>
<main>
{_section(scores, 2)}
{(_model(findings, model, name, uses[model]) for model, name in enumerate(names))}
{(_worst(findings, model) for model in range(len(names)))}
</main>
<footer>
<h2>How to read this</h2>
<p>{sections.LEGEND} A group of fewer than {LEAST_VIDEOS} videos has no interval.
Among many groups, one in twenty gets a * by chance.</p>
<dl>{terms}</dl>
</footer>
</html>
""")


def _render(value: object, style: str = "") -> str:
    """Only a template's own text is markup. Whatever is put into one is escaped."""
    if isinstance(value, Template):
        return "".join(p if isinstance(p, str) else _render(p.value, p.format_spec) for p in value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return "".join(map(_render, value))
    return html.escape(format(value, style))


def _notes(notes: Sequence[str]) -> Iterator[Template]:
    return (t'<p class="note">{printable(note)}</p>\n' for note in notes)


def _model(findings: Findings, model: int, name: str, uses: Sequence[Section]) -> Template:
    level = 3 if findings.trials[1:] else 2
    heading = t'<h2 class="model">{name}</h2>' if findings.trials[1:] else ""
    groups = (_section(each, level) for each in sections.group_sections(findings, model))
    return t"""{heading}{_notes(findings.trials[model].notes)}
{(_section(each, level) for each in uses)}
{groups}
"""


def _worst(findings: Findings, model: int) -> Template:
    title = "The worst answers" + f" of model {model + 1}" * bool(findings.trials[1:])
    worst = [_answer(findings, model, number) for number in worst_answers(findings, model)]
    return t"<section><h2>{title}</h2>{worst or t'<p>Every answer is right.</p>'}</section>"


def _section(section: Section, level: int) -> Template:
    verdict = t' <span class="verdict">{section.verdict}</span>' if section.verdict else ""
    text = (t"<p>{paragraph}</p>" for paragraph in section.text.splitlines())
    table = _table(section) if section.rows else ""
    return t"<section><h{level}>{section.title}{verdict}</h{level}>{text}{table}</section>\n"


def _table(section: Section) -> Template:
    columns = list(zip(*section.rows, strict=True))[1:]
    styles = list(map(_style, columns))
    if styles.count("drawn") > 2:  # There is no room for so many drawings.
        styles = [style and "ranged" for style in styles]
    reach: dict[str, float] = {}  # A score's differences are all drawn to one scale.
    for cell in chain(*columns):
        if isinstance(cell, Cell) and cell.is_difference and cell.figure and cell.figure.interval:
            reach[cell.key] = max(reach.get(cell.key, 1e-3), *map(abs, cell.figure.interval))
    show = partial(_cell, reach)
    header = (
        t'<th scope="col" class="{style}">{name}</th>'
        for name, style in zip(section.header, ["", *styles], strict=True)
    )
    rows = (
        t'<tr><th scope="row">{name}</th>{map(show, cells, styles, strict=True)}</tr>'
        for name, *cells in section.rows
    )
    return t'<div class="table"><table><tr>{header}</tr>{rows}</table></div>'


def _style(column: Sequence[str | Cell]) -> str:
    """A column keeps room for intervals, and their drawings, if any of its cells has one."""
    ranged = [cell for cell in column if isinstance(cell, Cell) and cell.interval]
    return "" if not ranged else "drawn" if ranged[0].is_difference else "ranged"


def _cell(reach: dict[str, float], cell: str | Cell, style: str) -> Template:
    if isinstance(cell, str):
        return t"<td>{cell}</td>"
    shown = t"{cell.value}"
    if style:
        shown += t"<small>{'* ' * bool(cell.gain)}{cell.interval}</small>"
    if style == "drawn":
        shown += t'<svg viewBox="0 0 72 16" aria-hidden="true">{_drawing(reach, cell)}</svg>'
    return t'<td class="{_GAINS[cell.gain]}">{shown}</td>'


def _drawing(reach: dict[str, float], cell: Cell) -> Template:
    if not (cell.figure and cell.figure.interval):
        return t""
    numbers = (cell.figure.value, *cell.figure.interval)
    middle, low, high = (36 + 32 * number / reach[cell.key] for number in numbers)
    return t"""<path class="zero" d="M36 0v16"/><path d="M{low:.1f} 8H{high:.1f}"/>
<circle cx="{middle:.1f}" cy="8" r="3"/>"""


def _answer(findings: Findings, model: int, number: int) -> Template:
    question, replies = findings.exam.questions[number], findings.trials[model].replies
    reply, turn = replies[OWN][number], question.turn
    lines = {
        _BEFORE: question.history[-2:],
        "Question": [turn.question],
        "Its answer": [reply.text or "(nothing)"],
        "References" if turn.answers[1:] else "Reference": turn.answers,
        "Swapped": [replies[SWAPPED][number].text] if SWAPPED in replies else [],
        "Its evidence": [f"{evidence_cell(reply.evidence)} s"] if reply.evidence else [],
        "True evidence": [f"{evidence_cell(turn.evidence)} s"] if turn.evidence else [],
    }
    listed = (
        t"<dt>{name}</dt>{_quoted(texts, 'aside' * (name == _BEFORE))}"
        for name, texts in lines.items()
        if texts
    )
    place = f"Video {printable(question.video)}" + f", turn {question.number}" * bool(
        question.history
    )
    stills = map(_still, stills_for(findings, model, number))
    return t"""<article><div><p class="place">{place}</p><dl>{listed}</dl></div>
<div class="stills">{stills}</div></article>
"""


def _quoted(texts: Iterable[str], style: str) -> Iterator[Template]:
    return (t'<dd class="{style}" dir="auto">{text}</dd>' for text in texts)


def _still(still: Still) -> Template:
    time, data = f"{still.second:.1f} s", base64.b64encode(still.jpeg).decode()
    image = t'<img alt="The frame at {time}" src="data:image/jpeg;base64,{data}">'
    return t"<figure>{image}<figcaption>{time}</figcaption></figure>"
