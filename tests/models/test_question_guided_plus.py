from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from t2t_avsd.data.batching import Spans, collate, is_trained
from t2t_avsd.data.dialogue import Dialogue, Example, Turn
from t2t_avsd.decoding.answerer import Answerer
from t2t_avsd.decoding.hparams import DecodeHParams
from t2t_avsd.errors import UserError
from t2t_avsd.models.evidence_loss import evidence_losses
from t2t_avsd.models.layers.pointer import EXTRA_WORDS, Copyable
from t2t_avsd.sequences import Sequences
from t2t_avsd.text.vocabulary import Vocabulary
from tests.beyond_equations import PlusModel
from tests.paper_equations import PaperModel
from tests.samples import (
    WORDS,
    check_slopes,
    encoded_turns,
    examples,
    losses_of,
    small_model,
    step_through,
    two_stream_examples,
)

pytestmark = pytest.mark.usefixtures("graphs_as_traced")


def plus(overrides):
    name = "question_guided_plus"
    return small_model(overrides, hparams_set=f"{name}_base", name=name)


def test_a_batch_gives_the_equations():
    model, sample = plus("use_caption=true"), two_stream_examples()
    answers = [Turn("a y z", ("y z w a",)), Turn("b", ("a y z x",))]  # w is in no source.
    sample[0] = replace(sample[0], dialogue=replace(sample[0].dialogue, turns=tuple(answers)))
    expected = list(PlusModel(model.read_weights(), model.hparams, WORDS).answers(sample))
    batch = collate(sample, is_trained)
    encoded = encoded_turns(model, batch)
    words = [[*WORDS, *(word.decode() for word in row)] for row in encoded.extra_words.numpy()]
    ids = [list(map(own.index, spoken)) for own, (spoken, *_) in zip(words, expected, strict=True)]

    log_probs, attention = step_through(model, batch, ids, encoded)
    losses, _ = losses_of(model)(batch)

    for turn, (spoken, chances, looked) in enumerate(expected):
        true = np.array([[own[word] for word in words[turn]] for own in chances])
        np.testing.assert_allclose(true.sum(1), 1)
        np.testing.assert_allclose(np.exp(log_probs[turn, : len(spoken)]), true, atol=1e-5)
        loss = -np.log(true[range(len(spoken)), ids[turn]]).sum()
        assert float(losses[turn]) == pytest.approx(loss, abs=1e-4)
        if len(sample[int(batch.turns.dialogue[turn])].frames["rgb"]):
            found = attention["frames"][turn, : len(looked), : len(looked[0])]
            np.testing.assert_allclose(found, looked, atol=1e-4)


def test_with_every_addition_off_it_is_the_papers_model():
    model = plus("time_encoding=false,history_guide=false,copy=false,stream=rgb")
    assert model.named_weights().keys() == small_model("attention=luong").named_weights().keys()
    loss = np.sum(losses_of(model)(collate(examples(), is_trained))[0])
    true = PaperModel(model.read_weights(), model.hparams, WORDS).loss(examples(), "rgb")
    assert float(loss) == pytest.approx(true, rel=1e-5)


def test_each_gradient_is_the_slope_of_the_training_loss():
    model = plus("use_caption=true")
    model.streams[0] = replace(model.streams[0], rate=2.0)
    spans = Spans(tf.constant([[0.5, 1.7], [3, 9], [0, 1]]), tf.constant([0, 0, 6]))
    check_slopes(model, collate(two_stream_examples(), is_trained)._replace(evidence=spans))


def test_it_can_say_a_word_that_it_has_never_seen():
    model = plus("stream=rgb")
    weights = model.read_weights()
    weights["pointer_question/bias"][-2:] = 20  # Point at the question, and follow it along.
    model.write_weights(weights, "an echo")
    [frames] = [example.frames for example in examples(turns=[1], frames=[2])]
    questions = ["Zoë saw a quokka", "quince b"]
    sample = [Example(Dialogue("", (Turn(question),)), frames) for question in questions]
    answered = Answerer(model, DecodeHParams()).answer_all(sample)
    assert [beams[0].text for _, [beams] in answered] == [text.lower() for text in questions]


def test_a_batch_with_no_frame_at_all_has_a_loss():
    model = plus("")
    batch = collate(examples(turns=[1], frames=[0], streams=("rgb", "audio")), is_trained)
    assert np.isfinite(losses_of(model)(batch)[0]).all()


def test_evidence_that_it_could_not_learn_from_is_refused():
    dialogues = [Dialogue("V", (Turn("a", ("b",), evidence=((0, 1),)),))]
    plus("evidence_weight=0").check(dialogues, for_training=True)
    with pytest.raises(UserError, match="--extractors=rgb=NAME"):
        plus("").check(dialogues, for_training=True)


def test_unknown_words_past_the_limit_stay_unknown():
    words = [f"w{number}" for number in range(EXTRA_WORDS + 2)]
    tokens = Sequences.from_flat(
        tf.constant([*words, "w0", "w9", "a"]), tf.constant([len(words) + 1, 2])
    )
    first, second = Copyable.of([], [tokens], Vocabulary(WORDS)).ids.numpy().tolist()
    assert first == [*range(len(WORDS), len(WORDS) + EXTRA_WORDS), 1, 1, len(WORDS)]
    assert second[:3] == [len(WORDS), WORDS.index("a"), -1]


def test_the_evidence_loss_is_the_divergence_from_the_true_spans():
    attention = np.float32([[[0.5, 0.3, 0.2, 0], [0.1, 0.1, 0.8, 0], [0, 0, 0, 0]]] * 4)
    # Overlapping spans, one that runs past the video, a reversed one, and none.
    spans = Spans(tf.constant([[0, 0.75], [0.1, 0.4], [1, 9], [1, 0.5]]), tf.constant([0, 0, 1, 2]))
    losses = evidence_losses(attention, tf.constant([3] * 4), spans, rate=2.0)
    first = 2 / 3 * np.log(2 / 3 / 0.3) + 1 / 3 * np.log(1 / 3 / 0.2)
    np.testing.assert_allclose(losses, [first, -np.log(0.5), 0, 0], atol=1e-6)
