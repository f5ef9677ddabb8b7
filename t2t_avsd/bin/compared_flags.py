"""Names several assistants: one by the usual flags, and any number as arguments."""

from pathlib import Path
from typing import TYPE_CHECKING

from t2t_avsd.bin.assistant_flags import AssistantFlags
from t2t_avsd.bin.command import Command, refuse
from t2t_avsd.bin.run_flags import run_files
from t2t_avsd.errors import UserError
from t2t_avsd.paths import user_path

if TYPE_CHECKING:
    from t2t_avsd.asking.assistant import Assistant


class ComparedFlags(AssistantFlags):
    def __init__(self, command: Command) -> None:
        super().__init__(command)
        self._command = command
        command.gives_small_answers = lambda: not self.any_is_pretrained

    @property
    def any_is_pretrained(self) -> bool:
        by_argument = len(self._folders()) < len(self._command.arguments)
        return by_argument or (self.is_pretrained and self._flags_count())

    def check(self) -> None:
        super().check()
        if "" in self._command.arguments:
            raise UserError("A model's name is empty.")
        if not (self.any_is_pretrained or self.run.output_dir.value):
            refuse([self.run.hparams], "without a pretrained model")

    def inputs(self) -> list[Path]:
        listed = (p for f in self._folders() for p in (*run_files(f), f / "assets.extra"))
        return [*super().inputs(), *listed]

    def load_all(self) -> list[tuple[str, Assistant]]:
        """Each with its name. All are loaded first, so that a bad one wastes no other's work."""
        from t2t_avsd.asking.loading import DEFAULT_PRETRAINED

        named = (
            [(self._flagged() or DEFAULT_PRETRAINED, self.load())] if self._flags_count() else []
        )
        named += [(name, self._load(name)) for name in self._command.arguments]
        self.refuse_dataset(named[0][1])
        return named

    def _flags_count(self) -> bool:
        """Their default model is not wanted beside those that the arguments name."""
        return bool(self._flagged()) or not self._command.arguments

    def _flagged(self) -> str | None:
        sources = self.run.output_dir, self.export_dir, self.pretrained, self._reader_model
        return next((str(flag.value) for flag in sources if flag.value), None)

    def _folders(self) -> list[Path]:
        return [user_path(name) for name in self._command.arguments if not name.startswith("hf:")]

    def _load(self, name: str) -> Assistant:
        from t2t_avsd.asking import loading

        search, weights_dir = self.run.decode_text.value, self.weights_dir.value
        if name.startswith("hf:"):
            return loading.from_pretrained(name, self.run.hparams.value, search, weights_dir)
        return loading.from_folder(user_path(name), search, None, weights_dir)
