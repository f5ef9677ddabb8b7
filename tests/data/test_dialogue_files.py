import copy
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from t2t_avsd.data.dialogue import Dialogue, Turn
from t2t_avsd.data.dialogue_files import DialogueFile, read_dialogues, write_dialogues
from t2t_avsd.data.limits import MAX_TURNS, MAX_WORDS
from t2t_avsd.errors import UserError

ENTRIES = [
    {
        "image_id": "00607",
        "caption": "Un café.",
        "summary": "He drinks.",
        "dialog": [{"question": "Who's there?", "answer": "A man\u2028alone"}],
    },
    {
        "image_id": "50E06",
        "dialog": [
            {"question": "a dog ?", "answer": "no", "extra": 1},
            {"question": "when ?", "answer": ["now", "soon"], "reason": [{"timestamp": [1, 2.1]}]},
        ],
    },
]
DIALOGUES = [
    Dialogue("00607", (Turn("Who's there?", ("A man\u2028alone",)),), "Un café.", "He drinks."),
    Dialogue(
        "50E06", (Turn("a dog ?", ("no",)), Turn("when ?", ("now", "soon"), evidence=((1, 2.1),)))
    ),
]


def challenge(entries):
    return json.dumps({"version": "0.1", "dialogs": entries}, indent=1, ensure_ascii=False)


def lines(entries):
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)


def cvpr(entries):
    names = {"dialog": "data", "caption": "script", "summary": "summary"}
    videos = {e["image_id"]: {names[k]: e[k] for k in names if k in e} for e in entries}
    return json.dumps(videos, ensure_ascii=False)


every_layout = pytest.mark.parametrize("layout", [challenge, lines, cvpr])


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="talk.json"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def entries():
    return copy.deepcopy(ENTRIES)


@every_layout
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("count", [1, 2])
def test_every_layout_reads_alike(saved, layout, encoding, count):
    text = layout(ENTRIES[:count]).replace("\n", "\r\n\r\n")
    assert read_dialogues(saved(text, encoding)) == DIALOGUES[:count]


def test_only_placeholders_are_targets_where_there_are_some(saved, entries):
    entries[1]["dialog"][1]["answer"] = "__UNDISCLOSED__"
    turns = [turn for d in read_dialogues(saved(challenge(entries))) for turn in d.turns]
    assert [turn.is_target for turn in turns] == [False, False, True]
    assert turns[2].answers == ()


def test_half_an_emoji_is_read_as_the_replacement_character(saved, entries):
    entries[0]["dialog"][0]["answer"] = "hi \ud83d"
    assert read_dialogues(saved(json.dumps(entries)))[0].turns[0].answer == "hi \ufffd"


@every_layout
def test_a_submission_changes_nothing_but_the_placeholders(saved, entries, layout):
    entries[1]["dialog"][1]["answer"] = "__UNDISCLOSED__"
    source = saved(layout(entries))
    first, second = read_dialogues(source)
    turns = (replace(turn, answers=('é "\n',)) for turn in second.turns)
    text = DialogueFile(source).text_with([first, replace(second, turns=tuple(turns))])
    entries[1]["dialog"][1]["answer"] = 'é "\n'

    def parsed(text):
        return list(map(json.loads, text.strip().split("\n") if layout is lines else [text]))

    assert parsed(text) == parsed(layout(entries))


def test_a_failed_write_leaves_the_old_file(saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    destination = saved("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(UserError, match="json: No space left"):
        write_dialogues(DIALOGUES, destination)
    assert [path.read_text() for path in destination.parent.iterdir()] == ["old"]


def test_written_dialogues_read_back(tmp_path):
    write_dialogues(DIALOGUES, tmp_path / "new" / "out.json")
    assert read_dialogues(tmp_path / "new" / "out.json") == DIALOGUES


@every_layout
@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"answer": "a"}, '"question" is missing'),
        ({"question": "q"}, '"answer" is missing'),
        ({"question": "q", "answer": None}, "answer must be text"),
        ({"question": "q", "answer": []}, "answer must be text"),
        ({"question": "q", "answer": ["a", 2]}, "answer must be text"),
        ({"question": 1, "answer": "a"}, "must be text"),
        ({"question": "q", "answer": "a", "reason": [{"timestamp": [1]}]}, "timestamp"),
        ({"question": "q," * MAX_WORDS, "answer": "a"}, f"limit is {MAX_WORDS}"),
        ("q", "expected an object"),
    ],
)
def test_a_bad_turn_is_named(saved, entries, layout, turn, cause):
    entries[1]["dialog"][1] = turn
    with pytest.raises(UserError, match=rf"talk.json, video 50E06, turn 2: .*{cause}"):
        read_dialogues(saved(layout(entries)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 607}, 'dialogue 2: "image_id" must be text in quotes, not 607'),
        ({"image_id": "../a"}, "'../a' must be a plain name"),
        ({"image_id": "C:\\a"}, "must be a plain name"),
        ({"image_id": ""}, "must be a plain name"),
        ({"dialog": []}, "video 50E06: 0 turns"),
        ({"dialog": ENTRIES[0]["dialog"] * (MAX_TURNS + 1)}, f"has 1 to {MAX_TURNS}"),
        ({"caption": 3}, "video 50E06: the caption must be text"),
    ],
)
def test_a_bad_dialogue_is_named(saved, entries, change, message):
    entries[1].update(change)
    with pytest.raises(UserError, match=f"talk.json.*{message}"):
        read_dialogues(saved(challenge(entries)))


def test_input_at_the_limits_is_read_whole(saved):
    questions = ["word " * MAX_WORDS] * 7 + ["a"] * (MAX_TURNS - 8) + ["a " * 408]
    turns = [{"question": question, "answer": ""} for question in questions]
    [dialogue] = DialogueFile(saved(lines([{"image_id": "A", "dialog": turns}]))).dialogues()
    assert [turn.question for turn in dialogue.turns] == questions
    turns[-1]["answer"] = "more"
    with pytest.raises(UserError, match="video A: 4001 words in all"):
        read_dialogues(saved(lines([{"image_id": "A", "dialog": turns}])))


@every_layout
def test_a_cut_file_names_where_it_ends(saved, layout):
    text = layout(ENTRIES)
    with pytest.raises(UserError, match=r"talk.json, at or after video 50E06, turn 2: .*cut short"):
        read_dialogues(saved(text[: text.index("soon")]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a dialogue file"),
        ('{"annotations": []}', "not a dialogue file"),
        ('{"dialogs": []}', "no dialogues"),
        ('{"A": {"data": []}, "A": {"data": []}}', "'A' is given twice"),
        ("[" * 5_000_000, "not a dialogue file"),
        (challenge(ENTRIES[:1]).replace("\u2028", ""), "line 6: this is not UTF-8"),
    ],
    ids=["empty", "other", "none", "repeat", "nested", "latin-1"],
)
def test_other_files_are_refused(saved, text, message):
    with pytest.raises(UserError, match=message):
        read_dialogues(saved(text, "latin-1"))


def test_the_file_readers_need_no_tensorflow():
    code = "import sys, t2t_avsd.data.feature_files; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "dialogues", "turns", "targets"),
    [
        ("valid_set", 732, 7340, 7340),
        ("test_set", 733, 7330, 7330),
        ("valid_set4DSTC7-AVSD", 1787, 17870, 17870),
        ("test_set4DSTC7-AVSD", 1710, 6745, 1710),
        ("test_set4DSTC8-AVSD", 1710, 9405, 1710),
        ("test_set4DSTC10-AVSD", 1804, 14203, 1804),
        ("lbl_test_set4DSTC7-AVSD", 1710, 6745, 6745),
        ("test_set4DSTC10-AVSD_multiref+reason", 1804, 14203, 14203),
        ("avsd_val", 1863, 18630, 18630),
    ],
)
def test_every_public_file_is_read(real_data, name, dialogues, turns, targets):
    read = read_dialogues(real_data / "avsd" / f"{name}.json")
    flags = [turn.is_target for dialogue in read for turn in dialogue.turns]
    assert (len(read), len(flags), sum(flags)) == (dialogues, turns, targets)


@pytest.mark.parametrize("answer", ["", " ", ["yes", ""]])
def test_an_empty_answer_is_not_learnt_from(saved, entries, answer):
    entries[1]["dialog"][1]["answer"] = answer
    with pytest.raises(UserError, match=f"{entries[1]['image_id']}, turn 2: the answer is empty"):
        read_dialogues(saved(json.dumps(entries)))
