"""The most that the server takes on. It is far above real use, and anything more is refused."""

from dataclasses import dataclass

MB = 1_000_000


@dataclass(frozen=True)
class ServerLimits:
    upload_bytes: int = 500 * MB
    uploads_at_once: int = 4  # Arriving, waiting or being read. Each is a temporary file.
    clip_seconds: int = 600
    clip_pixels: int = 4096 * 2304
    clip_frame_rate: int = 240
    cache_bytes: int = 500 * MB  # Of encoded videos, which are asked about by id.

    question_bytes: int = 100_000
    waiting_questions: int = 256

    predict_bytes: int = 64 * MB
    predict_bytes_at_once: int = 256 * MB
    predict_rows: int = 32

    silence_seconds: float = 30  # How long a body may stall.
