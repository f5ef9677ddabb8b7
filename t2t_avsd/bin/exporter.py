"""Writes a run's model as a self-contained SavedModel: text in, text out.

t2t-avsd-exporter --output_dir=run --export_dir=export
"""

from t2t_avsd.bin.command import Command
from t2t_avsd.bin.run_flags import RunFlags

command = Command(__doc__)
RUN = RunFlags(command)
EXPORT_DIR = command.path("export_dir", "Where to write it: export/ in the run if unset.")
OVERWRITE = command.boolean("overwrite", False, "Replace an export that is there.")


def main() -> None:
    from t2t_avsd.export.exporter import export

    export_dir = EXPORT_DIR.value or RUN.folder() / "export"
    trained = RUN.open()
    RUN.refuse_other_problem(trained)
    export(
        trained, export_dir, RUN.decode_hparams(trained), RUN.checkpoint(trained), OVERWRITE.value
    )
    print(f"Wrote a SavedModel to {export_dir}.")


def run() -> None:
    command.run(main)
