"""Checks a problem's files, builds its TFDS dataset, and prints the paper's Table 1 for it."""

from pathlib import Path

from absl import flags

from t2t_avsd.bin.command import Command, required
from t2t_avsd.errors import UserError

command = Command(__doc__)
PROBLEM = command.string("problem", None, "What to build. --registry_help lists the problems.")
DATA_DIR = command.string("data_dir", None, "Where to write the dataset.")
TMP_DIR = command.string("tmp_dir", None, "The folder of dialogue files and feature folders.")
OVERWRITE = command.boolean("overwrite", False, "Replace a dataset that is already built.")


def _names(name: str, text: str) -> flags.FlagHolder:
    return flags.DEFINE_list(name, [], text, command.flags)


SPLITS = _names("splits", "Of train, validation and test. By default, all that are there.")
STREAMS = _names("streams", "Feature streams, the main one first. By default, all that are there.")
OPTIONAL_STREAMS = _names("optional_streams", "Streams that a video may lack, besides vggish.")
EXTRACTORS = _names("extractors", "What made downloaded features, as STREAM=EXTRACTOR.")


def main() -> None:
    problem, data_dir = required(PROBLEM), Path(required(DATA_DIR)).expanduser()
    tmp_dir = Path(TMP_DIR.value).expanduser() if TMP_DIR.value else None
    extractors = {}
    for pair in EXTRACTORS.value:
        stream, _, extractor = pair.partition("=")
        if not extractor:
            raise UserError(f"--extractors takes STREAM=EXTRACTOR, not {pair!r}.")
        extractors[stream] = extractor

    from t2t_avsd.data.dataset import generate
    from t2t_avsd.data.source import Selection

    selection = Selection(SPLITS.value, STREAMS.value, OPTIONAL_STREAMS.value, extractors)
    dataset = generate(problem, data_dir, tmp_dir, selection, overwrite=OVERWRITE.value)
    print(f"{dataset.report}\nThe dataset is in {dataset.folder}.")


def run() -> None:
    command.run(main)
