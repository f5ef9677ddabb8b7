"""Reads references in COCO's caption format, in which DSTC7 and DSTC8 released theirs."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from unicodedata import normalize

from t2t_avsd.data.limits import MAX_WORDS
from t2t_avsd.errors import UserError
from t2t_avsd.text.tokenizer import tokenize

_NAME = re.compile(r"(.+)_([0-9]{1,9})")

Captions = dict[str, dict[int, list[str]]]  # By video, then by turn, from 1.


def read_coco(path: Path, data: bytes) -> Captions | None:
    """A file's references, or None if it is not in this format."""
    try:
        document = json.loads(data)
    except RecursionError, ValueError:
        return None  # The dialogue reader says what is wrong, unless this is JSON Lines.
    if not isinstance(document, dict) or {"images", "annotations"}.isdisjoint(document):
        return None

    captions = defaultdict(list)
    for image_id, caption in _rows(path, document, "annotations", "image_id", "caption"):
        captions[image_id].append(caption)
    videos: Captions = defaultdict(dict)
    for image_id, name in _rows(path, document, "images", "id", "name"):
        if not (parts := _NAME.fullmatch(name.strip())):
            raise UserError(f"{path}: the name {name!r} must be VIDEO_TURN, as in 'VC5RZ_0'.")
        video_id, turn = normalize("NFC", parts[1]), int(parts[2]) + 1
        where = f"{path}, video {video_id}, turn {turn}"
        if turn in videos[video_id]:
            raise UserError(f'{where}: "images" lists {name!r} twice.')
        if image_id not in captions:
            raise UserError(f"{where}: its id, {image_id}, has no captions of its own.")
        own = videos[video_id][turn] = captions.pop(image_id)
        if any(len(text) > MAX_WORDS and len(tokenize(text)) > MAX_WORDS for text in own):
            raise UserError(f"{where}: a caption is over the limit of {MAX_WORDS} words.")
    if captions:
        raise UserError(f'{path}: the id {min(captions)} has captions, but is not in "images".')
    if not videos:
        raise UserError(f"{path} holds no references.")
    return videos


def _rows(path: Path, document: Any, name: str, id_key: str, key: str) -> list[tuple[str, str]]:
    """The id and the text of each object in one of the file's two lists."""
    if not isinstance(document.get(name), list):
        raise UserError(f'{path}: a COCO reference file needs a list called "{name}".')
    for number, row in enumerate(document[name], 1):
        if not (isinstance(row, dict) and id_key in row and isinstance(row.get(key), str)):
            raise UserError(
                f'{path}: entry {number} of "{name}" needs "{id_key}", and "{key}" in quotes.'
            )
    # Half an emoji, which JSON can hold, has no UTF-8 form.
    return [
        (str(row[id_key]), row[key].encode(errors="replace").decode()) for row in document[name]
    ]
