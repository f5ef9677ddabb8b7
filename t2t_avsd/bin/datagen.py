"""Checks a problem's files, builds its TFDS dataset, and prints the paper's Table 1 for it."""

from absl import flags

from t2t_avsd.bin.command import Command, required
from t2t_avsd.errors import UserError

command = Command(__doc__)
PROBLEM = command.string("problem", None, "What to build. --registry_help lists the problems.")
DATA_DIR = command.path("data_dir", "Where to write the dataset.")
TMP_DIR = command.path("tmp_dir", "The folder of dialogue files and feature folders.")
OVERWRITE = command.boolean("overwrite", False, "Replace a dataset that is already built.")
SPLITS = command.merged("splits", "", "Of train, validation and test. By default, all there are.")
STREAMS = command.merged(
    "streams", "", "Feature streams, the main one first. By default, all that are there."
)
OPTIONAL_STREAMS = command.merged(
    "optional_streams", "", "Streams that a video may lack, besides vggish."
)
EXTRACTORS = command.merged("extractors", "", "What made downloaded features, as STREAM=EXTRACTOR.")


def main() -> None:
    problem, data_dir = required(PROBLEM), required(DATA_DIR)
    extractors: dict[str, str] = {}
    for pair in _names(EXTRACTORS):
        stream, _, extractor = pair.partition("=")
        if not extractor:
            raise UserError(f"--extractors takes STREAM=EXTRACTOR, not {pair!r}.")
        if extractors.setdefault(stream, extractor) != extractor:
            raise UserError(f"--extractors names two extractors for {stream}.")

    from t2t_avsd.data.dataset import generate
    from t2t_avsd.data.source import Selection

    selection = Selection(_names(SPLITS), _names(STREAMS), _names(OPTIONAL_STREAMS), extractors)
    dataset = generate(problem, data_dir, TMP_DIR.value, selection, overwrite=OVERWRITE.value)
    print(f"{dataset.report}\nThe dataset is in {dataset.folder}.")


def _names(flag: flags.FlagHolder) -> list[str]:
    return [name.strip() for name in flag.value.split(",") if name.strip()]


def run() -> None:
    command.run(main)
