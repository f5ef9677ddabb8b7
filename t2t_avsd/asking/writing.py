"""How one answer is to be written, where that differs from the assistant's own search."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Writing:
    max_tokens: int | None = None  # In place of the search's `max_length`.
    stop: tuple[str, ...] = ()  # The answer ends before the first of these texts.
    temperature: float = 0.0  # Above 0, each token is drawn at random.
    seed: int | None = None  # Makes those draws repeatable.

    def before_stop(self, text: str) -> str:
        starts = [text.find(stop) for stop in self.stop if stop in text]
        return text[: min(starts, default=len(text))]

    def sure_part(self, text: str) -> str:
        """What no later token can take back: neither half a character, nor the start of a stop."""
        text = text.rstrip("\ufffd").rstrip()
        begun = (n for stop in self.stop for n in range(len(stop)) if text.endswith(stop[:n]))
        return text[: len(text) - max(begun, default=0)]
