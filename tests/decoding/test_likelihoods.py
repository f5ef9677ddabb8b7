"""The likelihood of given answers, and what the decoder does with candidates."""

import json
import sys
from dataclasses import replace

import pytest

from t2t_avsd.bin import decoder
from t2t_avsd.data.dialogue import Example
from t2t_avsd.decoding.likelihoods import Said, Weigher
from t2t_avsd.scoring.evaluation import score_files
from tests.paper_equations import PaperModel
from tests.samples import WORDS, examples, small_model

pytestmark = pytest.mark.slow


def each_said(example, others=()):
    """Every turn, with each of the `others` in place of its answer, and then as it is."""
    dialogue = example.dialogue
    return [
        Said(example.frames, dialogue.caption, history, turn.question, answer)
        for turn, history in zip(dialogue.turns, dialogue.histories(), strict=True)
        for answer in (*others, turn.answer, *others)
    ]


def test_a_likelihood_is_the_papers_loss():
    model, sample = small_model(), examples()
    found = Weigher(model)([said for example in sample for said in each_said(example)])
    expected = PaperModel(model.read_weights(), model.hparams, WORDS).loss(sample, "rgb")
    assert sum(loss for loss, _ in found) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["question_guided_plus", "question_guided_lm"])
def test_candidates_and_independent_turns_share_a_row_and_never_see_each_other(name):
    weigh = Weigher(small_model(hparams_set=f"{name}_base", name=name))
    first, second = examples(turns=(3, 3), frames=(4, 2), words=3, streams=("rgb", "audio"))
    unrelated = Example(replace(second.dialogue, independent=True), second.frames)
    answers = [*each_said(first, ["a z"]), *each_said(first), *each_said(unrelated)]
    for said, (loss, tokens) in zip(answers, weigh(answers), strict=True):
        assert weigh([said]) == [(pytest.approx(loss, rel=1e-4), tokens)]


def test_the_decoder_ranks_candidates_by_the_losses_that_it_prints(
    train_bigram, small_files, tmp_path, monkeypatch, capsys
):
    def decode(*flags):
        shared = f"--output_dir={tmp_path / 'run'}", f"--features_dir={small_files}"
        monkeypatch.setattr(sys, "argv", ["decoder", *shared, *flags])
        capsys.readouterr()
        with pytest.raises(SystemExit, match=r"^0$"):
            decoder.run()
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    train_bigram(train_steps=1)
    asked, out = tmp_path / "asked.csv", tmp_path / "out.csv"
    asked.write_text(
        "video,caption,question,answer,a0,a1,a2\n"
        "test0,c,a b,0,a b c d,e,f g\ntest1,c,b,1,a,b c,d e f\ntest0,c,c,2,i j,h h h,g\n"
    )
    lines = decode(f"--score_file={asked}")
    assert [line["tokens"] for line in lines] == [5, 2, 3, 3, 4, 2, 2, 3, 4]
    assert [line["rank"] for line in lines] == [3, 1, 2, 2, 3, 1, 1, 2, 3]
    decode(f"--decode_from_file={asked}", f"--decode_to_file={out}")
    rows = [line.split(",") for line in out.read_text().splitlines()[1:]]
    assert [(row[3], row[-1]) for row in rows] == [("1", "1 2 0"), ("0", "0 1 2"), ("2", "2 0 1")]
    assert score_files([out], asked, "ranking").systems[0].scores["Mean_rank"] == 2
    assert score_files([out], asked, "multiple_choice").systems[0].scores == {"Accuracy": 1 / 3}
