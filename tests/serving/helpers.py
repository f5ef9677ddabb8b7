import contextlib
import threading
import time

from t2t_avsd.asking.answer import Answer
from t2t_avsd.asking.assistant import Assistant, Video
from t2t_avsd.data.dialogue import Stream
from t2t_avsd.export.description import ExportDescription


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Scripted(Assistant):
    """Writes a question's words back, one a step. "fail" raises, and "endless" waits for `go`."""

    description = ExportDescription("", "scripted", [Stream("none", 1, 1.0)], False, {})
    about, reads_pictures, answer = "It repeats the question.", True, None

    def __init__(self, failure=None):
        self.failure, self.go = failure, threading.Event()
        self.was_read, self.at_work = [], False

    def limit_cache(self, size):
        self.cache_bytes = size

    def read(self, video, progress=None, limits=None):
        self.was_read.append(content := video.read_bytes())
        if content == b"endless":
            with contextlib.closing(self._endless()) as steps:
                for _ in steps:
                    progress(0.5)
        return Video(1, 0)

    def write(self, query):
        text = ""
        for word in query.question.split():
            if word == "fail":
                raise self.failure
            if word == "endless":
                yield from self._endless()
            text += word
            yield word
        return Answer(text, None)

    def _endless(self):
        self.at_work = True
        try:
            while not self.go.wait(0.01):
                yield ""
        finally:
            self.at_work = False
