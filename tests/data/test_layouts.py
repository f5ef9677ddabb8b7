"""The files that people have: tables, lists of questions and chats."""

import json
from dataclasses import replace

import numpy as np
import pytest

from t2t_avsd.data.batching import collate, is_decoded, is_trained
from t2t_avsd.data.dataset import generate
from t2t_avsd.data.dialogue import Dialogue, Example, Turn
from t2t_avsd.data.dialogue_files import DialogueFile, read_dialogues, write_dialogues
from t2t_avsd.data.limits import MAX_TURNS
from t2t_avsd.data.records import encode_dialogue
from t2t_avsd.errors import UserError

ASKED = [(7, "who sings?", "man"), (12, "what falls?", "snow"), (7, "where?", "stage")]
INDEPENDENT = [
    Dialogue(
        "video7", (Turn("who sings?", ("man",)), Turn("where?", ("stage",))), independent=True
    ),
    Dialogue("video12", (Turn("what falls?", ("snow",)),), independent=True),
]
CHOICES = (
    "video,frame_count,question,answer,qid,type,a0,a1,a2\n"
    "0040,369,why does he stop,2,6,CW,rain,a dog,tired\n"
    "0040,369,who waves,nobody,7,DO,nobody,a boy,\n"
)


def table(asked):
    return "Video;question;answer\n" + "".join(f"video{v};{q};{a}\n" for v, q, a in asked)


def numbered(asked):
    return json.dumps([{"answer": a, "id": 0, "question": q, "video_id": v} for v, q, a in asked])


def lines(asked):
    rows = ({"question": q, "answer": a, "video_id": f"video{v}"} for v, q, a in asked)
    return "\n".join(map(json.dumps, rows))


def messages(*said):
    roles = ["user", "assistant"] * len(said)
    return [{"content": text, "role": role} for text, role in zip(said, roles, strict=False)]


def chats(asked):
    return json.dumps(
        [{"messages": messages(f"<video>{q}", a), "videos": [f"video{v}"]} for v, q, a in asked]
    )


def sharegpt(asked):
    def said(q, a):
        return [{"from": "human", "value": f"<image>\n{q}"}, {"from": "gpt", "value": a}]

    return json.dumps([{"video": f"video{v}", "conversations": said(q, a)} for v, q, a in asked])


def parts(asked):
    def said(v, q):
        return [{"type": "video", "path": f"video{v}"}, {"type": "text", "text": q}]

    return json.dumps([{"messages": messages(said(v, q), a)} for v, q, a in asked])


every_layout = pytest.mark.parametrize("layout", [table, numbered, lines, chats, sharegpt, parts])


@pytest.fixture
def saved(tmp_path):
    def save(text, name="asked"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@every_layout
def test_independent_questions_share_their_videos_record(saved, layout):
    assert read_dialogues(saved(layout(ASKED))) == INDEPENDENT


@every_layout
def test_answers_go_back_into_the_files_own_layout(saved, layout):
    file = DialogueFile(saved(layout([(v, q, "old") for v, q, _ in ASKED])))
    text = file.text_with(INDEPENDENT)
    assert read_dialogues(saved(text, "answers")) == INDEPENDENT
    assert text.index("man") < text.index("snow") < text.index("stage") and "dialogs" not in text


def test_many_questions_about_one_video_fill_several_records(saved):
    asked = [(1, f"q{n} " * (300 if n < 20 else 1), "a") for n in range(250)]
    read = read_dialogues(saved(numbered(asked)))
    assert [turn.question for d in read for turn in d.turns] == [q for _, q, _ in asked]
    assert max(len(d.turns) for d in read) <= MAX_TURNS
    assert max(sum(len(turn.question.split()) for turn in d.turns) for d in read) <= 4000


def test_msvds_numbers_are_looked_up_beside_the_file(saved):
    saved("-4wsuPC_5_15 vid7\r\nzxB4_0_9 vid12\r\n", "youtube_mapping.txt")
    read = read_dialogues(saved(numbered(ASKED)))
    assert [dialogue.video_id for dialogue in read] == ["-4wsuPC_5_15", "zxB4_0_9"]
    with pytest.raises(UserError, match=r"question 1: .* has no vid8"):
        read_dialogues(saved(numbered([(8, "q", "a")])))


def test_a_choice_is_given_by_its_number_or_its_text(saved, tmp_path):
    [dialogue] = read_dialogues(saved(CHOICES))
    assert read_dialogues(saved(CHOICES.replace(",2,", ",2.0,"))) == [dialogue]
    assert dialogue.video_id == "0040"
    assert dialogue.turns == (
        Turn("why does he stop", ("tired",), candidates=("rain", "a dog", "tired")),
        Turn("who waves", ("nobody",), candidates=("nobody", "a boy")),
    )
    write_dialogues([dialogue], tmp_path / "again.json")
    assert read_dialogues(tmp_path / "again.json") == [dialogue]


def test_a_tables_dialogue_column_joins_rows(saved):
    text = (
        "video,dialogue,question,answer,evidence\n"
        "clips/a.MP4,1,one,1,1-2.5; 4-5\nclips/a.MP4,,two,2,\nclips/a.MP4,1,three,3,\n"
    )
    joined, alone = read_dialogues(saved(text))
    assert (joined.video_id, joined.video, alone.independent) == ("a", "clips/a.MP4", True)
    assert list(joined.histories()) == [(), ("one", "1")]
    assert joined.turns[0].evidence == ((1, 2.5), (4, 5))


def test_a_chats_last_question_is_filled_in(saved):
    said = [{"role": "system", "content": "Be brief."}, *messages("Who?", "A cook.", "Where?")]
    file = DialogueFile(saved(json.dumps([{"messages": said, "videos": ["demo/2.avi"]}])))
    [dialogue] = file.dialogues()
    first, last = dialogue.turns
    assert (first, last) == (Turn("Who?", ("A cook.",), is_target=False), Turn("Where?"))
    answered = replace(dialogue, turns=(first, replace(last, answers=("Home.",))))
    [chat] = json.loads(file.text_with([answered]))
    assert chat["messages"] == [*said, {"role": "assistant", "content": "Home."}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHOICES.replace(",2,6,", ",3,6,"), "line 2: the answer is 3, but .* 0 to 2"),
        ("video,question,answer\na,b,c\na,d,", "line 3: the answer is empty"),
        ("video,question,answer,evidence\na,b,c,early", "line 2: evidence is in seconds"),
        ("video,question,answer,ranking\na,b,c,1 1", "line 2: a ranking has each"),
        ("video,question,answer\none/a,b,c\ntwo/a.mp4,d,e", "one/a and two/a.mp4 would both"),
        ("video,question,answer\n..,b,c", "line 2: the video id '..' must be a plain name"),
        ('[{"question": "q", "answer": "a"}]', 'question 1: "video" is missing'),
        ('[{"question": "q", "video": "a"}, 3]', "question 2: expected an object"),
        (json.dumps([{"messages": messages("q", "a")}]), "chat 1: a chat needs one path"),
        (json.dumps([{"messages": messages("q"), "videos": ["a", "b"]}]), "needs one path"),
        (json.dumps([{"messages": [], "videos": ["a"]}]), "chat 1 has no question"),
        (json.dumps([{"messages": messages("q") * 2, "video": "a"}]), "message 2: 'user' speaks"),
        (json.dumps([{"messages": messages(None), "video": "a"}]), "expected text or a video"),
    ],
)
def test_a_fault_is_named_by_its_place(saved, text, message):
    with pytest.raises(UserError, match=message):
        read_dialogues(saved(text))


def test_independent_questions_have_no_history_in_a_dataset(saved, tmp_path):
    saved(numbered(ASKED), "train.json")
    (tmp_path / "rgb").mkdir()
    for dialogue in INDEPENDENT:
        np.save(tmp_path / "rgb" / dialogue.video_id, np.ones((2, 3)))
    examples = list(generate("custom", tmp_path / "data", tmp_path).read("train", ["rgb"]))
    assert [example.dialogue for example in examples] == INDEPENDENT
    for is_wanted in is_trained, is_decoded:
        assert collate(examples, is_wanted).turns.history_size.numpy().tolist() == [0, 0, 0]
    joined = Example(replace(INDEPENDENT[0], independent=False), examples[0].frames)
    assert collate([joined], is_trained).turns.history_size.numpy().tolist() == [0, 2]


def test_a_dialogue_is_stored_as_format_1_had_it():
    """A run knows its dataset by a fingerprint of this text."""
    assert encode_dialogue(Dialogue("V", (Turn("q", ("a",)),))) == (
        '{"video_id": "V", "turns": [{"question": "q", "answers": ["a"], "is_target": true, '
        '"evidence": []}], "caption": "", "summary": ""}'
    )
