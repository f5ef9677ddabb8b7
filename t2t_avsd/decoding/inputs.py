"""Checks that the videos to answer about have the inputs that a model was trained with."""

from collections.abc import Callable, Collection, Sequence

from t2t_avsd.data.dialogue import Dialogue, Stream
from t2t_avsd.errors import UserError


def check_inputs(
    streams: Sequence[Stream],
    reads_caption: bool,
    dialogues: Sequence[Dialogue],
    has_frames: Callable[[Stream, str], bool] = lambda stream, video_id: True,
    optional: Collection[str] = (),
) -> list[str]:
    """Refuses if no video has one of the inputs. Returns a note for each that some videos lack.

    `has_frames` and `optional` are a `FeatureFolder`'s. An optional stream is only ever counted.
    """
    videos = {dialogue.video_id for dialogue in dialogues}
    inputs = [
        (f"{s.name} features", {v for v in videos if has_frames(s, v)}, s.name in optional)
        for s in streams
    ]
    if reads_caption:
        inputs.append(("captions", {d.video_id for d in dialogues if d.caption.strip()}, False))
    notes = []
    for name, having, is_optional in inputs:
        if not having and not is_optional:
            raise UserError(
                f"The model was trained with {name}, and none of these videos has any. "
                "Supply them, or use a model that was trained without."
            )
        if lacking := sorted(videos - having):
            notes.append(
                f"{len(lacking):,} of {len(videos):,} videos lack {name}, which the model reads. "
                f"The first is {lacking[0]}."
            )
    return notes
