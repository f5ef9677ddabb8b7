from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from t2t_avsd.scoring.ptb import ptb_tokenize


def test_tokens_are_pycocoevalcaps(java_on_path):
    texts = [
        "He cannot see, and doesn 't (or doesn't) care...",
        'she says "no" -- at 9:50 p.m.',
        "about 2 1/2 cups; café 🙂 ||| $5",
        "",
        "the end",
    ]
    theirs = PTBTokenizer().tokenize({0: [{"caption": text} for text in texts]})[0]
    assert ptb_tokenize(texts) == theirs
    assert theirs[0] == "he can not see and doesn t -lrb- or does n't -rrb- care"


def test_no_text_depends_on_its_neighbours():
    breaks = [f"one{character}two" for character in "\n\r\v\f\x1c\x85\u2028\u2029"]
    texts = [*breaks, "no.", "2 men", "<a b='", '<a b="', "'>", '">', "\0", "plan b.", "The end"]
    forwards = ptb_tokenize(texts)
    assert forwards == ptb_tokenize(texts[::-1])[::-1]
    assert forwards[: len(breaks) + 2] == ["one two"] * len(breaks) + ["no", "2 men"]
