import errno
import json
import os
import shutil
import signal

import numpy as np
import pytest

from t2t_avsd.data.dataset import Dataset, generate
from t2t_avsd.data.source import Selection
from t2t_avsd.errors import UserError
from t2t_avsd.runs.checkpoints import read_checkpoint
from t2t_avsd.runs.run import Run, exclusively
from t2t_avsd.training.cluster import Cluster
from t2t_avsd.training.learner import Learner
from t2t_avsd.training.options import RunRequest, Schedule
from t2t_avsd.training.trainer import train
from t2t_avsd.training.validation import Validator, evaluate_continuously
from tests.samples import write_problem
from tests.training.killing import outcome


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def scripted_bleu(monkeypatch):
    """BLEU-4 by step. Any other step scores 0."""

    def script(scores):
        def score(_, checkpoint):
            bleu = scores.get(checkpoint.progress.step, 0.0)
            return {"Bleu_4": bleu, "ROUGE_L": 0.0, "CIDEr": 0.0}

        monkeypatch.setattr(Validator, "scores", score)

    return script


def history(folder):
    return [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]


def test_a_seed_fixes_the_run(train_bigram, tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        train_bigram(name, random_seed=seed)
    assert outcome(tmp_path / "a") == outcome(tmp_path / "b")
    assert history(tmp_path / "a")[-1]["loss"] != history(tmp_path / "c")[-1]["loss"]


def test_epochs_cover_each_turn_once_and_are_logged(train_bigram, run, small_data):
    ended = train_bigram(hparams="train_epochs=2", train_steps=99, validate=True)
    assert ended.reason == "train_epochs is 2"
    last = history(run)[-1]
    assert last["turns"] == 2 * Dataset.open("custom", small_data).splits["train"].turns
    assert {"step", "seconds", "loss", "Bleu_4", "CIDEr"} < last.keys()
    assert all(any((run / name).glob("events.out.tfevents*")) for name in ("train", "eval"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_run_resumes_exactly(train_bigram, tmp_path, monkeypatch, number):
    train_bigram("alone", validate=True, keep_checkpoint_max=1)
    update = Learner.update

    def update_and_signal(learner, totals, loss_scale, rate, step):
        if step in (5, 7):  # Then steps 6 and 8 are the last. The second is due a validation.
            os.kill(os.getpid(), number)
        return update(learner, totals, loss_scale, rate, step)

    monkeypatch.setattr(Learner, "update", update_and_signal)
    for step, received in [(6, number), (8, number), (12, None)]:
        ended = train_bigram(validate=True, keep_checkpoint_max=1)
        assert (ended.progress.step, ended.signal_number) == (step, received)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "alone")


def test_early_stopping_survives_resuming_and_keeps_the_best(train_bigram, run, scripted_bleu):
    scripted_bleu({4: 0.1, 8: 0.3, 12: 0.2})
    options = {"validate": True, "eval_early_stopping_steps": 12, "keep_checkpoint_max": 2}
    train_bigram(train_steps=8, **options)
    at_best = read_checkpoint(run / "model.ckpt-8.npz").weights
    shutil.copy(run / "model.ckpt-4.npz", run / "model.ckpt-1.npz")  # The user's own copy.
    train_bigram(train_steps=16, **options)
    for _ in range(2):
        ended = train_bigram(train_steps=99, **options)
        assert (ended.progress.step, ended.reason) == (20, "BLEU-4 has not risen since step 8")
    checkpoints = Run.open(run).checkpoints
    assert checkpoints.steps() == [1, 16, 20]
    np.testing.assert_equal(read_checkpoint(checkpoints.default()).weights, at_best)


def test_a_changed_recipe_is_applied_and_recorded(train_bigram, run):
    train_bigram(train_steps=4)
    train(RunRequest(run, hparams="learning_rate=0"), Schedule(False, 8))
    train(RunRequest(run), Schedule(False, 12))  # The run keeps the change.
    before, after = (read_checkpoint(run / f"model.ckpt-{step}.npz") for step in (4, 12))
    np.testing.assert_equal(before.weights, after.weights)
    change = {"step": 4, "name": "learning_rate", "old": 2e-4, "new": 0}
    assert Run.open(run).description.changes == [change]


def test_a_named_set_is_read_anew_on_resuming(train_bigram, run):
    train_bigram(train_steps=4, hparams="dropout=0.5")
    train_bigram()
    change = {"step": 4, "name": "dropout", "old": 0.5, "new": 0.2}
    assert Run.open(run).description.changes == [change]


def test_the_command_resumes_with_the_runs_own_schedule(train_bigram, run, command, plugins):
    train_bigram(train_steps=10, local_eval_frequency=1, keep_checkpoint_max=50)
    command("trainer", f"--output_dir={run}", f"--t2t_usr_dir={plugins}", "--train_steps=12")
    assert Run.open(run).checkpoints.steps() == list(range(1, 13))
    assert not (run / "best.npz").exists()


def test_a_failed_validation_loses_no_step(train_bigram, run, monkeypatch):
    monkeypatch.setattr(Validator, "scores", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train_bigram(validate=True)
    assert Run.open(run).checkpoints.steps() == [4]


def test_other_changes_are_refused_by_name(train_bigram, run, tmp_path):
    train_bigram(train_steps=4)
    before = outcome(run)
    write_problem(tmp_path / "files", seed=1)
    generate("custom", tmp_path / "other", tmp_path / "files")
    for change, message in [
        ({"hparams": "min_word_count=2"}, "min_word_count=1, not 2. That cannot change"),
        ({"random_seed": 3}, "random_seed=0, not 3. That cannot change"),
        ({"model": "question_guided"}, "model=bigram, not question_guided"),
        ({"hparams_set": "question_guided_base"}, "not for the model 'bigram'"),
        ({"data_dir": tmp_path / "other"}, "is not the dataset that"),
    ]:
        with pytest.raises(UserError, match=message):
            train_bigram(**change)
    assert outcome(run) == before


def test_a_mistaken_request_leaves_no_folder(train_bigram, run):
    with pytest.raises(UserError, match="Did you mean 'dropout'"):
        train_bigram(hparams="dropuot=0")
    assert not run.exists()


def test_a_folder_of_someone_elses_files_is_left_alone(train_bigram, run):
    run.mkdir()
    (run / "hparams.json").write_text("theirs")
    with pytest.raises(UserError, match="Give a new --output_dir"):
        train_bigram()
    assert (run / "hparams.json").read_text() == "theirs"


def test_two_trainers_cannot_share_a_run(train_bigram, run):
    with exclusively(run, "trainer"), pytest.raises(UserError, match="Another trainer"):
        train_bigram()


def test_missing_gpus_are_an_error():
    with pytest.raises(UserError, match="--worker_gpu=64, but TensorFlow finds"):
        Cluster.create(worker_gpu=64)


def test_a_truncated_newest_checkpoint_is_passed_over(train_bigram, run, tmp_path, capsys):
    train_bigram("alone")
    train_bigram(train_steps=8)
    os.truncate(run / "model.ckpt-8.npz", 500)
    train_bigram()
    assert "model.ckpt-8.npz is cut short" in capsys.readouterr().err
    assert outcome(run) == outcome(tmp_path / "alone")


def test_a_full_disk_leaves_the_earlier_checkpoints(train_bigram, run, monkeypatch):
    train_bigram(train_steps=4, validate=True, keep_checkpoint_max=1)
    before = outcome(run)

    def fill_disk(file, **_):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill_disk)
        with pytest.raises(UserError, match=r"Cannot write .*npz: No space left"):
            train_bigram(keep_checkpoint_max=1)
    assert all(outcome(run)[name] == before[name] for name in ("best.npz", "model.ckpt-4.npz"))
    assert train_bigram().progress.step == 12
    assert [line["step"] for line in history(run)] == [4, 8, 12]


def test_a_non_finite_loss_stops_the_run_and_spoils_nothing(train_bigram, run):
    train_bigram(train_steps=4, validate=True)
    before = outcome(run)
    with pytest.raises(UserError, match="not finite at step 6"):
        train_bigram(hparams="learning_rate=1e30,warmup_steps=0")
    assert outcome(run) == before


def test_float16_lowers_its_loss_scale_and_skips_no_step(train_bigram, tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_avsd.training.trainer._LOSS_SCALE_LIMITS", (1.0, 2.0**24))
    train_bigram("wide")
    assert 1 < train_bigram(hparams="precision=float16").progress.loss_scale < 2**24
    narrow, wide = (history(tmp_path / name)[-1]["loss"] for name in ("run", "wide"))
    assert narrow == pytest.approx(wide, rel=1e-3)


def test_a_second_process_evaluates_and_keeps_the_best(train_bigram, run, scripted_bleu):
    scripted_bleu({4: 0.2, 8: 0.1})
    train_bigram(train_steps=4)
    evaluations = evaluate_continuously(RunRequest(run), last_step=8, timeout_seconds=60)
    assert next(evaluations)[0] == 4
    train_bigram(train_steps=8, keep_checkpoint_max=1)
    assert [step for step, _ in evaluations] == [8]
    assert read_checkpoint(run / "best.npz").progress.step == 4
    with pytest.raises(UserError, match="No checkpoint came"):
        list(evaluate_continuously(RunRequest(run / "empty"), 8, timeout_seconds=0))


def test_a_warm_start_carries_embeddings_over_by_word(train_bigram, run, tmp_path, capsys):
    train_bigram("source", hparams="max_vocab_size=9")
    write_problem(tmp_path / "files", seed=1)
    (tmp_path / "files/audio").rename(tmp_path / "files/.audio")
    generate("custom", tmp_path / "other", tmp_path / "files")
    options = {"hparams": "learning_rate=0", "data_dir": tmp_path / "other", "train_steps": 1}
    train_bigram(warm_start_from=tmp_path / "source", **options)

    runs = [Run.open(folder) for folder in (tmp_path / "source", run)]
    old, new = (
        dict(
            zip(
                r.vocabulary.words,
                r.read(r.checkpoints.default()).weights["bigram/table"],
                strict=True,
            )
        )
        for r in runs
    )
    assert list(old) != list(new)[:9]
    np.testing.assert_equal(old, {word: new[word] for word in old})
    report = capsys.readouterr().err
    assert "9 of 13 words" in report and "Not loaded: mix/kernel" in report


@pytest.mark.parametrize(
    ("extractors", "is_copied"), [({}, False), ({"rgb": "hf:a/b", "flow": "hf:a/b"}, True)]
)
def test_a_warm_start_tells_streams_of_one_width_apart(
    train_bigram, tmp_path, capsys, extractors, is_copied
):
    write_problem(tmp_path / "files")
    shutil.copytree(tmp_path / "files/rgb", tmp_path / "files/flow")
    for name, source in {"rgb": None, "flow": tmp_path / "rgb"}.items():
        named = {name: extractors[name]} if extractors else {}
        data = tmp_path / f"{name}_data"
        generate("custom", data, tmp_path / "files", Selection(streams=[name], extractors=named))
        train_bigram(name, data_dir=data, train_steps=1, warm_start_from=source)
    assert ("Not loaded: mix/kernel" not in capsys.readouterr().err) == is_copied


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("model.ckpt-*", "no model.ckpt-STEP.npz left .* --warm_start_from="),
        ("*.npz", "no model.ckpt-STEP.npz left"),
        ("[!b.]*.*", "has a run's files but no run.json"),
    ],
)
def test_a_run_without_its_checkpoints_is_not_started_again(train_bigram, run, removed, message):
    train_bigram(train_steps=3, validate=True)
    for path in run.glob(removed):
        path.unlink()
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    with pytest.raises(UserError, match=message):
        train_bigram()
    assert {path: path.read_bytes() for path in run.glob("*.*")} == before


def test_a_run_stopped_before_its_first_save_starts_again(train_bigram, run, monkeypatch):
    options = {"train_steps": 101, "local_eval_frequency": 1000}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(np, "savez", lambda *_, **__: 1 / 0)
        train_bigram(**options)
    assert [line["step"] for line in history(run)] == [100]
    train_bigram(**options)
    assert [line["step"] for line in history(run)] == [100, 101]


def test_a_rebuilt_dataset_is_not_taken_for_the_runs_own(train_bigram, run, tmp_path, monkeypatch):
    data, update = tmp_path / "data", Learner.update
    for seed in (0, 1):
        write_problem(tmp_path / f"files{seed}", seed)
    generate("custom", data, tmp_path / "files0")

    def update_and_rebuild(learner, totals, loss_scale, rate, step):
        if step == 2:
            generate("custom", data, tmp_path / "files1", overwrite=True)
        return update(learner, totals, loss_scale, rate, step)

    monkeypatch.setattr(Learner, "update", update_and_rebuild)
    with pytest.raises(UserError, match="rebuilt or removed while it was in use"):
        train_bigram(data_dir=data, local_eval_frequency=12)
    trained = Run.open(run)
    assert trained.checkpoints.steps() in ([2], [3], [4])  # A step or two had been read ahead.
    for data_dir in (None, data):
        with pytest.raises(UserError, match="has been rebuilt, with other data"):
            trained.dataset(data_dir)
    assert trained.dataset(data.rename(tmp_path / "new")).splits


def test_the_progress_line_has_the_turns_seen(train_bigram, capsys):
    turns = train_bigram(train_steps=2).progress.turns
    assert f", {turns} turns, loss" in capsys.readouterr().err


def test_steps_too_large_to_read_ahead_train_the_same(train_bigram, tmp_path, monkeypatch):
    """In float16, where a step that overflows is read again."""
    monkeypatch.setattr("t2t_avsd.training.trainer._LOSS_SCALE_LIMITS", (1.0, 2.0**24))
    options = {"hparams": "precision=float16,accumulation_steps=2"}
    train_bigram("ahead", **options)
    held, totals = set(), Learner.totals

    def watching(learner, passes, *arguments):
        held.add(isinstance(passes, list))
        return totals(learner, passes, *arguments)

    monkeypatch.setattr(Learner, "totals", watching)
    monkeypatch.setattr("t2t_avsd.training.memory._READ_AHEAD_BYTES", 1800)
    train_bigram(**options)
    assert held == {True, False}
    assert outcome(tmp_path / "run") == outcome(tmp_path / "ahead")
