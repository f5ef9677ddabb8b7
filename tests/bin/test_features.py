import numpy as np
import pytest

from t2t_avsd.bin import features
from t2t_avsd.extractors.i3d import RECIPES, I3dRgb
from t2t_avsd.video.encoding import write_video
from t2t_avsd.video.extraction import extract_features

OWN_EXTRACTOR = """
import numpy as np
from t2t_avsd import registry
from t2t_avsd.extractors import Extractor

@registry.register_extractor
class Brightness(Extractor):
    width, rate, picture_rate, picture_size = 1, 2.0, 2.0, (8, 8)

    def extract(self, pictures):
        return np.array([[picture.mean()] for picture in pictures], np.float32)
"""


@pytest.fixture
def videos(tmp_path):
    folder = tmp_path / "videos"
    folder.mkdir()
    for level in (0, 40, 80, 120):
        write_video([np.full((16, 16, 3), level, np.uint8)] * 6, folder / f"{level}.mp4", 6)
    return folder


def test_shards_then_a_resumed_run_with_a_bad_file(command, videos, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "__init__.py").write_text(OWN_EXTRACTOR)
    flags = ["--t2t_usr_dir=mine", "--extractor=brightness", "--features_dir=out", videos]
    folder = tmp_path / "out" / "brightness"

    first = command("features", "--shard=1/3", *flags, cwd=tmp_path)
    done = len(list(folder.glob("*.npy")))
    assert 0 < done < 4
    assert "100%" in first.stderr

    (videos / "1.mp4").write_text("404")
    rest = command("features", *flags, cwd=tmp_path, status=1)
    assert f"{4 - done} written, {done} already there" in rest.stdout
    assert f"1 of 5 videos failed:\n  {videos / '1.mp4'}: The file is not a video" in rest.stderr
    for level in (0, 40, 80, 120):
        np.testing.assert_allclose(np.load(folder / f"{level}.npy"), [[level]] * 2, atol=2)


def test_the_check_prints_the_flag_to_use_or_fails(videos, tmp_path, monkeypatch, capsys):
    recipes = {
        recipe: I3dRgb(lambda clips: clips.reshape(1, -1)[:, :2048], recipe) for recipe in RECIPES
    }
    monkeypatch.setattr(I3dRgb, "every_recipe", lambda weights_dir: recipes)
    video, official = videos / "40.mp4", tmp_path / "40.npy"
    monkeypatch.setattr("sys.argv", ["t2t-avsd-features", f"--check={official}", str(video)])

    np.save(official, extract_features(video, recipes["wrapped"]))
    with pytest.raises(SystemExit, match=r"^0$"):
        features.run()
    assert "matches --extractor=i3d_rgb:wrapped" in capsys.readouterr().out

    np.save(official, np.eye(6, 2048))
    with pytest.raises(SystemExit, match="Neither recipe matches"):
        features.run()
