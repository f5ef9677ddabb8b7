import itertools
import json
import sys
import unicodedata

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from t2t_avsd.data.dialogue_files import read_dialogues
from t2t_avsd.text.tokenizer import detokenize, tokenize, tokenize_tensor


def assigned():
    """Each library knows another version of Unicode, so only what both assign must agree."""
    characters = map(chr, range(sys.maxunicode + 1))
    ours = [c for c in characters if unicodedata.category(c) not in ("Cn", "Cs", "Co")]
    known = tf.strings.regex_full_match(ours, r"[\pL\pM\pN\pP\pS\pZ\p{Cc}\p{Cf}]").numpy()
    return list(itertools.compress(ours, known))


CHARACTERS = assigned()
ASSIGNED = st.sampled_from(CHARACTERS)
TRICKY = st.sampled_from([*"aIsΣİé1'’-./:,=)<>_ \n\x00\u0301\u200d\u2028\ufeff👍", "<eos>"])
TEXTS = st.lists(TRICKY | TRICKY | ASSIGNED, max_size=20).map("".join)
seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def in_graph(texts):
    return [text.decode() for text in tokenize_tensor(tf.constant(texts, tf.string)).numpy()]


@pytest.mark.parametrize(
    ("typed", "tokens"),
    [
        ("What's he doing?", "what 's he doing ?"),
        ("He doesn’t, no.", "he doesn 't , no ."),
        ('A T-shirt (or "top")...', 'a t-shirt ( or " top " ) ...'),
        ("In her 30's, or 25-30?", "in her 30 ' s , or 25-30 ?"),
        ("Eat/drink 2/3 at 9:50", "eat / drink 2/3 at 9:50"),
        ("Où est le CAFÉ?", "où est le café ?"),
        ("cafe\u0301!", "cafe\u0301 !"),
        ("Что он делает?", "что он делает ?"),
        ("वह क्या कर रहा है?", "वह क्या कर रहा है ?"),
        ("他在做什么？", "他在做什么 ？"),
        ("ok❤\ufe0f", "ok ❤\ufe0f"),
        ("<eos>", "< eos >"),
        ("\ufeff a\u00a0b\u2028c\r\n\x00d\t", "a b c d"),
        ("", ""),
    ],
)
def test_typed_text(typed, tokens):
    assert tokenize(typed) == tokens.split()
    assert in_graph([typed]) == [tokens]


@seeded
@given(st.lists(TEXTS, max_size=8))
def test_the_two_tokenisers_agree(texts):
    assert in_graph(texts) == [" ".join(tokenize(text)) for text in texts]


@pytest.mark.slow
def test_they_agree_on_every_character():
    kept = CHARACTERS
    assert len(kept) > 144_000  # Unicode 14 has that many.
    texts = [" ".join(f"A{c}1{c}" for c in kept[at : at + 64]) for at in range(0, len(kept), 64)]
    assert in_graph(texts) == [" ".join(tokenize(text)) for text in texts]


@seeded
@given(TEXTS)
def test_tokens_are_safe_in_a_vocabulary_file(text):
    for token in tokenize(text):
        assert token.split() == token.splitlines() == [token]
        assert not (token.startswith("<") and token.endswith(">"))


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ("he doesn 't , no .", "He doesn't, no."),
        ("yes . i think so , i 'm sure !", "Yes. I think so, I'm sure!"),
        ('he says " hi " ( twice ) .', 'He says "hi" (twice).'),
        ("in her 30 ' s", "In her 30's"),
        ("", ""),
    ],
)
def test_detokenize(tokens, text):
    assert detokenize(tokens) == text


def test_typed_avsd_text_becomes_the_official_text(real_data):
    def letters(text):
        return "".join(filter(str.isalnum, text.lower()))

    typed = json.loads((real_data / "avsd/avsd_val.json").read_bytes())
    official = json.loads((real_data / "avsd/valid_set4DSTC7-AVSD.json").read_bytes())["dialogs"]
    shared = [
        (ours[key], theirs[key])
        for dialogue in official
        for ours, theirs in zip(
            typed[dialogue["image_id"]]["data"], dialogue["dialog"], strict=True
        )
        for key in ("question", "answer")
        if letters(ours[key]) == letters(theirs[key])
    ]
    assert len(shared) > 35_000
    assert sum(tokenize(ours) == theirs.split() for ours, theirs in shared) >= 0.997 * len(shared)


def test_official_text_is_left_unchanged(real_data):
    texts = {
        text
        for path in (real_data / "avsd").glob("*_set*.json")
        for dialogue in read_dialogues(path)
        for turn in dialogue.turns
        for text in (dialogue.caption, dialogue.summary, turn.question, turn.answer or "")
    }
    assert len(texts) > 60_000
    assert [text for text in texts if tokenize(text) != text.split()] == []
