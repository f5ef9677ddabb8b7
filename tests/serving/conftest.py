import contextlib
import queue
import threading

import httpx
import pytest

from t2t_avsd.asking.trained import TrainedAssistant
from t2t_avsd.problems import toy
from t2t_avsd.serving.app import create_app
from t2t_avsd.serving.limits import ServerLimits
from t2t_avsd.serving.server import Server, listen
from t2t_avsd.video.encoding import write_video


@pytest.fixture(scope="session")
def assistant(toy_export):
    return TrainedAssistant.from_export(toy_export)


@pytest.fixture(scope="session")
def serve(assistant, toy_export):
    """Runs a real server on a free loopback port, and gives a client of it."""

    @contextlib.contextmanager
    def running(token=None, extractors=None, served=assistant, **limits):
        if extractors:
            served = TrainedAssistant.from_export(toy_export)
            served.features.extractors = extractors
        app = create_app(served, ServerLimits(**limits), extractors != {}, token)
        address = queue.Queue()
        server = Server(app, listen("127.0.0.1", 0, token), address.put)
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            with httpx.Client(
                base_url=address.get(timeout=60), timeout=60, trust_env=False, verify=False
            ) as client:
                client.server = server
                yield client
        finally:
            server.should_exit = True
            thread.join()

    return running


@pytest.fixture(scope="module")
def client(serve):
    with serve() as client:
        yield client


@pytest.fixture(scope="session")
def clip_file(tmp_path_factory):
    """The clip of `toy_test_0000`."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    write_video(toy.clip("toy_test_0000").pictures(128, 12), path, 12)
    return path
