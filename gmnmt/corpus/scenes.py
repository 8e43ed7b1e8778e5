"""Generated scenes for the demo: the German names each shape's colour, and the English does not.

They are written as photos, parallel text and Entities annotations, like any other corpus.
"""

import io
import random
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from gmnmt.files import new_folder, write_lines

_SIDE = 256
_COLOURS = {
    "rot": (215, 50, 45),
    "grün": (50, 160, 70),
    "blau": (50, 90, 210),
    "gelb": (240, 205, 50),
    "schwarz": (30, 30, 30),
    "violett": (150, 70, 190),
}
# The German noun, its adjective ending as a subject, and its corners (none for a circle).
_SHAPES = {
    "circle": ("Kreis", "er", 0),
    "square": ("Quadrat", "es", 4),
    "triangle": ("Dreieck", "es", 3),
    "hexagon": ("Sechseck", "es", 6),
}
# The German, and where the first shape lies.
_RELATIONS = {
    "left of": ("links von", (-1, 0)),
    "right of": ("rechts von", (1, 0)),
    "above": ("über", (0, -1)),
    "below": ("unter", (0, 1)),
}
_VERBS = {"is": "ist", "lies": "liegt", "floats": "schwebt"}


class _Shape(NamedTuple):
    name: str
    colour: str
    x: int
    y: int
    radius: int

    @property
    def box(self) -> tuple[int, int, int, int]:
        return (
            self.x - self.radius,
            self.y - self.radius,
            self.x + self.radius,
            self.y + self.radius,
        )


def _shape(rng: random.Random, across: int, down: int) -> _Shape:
    x, y = (_SIDE // 2 + 64 * way + rng.randint(-12, 12) for way in (across, down))
    return _Shape(rng.choice(list(_SHAPES)), rng.choice(list(_COLOURS)), x, y, rng.randint(30, 48))


def _picture(shapes: list[_Shape]) -> bytes:
    image, file = Image.new("RGB", (_SIDE, _SIDE), (238, 238, 232)), io.BytesIO()
    draw = ImageDraw.Draw(image)
    for shape in shapes:
        if corners := _SHAPES[shape.name][2]:
            circle = (shape.x, shape.y, shape.radius)
            draw.regular_polygon(circle, corners, fill=_COLOURS[shape.colour])
        else:
            draw.ellipse(shape.box, fill=_COLOURS[shape.colour])
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def _annotation(shapes: list[_Shape]) -> str:
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{number}</name><bndbox>{box.format(*shape.box)}</bndbox></object>"
        for number, shape in enumerate(shapes, 1)
    )
    size = f"<size><width>{_SIDE}</width><height>{_SIDE}</height></size>"
    return f"<annotation>{size}{objects}</annotation>"


def _write_scene(folder: Path, stem: str, rng: random.Random) -> tuple[str, str, str]:
    relation, verb = rng.choice(list(_RELATIONS)), rng.choice(list(_VERBS))
    preposition, (across, down) = _RELATIONS[relation]
    first, second = shapes = [_shape(rng, across, down), _shape(rng, -across, -down)]
    (subject, ending, _), (other, _, _) = _SHAPES[first.name], _SHAPES[second.name]
    marked = f"[/EN#1/other A {first.name}] {verb} {relation} [/EN#2/other a {second.name}] ."
    (folder / "images" / f"{stem}.png").write_bytes(_picture(shapes))
    (folder / "entities/Sentences" / f"{stem}.txt").write_text(marked)
    (folder / "entities/Annotations" / f"{stem}.xml").write_text(_annotation(shapes))
    return (
        f"A {first.name} {verb} {relation} a {second.name}.",
        f"Ein {first.colour}{ending} {subject} {_VERBS[verb]} {preposition} "
        f"einem {second.colour}en {other}.",
        f"{stem}.png",
    )


def draw_scenes(folder: Path, sizes: dict[str, int]) -> dict[str, Any]:
    """Write the splits unless `folder` has them. Returns the settings that name their files."""
    suffixes = {"source": "en", "target": "de", "photos": "photos"}
    if not folder.exists():
        rng = random.Random(1)
        with new_folder(folder) as scratch:
            for part in ("images", "entities/Sentences", "entities/Annotations"):
                (scratch / part).mkdir(parents=True)
            for split, size in sizes.items():
                rows = [_write_scene(scratch, f"{split}-{n}", rng) for n in range(size)]
                for suffix, lines in zip(suffixes.values(), zip(*rows, strict=True), strict=True):
                    write_lines(scratch / f"{split}.{suffix}", lines)
    return {
        "data.files": {
            split: {key: folder / f"{split}.{suffix}" for key, suffix in suffixes.items()}
            for split in sizes
        },
        "data.images": folder / "images",
        "data.entities": folder / "entities",
    }
