"""The one error that a user can cause, and mend."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class UserError(Exception):
    """Bad input or a bad request. Commands print the message alone and exit with status 1."""


@contextlib.contextmanager
def naming(place: object) -> Iterator[None]:
    """Says which file, or which part of one, an error is about."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """An error that names the nearest valid choice, and then all of them."""
    choices = sorted(valid)
    if not choices:
        return UserError(f"Unknown {kind} {name!r}: there are none.")
    [nearest] = difflib.get_close_matches(name, choices, n=1, cutoff=0)
    return UserError(
        f"Unknown {kind} {name!r}. Did you mean {nearest!r}? Choices: {', '.join(choices)}."
    )
