"""The paper's idea on pretrained networks: which ones, and how many frames the reader sees."""

from dataclasses import dataclass

from t2t_avsd.extractors.index import SIGLIP
from t2t_avsd.modeling.settings import Settings
from t2t_avsd.pretrained.hub import is_model_name

_MOST_FRAMES = 64  # As many as SmolVLM2 was trained on.


@dataclass(frozen=True)
class QuestionGuidedVLMHParams(Settings):
    guide: str = SIGLIP  # A SigLIP on Hugging Face.
    short_seconds: int = 60  # A clip no longer than this is seen whole, whatever is asked.
    clip_frames: int = 4  # For such a clip.
    moment_frames: int = 3  # For a question about one moment of a longer video.
    overview_frames: int = 8  # For a question about all of a longer video.
    held_frames: int = 24  # The most that a conversation keeps. Each makes later answers slower.
    use_guide: bool = True  # Without it, every question gets its frames evenly spread.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("guide", is_model_name(self.guide), "a model's name, as OWNER/NAME")
        self.require("held_frames", self.held_frames <= _MOST_FRAMES, f"at most {_MOST_FRAMES}")
        for name in ("clip_frames", "moment_frames", "overview_frames"):
            holds = 0 < getattr(self, name) <= self.held_frames
            self.require(name, holds, f"from 1 to held_frames, which is {self.held_frames}")
