from pathlib import Path

import pytest

from t2t_avsd.errors import UserError
from t2t_avsd.video.listing import Shard, find_videos


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()


def test_folders_give_their_videos_once_each(tmp_path):
    touch(tmp_path, "b.mp4", "._b.mp4", "b.srt", "trip/A.MOV", ".trash/c.mp4", "upload")
    (tmp_path / "trip" / "loop").symlink_to(tmp_path)
    found = find_videos([tmp_path, tmp_path / "trip/../b.mp4", tmp_path / "upload"])
    assert found == [tmp_path / name for name in ("b.mp4", "trip/A.MOV", "upload")]


@pytest.mark.parametrize("twin", ["clip.webm", "other/clip.mp4", "other/CLIP.mp4"])
def test_two_videos_with_one_stem_are_refused(tmp_path, twin):
    touch(tmp_path, "clip.mp4", twin)
    with pytest.raises(UserError, match="would both be saved"):
        find_videos([tmp_path])


def test_both_spellings_of_an_accent_are_one_name(tmp_path):
    composed, decomposed = "caf\u00e9", "cafe\u0301"
    touch(tmp_path, f"{composed}.mp4", f"{decomposed}.mov")
    with pytest.raises(UserError, match="would both be saved"):
        find_videos([tmp_path])
    for shard in (Shard(number, 7) for number in range(1, 8)):
        assert shard.holds(Path(f"{composed}.mp4")) == shard.holds(Path(f"{decomposed}.mp4"))


def test_a_missing_path_and_a_folder_of_no_videos_are_refused(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        find_videos([tmp_path / "a.mp4"])
    with pytest.raises(UserError, match="has no videos"):
        find_videos([tmp_path])


def test_shards_split_the_videos_evenly_wherever_they_lie():
    parts = [
        [number for number in range(900) if shard.holds(Path(f"{shard.number}/{number:05}.mp4"))]
        for shard in map(Shard.parse, ["1/3", "2/3", "3/3"])
    ]
    assert sorted(number for part in parts for number in part) == list(range(900))
    assert min(map(len, parts)) > 250


@pytest.mark.parametrize("text", ["0/4", "5/4", "1/0", "2", "a/b", "-1/4", ""])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UserError, match="from 1 to N"):
        Shard.parse(text)
