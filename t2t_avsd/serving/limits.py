"""The most that the server takes on. It is far above real use, and anything more is refused."""

from dataclasses import dataclass

from t2t_avsd.video.limits import Limits

MB = 1_000_000


@dataclass(frozen=True)
class ServerLimits:
    upload_bytes: int = 500 * MB
    uploads_at_once: int = 16  # Arriving, waiting or being read. Each is a temporary file.
    reads_at_once: int = 4
    clip_seconds: int = 600
    clip_pixels: int = 4096 * 2304
    clip_frame_rate: int = 240
    cache_bytes: int = 500 * MB  # Of encoded videos, and of a reader's conversations.
    disk_bytes: int = 10_000 * MB  # Of the clips that are kept.
    stills_at_once: int = 8
    previews_at_once: int = 2

    question_bytes: int = 100_000
    waiting_questions: int = 256
    answers_at_once: int = 8  # Of those written step by step, each of which holds its whole prompt.

    chat_bytes: int = 128 * MB
    chat_bytes_at_once: int = 512 * MB

    predict_bytes: int = 64 * MB
    predict_bytes_at_once: int = 256 * MB
    predict_rows: int = 32

    silence_seconds: float = 30  # How long a body may stall.

    @property
    def of_clips(self) -> Limits:
        return Limits(self.clip_seconds, self.clip_pixels, self.clip_frame_rate)


# A model that reads pictures is made for long videos, and takes seconds over a question.
LONG_VIDEOS = ServerLimits(upload_bytes=4000 * MB, clip_seconds=4 * 3600, waiting_questions=32)
