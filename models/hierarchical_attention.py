"""Le et al.'s system: the question attends to itself, and the result to everything else."""

import sys
from pathlib import Path

import tensorflow as tf

from t2t_avsd import registry
from t2t_avsd.data.batching import Turns
from t2t_avsd.hparams.baselines import HierarchicalAttentionHParams
from t2t_avsd.models.fusion import Fusion, Vectors
from t2t_avsd.models.layers.bidirectional_lstm import LSTMStack
from t2t_avsd.models.layers.guided_attention import ProductAttention
from t2t_avsd.models.layers.self_attention import SelfAttention
from t2t_avsd.models.layers.stream_fusion import ProductFusion
from t2t_avsd.sequences import Padded, Sequences
from t2t_avsd.text.word_vectors import as_embeddings, read_word_vectors


@registry.register_model
class HierarchicalAttention(Fusion):
    """Attention over the question, then over time, and a product of streams (Le et al., 2019)."""

    hparams_class = HierarchicalAttentionHParams
    attention_class = ProductAttention
    fusion_class = ProductFusion
    guides = ("glimpse_0", "glimpse_1")

    def make_layers(self, hparams: HierarchicalAttentionHParams) -> None:
        super().make_layers(hparams)
        width = hparams.hidden_size
        self.glimpses = SelfAttention(width=width, glimpses=len(self.guides), name="glimpses")
        self.reads_caption = hparams.use_caption
        if hparams.use_caption:
            self.caption = LSTMStack(**self.size, name="caption")
            self.caption_attention = ProductAttention(width=width, name="captions")

    def initialize(self) -> None:
        if not self.hparams.word_vectors:
            return
        path, words = Path(self.hparams.word_vectors).expanduser(), self.vocabulary.words
        ids, vectors = read_word_vectors(path, words)
        table = self.embedding.table.numpy()
        table[ids] = as_embeddings(vectors, self.hparams.hidden_size)
        self.embedding.table.assign(table)
        print(f"{path} has vectors for {len(ids):,} of {len(words):,} words.", file=sys.stderr)

    def _question_names(self) -> list[str]:
        return [*self.guides, "caption"] if self.hparams.use_caption else [*self.guides]

    def _question_vectors(self, states: Sequences, turns: Turns, training: bool) -> Vectors:
        """The glimpses, and what they find in the caption."""
        glimpses = self.glimpses(states, training=training)
        vectors = dict(zip(self.guides, glimpses, strict=True))
        if self.hparams.use_caption:
            words = self._embed(self.vocabulary.encode(turns.caption))
            caption = Padded.of(self.caption(words, training=training)[-1].hidden)
            query = tf.concat(glimpses, 1)
            found = self.caption_attention(query, turns.dialogue, caption, training=training)
            vectors["caption"] = found.vectors
        return vectors
