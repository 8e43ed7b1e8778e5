"""translate and caption"""

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gmnmt.cli import options
from gmnmt.errors import InputError

if TYPE_CHECKING:
    from gmnmt.config.data import TableConfig
    from gmnmt.corpus.tables import Table

# Each option for a table, and the setting of `data.table` that it stands for.
_LAYOUT = {
    **{"column": "source", "image_column": "photo", "box_column": "boxes"},
    **{name: name for name in ("format", "header", "box_format", "box_units")},
}


def _open_table(args: Namespace) -> tuple[Table, TableConfig] | None:
    from gmnmt.config.data import TableConfig
    from gmnmt.config_files import validate
    from gmnmt.corpus.tables import Table, format_of

    given = {key: value for name, key in _LAYOUT.items() if (value := getattr(args, name))}
    if not (given or format_of(args.file)):
        return None
    if args.split or args.image_list or args.phrases:
        raise InputError("a table and its options go without --split, --image-list and --phrases")
    if (args.image and args.image_column) or (args.image_dir and not args.image_column):
        raise InputError("give either --image, or --image-column and perhaps --image-dir")
    layout = validate(TableConfig, given, "the table's options")
    table = Table(args.file, layout.format, layout.header)
    if not args.column:
        raise InputError(
            f"{table.name} is a table: name what to translate with --column, one of "
            f"{', '.join(table.columns)[:300]} (plain text can go to standard input)"
        )
    return table, layout


def translate(args: Namespace) -> None:
    """Translate a file or standard input, a line for each line, or a column of a table."""
    photos_given = args.image or args.image_list or args.image_dir or args.phrases
    if args.split and (args.file or photos_given or args.nbest):
        raise InputError("--split takes no FILE, --nbest or photos: it has its own")
    table = _open_table(args)
    from gmnmt.hardware import tune_process
    from gmnmt.inference import Translator
    from gmnmt.inference.lines import report_unknown
    from gmnmt.inference.streaming import translate_file
    from gmnmt.inference.table_rows import RowPhotos, translate_table
    from gmnmt.inference.translation import report_warnings
    from gmnmt.vision.photos import PhotoFolders

    tune_process()
    task = None if args.split else "translation"
    engine, open_split = options.load_engine(
        args, task, precision=args.precision, batch_size=args.batch_size
    )
    engine = engine.searching(gender=False) if args.no_gender else engine
    rules = engine.rules(beam=args.beam, nbest=args.nbest)
    if args.split:
        split = open_split()
        for number, row in enumerate(split.rows, 1):
            report_unknown(row.graph, engine.model.tokenizer, number)
        report_warnings(found := engine.translate(split, rules, args.tokenized or split.tokenized))
        print(*(translation.text for translation in found), sep="\n")
        return
    if table:
        beside = args.file.parent if args.file else Path()
        photos = RowPhotos(args.image, PhotoFolders(args.image_dir or ()), beside)
        translator = Translator(engine)
        for rows in translate_table(translator, *table, photos, rules, args.tokenized, args.nbest):
            print(rows, end="", flush=True)
        return
    inputs = options.inputs(args, args.file, args.image, args.phrases)
    number = 0
    for window in translate_file(Translator(engine), inputs, rules, args.tokenized):
        for translation in window:
            number += 1
            for text, score in translation.nbest:
                print(f"{number}\t{score:.4f}\t{text}" if args.nbest else text)
        sys.stdout.flush()


def caption(args: Namespace) -> None:
    """Describe photos, or folders of them."""
    from gmnmt.hardware import tune_process
    from gmnmt.inference import Captioner
    from gmnmt.vision.photos import photos_in

    tune_process()
    photos = [p for given in args.photos for p in (photos_in(given) if given.is_dir() else [given])]
    if not photos:
        raise InputError(f"there are no photos in {args.photos[0]}")
    captioner = Captioner.load(*args.model, device=args.device)
    captions = captioner.details(
        photos, beam=args.beam, temperature=args.temperature, seed=args.seed
    )
    for photo, found in zip(photos, captions, strict=True):
        if args.json:
            options.print_json({"photo": str(photo), **vars(found)})
        else:
            print(f"{photo}\t{found.text}")


def _add_table_options(parser: Any) -> None:
    def names(text: str) -> list[str]:
        return text.split(",")

    add = parser.add_argument_group("a CSV, TSV or JSONL table").add_argument
    add("--column", metavar="NAME", help="the column to translate")
    add("--image-column", metavar="NAME", help="photos: in --image-dir, or paths from the table")
    add("--box-column", type=names, metavar="NAME", help="default: boxes; or four, as x,y,w,h")
    add("--box-format", choices=("xyxy", "xywh", "cxcywh"), help="corners, or a point and a size")
    add("--box-units", choices=("pixels", "shares"))
    add("--format", choices=("csv", "tsv", "jsonl"), help="default: by the file's name")
    add("--header", type=names, metavar="A,B", help="names for a file that has no header")


def add_commands(commands: Any) -> None:
    parser = options.command(commands, "translate", translate)
    parser.add_argument("file", type=Path, nargs="?", metavar="FILE")
    options.add_model(parser)
    parser.add_argument("--image", type=Path, metavar="PHOTO", help="one photo for all lines")
    options.add_photo_list(parser)
    parser.add_argument(
        "--phrases", type=Path, metavar="FILE", help="your own phrases and boxes, as JSON lines"
    )
    parser.add_argument("--to", metavar="LANGUAGE", help="de or fr, for the packaged model")
    parser.add_argument(
        "--no-gender", action="store_true", help="do not guess a person's gender from the photo"
    )
    parser.add_argument("--beam", type=int, metavar="N", help="1 is greedy (default: the model's)")
    parser.add_argument("--nbest", type=int, metavar="N", help="print line number, score and text")
    parser.add_argument("--batch-size", type=int, metavar="N", help="sentences at once")
    parser.add_argument(
        "--precision",
        choices=("fp32", "bf16", "auto", "int8"),
        help="default: int8 for a pretrained model on a CPU, else fp32",
    )
    parser.add_argument(
        "--tokenized", action="store_true", help="both sides are like Multi30k's lc.norm.tok files"
    )
    options.add_split(parser)
    _add_table_options(parser)

    parser = options.command(commands, "caption", caption)
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO")
    options.add_model(parser, required=True)
    way = parser.add_mutually_exclusive_group()
    way.add_argument("--beam", type=int, metavar="N", help="1 is greedy (default: the model's)")
    way.add_argument("--temperature", type=float, metavar="T", help="sample at this temperature")
    parser.add_argument("--seed", type=int, default=1, help="for sampling")
    parser.add_argument("--json", action="store_true", help="add each token's log-probability")
