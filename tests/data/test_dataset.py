import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from t2t_avsd import registry
from t2t_avsd.data import problem
from t2t_avsd.data.dataset import Dataset, generate
from t2t_avsd.data.dialogue import Dialogue, Stream, Turn
from t2t_avsd.data.dialogue_files import write_dialogues
from t2t_avsd.data.feature_files import FeatureFolder, write_stream_description
from t2t_avsd.data.source import Selection
from t2t_avsd.data.statistics import SplitSize
from t2t_avsd.errors import UserError

TURNS = (
    Turn("Who's there?", ("A café owner", "no one"), evidence=((0.1, 2.3),)),
    Turn("Why?", ("?",)),
)
SPLITS = {
    "train": [Dialogue(f"T{number}", TURNS, "A caption", "A summary") for number in range(40)],
    "valid": [Dialogue("V", TURNS), Dialogue("T3", TURNS)],
    "test": [Dialogue("X", (replace(TURNS[0], is_target=False), Turn("and ?")))],
}


def frames_of(video_id, width):
    chance = np.random.default_rng([width, *video_id.encode()])
    return chance.random((chance.integers(1, 9), width))


def lay_out(root):
    for split, dialogues in SPLITS.items():
        write_dialogues(dialogues, root / f"{split}_set.json")
        twin = "_testset" if split == "test" else ""
        for name, width in (("i3d_rgb", 6), ("vggish", 3)):
            (root / f"{name}{twin}").mkdir(exist_ok=True)
            for video in (dialogue.video_id for dialogue in dialogues):
                np.save(root / f"{name}{twin}" / video, frames_of(video, width))
    (root / "vggish" / "T1.npy").unlink()
    return root


@pytest.fixture
def files(tmp_path):
    return lay_out(tmp_path / "files")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Several shards, in a folder with an awkward name, moved away from where it was built."""
    root = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(problem, "DIALOGUES_PER_SHARD", 16)
        generate("avsd", root / "data", lay_out(root / "files"))
    return Dataset.open("avsd", (root / "data").rename(root / "my [data]"))


@pytest.fixture
def copied(built, tmp_path):
    shutil.copytree(built.folder.parents[1], tmp_path / "data")
    return tmp_path / "data"


def order(dataset, **options):
    return [example.dialogue.video_id for example in dataset.read("train", [], **options)]


def test_what_was_built_reads_back(built):
    assert built.streams == {"i3d_rgb": Stream("i3d_rgb", 6, 6.0), "vggish": Stream("vggish", 3)}
    for split, dialogues in zip(("train", "validation", "test"), SPLITS.values(), strict=True):
        examples = list(built.read(split, ["vggish", "i3d_rgb"]))
        assert [example.dialogue for example in examples] == built.dialogues(split) == dialogues
        for example in examples:
            video = example.dialogue.video_id
            audio = np.zeros((0, 3)) if video == "T1" else frames_of(video, 3)
            for name, frames in (("vggish", audio), ("i3d_rgb", frames_of(video, 6))):
                np.testing.assert_array_equal(example.frames[name], np.float32(frames), strict=True)
    assert list(next(built.read("test", ["vggish"])).frames) == ["vggish"]


def test_counts(built):
    assert built.splits == {
        "train": SplitSize(40, 80, 40 * ((5 + 4) + (3 + 2))),
        "validation": SplitSize(2, 4, 28),
        "test": SplitSize(1, 1, 0),
    }
    assert built.token_counts("train") == [14] * 40
    once = dict.fromkeys(["who", "'s", "there", "a", "café", "owner", "why"], 40)
    assert built.word_counts() == {"?": 120, **once}
    lines = [" ".join(line.split()) for line in built.report.splitlines()]
    assert "Turns (utterances) 160 8 3" in lines
    assert "Dialogues without vggish 1 0 0" in lines
    assert "Warning: videos in both train and validation: 1 (T3)." in lines


def test_records_are_read_in_any_order(built):
    videos = order(built)
    for places in ([39, 0, 17, 17], range(39, -1, -1), []):
        assert order(built, order=places) == [videos[place] for place in places]


def test_finds_a_video(built):
    assert built.find("train", [], "T17").dialogue.video_id == "T17"
    assert built.find("train", []).dialogue == built.dialogues("train")[0]
    with pytest.raises(UserError, match="no video 'T99'"):
        built.find("train", [], "T99")


def test_unknown_names(built, tmp_path):
    with pytest.raises(UserError, match="Did you mean 'i3d_rgb'"):
        built.read("train", ["i3d"])
    with pytest.raises(UserError, match="no dev split"):
        built.dialogues("dev")
    with pytest.raises(UserError, match="Did you mean 'avsd'"):
        Dataset.open("avds", tmp_path)
    with pytest.raises(UserError, match=r"t2t-avsd-datagen --problem=avsd .* --tmp_dir"):
        Dataset.open("avsd", tmp_path)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*train.tfrecord-00001*", lambda data: b""),
        ("*train.tfrecord-00001*", lambda data: data[:99] + b"\xff" + data[100:]),
        ("metadata.json", lambda data: data[:9]),
        ("dataset_info.json", lambda data: data[:9]),
        ("dialogues-train.jsonl", lambda data: data.partition(b"\n")[0]),
    ],
)
def test_damage_is_reported(copied, pattern, damage):
    [path] = copied.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"damaged.*--overwrite"):
        dataset = Dataset.open("avsd", copied)
        dataset.dialogues("train")
        order(dataset)


def test_a_newer_format_is_refused(copied):
    [path] = copied.rglob("metadata.json")
    path.write_text(json.dumps({"format": 3}))
    with pytest.raises(UserError, match="newer"):
        Dataset.open("avsd", copied)


def test_one_error_lists_all_that_is_wrong(files, tmp_path):
    (files / "valid_set.json").write_text("{")
    (files / "test_set.json").unlink()
    (files / "i3d_rgb" / "T5.npy").unlink()
    np.save(files / "i3d_rgb" / "T0.npy", np.zeros((6, 2)))
    with pytest.raises(UserError) as error:
        generate("avsd", tmp_path / "data", files)
    for part in (
        "valid_set.json",
        "no test_set.json",
        "videos: T5",
        "T0.npy has shape",
        "<id>.npy",
    ):
        assert part in str(error.value)
    assert "T2" not in str(error.value)


def test_audio_alone_is_not_taken_for_the_video(files, tmp_path):
    for folder in files.glob("i3d_rgb*"):
        shutil.rmtree(folder)
    with pytest.raises(UserError, match="no folder of i3d_rgb"):
        generate("avsd", tmp_path / "data", files)


@pytest.mark.parametrize(
    ("name", "test_file"),
    [
        ("avsd_dstc7", "test_set4DSTC7-AVSD.json"),
        ("avsd_dstc8", "test_set4DSTC8-AVSD.json"),
        ("avsd_dstc10", "test_set4DSTC10-AVSD.json"),
        ("custom", "test.jsonl"),
    ],
)
def test_a_test_set_alone_builds(files, tmp_path, name, test_file):
    (files / "test_set.json").rename(files / test_file)
    for path in files.glob("*_set.json"):
        path.unlink()
    with pytest.raises(UserError, match="No train split"):
        generate(name, tmp_path / "data", files, Selection(splits=["train", "test"]))
    dataset = generate(name, tmp_path / "data", files)
    assert list(dataset.splits) == ["test"]
    assert dataset.dialogues("test") == SPLITS["test"]
    assert "No train split" in dataset.report


def test_a_placeholder_is_no_training_target(files, tmp_path):
    write_dialogues(SPLITS["test"], files / "train_set.json")
    [dialogue] = generate("avsd", tmp_path / "data", files).dialogues("train")
    assert [turn.is_target for turn in dialogue.turns] == [True, False]


def test_the_dataset_knows_its_extractors(files, tmp_path):
    def build(**options):
        return generate("custom", tmp_path / "data", files, Selection(**options), overwrite=True)

    write_stream_description(files / "i3d_rgb", Stream("i3d_rgb", 6, 2.0, "hf:a/b"))
    dataset = build(streams=["vggish", "i3d_rgb"], extractors={"vggish": "hf:c/d"})
    assert [stream.extractor for stream in dataset.streams.values()] == ["hf:c/d", "hf:a/b"]
    assert dataset.streams["i3d_rgb"].rate == 2.0
    for extractors, message in (
        ({"i3d_rgb": "hf:c/d"}, "from the extractor 'hf:a/b'"),
        ({"vggish": "motoin"}, "Did you mean 'motion'"),
        ({"vggish": "motion"}, "3 wide"),
    ):
        with pytest.raises(UserError, match=message):
            build(extractors=extractors)


def test_the_same_data_are_reused_wherever_they_lie(built, files, copied):
    before = [path.stat().st_mtime_ns for path in sorted(copied.glob("avsd/*/*"))]
    assert generate("avsd", copied, files).fingerprint == built.fingerprint
    assert [path.stat().st_mtime_ns for path in sorted(copied.glob("avsd/*/*"))] == before


@pytest.mark.parametrize(
    "change",
    [
        lambda files: np.save(files / "i3d_rgb" / "T9.npy", frames_of("T9", 6) + 1),
        lambda files: write_dialogues(SPLITS["valid"][::-1], files / "valid_set.json"),
    ],
)
def test_other_data_are_never_reused(files, tmp_path, change):
    data = tmp_path / "data"
    first = generate("avsd", data, files)
    change(files)
    with pytest.raises(UserError, match="built from other files"):
        generate("avsd", data, files)
    with pytest.raises(UserError, match="built from other files"):
        config = tfds.download.DownloadConfig(manual_dir=files)
        registry.problems["avsd"](data_dir=data).download_and_prepare(download_config=config)
    assert generate("avsd", data, files, overwrite=True).fingerprint != first.fingerprint


def test_a_failed_build_leaves_nothing_new_and_loses_nothing_old(built, files, copied):
    np.save(files / "i3d_rgb_testset" / "X.npy", np.full((2, 6), np.inf))
    for name in ("avsd", "custom"):
        with pytest.raises(UserError, match=r"Video X: .*X.npy holds NaN or infinity"):
            generate(name, copied, files, overwrite=True)
    assert [path.name for path in copied.iterdir() if path.is_dir()] == ["avsd"]
    assert order(Dataset.open("avsd", copied)) == order(built)


def test_builds_that_start_together_share_one_dataset(built, files, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda _: generate("avsd", tmp_path / "data", files), range(2)))
    assert [dataset.fingerprint for dataset in both] == [built.fingerprint] * 2


def test_a_build_holds_only_a_few_videos(files, tmp_path, monkeypatch):
    loaded, held, load = [], [], FeatureFolder.load

    def watched(*arguments):
        held.append(sum(reference() is not None for reference in loaded))
        frames = load(*arguments)
        loaded.append(weakref.ref(frames))
        return frames

    monkeypatch.setattr(FeatureFolder, "load", watched)
    generate("avsd", tmp_path / "data", files)
    assert len(held) > 80
    assert max(held) <= 4


def offline(code, *arguments):
    """Runs Python that ends with status 97 at its first try at the network."""
    return subprocess.run(
        [sys.executable, "-c", f"import offline\n{code}", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parent)},
        capture_output=True,
        text=True,
    )


def test_the_network_guard_stops_sockets_and_cloud_paths():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert (
            offline(f"import socket; socket.socket().connect({server.getsockname()})").returncode
            == 97
        )
    assert offline("from etils import epath; epath.Path('gs://')._backend").returncode == 97


DATAGEN = "from t2t_avsd.bin.datagen import run; run()"
TFDS = "from tensorflow_datasets.scripts.cli.main import launch_cli; launch_cli()"
LOAD = """
import json, sys, tensorflow_datasets as tfds
def first():
    [example] = tfds.as_numpy(tfds.load("avsd", split="test", data_dir=sys.argv[1]))
    return example["frames"]["i3d_rgb"].tolist(), [a.decode() for a in example["turns"]["answer"]]
without_the_package = first()
import t2t_avsd.problems
print(json.dumps([without_the_package, first()]))
"""


@pytest.mark.slow
def test_datagen_and_tfds_build_the_same_dataset_offline(files, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    flags = ["--imports=t2t_avsd.problems", f"--manual_dir={files}", f"--data_dir={theirs}"]
    results = [
        offline(DATAGEN, "--problem=avsd", f"--tmp_dir={files}", f"--data_dir={ours}"),
        offline(TFDS, "build", "avsd", *flags),
        offline(LOAD, ours),
    ]
    for result in results:
        assert result.returncode == 0, result.stderr
    assert "Mean question length" in results[0].stdout

    def contents(root):
        # A record's fields are a map, which protobuf writes in any order.
        builder = tfds.builder_from_directory(Dataset.open("avsd", root).folder)
        records = {
            split: repr(list(tfds.as_numpy(rows))) for split, rows in builder.as_dataset().items()
        }
        return records, {path.name: path.read_text() for path in root.glob("avsd/*/*.json*")}

    assert contents(ours) == contents(theirs)
    expected = [np.float32(frames_of("X", 6)).tolist(), ["A café owner", "__UNDISCLOSED__"]]
    assert json.loads(results[2].stdout) == [expected, expected]


PLUG_IN = """
import os, signal
import numpy as np
from t2t_avsd import registry
from t2t_avsd.data.dialogue import Dialogue, Stream, Turn
from t2t_avsd.data.problem import Problem
from t2t_avsd.data.source import Source

@registry.register_problem("ones")
class AllOnes(Problem):
    def source(self, tmp_dir):
        def frames(stream, video_id):
            if video_id == os.environ.get("DIE_AT"):
                os.kill(os.getpid(), signal.SIGKILL)
            return np.ones((2, stream.width), np.float32)

        dialogues = [Dialogue(video, (Turn("what ?", ("one",)),)) for video in "ab"]
        return Source({"train": dialogues}, [Stream("ones v1.0", 4)], frames)
"""


def test_a_plug_in_builds_again_after_being_killed(command, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "__init__.py").write_text(PLUG_IN)
    data = tmp_path / "data"
    flags = [f"--t2t_usr_dir={tmp_path / 'mine'}", "--problem=ones", f"--data_dir={data}"]
    command("datagen", *flags, status=-9, env={**os.environ, "DIE_AT": "b"})
    assert not (data / "ones").exists()
    command("datagen", *flags)
    assert [path.name for path in data.iterdir() if path.is_dir()] == ["ones"]
    examples = Dataset.open("ones", data).read("train", ["ones v1.0"])
    assert [example.frames["ones v1.0"].sum() for example in examples] == [8, 8]


def test_a_plug_in_cannot_take_a_built_in_name():
    with pytest.raises(UserError, match="Rename the class Toy"):
        type("Toy", (registry.problems["toy"],), {})


def test_the_command_explains_bad_flags(command, tmp_path):
    flags = ["datagen", "--problem=avsd", f"--data_dir={tmp_path}"]
    assert "needs --tmp_dir" in command(*flags, status=1).stderr
    assert "STREAM=EXTRACTOR" in command(*flags, "--extractors=i3d", status=1).stderr


def test_the_papers_table_1(real_data, tmp_path):
    shutil.copy(real_data / "avsd" / "test_set.json", tmp_path)
    (tmp_path / "i3d_rgb").mkdir()
    for entry in json.loads((tmp_path / "test_set.json").read_bytes())["dialogs"]:
        np.save(tmp_path / "i3d_rgb" / entry["image_id"], np.zeros((1, 1)))
    lines = generate("avsd", tmp_path / "data", tmp_path).report.splitlines()
    assert [line.split()[-1] for line in lines[1:5]] == ["733", "14,660", "138,790", "8.5"]


def test_overwriting_replaces_only_what_a_build_wrote(files, copied):
    folder = copied / "avsd/1.0.0"
    (folder / "notes").mkdir()
    theirs = [folder / "notes/why.txt", folder / "dialogues-mine.jsonl", folder.parent / "README"]
    for path in theirs:
        path.write_text("mine")
    dataset = generate("avsd", copied, files, Selection(splits=["train"]), overwrite=True)
    assert [path.read_text() for path in theirs] == ["mine"] * 3
    fresh = generate("avsd", copied / "fresh", files, Selection(splits=["train"]))
    kept, built = ({path.name for path in each.iterdir()} for each in (folder, fresh.folder))
    assert kept == built | {"notes", "dialogues-mine.jsonl"}
    assert order(dataset) == order(fresh)


def test_a_rebuild_that_stops_half_way_is_not_read(files, copied, monkeypatch):
    move, moved = Path.replace, []

    def move_a_few(path, target):
        if len(moved) == 5:
            raise KeyboardInterrupt
        moved.append(move(path, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", move_a_few)
        generate("avsd", copied, files, overwrite=True)
    with pytest.raises(UserError, match="damaged"):
        Dataset.open("avsd", copied)
    assert len(order(generate("avsd", copied, files, overwrite=True))) == 40


@pytest.mark.parametrize("linked", ["data", "data/avsd", "data/avsd/1.0.0"])
def test_a_folder_may_be_a_link_to_another_disk(files, tmp_path, monkeypatch, linked):
    link, disk = tmp_path / linked, tmp_path / "disk"
    link.parent.mkdir(parents=True, exist_ok=True)
    disk.mkdir()
    link.symlink_to(disk)

    def within_one_disk(move):
        def checked(source, target):
            if len({Path(p).parent.resolve().is_relative_to(disk) for p in (source, target)}) > 1:
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            return move(source, target)

        return checked

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, within_one_disk(getattr(os, name)))
    for overwrite in (False, True, False):
        assert len(order(generate("avsd", tmp_path / "data", files, overwrite=overwrite))) == 40
        assert link.is_symlink() and any(disk.rglob("*.tfrecord-*"))


def test_a_link_to_a_missing_disk_is_refused(files, tmp_path):
    (tmp_path / "avsd").symlink_to(tmp_path / "unplugged")
    with pytest.raises(UserError, match="not a folder, nor a link to one"):
        generate("avsd", tmp_path, files)


def test_reuse_is_reported(files, tmp_path, capsys):
    for is_reused in (False, True):
        generate("avsd", tmp_path / "data", files)
        assert ("Reusing the dataset" in capsys.readouterr().err) == is_reused


def test_a_reader_notices_a_rebuild_with_other_data(files, tmp_path):
    dataset = generate("avsd", tmp_path / "data", files)
    examples = dataset.read("train", ["i3d_rgb"])
    generate("avsd", tmp_path / "data", files, overwrite=True)
    next(examples)  # The same data do no harm.
    np.save(files / "i3d_rgb" / "T39.npy", frames_of("T39", 6) + 1)  # Every size stays the same.
    generate("avsd", tmp_path / "data", files, overwrite=True)
    for read in (examples.__next__, dataset.word_counts, lambda: dataset.dialogues("train")):
        with pytest.raises(UserError, match="rebuilt or removed while it was in use"):
            read()


def test_a_model_needs_its_own_streams(built):
    built.require_streams([Stream("vggish", 3)])
    for stream, offered in [(Stream("vggish", 4), "3 wide"), (Stream("flow", 6), "only i3d_rgb")]:
        with pytest.raises(UserError, match=f"The model reads .* has .*{offered}"):
            built.require_streams([stream])
