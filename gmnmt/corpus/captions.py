"""A user's captions, as COCO-style or Karpathy-style JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gmnmt.constants import MAX_LINE_CHARACTERS
from gmnmt.corpus.splits import Split
from gmnmt.errors import InputError
from gmnmt.files import read_json
from gmnmt.graph import Example
from gmnmt.vision.photos import photo_name

_SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {"restval": "train", "valid": "val", "validation": "val", "dev": "val"}
_HELD_OUT_SHARE, _HELD_OUT_MOST = 10, 1000

type Row = tuple[str, str, Any]  # split, photo, caption


def _karpathy(content: Any) -> Iterator[Row]:
    for image in content["images"]:
        split = image["split"].strip().lower()
        for sentence in image["sentences"]:
            caption = sentence["raw"] if "raw" in sentence else " ".join(sentence["tokens"])
            yield _SPLIT_NAMES.get(split, split), image["filename"], caption


def _coco(content: Any, split: str) -> Iterator[Row]:
    names = {str(image["id"]): image["file_name"] for image in content["images"]}
    for annotation in content["annotations"]:
        yield split, names[str(annotation["image_id"])], annotation["caption"]


def read_captions(paths: Sequence[Path]) -> dict[str, Split]:
    """Karpathy's files name their splits. COCO's are taken as train, val and test, in order."""
    if len(paths) > len(_SPLITS):
        raise InputError("data.captions takes at most three files: train, val and test")
    found: dict[str, dict[str, list[str]]] = {split: defaultdict(list) for split in _SPLITS}
    for path, default in zip(paths, _SPLITS, strict=False):
        content = read_json(path)
        try:
            rows = _coco(content, default) if "annotations" in content else _karpathy(content)
            for split, photo, caption in rows:
                if not isinstance(caption, str):
                    raise ValueError(f"a caption of {photo} is not text")
                if len(caption.encode()) > MAX_LINE_CHARACTERS:
                    raise ValueError(f"a caption is over {MAX_LINE_CHARACTERS:,} characters")
                found[split][photo_name(photo)].append(caption)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is not COCO or Karpathy caption JSON: {cause}") from error
    if not found["val"]:
        held_out = sorted(found["train"])[::_HELD_OUT_SHARE][:_HELD_OUT_MOST]
        found["val"] = {photo: found["train"].pop(photo) for photo in held_out}
    if not found["train"]:
        raise InputError(f"{paths[0]} has no captions left to train on")
    return {
        split: Split(f"the {split} captions", [Example("", own, n) for n, own in photos.items()])
        for split, photos in found.items()
        if photos
    }
