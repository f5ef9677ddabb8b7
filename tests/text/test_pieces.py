import json
from collections import Counter

import pytest
import tensorflow as tf
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from t2t_avsd.errors import UserError
from t2t_avsd.models.gpt2 import read_pieces
from t2t_avsd.pretrained.hub import ModelFiles
from t2t_avsd.text.pieces import Pieces
from t2t_avsd.text.tokenizer import tokenize
from t2t_avsd.text.vocabulary import RESERVED


@pytest.fixture(scope="module")
def gpt2():
    """Its pieces, and Hugging Face's tokeniser over them."""
    files = ModelFiles("distilbert/distilgpt2", None, "")
    try:
        path = files.path("tokenizer.json")
    except UserError as error:
        pytest.skip(str(error))
    return read_pieces(files), tokenizers.Tokenizer.from_file(path).compile()


@pytest.fixture(scope="module")
def few(gpt2):
    return Pieces.chosen_from(gpt2[0], {"giraffes": 1}, 1000)


def pieces_of(vocabulary, text):
    words = vocabulary.words
    return [words[i] for i in vocabulary.encode(tf.constant([text])).values.numpy()]


def test_text_is_cut_as_gpt2_read_it(gpt2):
    pieces, theirs = gpt2
    text = " no, he doesn't like zoë's aaaaa 8.5 t-shirts... 😀 do you?"
    assert pieces_of(Pieces([*RESERVED, *pieces]), text) == [*theirs.tokenize(text), "<eos>"]


def test_every_training_word_keeps_gpt2s_own_pieces(gpt2, real_data):
    pieces, theirs = gpt2
    dialogues = json.loads((real_data / "avsd/valid_set.json").read_bytes())["dialogs"]
    counts = Counter(w for d in dialogues for turn in d["dialog"] for w in turn["answer"].split())
    text = "".join(f" {word}" for word in counts if word.isalpha())
    vocabulary = Pieces.chosen_from(pieces, counts, 12_288)
    assert vocabulary.size == 12_288
    assert pieces_of(vocabulary, text) == [*theirs.tokenize(text), "<eos>"]


def test_a_small_vocabulary_spells_other_words_in_smaller_pieces(gpt2, few):
    assert pieces_of(few, "giraffes")[:-1] == gpt2[1].tokenize(" giraffes")
    assert len(pieces_of(few, "elephant")[:-1]) > len(gpt2[1].tokenize(" elephant"))
    with pytest.raises(UserError, match="at least 258"):
        Pieces.chosen_from(gpt2[0], {}, 100)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text("abé日😀7-<>", min_size=1, max_size=9), max_size=5))
def test_any_words_come_back(few, words):
    text = " ".join(tokenize(" ".join(words)))
    assert few.decode(few.encode(tf.constant([text])).values[None, None])[0, 0] == text.encode()


def test_a_huge_word_comes_back(few):
    text = "the" * 30_000
    assert few.decode(few.encode(tf.constant([text])).values[None, None])[0, 0] == text


def test_half_a_character_decodes_to_valid_text(few):
    half = few.encode(tf.constant(["日"])).values[:2]
    assert few.decode(half[None, None]).numpy()[0, 0].decode() == "\ufffd"
