"""Arguments that several commands share."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gmnmt.errors import InputError

if TYPE_CHECKING:
    from gmnmt.corpus.dataset import Dataset
    from gmnmt.inference.engine import Engine
    from gmnmt.inference.streaming import Inputs


def command(commands: Any, name: str, run: Callable[[Namespace], None]) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run_command=run)
    return parser


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="such as train.epochs=5"
    )


def add_data_folder(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        type=Path,
        default=Path("data"),
        metavar="DIR",
        help="where downloads, prepared text and features are kept (default: data)",
    )


def add_model(parser: ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--model",
        type=Path,
        action="append",
        default=[],
        required=required,
        metavar="DIR",
        help="a run's folder, or small; repeat it for an ensemble"
        + " (default: the packaged model)" * (not required),
    )
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def add_split(parser: ArgumentParser, default: str | None = None) -> None:
    parser.add_argument("--split", default=default, help="a split of the run's data, such as val")
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="key=value",
        help="other search settings, or other data for the split, such as data.images=DIR",
    )
    add_data_folder(parser)


def add_photo_list(parser: ArgumentParser) -> None:
    parser.add_argument("--image-list", type=Path, metavar="FILE", help="a photo's name a line")
    parser.add_argument(
        "--image-dir", type=Path, action="append", metavar="DIR", help="where those photos are"
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def print_json(content: Any) -> None:
    print(json.dumps(content, ensure_ascii=False))


def load_engine(
    args: Namespace, task: str | None = None, **options: Any
) -> tuple[Engine, Callable[[], Dataset]]:
    """The model with the search settings of `--set`, and a function that opens its `--split`."""
    from gmnmt.config_files import parse_overrides
    from gmnmt.inference import held_out
    from gmnmt.inference.engine import Engine

    engine = Engine.load(args.model, task, args.device, **options)
    engine, changes = held_out.apply_changes(engine, parse_overrides(args.set), bool(args.split))
    if (language := vars(args).get("to")) not in (None, engine.model.tokenizer.languages[1]):
        engine, changes = engine.into(language), changes | {"data.target": language}
    folder = next(iter(args.model), None)
    return engine, lambda: held_out.open_split(
        engine.model, folder, args.split, changes, args.data_dir
    )


def inputs(
    args: Namespace, text: Path | None, image: Path | None = None, phrases: Path | None = None
) -> Inputs:
    from gmnmt.inference.streaming import Inputs

    if bool(args.image_list) != bool(args.image_dir) or (image and args.image_list):
        raise InputError("give either --image, or both --image-list and --image-dir")
    return Inputs(text, image, args.image_list, args.image_dir or (), phrases)
