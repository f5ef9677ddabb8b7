"""The pictures that a reader has lately been shown, each in the form that it takes them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence

from t2t_avsd.extractors.extractor import Picture
from t2t_avsd.models.vlm.footage import Footage
from t2t_avsd.models.vlm.prompt import Shot

_PICTURES = 128  # As SmolVLM2's tokens, each takes 250 kB.


class Album[Form]:
    def __init__(self, convert: Callable[[Picture], Form]) -> None:
        self._convert = convert
        self._kept: OrderedDict[Shot, Form] = OrderedDict()
        self._lock = threading.Lock()

    def look(
        self, footage: Footage, shots: Sequence[Shot], size: tuple[int, int]
    ) -> Iterator[Form]:
        """Each shot in turn. The new ones are decoded together, and converted as they are due."""
        with self._lock:
            found = {shot: self._kept[shot] for shot in shots if shot in self._kept}
        new = [shot.second for shot in shots if shot not in found]
        pictures = dict(zip(new, footage.pictures_at(new, size), strict=True)) if new else {}
        for shot in shots:
            if shot not in found:
                found[shot] = self._convert(pictures[shot.second])
            with self._lock:
                self._kept[shot] = found[shot]
                self._kept.move_to_end(shot)
                if len(self._kept) > _PICTURES:
                    self._kept.popitem(last=False)
            yield found[shot]
