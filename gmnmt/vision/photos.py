"""Finding photos by name, and opening them as a viewer would show them."""

import filecmp
import io
import os
import re
import struct
import unicodedata
import warnings
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from gmnmt.constants import MAX_PHOTO_PIXELS
from gmnmt.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

type Photo = str | Path | bytes | BinaryIO | Image

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"}
# Pillow hands some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF")
# No model here looks closer than this, and large photos decode much faster at a fraction.
_LARGEST_SIDE = 1024
_LONGEST_RATIO = 64
_ORIENTATION, _SAMPLE_FORMAT, _SIGNED = 274, 339, 2  # as TIFF and EXIF number them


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


def photo_key(photo: Photo) -> Hashable:
    """Equal for two mentions of one photo, and nothing is read to tell.

    An open file or a Pillow image may change, so its key is good only while the caller holds it.
    """
    if isinstance(photo, str | Path):
        if not Path(photo).is_file():
            raise InputError(f"there is no photo {photo}")
        status = Path(photo).stat()
        return Path(photo).resolve(), status.st_mtime_ns, status.st_size
    return photo if isinstance(photo, bytes) else id(photo)


def open_photo(photo: Photo) -> Image:
    """An upright 8-bit RGB picture, with transparent parts on white. An open file stays open."""
    return _read(photo, _as_shown, shrink=True)


def photo_size(photo: Path) -> tuple[int, int]:
    """The width and height that a viewer reports, which `open_photo` may shrink."""

    def upright(image: Image) -> tuple[int, int]:
        # Pillow has already turned a TIFF's size.
        on_its_side = image.format != "TIFF" and _orientation(image) in (5, 6, 7, 8)
        return (image.height, image.width) if on_its_side else image.size

    return _read(photo, upright, shrink=False)


def _read[T](photo: Photo, take: Callable[[Image], T], shrink: bool) -> T:
    from PIL import Image

    if isinstance(photo, bytes | bytearray):
        photo = io.BytesIO(photo)
    if isinstance(photo, str | Path):
        name = str(photo)
    elif isinstance(photo, io.TextIOBase):
        raise InputError("a photo's file must be opened in binary mode, with 'rb'")
    elif isinstance(photo, Image.Image) or hasattr(photo, "read"):
        name = getattr(photo, "filename", "") or getattr(photo, "name", "") or "what was given"
    else:
        kind = type(photo).__name__
        raise InputError(f"a photo is a path, bytes, an open file or a Pillow image, not a {kind}")
    try:
        with warnings.catch_warnings():
            # Pillow warns of large photos, which have their own limit, and of odd tags.
            warnings.filterwarnings("ignore", module="PIL")
            if isinstance(photo, Image.Image):
                # Pillow reads pixels late, so a cut or closed file shows only now.
                return take(photo)
            with Image.open(photo, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PHOTO_PIXELS:
                    raise Image.DecompressionBombError
                if shrink:
                    image.draft(None, (_LARGEST_SIDE, _LARGEST_SIDE))
                return take(image)
    except Image.DecompressionBombError:
        raise InputError(f"{name} is over the limit of {MAX_PHOTO_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        formats = ", ".join(_FORMATS)
        raise InputError(f"{name} cannot be read as a photo: it is none of {formats}") from None
    except Exception as error:  # Each of Pillow's decoders has errors of its own.
        cause = str(error) or "it was closed before its pixels were loaded"
        raise InputError(f"{name} cannot be read as a photo: {cause}") from error


def _as_shown(image: Image) -> Image:
    from PIL import Image, ImageOps

    image.load()  # This turns a TIFF upright, and drops its tag.
    orientation = _orientation(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    # Pillow rewrites all tags as it turns a photo, and fails on odd ones, so it gets just this one.
    image.info = {}
    image.getexif()[_ORIENTATION] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    if max(image.size) > _LONGEST_RATIO * min(image.size):
        # A sliver would shrink to no pixels at all. Models squash photos anyway.
        size = (_LARGEST_SIDE, _LARGEST_SIDE // _LONGEST_RATIO)
        return image.resize(size if image.width > image.height else size[::-1])
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    return image


def _orientation(image: Image) -> object:
    try:
        return image.getexif().get(_ORIENTATION)
    except SyntaxError, struct.error:  # Viewers show a photo whose tags are damaged.
        return None


def _eight_bits(image: Image) -> np.ndarray:
    """Pillow would clip deeper values, not scale them."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        return (values >> 8).astype(np.uint8)
    if image.mode == "I" and image.format == "TIFF":
        # Pillow reads unsigned samples as signed ones.
        signed = image.getexif().get(_SAMPLE_FORMAT) == _SIGNED
        values = values if signed else values.view(np.uint32)
    # These have no agreed white: the range is 0 to 1, widened to hold every value.
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    black, white = values.min(initial=0), values.max(initial=1)
    return ((values - black) * (255 / (white - black))).round().astype(np.uint8)
