"""What a call to a model is for."""

import enum


class Mode(enum.Enum):
    TRAINING = enum.auto()  # With dropout, label smoothing and gradients.
    BATCH = enum.auto()  # Answering or scoring any number of turns.
    LONE_TURN = enum.auto()  # Answering one turn as soon as can be, with fixed shapes.

    @property
    def is_training(self) -> bool:
        return self is Mode.TRAINING
