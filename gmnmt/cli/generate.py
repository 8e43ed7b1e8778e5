"""translate and caption"""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from gmnmt.cli import options
from gmnmt.errors import InputError


def translate(args: Namespace) -> None:
    """Translate a file or standard input, a line for each line."""
    photos_given = args.image or args.image_list or args.phrases
    if args.split and (args.file or photos_given or args.nbest):
        raise InputError("--split takes no FILE, --nbest or photos: it has its own")
    from gmnmt.hardware import tune_process
    from gmnmt.inference import Translator
    from gmnmt.inference.reading import report_unknown
    from gmnmt.inference.streaming import translate_file

    tune_process()
    task = None if args.split else "translation"
    engine, open_split = options.load_engine(
        args, task, precision=args.precision, batch_size=args.batch_size
    )
    rules = engine.rules(beam=args.beam, nbest=args.nbest)
    if args.split:
        split = open_split()
        for number, row in enumerate(split.rows, 1):
            report_unknown(row.graph, engine.model.tokenizer, number)
        print(*engine.best_lines(split, rules, args.tokenized or None), sep="\n")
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


def add_commands(commands: Any) -> None:
    parser = options.command(commands, "translate", translate)
    parser.add_argument("file", type=Path, nargs="?", metavar="FILE")
    options.add_model(parser)
    parser.add_argument("--image", type=Path, metavar="PHOTO", help="one photo for all lines")
    options.add_photo_list(parser)
    parser.add_argument(
        "--phrases", type=Path, metavar="FILE", help="your own phrases and boxes, as JSON lines"
    )
    parser.add_argument("--beam", type=int, metavar="N", help="1 is greedy (default: the model's)")
    parser.add_argument("--nbest", type=int, metavar="N", help="print line number, score and text")
    parser.add_argument("--batch-size", type=int, metavar="N", help="sentences at once")
    parser.add_argument("--precision", choices=("fp32", "bf16", "auto"), default="fp32")
    parser.add_argument(
        "--tokenized", action="store_true", help="both sides are like Multi30k's lc.norm.tok files"
    )
    options.add_split(parser)

    parser = options.command(commands, "caption", caption)
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO")
    options.add_model(parser, required=True)
    way = parser.add_mutually_exclusive_group()
    way.add_argument("--beam", type=int, metavar="N", help="1 is greedy (default: the model's)")
    way.add_argument("--temperature", type=float, metavar="T", help="sample at this temperature")
    parser.add_argument("--seed", type=int, default=1, help="for sampling")
    parser.add_argument("--json", action="store_true", help="add each token's log-probability")
