"""The evaluation, on scripted assistants whose use of the video and the history is known."""

import json
from dataclasses import dataclass
from html.parser import HTMLParser

import numpy as np
import pytest

from t2t_avsd.asking.answer import Answer, Likelihood
from t2t_avsd.asking.assistant import Assistant, Video
from t2t_avsd.asking.video_folder import VideoFolder
from t2t_avsd.data.dialogue import Dialogue, Stream, Turn
from t2t_avsd.data.dialogue_files import write_dialogues
from t2t_avsd.errors import UserError
from t2t_avsd.evaluation import sections
from t2t_avsd.evaluation.exam import Exam
from t2t_avsd.evaluation.findings import evaluate
from t2t_avsd.evaluation.kinds import kind_of
from t2t_avsd.evaluation.page import as_html
from t2t_avsd.export.description import ExportDescription
from t2t_avsd.scoring.evaluation import score_files

VIDEOS = [f"v{number}" for number in range(12)]
MARKUP = '<img src=x onerror="alert(1)"></dd>&amp;'


@dataclass(frozen=True, eq=False)
class Seen(Video):
    name: str


class Pointing(Answer):
    evidence = ((0.0, 2.0),)


class Elsewhere(Answer):
    evidence = ((5.0, 6.0),)


class Scripted(Assistant):
    """`say` answers from a video's name and a query. A likelihood favours what `expect` says."""

    description = ExportDescription("", "scripted", [Stream("rgb", 1, rate=1)], False, {})
    batch_size = 3

    def __init__(self, say, expect=None):
        self.say, self.expect, self.gives_likelihoods = say, expect, bool(expect)
        self.videos_read = []

    def read(self, video, progress=None, limits=None):
        self.videos_read.append(video.name)
        return Seen(8, 0, video.name)

    def answer(self, queries):
        return [Pointing(self.say(query.video.name, query), 0.0) for query in queries]

    def likelihoods(self, queries, answers):
        return [
            [Likelihood(2.0 if text == self.expect(q.video.name, q) else 6.0, 2) for text in own]
            for q, own in zip(queries, answers, strict=True)
        ]


def dialogue(video):
    first = Turn("What is there?", (f"There is a {video} here.",), evidence=((0, 2),))
    return Dialogue(video, (first, Turn("Is it as you said?", (f"Yes, {video} it is.",))))


def seeing(video, query):
    return dialogue(video).turns[query.question.startswith("Is")].answer


def remembering(video, query):
    return f"Yes, {query.history[1].split()[3]} it is." if query.history else "There is one."


def blind(video, query):
    return "There is one."


@pytest.fixture
def exam_of(tmp_path):
    (tmp_path / "rgb").mkdir()
    for video in VIDEOS:
        np.save(tmp_path / "rgb" / video, np.ones((8, 1)))

    def read(content=None, limit=None, seed=0, videos=None):
        path = tmp_path / "asked"
        if isinstance(content, str):
            path.write_text(content)
        else:
            write_dialogues(content or map(dialogue, VIDEOS), path)
        return Exam.read(path, VideoFolder(videos, None if videos else tmp_path), limit, seed)

    return read


def findings_of(exam, *assistants):
    return evaluate(exam, [(f"m{n}", each) for n, each in enumerate(assistants)], samples=100)


@pytest.mark.parametrize(
    ("say", "expect", "verdicts"),
    [
        (seeing, seeing, ["Yes", "No sign of it"]),
        (remembering, None, ["No sign of it", "Yes"]),
        (blind, seeing, ["A little", "No sign of it"]),
        (blind, blind, ["No sign of it", "No sign of it"]),
    ],
)
def test_it_finds_what_a_model_uses(exam_of, say, expect, verdicts):
    assistant = Scripted(say, expect)
    findings = findings_of(exam_of(), assistant)
    assert [section.verdict for section in sections.use_sections(findings, 0)] == verdicts
    assert sorted(assistant.videos_read) == sorted(VIDEOS)
    for report in sections.as_text(findings), as_html(findings):
        assert ("Loss per token" in report) == bool(expect)
        assert ("it gains from the video" in " ".join(report.split())) == ("No" in verdicts[0])
    assert ("gives no likelihoods" in report) != bool(expect)


def test_its_figures_are_the_scorers_and_those_worked_by_hand(exam_of, tmp_path):
    exam = exam_of()
    found = findings_of(exam, Scripted(seeing, seeing), Scripted(remembering)).as_json()
    first, second = found["overall"]["models"]

    def scored(say):
        turns = {video: [] for video in VIDEOS}
        for line in found["answers"]:
            turns[line["video"]].append(Turn(line["question"], (say(line),)))
        write_dialogues((Dialogue(v, tuple(own)) for v, own in turns.items()), tmp_path / "said")
        evaluation = score_files([tmp_path / "said"], exam.path, "nlgeval", ["cider"], True)
        return pytest.approx(evaluation.systems[0].scores["CIDEr"])

    swapped = scored(lambda line: line["models"][0]["swapped"])
    assert first["scores"]["swapped"]["CIDEr"]["value"] == swapped
    assert second["scores"]["own"]["CIDEr"]["value"] == scored(lambda x: x["models"][1]["own"])
    baselines = found["overall"]["baselines"]
    assert baselines["echo"]["CIDEr"]["value"] == scored(lambda line: line["question"])
    assert baselines["commonest"]["CIDEr"]["value"] == scored(
        lambda line: (
            dialogue("v1" if line["video"] == "v0" else "v0").turns[line["turn"] - 1].answer
        )
    )
    assert baselines["whole_clip"]["IoU-2"]["value"] == pytest.approx(2 / 8)
    assert first["minus"]["whole_clip"]["IoU-2"]["value"] == pytest.approx(6 / 8)
    assert first["minus"]["swapped"]["Loss"] == {"value": -2, "interval": (-2, -2)}

    assert list(found["by_kind"]) == ["yes or no", "what"] and list(found["by_turn"]) == ["1", "2"]
    behind = [group["models"][1]["minus"]["first_model"] for group in found["by_turn"].values()]
    assert behind[0]["CIDEr"]["value"] < 0 == behind[1]["CIDEr"]["value"]
    assert "IoU-2" in behind[0] and "IoU-2" not in behind[1]
    json.dumps(found, allow_nan=False)


def test_a_fall_in_another_score_alone_is_called_unclear(exam_of):
    assistant = Scripted(blind)
    assistant.answer = lambda queries: [
        (Pointing if query.history else Elsewhere)("no", 0.0) for query in queries
    ]
    turns = Turn("Who?", ("a",)), Turn("When?", ("b",), evidence=((0, 2),))
    findings = findings_of(exam_of([Dialogue(video, turns) for video in VIDEOS]), assistant)
    _, history = sections.use_sections(findings, 0)
    assert history.verdict == "Unclear" and "only on IoU-1 and IoU-2" in history.text


def test_evidence_that_is_the_whole_clip_loses_nothing_by_a_swap(exam_of):
    class Everywhere(Answer):
        evidence = property(lambda self: [(0, self.score)])

    assistant = Scripted(blind)
    assistant.read = lambda video: Seen(2 + VIDEOS.index(video.name), 0, video.name)
    assistant.answer = lambda queries: [Everywhere("no", query.video.rows) for query in queries]
    rows = "".join(f"{video},Who?,a,0-{2 + n}\n" for n, video in enumerate(VIDEOS))
    exam = exam_of(f"video,question,answer,evidence\n{rows}")
    scores = findings_of(exam, assistant).overall.models[0].scores
    assert [own["IoU-1"].value for own in scores.values()] == pytest.approx([1, 1])


def test_short_answers_get_accuracy_and_the_commonest_answer(exam_of):
    rows = "".join(f"{v},Who?,{v if n % 3 else 'Man'}\n" for n, v in enumerate(VIDEOS))
    findings = findings_of(exam_of(f"video,question,answer\n{rows}"), Scripted(lambda v, _: v))
    scores = findings.overall.models[0].scores
    assert {name: own["Accuracy"].value for name, own in scores.items()} == {
        "own": 2 / 3,
        "swapped": 0,
    }
    assert findings.overall.baselines["commonest"]["Accuracy"].value == 1 / 3
    assert not findings.by_turn and "Not tested" in sections.as_text(findings)


def test_candidates_are_ranked_by_likelihood_or_passed_over_with_a_note(exam_of):
    exam = exam_of("video,question,answer,a0,a1\n" + "".join(f"{v},Who?,0,{v},a\n" for v in VIDEOS))
    findings = findings_of(exam, Scripted(blind, lambda video, _: video))
    scores = findings.overall.models[0].scores
    # With another video both are as likely, and the first must not win for being first.
    assert [own["Mean_rank"].value for own in scores.values()] == [1, 2]
    assert findings.overall.baselines["chance"]["R@1"].value == 0.5
    assert "On accuracy, the model beats the commonest answer and chance." in sections.as_text(
        findings
    )
    assert "candidates are not used" in findings_of(exam, Scripted(blind)).notes[0]


def test_the_commonest_candidate_is_a_baseline(exam_of):
    rows = "".join(f"{v},Who?,{int(n > 2)},cat,man,{v}\n" for n, v in enumerate(VIDEOS))
    exam = exam_of(f"video,question,answer,a0,a1,a2\n{rows}")
    commonest = findings_of(exam, Scripted(blind, blind)).overall.baselines["commonest"]
    assert (commonest["R@1"].value, commonest["Mean_rank"].value) == (9 / 12, 15 / 12)


def test_a_sample_is_seeded_keeps_its_history_and_says_what_it_is(exam_of):
    small, large, other = exam_of(limit=5), exam_of(limit=9), exam_of(limit=9, seed=1)
    assert len(small.questions) == 5 and set(small.questions) < set(large.questions)
    assert large.questions == exam_of(limit=9).questions != other.questions
    assert {len(question.history) for question in large.questions} == {0, 2}
    assert set(large.swaps.values()) == set(large.videos)
    assert all(video != other for video, other in large.swaps.items())
    summary = sections.as_text(findings_of(large, Scripted(seeing)))
    assert "a sample of 9 of 24 questions" in summary
    assert "Cannot tell" in summary and "[" not in summary


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,question\nv1,Who?", "gives no answers"),
        ("video,question,answer\nv1,Who?,a\nlost,Who?,a", "no rgb features for 1 of 2.*lost"),
        ("video,question,answer,a0,a1\nv1,Who?,c,a,b", "line 2: the answer is none of the cand"),
    ],
)
def test_a_fault_is_found_before_any_video_is_read(exam_of, text, message):
    assistant = Scripted(blind)
    with pytest.raises(UserError, match=message):
        findings_of(exam_of(text), assistant)
    assert not assistant.videos_read


def test_the_page_shows_wrong_answers_with_stills_and_keeps_text_as_text(exam_of, clips):
    turns = Turn(f"Who {MARKUP}?", (f"{MARKUP} and more",)), Turn("Fine?", (f"said {MARKUP}",))
    exam = exam_of([Dialogue("a", turns)], videos=clips)
    assistant = Scripted(lambda *_: f"said {MARKUP}")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(as_html(evaluate(exam, [(MARKUP, assistant)], samples=100)))
    assert {f"Model: {MARKUP}", f"Who {MARKUP}?", f"said {MARKUP}", f"{MARKUP} and more"} < set(
        texts
    )
    assert "Fine?" not in texts
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 4 and all(s.startswith("data:image/jpeg") for s in sources)
    assert {"0.2 s", "0.8 s", "1.2 s", "1.8 s"} < set(texts)


@pytest.mark.parametrize(
    ("question", "kind"),
    [
        ("Is he there when it starts?", "yes or no"),
        ("okay , and doesn 't she leave ?", "yes or no"),
        ("Is it day or night?", "either or"),
        ("In which room is he?", "what"),
        ("After that, who is there?", "who"),
        ("How many are there?", "how many"),
        ("How does it end?", "how"),
        ("Tell me where.", "where"),
        ("Describe the island.", "other"),
    ],
)
def test_a_questions_kind(question, kind):
    assert kind_of(question) == kind
