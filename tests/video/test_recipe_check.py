import numpy as np
import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.extractors.i3d import RECIPES, I3dRgb
from t2t_avsd.video.extraction import extract_features
from t2t_avsd.video.recipe_check import check_recipes


def sample_pixels(clips):
    return clips[:, :, :128, 0, 0].reshape(-1, 2048)


EXTRACTORS = {recipe: I3dRgb(sample_pixels, recipe) for recipe in RECIPES}


@pytest.fixture
def video(record, greys):
    return record("a.mp4", greys(25), rate=12)


def check(video, features):
    np.save(video.with_suffix(".npy"), features.astype(np.float64))
    return check_recipes(video, video.with_suffix(".npy"), EXTRACTORS)


@pytest.mark.parametrize("recipe", RECIPES)
def test_it_names_the_recipe_that_made_the_file(video, recipe):
    features = extract_features(video, EXTRACTORS[recipe])
    noise = np.random.default_rng(0).normal(0, 0.03, features.shape)
    result = check(video, (features + noise)[:-1])
    assert result.match == f"i3d_rgb:{recipe}"
    assert (result.video_rows, result.official_rows) == (12, 11)


def test_other_features_match_neither(video):
    features = extract_features(video, EXTRACTORS["signed"])
    assert check(video, features[::-1]).match is None
    assert check(video, features[:5]).match is None
    assert check(video, np.zeros((12, 2048))).match is None
    with pytest.raises(UserError, match="2048"):
        check(video, np.ones((12, 128)))
