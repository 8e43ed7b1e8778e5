"""Prints the tables of `make bench`."""

import argparse
from pathlib import Path

import torch

from gmnmt.analysis.rendering import as_markdown
from gmnmt.config.data import DataConfig
from gmnmt.corpus.reading import open_multi30k
from gmnmt.files import write_lines
from gmnmt.hardware import choose_device, describe
from scripts.bench.decoding import default, small, starting
from scripts.bench.photos import photos
from scripts.bench.process import FOLDER
from scripts.bench.training import training, tuning

_PARTS = {part.__name__: part for part in (default, small, starting, photos, tuning, training)}


def _write_raw_text(multi30k: Path | None) -> None:
    given = DataConfig(multi30k=multi30k)
    splits = open_multi30k(given).translations("en", "de", raw=True)
    for name in ("train", "val"):
        write_lines(FOLDER / f"{name}.en", splits[name].sources)
        write_lines(FOLDER / f"{name}.de", splits[name].targets)
    write_lines(FOLDER / "val.photos", (example.photo for example in splits["val"].examples))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*_PARTS], help="default: all")
    parser.add_argument("--eole", type=Path, required=True, help="Eole's environment")
    parser.add_argument("--multi30k", type=Path)
    parser.add_argument("--images", type=Path, help="Flickr30k's photos, which `photos` needs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--photos", type=int, default=12)
    parser.add_argument("--steps", type=int, default=20, help="timed updates, a multiple of 10")
    parser.add_argument("--device", default="cpu", help="for gmnmt; the peers run on the CPU")
    args = parser.parse_args()
    if "photos" in args.parts and not args.images:
        parser.error("photos needs --images, or IMAGES=DIR for make")
    _write_raw_text(args.multi30k)
    print(f"{describe(choose_device(args.device))}, torch {torch.__version__}")
    for name in args.parts or [name for name in _PARTS if args.images or name != "photos"]:
        print(f"\n{as_markdown(_PARTS[name](args).run(args.rounds))}", flush=True)


if __name__ == "__main__":
    main()
