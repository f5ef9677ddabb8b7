"""Trains and decodes each run that no other process has taken, and then writes the tables."""

import contextlib
import gc
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from t2t_avsd.data.dataset import Dataset
from t2t_avsd.errors import UserError
from t2t_avsd.experiments.code import code_digest, record_code
from t2t_avsd.experiments.folder import answers_path, claim_outputs, record_settings, taking_turns
from t2t_avsd.experiments.options import ExperimentRequest
from t2t_avsd.experiments.plan import Plan, check_runs, make_plans
from t2t_avsd.experiments.results import measure
from t2t_avsd.experiments.tables import write_tables
from t2t_avsd.runs.checkpoints import read_progress
from t2t_avsd.runs.run import Run, exclusively
from t2t_avsd.submissions.destination import Origin
from t2t_avsd.submissions.files import decode_split
from t2t_avsd.training.cluster import Cluster
from t2t_avsd.training.options import RunRequest
from t2t_avsd.training.trainer import train


@dataclass
class Outcome:
    tables: list[Path] = field(default_factory=list)  # In Markdown, beside the other formats.
    busy: list[Path] = field(default_factory=list)  # Runs that other processes are still on.
    failures: dict[Path, str] = field(default_factory=dict)  # Why, by run.
    signal_number: int | None = None  # The signal that ended the work, if one did.


@dataclass
class _Job:
    run: RunRequest
    splits: set[str] = field(default_factory=set)

    def unanswered(self) -> list[str]:
        return sorted(s for s in self.splits if not answers_path(self.run.output_dir, s).exists())


def run_experiments(request: ExperimentRequest, cluster: Cluster | None = None) -> Outcome:
    """Starts, resumes or joins the work in `request.output_dir`."""
    dataset = Dataset.open(request.problem, request.data_dir)
    plans = make_plans(request, dataset)
    for plan in plans:
        claim_outputs(plan, request)
        for system in plan.systems:
            check_runs(system)
    record_settings(request, plans, dataset)

    outcome, jobs, cluster = Outcome(), _jobs(plans), cluster or Cluster.create()
    models = {system.row.model for plan in plans for system in plan.systems}
    code = {model: code_digest(model) for model in models}  # Now, as it was imported.
    for job in jobs:
        record_code(job.run, code[str(job.run.model)], request.keep_runs)
    while claimed := _claim_next([j for j in jobs if j.run.output_dir not in outcome.failures]):
        job, claim = claimed
        folder = job.run.output_dir
        print(f"Run {jobs.index(job) + 1} of {len(jobs)}: {folder}", file=sys.stderr)
        with claim:
            try:
                # Another process may have come with newer code.
                record_code(job.run, code[str(job.run.model)])
                outcome.signal_number = _work(job, request, dataset, cluster)
            except UserError as error:  # One row that diverges need not hold up the others.
                outcome.failures[folder] = str(error)
                print(f"It failed: {error}", file=sys.stderr)
        gc.collect()  # A graph is full of cycles, and holds its run's weights.
        if outcome.signal_number:
            return outcome

    unfinished = [job.run.output_dir for job in jobs if job.unanswered()]
    outcome.busy = [folder for folder in unfinished if folder not in outcome.failures]
    for plan in plans:
        if not any(job.unanswered() for job in _jobs([plan])):
            outcome.tables.append(_report(plan, request, dataset))
    return outcome


def _jobs(plans: Sequence[Plan]) -> list[_Job]:
    """Table by table, and seed by seed, so that a whole table of fewer seeds comes early."""
    jobs: dict[Path, _Job] = {}
    for plan in plans:
        for runs in zip(*(system.runs for system in plan.systems), strict=True):
            for run in runs:
                jobs.setdefault(run.output_dir, _Job(run)).splits.add(plan.table.split)
    return list(jobs.values())


def _claim_next(jobs: Sequence[_Job]) -> tuple[_Job, contextlib.ExitStack] | None:
    """Looks from the start each time, so that it takes over from a process that was killed."""
    for job in filter(_Job.unanswered, jobs):
        with contextlib.suppress(UserError), contextlib.ExitStack() as claim:
            claim.enter_context(exclusively(job.run.output_dir, "experiment"))
            if job.unanswered():  # Its last holder may have finished it just now.
                return job, claim.pop_all()
    return None


def _work(job: _Job, request: ExperimentRequest, dataset: Dataset, cluster: Cluster) -> int | None:
    """Returns the signal that interrupted training, if one did."""
    if number := train(job.run, request.schedule, cluster).signal_number:
        return number
    run = Run.open(job.run.output_dir)
    checkpoint = run.checkpoints.default()
    answerer = run.answerer(request.decode_hparams, checkpoint)
    origin = Origin(checkpoint, read_progress(checkpoint).step)
    for split in job.unanswered():
        path = answers_path(run.folder, split)
        decode_split(answerer, dataset, split, path, origin, overwrite=request.overwrite)
    return None


def _report(plan: Plan, request: ExperimentRequest, dataset: Dataset) -> Path:
    with taking_turns(request.output_dir, "tables"):
        for system in plan.systems:
            check_runs(system)  # Other processes may have started some of them since.
        return write_tables(plan, measure(plan, dataset, request), request)
