"""Scores a model's answers on the validation split, during training or from another process."""

import json
import time
from collections.abc import Iterator

from t2t_avsd.data.batching import is_decoded
from t2t_avsd.data.dataset import Dataset
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.errors import UserError
from t2t_avsd.modeling.hardware import inference_compute, tensor_float_32
from t2t_avsd.runs.checkpoints import Checkpoint, Checkpoints
from t2t_avsd.runs.run import Run, exclusively
from t2t_avsd.scoring.metrics import corpus_scores
from t2t_avsd.text.tokenizer import tokenize
from t2t_avsd.training.history import Events
from t2t_avsd.training.options import RunRequest
from t2t_avsd.training.setup import requested_run, stored_schedule

SPLIT, CRITERION = "validation", "Bleu_4"
EVALUATIONS_FILE = "evaluations.jsonl"
_METRICS = ("bleu", "rouge_l", "cider")  # METEOR would need Java, and a gigabyte, at each one.
_POLL_SECONDS = 2

Scores = dict[str, float]


def can_validate(dataset: Dataset) -> bool:
    return SPLIT in dataset.splits and dataset.splits[SPLIT].tokens > 0


class Validator:
    """Decodes with a float32 model of its own, exactly as the decoder does."""

    def __init__(self, run: Run, dataset: Dataset) -> None:
        if not can_validate(dataset):
            raise UserError(f"The dataset in {dataset.folder} has no answered {SPLIT} split.")
        self._dataset = dataset
        self._model = run.untrained_model(inference_compute("float32"))
        self._model.check(dataset.dialogues(SPLIT))
        self._answerer = Answerer(self._model, run.decode_hparams())

    @tensor_float_32(allowed=False)
    def scores(self, checkpoint: Checkpoint) -> Scores:
        """As `--protocol=nlgeval` gives them."""
        self._model.write_weights(checkpoint.weights, f"Step {checkpoint.progress.step}")
        examples = self._dataset.read(SPLIT, [stream.name for stream in self._model.streams])
        hypotheses, references = [], []
        for dialogue, answers in self._answerer.answer_all(examples):
            for turn, beams in zip(filter(is_decoded, dialogue.turns), answers, strict=True):
                hypotheses.append(beams[0].text)
                references.append([" ".join(tokenize(answer)) for answer in turn.answers])
        return corpus_scores(hypotheses, references, _METRICS)


def evaluate_continuously(
    request: RunRequest, last_step: int | None, timeout_seconds: float
) -> Iterator[tuple[int, Scores]]:
    """Scores the newest checkpoint whenever there is one, and keeps the best.

    It ends after `last_step` (by default the run's own) or the last epoch, or when none has come
    for `timeout_seconds`.
    """
    folder = request.output_dir
    with exclusively(folder, "evaluator"):
        validator, events, done = None, Events(folder / "eval"), -1
        deadline = time.monotonic() + timeout_seconds
        while True:
            steps = Checkpoints(folder).steps()
            if not steps or steps[-1] == done:
                if time.monotonic() > deadline:
                    break
                time.sleep(_POLL_SECONDS)
                continue
            (run, dataset), done = requested_run(request), steps[-1]
            validator = validator or Validator(run, dataset)
            try:
                checkpoint = run.read(run.checkpoints.path(done))
            except UserError:
                if done in run.checkpoints.steps():
                    raise
                continue  # It was pruned as we opened it.
            scores = validator.scores(checkpoint)
            run.checkpoints.offer_best(checkpoint, scores[CRITERION])
            events.write(done, scores)
            with (folder / EVALUATIONS_FILE).open("a") as file:
                print(json.dumps({"step": done, **scores}), file=file)
            yield done, scores
            limit = last_step or stored_schedule(folder).train_steps
            if done >= limit or 0 < run.hparams.train_epochs <= checkpoint.progress.epoch:
                break
            deadline = time.monotonic() + timeout_seconds
        if validator is None:
            raise UserError(f"No checkpoint came to {folder} in {timeout_seconds:.0f} seconds.")


def describe_scores(step: int, scores: Scores) -> str:
    """On the paper's scale."""
    names = {"Bleu_4": "BLEU-4", "ROUGE_L": "ROUGE-L", "CIDEr": "CIDEr"}
    shown = ", ".join(f"{name} {100 * scores[key]:.2f}" for key, name in names.items())
    return f"Step {step}: validation {shown}"
