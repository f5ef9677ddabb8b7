"""Scores any system's answers, exactly as the AVSD challenges do.

t2t-avsd-score --hypotheses=answers.json --references=test_set.json --protocol=nlgeval
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

from absl import flags

from t2t_avsd.bin.command import Command, refuse, required
from t2t_avsd.errors import UserError
from t2t_avsd.outputs import claim
from t2t_avsd.paths import user_path

_PROTOCOLS = (
    "nlgeval (the paper's), prototype, prototype_nlgeval, dstc7, dstc8, dstc10, short_answer, "
    "multiple_choice or ranking"
)

command = Command(__doc__, uses_registry=False)
HYPOTHESES = flags.DEFINE_multi_string(
    "hypotheses",
    None,
    "A dialogue file of answers. To compare systems, list several with commas",
    command.flags,
)
REFERENCES = command.path("references", "A dialogue file, or a COCO reference file.")
PROTOCOL = command.string("protocol", None, f"One of {_PROTOCOLS}.")
METRICS = command.merged(
    "metrics", None, "Some of bleu,meteor,rouge_l,cider (and iou, for dstc10). All by default."
)
SUBSET = command.boolean("subset", False, "Score only the turns that every system has answered.")
JSON = command.boolean("json", False, "Print one JSON object, on coco-caption's scale (0.305).")
PER_ANSWER_FILE = command.path("per_answer_file", "Write each answer's scores here.")
OVERWRITE = command.overwrite()
TOKENIZE = flags.DEFINE_boolean(
    "tokenize",
    None,
    "First split both sides as the corpus is split. By default, only if the references are typed.",
    command.flags,
)
SAMPLES = command.integer("bootstrap_samples", 1000, "How many sets to draw, to compare systems.")
SEED = command.integer("random_seed", 0, "The bootstrap's seed.")


def main() -> None:
    from t2t_avsd.decoding.record import record_path
    from t2t_avsd.scoring import bootstrap, report
    from t2t_avsd.scoring.evaluation import score_files

    required(HYPOTHESES)
    hypotheses = [path for value in HYPOTHESES.value or () for path in _paths(value)]
    references = required(REFERENCES)
    if not PROTOCOL.value:
        raise UserError(f"--protocol is required: {_PROTOCOLS}.")
    bootstrap.check_samples(SAMPLES.value)
    destination = None
    if path := PER_ANSWER_FILE.value:
        inputs = [references, *hypotheses, *map(record_path, hypotheses)]
        destination = claim(path, "t2t-avsd-score", inputs=inputs, overwrite=OVERWRITE.value)
    else:
        refuse([OVERWRITE], "without --per_answer_file")
    metrics = (METRICS.value or "").lower().replace("-", "_").replace(",", " ").split()

    evaluation = score_files(
        hypotheses, references, PROTOCOL.value, metrics, TOKENIZE.value, SUBSET.value
    )
    comparison = evaluation.compare(SAMPLES.value, SEED.value) if hypotheses[1:] else None
    if destination:
        destination.write(report.as_answer_lines(evaluation))
    if JSON.value:
        print(json.dumps(report.as_json(evaluation, comparison), indent=2))
    else:
        print(report.as_table(evaluation, comparison))
    for note in evaluation.notes:
        print(f"Note: {note}", file=sys.stderr)


def _paths(value: str) -> list[Path]:
    """A run's folder is often named after its hparams, commas included."""
    with suppress(OSError):  # A long list is no valid name.
        if user_path(value).exists():
            return [user_path(value)]
    return [user_path(part.strip()) for part in value.split(",")]


def run() -> None:
    command.run(main)
