import io
import os
import struct

import numpy as np
import pytest
from PIL import Image

from gmnmt import InputError, Translator
from gmnmt.vision import photos
from gmnmt.vision.photos import PhotoFolders, open_photo, photo_key, photo_name


def halves(mode="RGB", size=(64, 32)):
    """Dark grey on the left, white on the right."""
    image = Image.new("L", size, 255)
    image.paste(60, (0, 0, size[0] // 2, size[1]))
    return image.convert(mode)


def save_rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    halves().rotate(90, expand=True).save(path, exif=exif)


def save_oddly_tagged(path):
    """Rotated, and with its resolution as text, not as a fraction."""
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    halves().rotate(90, expand=True).save(path, exif=exif)


def save_deep(dtype, white):
    return lambda path: Image.fromarray((np.asarray(halves("L")) / 255 * white).astype(dtype)).save(
        path
    )


def save_unsigned(path):
    """Pillow writes 32 bits only as signed, so the tag that says so is changed."""
    save_deep(np.uint32, 2**32 - 1)(path)
    signed, unsigned = (struct.pack("<HHII", 339, 3, 1, kind) for kind in (2, 1))
    path.write_bytes(path.read_bytes().replace(signed, unsigned))


def save_transparent(path):
    image = Image.new("RGBA", (64, 32), (255, 0, 0, 0))
    image.paste((60, 60, 60, 255), (0, 0, 32, 32))
    image.save(path)


SAVERS = {
    "grey.png": lambda path: halves("L").save(path),
    "palette.gif": lambda path: halves("L").save(path),
    "cmyk.JPG": lambda path: halves("CMYK").save(path),
    "photo.webp": lambda path: halves().save(path),
    "photo.avif": lambda path: halves().save(path),
    "deep.png": save_deep(np.uint16, 2**16 - 1),
    "float.tif": save_deep(np.float32, 1),
    "float-255.tif": save_deep(np.float32, 255),
    "int-255.tif": save_deep(np.int32, 255),
    "int.tif": save_deep(np.int32, 2**31 - 1),
    "unsigned.tif": save_unsigned,
    "tiny.png": lambda path: halves(size=(2, 1)).save(path),
    "huge.jpg": lambda path: halves("L", (10_000, 5_000)).save(path),
    **{f"rotated.{suffix}": save_rotated for suffix in ("jpg", "png", "tif", "avif")},
    "oddly-tagged.jpg": save_oddly_tagged,
    "damaged-tags.png": lambda path: halves().save(path, exif=b"Exif\0\0nonsense"),
    "transparent.png": save_transparent,
}


@pytest.mark.parametrize("name", SAVERS)
def test_photos_open_as_a_viewer_shows_them(tmp_path, name):
    SAVERS[name](tmp_path / name)
    image = open_photo(PhotoFolders([tmp_path]).find(name))
    assert (image.mode, image.width) == ("RGB", 2 * image.height)
    assert np.asarray(image, int)[0, [0, -1]].ravel() == pytest.approx([60] * 3 + [255] * 3, abs=4)


def test_files_that_are_not_usable_photos_are_named(tmp_path, monkeypatch):
    (tmp_path / "text.jpg").write_text("no photo")
    with pytest.raises(InputError, match=r"text\.jpg cannot be read"):
        open_photo(tmp_path / "text.jpg")
    halves().save(tmp_path / "large.png")
    monkeypatch.setattr(photos, "MAX_PHOTO_PIXELS", 1000)
    with pytest.raises(InputError, match=r"large\.png is over the limit of 1,000 pixels"):
        open_photo(tmp_path / "large.png")


def test_photo_lists_as_people_write_them(tmp_path):
    for name in ("one/a.JPG", "two/b.png", "two/c.png", "one/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    folders = PhotoFolders([tmp_path])
    for line in ("a.jpg", " a.JPG\t", "a", "one\\a.JPG", '"./one/a.JPG"', "a.jpg#12"):
        assert folders.find(photo_name(line)) == tmp_path / "one/a.JPG"
    assert folders.find("../a.JPG") is folders.find("one/b.png") is None
    with pytest.raises(InputError, match="could be"):
        folders.find("c.png")
    with pytest.raises(InputError, match="could be"):
        PhotoFolders([tmp_path / "one", tmp_path / "two"]).find("c.png")
    (tmp_path / "one/linked").symlink_to(tmp_path / "two")
    assert PhotoFolders([tmp_path / "one"]).find("linked/b.png")


@pytest.mark.parametrize("size", [(1, 5000), (5000, 2)])
def test_a_sliver_keeps_its_pixels_when_a_page_shrinks_it(size):
    image = open_photo(Image.new("RGB", size, "red"))
    image.thumbnail((100, 100))
    assert (image.width > image.height) == (size[0] > size[1])
    assert image.getpixel((0, 0)) == (255, 0, 0)


def test_opening_twice_turns_once_and_leaves_the_callers_image_alone(tmp_path):
    save_rotated(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as given:
        assert open_photo(open_photo(given)).size == open_photo(given).size == (64, 32)
        assert given.size == (32, 64)


def piped(content):
    """An open file that can be read only once."""
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    return open(reading, "rb")


@pytest.mark.parametrize("given", [bytes, bytearray, io.BytesIO, piped])
def test_bytes_and_open_files_are_photos_for_any_number_of_sentences(trained, scenes, given):
    paths = [scenes.folder / f"images/val-{n}.png" for n in (0, 1)]
    first, second = (given(path.read_bytes()) for path in paths)
    assert photo_key(first) == photo_key(first) != photo_key(second)
    translator, phrases = Translator.load(trained), [{"circle": [(0, 0, 1, 1)]}] * 3
    found, expected = (
        translator.details(["a circle ."] * 3, [a, b, a], phrases=phrases)
        for a, b in ((first, second), paths)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_equal(ours.sentences[0].graph.nodes, theirs.sentences[0].graph.nodes)


def test_an_open_file_can_be_given_again():
    halves().save(file := io.BytesIO(), "PNG")
    assert open_photo(file) == open_photo(file) == halves()


@pytest.mark.parametrize(
    ("given", "message"),
    [(b"x" * 999, "^what was given cannot be read"), (io.StringIO(), "'rb'"), (3, "not a int")],
)
def test_what_is_no_photo_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        open_photo(given)
