import threading
import tracemalloc

import numpy as np
import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.video import decoding
from t2t_avsd.video.extraction import PICTURES_AHEAD, extract_features
from t2t_avsd.video.painting import Painter


def decoder_threads():
    return [each for each in threading.enumerate() if each.name.startswith("decoder")]


def test_rows_follow_the_clip_and_progress_rises_from_0_to_1(record, greys, mean_colour):
    seen = []
    frames = extract_features(record("a.mp4", greys(20)), mean_colour, seen.append)
    on_screen = np.array([1, 3, 6, 8, 11, 13, 16, 18])  # At 1/8 s, 3/8 s and so on.
    assert frames.dtype == np.float32
    np.testing.assert_allclose(frames, np.tile(10 * on_screen, (3, 1)).T, atol=2)
    assert seen == pytest.approx(np.arange(9) / 8)


def test_decoding_runs_ahead_of_the_network_but_not_far(record, greys, mean_colour, monkeypatch):
    painted = threading.Semaphore(0)
    paint = Painter.paint
    monkeypatch.setattr(Painter, "paint", lambda *a: (painted.release(), paint(*a))[1])

    def busy_network(pictures):
        next(pictures)
        assert all(painted.acquire(timeout=30) for _ in range(1 + PICTURES_AHEAD))
        return np.zeros((1, 3))

    mean_colour.extract = busy_network
    extract_features(record("a.mp4", greys(25), rate=1), mean_colour)
    assert not painted.acquire(blocking=False)


def test_ten_minutes_need_no_more_memory_than_one(record, greys, mean_colour):
    mean_colour.picture_size = (128, 128)
    mean_colour.extract = lambda pictures: np.full((1, 3), sum(1 for _ in pictures))
    peaks = []
    for minutes in (1, 10):
        video = record("a.mp4", greys(20) * 3 * minutes, rate=1)
        tracemalloc.start()
        assert extract_features(video, mean_colour)[0, 0] == 240 * minutes
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + PICTURES_AHEAD * 128 * 128 * 3


def test_an_error_from_progress_stops_the_decoder(record, greys, mean_colour):
    def cancel(fraction):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        extract_features(record("a.mp4", greys(25), rate=1), mean_colour, cancel)
    assert not decoder_threads()


def test_the_decoders_refusal_reaches_the_caller(record, greys, mean_colour):
    video = record("live.mkv", greys(3), times=[0, 1000, 9000], live="1")
    with pytest.raises(UserError, match="limit of 5 s"):
        extract_features(video, mean_colour, limits=decoding.Limits(seconds=5))
    assert not decoder_threads()


def test_a_clip_with_more_rows_than_a_model_reads_is_refused(record, greys, mean_colour):
    mean_colour.rate = 1000
    with pytest.raises(UserError, match="limit of 10 s"):
        extract_features(record("a.mp4", greys(11), rate=1), mean_colour)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (np.zeros((2, 4)), r"not \[time, 3\]"),
        (np.zeros((0, 3)), "too short"),
        (np.full((2, 3), np.nan), "not finite"),
    ],
)
def test_an_extractors_output_is_checked(record, greys, mean_colour, output, message):
    mean_colour.extract = lambda pictures: output
    with pytest.raises(UserError, match=message):
        extract_features(record("a.mp4", greys(5)), mean_colour)
