"""Finding photos by name, and opening them as a viewer would show them."""

import filecmp
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gmnmt.constants import MAX_PHOTO_PIXELS
from gmnmt.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

Photo: TypeAlias = "str | Path | Image"

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
# Pillow hands some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
# No model here looks closer than this, and large photos decode much faster at a fraction.
_LARGEST_SIDE = 1024


def photo_name(line: str) -> str:
    """The name on a line of a photo list. MSCOCO's end in `#number`."""
    name = unicodedata.normalize("NFC", line).strip().strip('"\u200b').replace("\\", "/")
    return re.sub(r"#\d+$", "", name).removeprefix("./")


def photos_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of photos")
    walked = os.walk(folder, followlinks=True)
    paths = (Path(root, name) for root, _, names in walked for name in names if name[0] != ".")
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES)


class PhotoFolders:
    """Looks a name up as written, and then with its case, suffix and subfolder set aside."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self.folders = list(folders)
        self._exact: dict[str, list[Path]] = {}
        self._loose: dict[str, list[Path]] = {}
        for folder in self.folders:
            for path in photos_in(folder):
                name = photo_name(path.relative_to(folder).as_posix())
                self._exact.setdefault(name, []).append(path)
                self._loose.setdefault(self._stem(name), []).append(path)

    @staticmethod
    def _stem(name: str) -> str:
        last = name.rpartition("/")[2].lower()
        stem, dot, suffix = last.rpartition(".")
        return stem if dot + suffix in SUFFIXES else last

    def find(self, name: str) -> Path | None:
        matches = self._exact.get(name) or self._loose.get(self._stem(name), [])
        if "/" in name and name not in self._exact:
            # Another folder's photo of the same name is another photo.
            folder = Path(name).parent.name.lower()
            matches = [
                p for p in matches if p.parent.name.lower() == folder or p.parent in self.folders
            ]
        for other in matches[1:]:
            if not filecmp.cmp(matches[0], other, shallow=False):
                raise InputError(f"the photo {name} could be {matches[0]} or {other}")
        return matches[0] if matches else None


def open_photo(photo: Photo) -> "Image":
    """An upright 8-bit RGB picture, with transparent parts on white."""
    from PIL import Image

    if not isinstance(photo, str | Path | Image.Image):
        raise InputError(f"a photo is a path or a Pillow image, not a {type(photo).__name__}")
    name = getattr(photo, "filename", "") or photo
    too_large = InputError(f"{name} is over the limit of {MAX_PHOTO_PIXELS:,} pixels")
    try:
        if isinstance(photo, Image.Image):
            # Pillow reads pixels late, so a cut or closed file shows only now.
            return _as_shown(photo)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(photo, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PHOTO_PIXELS:
                    raise too_large
                image.draft(None, (_LARGEST_SIDE, _LARGEST_SIDE))
                return _as_shown(image)
    except Image.DecompressionBombError:
        raise too_large from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, AssertionError) as error:
        cause = str(error) or "it was closed before its pixels were loaded"
        raise InputError(f"{name} cannot be read as a photo: {cause}") from error


def _as_shown(image: "Image") -> "Image":
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit values, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    return image
