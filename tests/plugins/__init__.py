"""A model that traces in a moment, for tests of the loop around it. It reads every input."""

import keras
import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.modeling.hparams import HParams
from t2t_avsd.modeling.model import Encoded, Model, Step, Video
from t2t_avsd.modeling.token_ids import shift_right
from t2t_avsd.models.cross_entropy import cross_entropy
from t2t_avsd.models.layers.base import Linear
from t2t_avsd.sequences import Sequences


class Bigram(Model):
    """The next word, from the last one, the caption's length and the sums of the frames."""

    hparams_class = HParams
    reads_caption = True
    word_layers = ("table",)
    feature_layers = ("mix.kernel",)

    def __init__(self, hparams, vocabulary, streams, compute):
        super().__init__(hparams, vocabulary, streams, compute)
        self.name = "bigram"
        normal = keras.initializers.RandomNormal()
        self.table = self.add_weight((vocabulary.size, 8), normal, autocast=False, name="table")
        self.mix = Linear(8, name="mix")
        self.dropout = keras.layers.Dropout(hparams.dropout, dtype="float32")

    @classmethod
    def choose_streams(cls, hparams, available):
        return list(available.values())

    def encode_video(self, features):
        return {
            name: Video(Sequences.from_flat(*f).padded(), f.counts) for name, f in features.items()
        }

    def encode_turns(self, video, turns):
        parts = [tf.cast(tf.strings.length(turns.caption), tf.float32)[:, None] / 10]
        masks = []
        for frames, counts in (video[stream.name] for stream in self.streams):
            masks.append(tf.sequence_mask(counts, tf.shape(frames)[1], tf.float32))
            parts.append(tf.reduce_sum(frames * masks[-1][..., None], 1))
        state = tf.gather(self.mix(tf.concat(parts, 1)), turns.dialogue)
        words = tf.cast(self.vocabulary.split(turns.question).mask(), tf.float32)
        attention = words[..., None] * tf.gather(masks[0], turns.dialogue)[:, None]
        return Encoded((), state, {"frames": attention})

    def step(self, memory, state, previous, mode):
        return Step(tf.nn.log_softmax(self._logits(state, tf.reshape(previous, [-1]))), state)

    def keep_turns(self, memory, keep):
        return memory

    def answer_losses(self, batch, mode):
        answers = self.vocabulary.encode(batch.answer)
        state = self.encode_turns(self.encode_video(batch.features), batch.turns).state
        state = self.dropout(state)
        logits = self._logits(tf.gather(state, answers.row_ids()), shift_right(answers).values)
        losses = cross_entropy(logits, answers.values, 0.0)
        return tf.math.segment_sum(losses, answers.row_ids()), answers.lengths

    def _logits(self, state, previous):
        table = tf.convert_to_tensor(self.table.value)
        return tf.matmul(state + tf.gather(table, previous), table, transpose_b=True)


registry.register_model(Bigram)
# With a set warm-up, a run that is later made longer is the same as one that was always so long.
registry.register_hparams("bigram_base")(
    lambda: HParams(batch_size=60, warmup_steps=100, precision="float32")
)
