"""How much video is too much."""

from dataclasses import dataclass
from fractions import Fraction

from t2t_avsd.errors import UserError


@dataclass(frozen=True)
class Limits:
    """The most that a clip may hold."""

    seconds: int = 4 * 3600
    pixels: int = 8192 * 4320  # In one frame.
    frame_rate: int = 500

    def check_length(self, seconds: Fraction) -> None:
        if seconds > self.seconds:
            raise UserError(f"The video is longer than the limit of {self.seconds:,} s.")

    def check_size(self, width: int, height: int) -> None:
        if width * height > self.pixels:
            raise UserError(
                f"The video is {width} x {height}, "
                f"over the limit of {self.pixels:,} pixels a frame."
            )

    def check_rate(self, frames: int, seconds: Fraction) -> None:
        if frames > self.frame_rate * (seconds + 1):
            raise UserError(f"The video is over the limit of {self.frame_rate} frames a second.")


DEFAULT_LIMITS = Limits()
