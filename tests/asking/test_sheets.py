"""Files of questions, answered into a table."""

import csv
import json
import shutil

import pytest

from t2t_avsd.asking.assistant import Query
from t2t_avsd.asking.question_files import QuestionFile
from t2t_avsd.asking.sheets import answer_sheet, claim_sheet
from t2t_avsd.asking.video_folder import VideoFolder
from t2t_avsd.errors import UserError

CLEAN = 'video,question,note\na,"Is it red, or blue?",café\nb.mp4,Why?,\n'


@pytest.fixture
def answer(tiny_assistant, clips, tmp_path):
    def run(text, videos=clips):
        source, path = tmp_path / "questions", tmp_path / "answers.csv"
        source.write_text(text, encoding="utf-8")
        output = claim_sheet(path, [source], overwrite=False)
        answer_sheet(tiny_assistant, QuestionFile.read(source), VideoFolder(videos, None), output)
        return written(tmp_path)

    return run


@pytest.fixture
def calls(tiny_assistant, monkeypatch):
    """The videos that are read, and each question with its history."""
    calls, read, answer = {"read": [], "asked": []}, tiny_assistant.read, tiny_assistant.answer

    def reading(video, *others):
        calls["read"].append(video[0] if isinstance(video, tuple) else video)
        return read(video, *others)

    def answering(queries):
        if len(calls["asked"]) == calls.get("stop_at"):
            raise KeyboardInterrupt
        calls["asked"] += [[*query.history, query.question] for query in queries]
        return answer(queries)

    monkeypatch.setattr(tiny_assistant, "read", reading)
    monkeypatch.setattr(tiny_assistant, "answer", answering)
    return calls


def written(folder):
    with (folder / "answers.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_row_with_candidates_gets_the_likeliest_ones_number(answer, tiny_assistant, clips):
    [row] = answer("video,question,a0,a1,a2\na,What?,a big red star,no,it is a square\n")
    query = Query(tiny_assistant.read(clips / "a.mp4"), "What?")
    [weighed] = tiny_assistant.likelihoods([query], [[row["a0"], row["a1"], row["a2"]]])
    assert weighed[int(row["answer"])] == min(weighed) and row["evidence"]


def test_rows_keep_their_order_and_only_a_dialogue_joins_them(answer, tiny_assistant, clips, calls):
    rows = answer(
        "id,Video,dialogue,question,Answer\n"
        "1,a,x,The star?,old\n2,long,,The square?,old\n3,a,,Why?,\n"
        "4,a.mp4,,How?\n5,a,x,And then?,\n"
    )
    assert calls["read"] == ["a", "long"]
    assert sorted(map(len, calls["asked"])) == [1, 1, 1, 1, 3]
    assert [row["id"] for row in rows] == list("12345")
    assert list(rows[0]) == ["id", "Video", "dialogue", "question", "Answer", "evidence"]
    chat, long = tiny_assistant.open(clips / "a.mp4"), tiny_assistant.open(clips / "long.mp4")
    expected = [chat.ask("The star?"), long.ask("The square?"), chat.ask("And then?")]
    for row, said in zip((rows[0], rows[1], rows[4]), expected, strict=True):
        assert row["Answer"].removeprefix("'") == said.text
        spans = [tuple(map(float, span.split("-"))) for span in row["evidence"].split("; ")]
        assert spans == said.evidence


@pytest.mark.parametrize(
    ("answers", "asked"),
    [
        ([None, None], 2),
        (["Red.", "Big."], 2),
        (["Red.", "__UNDISCLOSED__"], 1),
    ],
)
def test_a_dialogue_file_is_answered_after_its_own_answers(answer, calls, answers, asked):
    turns = [{"question": "Colour?"}, {"question": "Size?"}]
    turns = [turn | ({"answer": a} if a else {}) for turn, a in zip(turns, answers, strict=True)]
    rows = answer(json.dumps({"dialogs": [{"image_id": "a", "dialog": turns}]}))
    assert len(rows) == asked and (rows[-1]["turn"], rows[-1]["question"]) == ("2", "Size?")
    earlier = answers[0] or rows[0]["answer"].removeprefix("'")
    assert calls["asked"][-1] == ["Colour?", earlier, "Size?"]


def test_a_stopped_file_resumes(answer, calls, tmp_path):
    text = "video,question,dialogue\na,One?,\nb,Two?,x\nb,Three?,x\n"
    calls["stop_at"] = 2
    with pytest.raises(KeyboardInterrupt):
        answer(text)
    calls |= {"stop_at": None, "read": [], "asked": []}
    resumed = answer(text)
    assert calls["read"] == ["b"] and [asked[-1] for asked in calls["asked"]] == ["Three?"]
    assert not list(tmp_path.glob("*.progress"))
    assert answer(text) == resumed


def test_a_bad_video_is_listed_and_passed_over(answer, clips, calls, tmp_path):
    videos = shutil.copytree(clips, tmp_path / "videos")
    (videos / "b.mp4").write_text("not a video")
    text = "video,question\nb,One?\nb,Two?\n../videos/a,Three?\na,Four?\n"
    with pytest.raises(UserError, match=r"3 of 4 questions have no answer") as raised:
        answer(text, videos)
    assert "b: The file is not a video" in str(raised.value) and "no such video" in str(
        raised.value
    )
    assert [bool(row["evidence"]) for row in written(tmp_path)] == [False, False, False, True]
    assert calls["read"] == ["b", "a"]
    shutil.copy(clips / "b.mp4", videos)
    calls["asked"].clear()
    answer(text.replace("../videos/a,Three?\n", ""), videos)
    assert calls["asked"] == [["One?"], ["Two?"]]


def test_a_cell_that_a_spreadsheet_would_run_stays_text(answer, tmp_path):
    [row] = answer("video,question,=a,b,c,d\na,=1+1?,@SUM(A1),-5.5,-2+3,+cmd\n")
    cells = [row[name] for name in ("question", "'=a", "b", "c", "d")]
    assert cells == ["'=1+1?", "'@SUM(A1)", "-5.5", "'-2+3", "'+cmd"]
    assert QuestionFile.read(tmp_path / "answers.csv").table.rows[0][1:3] == ["=1+1?", "@SUM(A1)"]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        "video\tquestion\tnote\na\tIs it red, or blue?\tcafé\nb.mp4\tWhy?\n".encode("utf-16"),
        "sep=;\nvideo;question;note\na;Is it red, or blue?;café\n;;\nb.mp4;Why?;;\n".encode(),
        f"My questions\n\n{CLEAN}\n\n".encode(),
        'video, question, note\na, "Is it red, or blue?", café\nb.mp4, Why?'.encode(),
    ],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, data):
    (tmp_path / "saved").write_bytes(data)
    assert QuestionFile.read(tmp_path / "saved").table.rows == [
        ["a", "Is it red, or blue?", "café", "", ""],
        ["b.mp4", "Why?", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.encode("cp1252"), "line 2: this is not UTF-8"),
        (b"PK\x03\x04", "is a workbook"),
        (b"video", "needs a header with video and question"),
        (b"clip,question\na,b", "It starts 'clip,question'"),
        (b"video,question\n", "has no questions"),
        (b"video,question\na,Red, or blue?", "line 2: 3 cells under 2 columns"),
        (b'video,question\na,"Red?\nb,Blue?', "line 2: a cell that starts with a quote must end"),
        (b"video,question,Question\na,b,c", "2 columns named 'question'"),
        (b"video,question\na,b\n\na, ", "line 4: The question is empty"),
        (b"video,question\n,b", "line 2: The row names no video"),
        (b"video,question,dialogue\n" + b"a,b,c\n" * 101, "line 102: .* over 100 turns"),
    ],
)
def test_a_bad_table_is_refused_by_its_line(tmp_path, data, message):
    (tmp_path / "saved").write_bytes(data)
    with pytest.raises(UserError, match=message):
        QuestionFile.read(tmp_path / "saved")


def test_a_video_is_found_by_any_plain_name(tmp_path):
    for name in ("cafe\u0301.MOV", "one/x.mp4", "two/x.mp4", "v1.2.mp4", "one/v1.2.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    videos = VideoFolder(tmp_path, None)
    found = [videos.find(name).clip.name for name in ("café", "Café.mov", "two\\x", "v1.2")]
    assert found == ["cafe\u0301.MOV", "cafe\u0301.MOV", "x.mp4", "v1.2.mp4"]
    assert videos.find("v1.2").clip == videos.find(str(tmp_path / "v1.2.mp4")).clip
    with pytest.raises(UserError, match="must be a plain name"):
        VideoFolder(tmp_path, tmp_path).find("one/absent")
    with pytest.raises(UserError, match=r"(?s)2 videos cannot be read.*café: .*gone: "):
        videos.require_all(["café", "gone"])
    with pytest.raises(UserError, match="It could be"):
        videos.find("x")
