"""What every command shares: parsing, `--help`, and errors without tracebacks.

A command imports the library inside its `main`, so that `--help` never waits for TensorFlow.
"""

import gc
import logging
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from absl import flags

from t2t_avsd import registry, runtime
from t2t_avsd.errors import UserError, unknown_name
from t2t_avsd.paths import user_path

INTERRUPTED = 130  # The shell's status for SIGINT.


class _PathParser(flags.ArgumentParser):
    def parse(self, argument: str) -> Path | None:
        return user_path(argument) if argument else None


class _MergedFlag(flags.Flag):
    def parse(self, argument: str) -> None:
        super().parse(",".join(filter(None, [self.value, argument])) if self.present else argument)


class Command:
    """A command's own flags. Define them with `flag_values=command.flags`, or the methods here."""

    def __init__(
        self,
        doc: str | None,
        *,
        uses_registry: bool = True,
        answers: bool = False,
        arguments: str = "",
        needs_tensorflow: bool = True,
    ) -> None:
        """`answers` tunes TensorFlow for a trained model's. `arguments` names positional ones."""
        self.gives_small_answers = lambda: answers  # Asked once the flags are parsed.
        self._needs_tensorflow = needs_tensorflow
        self.flags = flags.FlagValues()
        self.flags.set_gnu_getopt()
        self.arguments: list[str] = []
        self._doc = doc
        self._arguments_usage = arguments
        self._uses_registry = uses_registry
        if uses_registry:
            self.usr_dir = self.path("t2t_usr_dir", "A package of your own plug-ins.")
            self._registry_help = self.boolean("registry_help", False, "List every plug-in.")

    def string(self, name: str, default: str | None, text: str) -> flags.FlagHolder:
        return flags.DEFINE_string(name, default, text, self.flags)

    def path(self, name: str, text: str) -> flags.FlagHolder[Path | None]:
        return flags.DEFINE(_PathParser(), name, None, text, self.flags, flags.ArgumentSerializer())

    def paths(self, name: str, text: str) -> flags.FlagHolder:
        """A list of paths, one for each time that the flag is given."""
        serializer = flags.ArgumentSerializer[Path]()
        return flags.DEFINE_multi(_PathParser(), serializer, name, [], text, self.flags)

    def merged(self, name: str, default: str | None, text: str) -> flags.FlagHolder:
        """A list with commas. Given twice, its value is both texts, joined by a comma."""
        flag = _MergedFlag(flags.ArgumentParser(), flags.ArgumentSerializer(), name, default, text)
        return flags.DEFINE_flag(flag, self.flags)

    def boolean(self, name: str, default: bool, text: str) -> flags.FlagHolder:
        return flags.DEFINE_boolean(name, default, text, self.flags)

    def overwrite(self) -> flags.FlagHolder:
        """The flag that `outputs.claim` speaks of."""
        text = "Replace a file that this command did not write, unless it is an input."
        return self.boolean("overwrite", False, text)

    def integer(
        self,
        name: str,
        default: int | None,
        text: str,
        minimum: int = 0,
        maximum: int | None = None,
    ) -> flags.FlagHolder:
        return flags.DEFINE_integer(name, default, text, minimum, maximum, flag_values=self.flags)

    def run(self, main: Callable[[], None]) -> NoReturn:
        logging.basicConfig(format="%(message)s")
        try:
            self._parse(sys.argv)
            if self._uses_registry and (
                self._needs_tensorflow or self.usr_dir.value or self._registry_help.value
            ):
                gc.disable()  # Collections would go through its many objects again and again.
                runtime.start_tensorflow(for_answering=self.gives_small_answers())
                gc.freeze()
                gc.enable()
            if self._uses_registry and self.usr_dir.value:
                registry.import_usr_dir(self.usr_dir.value)
            if self._uses_registry and self._registry_help.value:
                print(registry.help_text())
            else:
                main()
        except (UserError, OSError, flags.Error) as error:
            sys.exit(f"Error: {error}")
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        sys.exit(0)

    def _parse(self, argv: list[str]) -> None:
        if {"-h", "-help", "--help"} & set(argv):
            usage = f"Usage: {Path(argv[0]).name} [flags] {self._arguments_usage}".rstrip()
            described = self.flags.get_help(include_special_flags=False)
            # absl heads the flags with their module's name, which tells a user nothing.
            lines = [line for line in described.splitlines() if line.startswith(" ")]
            print(self._doc, usage, "", *lines, sep="\n")
            sys.exit(0)
        self.flags.unparse_flags()  # A program may run a command more than once.
        try:
            arguments = self.flags(argv)[1:]
        except flags.UnrecognizedFlagError as error:
            valid = [f"--{name}" for name in self.flags]
            raise unknown_name("flag", f"--{error.flagname}", valid) from None
        if arguments and not self._arguments_usage:
            raise UserError(f"Unexpected argument {arguments[0]!r}: write --flag=value.")
        self.arguments = arguments
        for name in self.flags:
            flag = self.flags[name]
            if flag.present > 1 and not isinstance(flag, _MergedFlag | flags.MultiFlag):
                raise UserError(f"--{name} is given {flag.present} times. Give it once.")


def required[Value](flag: flags.FlagHolder[Value | None]) -> Value:
    """A flag's value, checked when it is needed, so that `--registry_help` needs no other flag."""
    if not flag.value:
        raise UserError(f"--{flag.name} is required.")
    return flag.value


def refuse(unused: Iterable[flags.FlagHolder], job: str) -> None:
    """No flag is silently ignored."""
    for flag in unused:
        if flag.present:
            raise UserError(f"--{flag.name} has no use {job}.")
