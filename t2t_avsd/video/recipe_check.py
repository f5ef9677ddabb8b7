"""Finds which I3D recipe made a downloaded feature file, given the video that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from t2t_avsd.data.feature_files import load_frames
from t2t_avsd.errors import UserError
from t2t_avsd.extractors.i3d import I3dRgb, windows
from t2t_avsd.video.decoding import open_clip

ROWS_COMPARED = 6
MATCHING_COSINE = 0.9  # The organisers read JPEG stills and resized them otherwise, so never 1.
_ROWS_OF_SLACK = 2  # Decoders differ by a few frames on where a video ends.


@dataclass(frozen=True)
class RecipeCheck:
    cosines: dict[str, float]  # By extractor: the mean over the rows compared.
    video_rows: int
    official_rows: int

    @property
    def match(self) -> str | None:
        """The name of the extractor that made the official file, if one did."""
        best = max(self.cosines, key=self.cosines.__getitem__)
        is_as_long = abs(self.video_rows - self.official_rows) <= _ROWS_OF_SLACK
        return best if is_as_long and self.cosines[best] >= MATCHING_COSINE else None

    def table(self) -> str:
        width = max(map(len, self.cosines))
        lines = [f"{name:{width}}  cosine {cosine:.4f}" for name, cosine in self.cosines.items()]
        lines.append(f"Rows: {self.video_rows} from the video, {self.official_rows} in the file.")
        return "\n".join(lines)


def check_recipes(video: Path, official: Path, recipes: Mapping[str, I3dRgb]) -> RecipeCheck:
    """Compares rows from all along the video. `recipes` is `I3dRgb.every_recipe(weights_dir)`."""
    expected = load_frames(official, I3dRgb.width)
    compared = set(np.linspace(0, len(expected) - 1, ROWS_COMPARED, dtype=int).tolist())
    cosines: dict[str, list[float]] = {each.name: [] for each in recipes.values()}
    try:
        with open_clip(video) as clip:
            pictures = clip.pictures(I3dRgb.picture_rate, I3dRgb.picture_size)
            for row, window in enumerate(windows(pictures)):
                for extractor in recipes.values() if row in compared else ():
                    [ours] = extractor.encode(window)
                    norms = np.linalg.norm(ours) * np.linalg.norm(expected[row])
                    cosines[extractor.name].append(ours @ expected[row] / norms if norms else 0)
    except UserError as error:
        raise UserError(f"{video}: {error}") from error
    means = {name: float(np.mean(values)) for name, values in cosines.items()}
    return RecipeCheck(means, row + 1, len(expected))
