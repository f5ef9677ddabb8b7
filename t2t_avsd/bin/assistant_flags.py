"""The flags that name an assistant, which are the same in every command that answers."""

from pathlib import Path
from typing import TYPE_CHECKING

from t2t_avsd.asking.remote import KEY_VARIABLE, Remote
from t2t_avsd.bin.command import Command, refuse
from t2t_avsd.bin.run_flags import RunFlags
from t2t_avsd.errors import UserError

if TYPE_CHECKING:
    from t2t_avsd.asking.assistant import Assistant


class AssistantFlags:
    def __init__(self, command: Command) -> None:
        self.run = RunFlags(command)
        self.export_dir = command.path("export_dir", "What t2t-avsd-exporter wrote.")
        self.pretrained = command.string(
            "pretrained",
            None,
            "hf:OWNER/NAME, a SmolVLM2 on Hugging Face. With no run and no export, it is "
            "hf:HuggingFaceTB/SmolVLM2-500M-Video-Instruct.",
        )
        self._reader_url = command.string(
            "reader_url",
            None,
            "Send the chosen frames and the questions to this OpenAI-compatible server, such as "
            f"http://localhost:8080/v1. Its key, if it needs one, goes in ${KEY_VARIABLE}.",
        )
        self._reader_model = command.string("reader_model", None, "The model to ask there.")
        self._reader_timeout = command.integer(
            "reader_timeout", int(Remote.timeout), "Seconds that it may stay silent.", 1
        )
        self.weights_dir = command.path(
            "weights_dir",
            "Use no network: a folder with each pretrained model's files in OWNER/NAME/. For a run "
            "or an export, its extractor's weights.",
        )
        self._worker_gpu = command.integer(
            "worker_gpu", None, "0 keeps off the GPU. By default, one is used if it is there.", 0, 1
        )
        # A trained model's answer is many small ops, and a pretrained one's is large products.
        command.gives_small_answers = lambda: not self.is_pretrained

    @property
    def is_pretrained(self) -> bool:
        return not (self.run.output_dir.value or self.export_dir.value)

    def check(self) -> None:
        """Refuses flags that do not go together, and takes the devices."""
        from t2t_avsd.asking.loading import use_devices

        sources = self.run.output_dir, self.export_dir, self.pretrained, self._reader_url
        given = [flag for flag in sources if flag.present]
        if given[1:]:
            raise UserError(f"Give one of --{given[0].name} and --{given[1].name}, not both.")
        if given and not given[0].value:  # As from an unset variable, which must start no download.
            raise UserError(f"--{given[0].name} is empty.")
        if not self._remote():
            refuse([self._reader_model, self._reader_timeout], "without --reader_url")
        if self.export_dir.value:
            fixed = [*self.run.of_a_run, self.run.decode_text, self.run.hparams]
            refuse(fixed, "with an export, which was fixed as it was made")
        elif self.is_pretrained:
            refuse(self.run.of_a_run, "without --output_dir")
        use_devices(self._worker_gpu.value)

    def load(self) -> Assistant:
        from t2t_avsd.asking import loading

        run, weights_dir = self.run, self.weights_dir.value
        if self.is_pretrained:
            name = self._remote() or self.pretrained.value or loading.DEFAULT_PRETRAINED
            return loading.from_pretrained(
                name, run.hparams.value, run.decode_text.value, weights_dir
            )
        from t2t_avsd.asking.trained import TrainedAssistant

        if self.export_dir.value:
            return TrainedAssistant.from_export(self.export_dir.value, weights_dir)
        trained = run.open()
        return TrainedAssistant.from_run(trained, run.answerer(trained), weights_dir)

    def _remote(self) -> Remote | None:
        url = self._reader_url.value
        return Remote(url, self._reader_model.value, self._reader_timeout.value) if url else None

    def inputs(self) -> list[Path]:
        """The model's own files, which no output may replace."""
        if export_dir := self.export_dir.value:
            return [export_dir / name for name in ("saved_model.pb", "variables", "assets.extra")]
        return (
            [*filter(None, [self.weights_dir.value])] if self.is_pretrained else self.run.inputs()
        )

    def refuse_dataset(self, assistant: Assistant) -> None:
        """For a job that reads none. Tensor2Tensor's users name the run's own problem by habit."""
        if self.run.problem.value not in (None, assistant.description.problem):
            refuse([self.run.problem], "here")
        if not self.run.output_dir.value:  # With a run, they give its --data_dir too.
            refuse([self.run.data_dir], "here")
