"""inspect and positions"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from gmnmt.cli import options
from gmnmt.errors import InputError

log = logging.getLogger(__name__)


def inspect(args: Namespace) -> None:
    """Write an HTML page of what the photo did to a translation, with gates and attention."""
    if (args.sentence is None) == (args.split is None) or (args.image and args.split):
        raise InputError("give either a sentence (and its --image) or a --split")
    from gmnmt.analysis.page import write_page
    from gmnmt.analysis.page_lines import sampled_lines, typed_line
    from gmnmt.inference import Translator

    engine, open_split = options.load_engine(args, "translation")
    if args.split:
        lines = sampled_lines(open_split(), args.samples, args.seed)
    else:
        lines = [typed_line(Translator(engine), args.sentence, args.image)]
    model = " + ".join(map(str, args.model)) or "packaged"
    write_page(engine, lines, args.output, model, args.split)
    log.info("Wrote %s", args.output)


def positions(args: Namespace) -> None:
    """Show what positional encoding does to the similarity of two words."""
    from gmnmt.analysis import positions as study

    if args.text is None and not args.model:
        raise InputError("give TEXT before the two words, or --model")
    first, second = placed = [study.Placed.parse(word) for word in (args.first, args.second)]
    words = [word for word, _ in placed]
    if args.model:
        vectors = study.model_vectors(args.model, words)
    else:
        vectors = study.skip_gram_vectors(study.sentences_of(args.text), words, args.seed)
    result = study.Study(vectors, args.tutorial)
    if args.plot:
        result.plot(first, second, args.plot)
    similarities = result.similarities(first.position, second.position)
    if args.json:
        options.print_json(similarities)
    else:
        print(*(f"{name:<9}{value:10.7f}" for name, value in similarities.items()), sep="\n")


def add_commands(commands: Any) -> None:
    parser = options.command(commands, "inspect", inspect)
    parser.add_argument("sentence", nargs="?")
    parser.add_argument("--image", type=Path, metavar="PHOTO")
    options.add_model(parser)
    options.add_split(parser)
    parser.add_argument("--samples", type=int, default=10, metavar="N", help="from the split")
    parser.add_argument("--seed", type=int, default=1, help="picks the samples")
    parser.add_argument("--output", type=Path, default=Path("inspect.html"), metavar="FILE")

    parser = options.command(commands, "positions", positions)
    parser.add_argument("text", nargs="?", metavar="TEXT", help="a file, or the text in quotes")
    parser.add_argument("first", metavar="WORD@POSITION")
    parser.add_argument("second", metavar="WORD@POSITION")
    parser.add_argument("--model", type=Path, metavar="DIR", help="use its embeddings, not TEXT's")
    parser.add_argument(
        "--tutorial", action="store_true", help="use the tutorial's doubled exponent"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="a .png, .pdf or .svg to draw")
    parser.add_argument("--seed", type=int, default=1)
    options.add_json(parser)
