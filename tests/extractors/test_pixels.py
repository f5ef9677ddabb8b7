import numpy as np
import pytest

from t2t_avsd.extractors.pixels import Appearance, Motion
from t2t_avsd.problems import toy
from t2t_avsd.video.encoding import write_video
from t2t_avsd.video.extraction import extract_features

both = pytest.mark.parametrize("extractor", [Appearance(), Motion()], ids=["appearance", "motion"])


def drawn(extractor, clip):
    return extractor.extract(clip.pictures(extractor.picture_size[0], extractor.picture_rate))


@both
def test_any_pictures_give_bounded_rows_however_they_are_batched(extractor):
    noise = np.random.default_rng(0).integers(0, 256, (100, 32, 32, 3), np.uint8)
    black, white, speck = np.zeros((3, 32, 32, 3), np.uint8)
    white[:], speck[0, 0] = 255, 255
    pictures = [black, white, speck, *noise]
    rows = extractor.extract(iter(pictures))
    assert (rows.shape, rows.dtype) == ((103, extractor.width), np.float32)
    assert np.abs(rows).max() < 4
    one_by_one = [extractor.extract(pictures[at - 1 : at + 1])[1] for at in range(1, 103)]
    np.testing.assert_allclose(rows[1:], one_by_one, atol=1e-4)
    assert not extractor.extract([black]).any()


def test_motion_tells_the_direction():
    for video in toy.video_ids("test")[:5]:
        rows = drawn(Motion(), toy.clip(video))
        for segment in toy.clip(video).segments:
            heading = rows[int(4 * segment.span[0]) + 1 : int(4 * segment.span[1]), :4]
            assert {("right", "down", "left", "up")[way] for way in heading.argmax(axis=1)} == {
                segment.direction
            }


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_features_survive_being_saved_as_video(tmp_path, suffix):
    clip, path = toy.clip("toy_test_0001"), tmp_path / f"clip{suffix}"
    write_video(clip.pictures(128, 12), path, 12)
    for extractor in (Appearance(), Motion()):
        expected, decoded = drawn(extractor, clip), extract_features(path, extractor)
        errors = np.linalg.norm(decoded - expected, axis=1)
        assert errors.max() < 0.2 * np.linalg.norm(expected, axis=1).max()
