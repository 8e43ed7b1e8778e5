"""probe, inspect and positions"""

import logging
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gmnmt.cli import options
from gmnmt.errors import InputError

log = logging.getLogger(__name__)


def _probe_lines(report: dict[str, Any]) -> Iterator[str]:
    def scores(values: dict[str, float]) -> str:
        return ", ".join(f"{name.upper()} {value:.2f}" for name, value in values.items())

    def gain(found: dict[str, Any]) -> str:
        low, high = found["interval"]
        return f"gain {found['gain']:z} (95%: {low:z} to {high:z})"

    def awareness(test: dict[str, float]) -> str:
        return f"{test['gain']:+.4f} nats a sentence with the right photo, p = {test['p']:.4f}"

    yield (
        f"{report['sentences']:,} of {report['of']:,} sentences have visual nodes; "
        f"{report['with_detected_boxes']:,} have the detector's boxes"
    )
    if report["control"]:
        yield f"A control: in place of the right photo it gets its {report['control']}"
    yield f"BLEU: {report['protocol']}"
    yield "Whole sentences"
    for condition, values in report["incongruent"].items():
        yield f"  photo: {condition:<6} {scores(values)}"
    yield f"  BLEU {gain(report['bleu_gain'])}"
    yield f"  awareness: {awareness(report['awareness'])}"
    if gates := report["gates"]:
        yield "  gates by layer: " + " ".join(f"{gate:.3f}" for gate in gates["by_layer"])
        yield "  widest by word: " + ", ".join(f"{w} {g:.3f}" for w, g in gates["by_word"].items())
    for mask, result in report["masking"].items():
        yield f"With {mask} hidden"
        yield f"  right photo {scores(result['right'])}; wrong photo {scores(result['wrong'])}"
        yield f"  BLEU {gain(result['bleu_gain'])}"
        yield f"  awareness: {awareness(result['awareness'])}"
        for kind in filter(result.__contains__, ("restrict", "relaxed")):
            shares = "{words} words: right {right}%, wrong {wrong}%".format(**result[kind])
            yield f"  {kind} accuracy on {shares}, {gain(result[kind])}; keys {report['keys']}"
    yield f"Verdict: {report['verdict']}"


def _contrast_lines(report: dict[str, Any]) -> Iterator[str]:
    for row in report["perplexities"]:
        yield "\t".join(map(str, row))
    if "accuracy" in report:
        yield f"The first translation has the lowest perplexity on {report['accuracy']}% of lines"


def probe(args: Namespace) -> None:
    """Test whether a model uses the photo, or score given translations."""
    if bool(args.source) != bool(args.translations) or (args.image_list and not args.source):
        raise InputError("--source and --translations go together, and --image-list with them")
    if args.source and (args.keys or args.set or args.split != "val"):
        raise InputError("--source takes no --keys, --set or --split")
    if (args.tokenized or args.image_dir) and not args.source:
        raise InputError("--tokenized and --image-dir have no effect without --source")
    from gmnmt.analysis.contrast import contrast
    from gmnmt.analysis.keys import find_keys
    from gmnmt.analysis.probes import Probe
    from gmnmt.hardware import tune_process
    from gmnmt.inference import Translator

    tune_process()
    if args.source:
        translator = Translator.load(*args.model, device=args.device)
        inputs = options.inputs(args, args.source)
        report, lines = (
            contrast(translator, inputs, args.translations, args.tokenized),
            _contrast_lines,
        )
    else:
        engine, open_split = options.load_engine(args)
        keys = args.keys and find_keys(args.keys, args.split, *engine.model.tokenizer.languages)
        test = Probe(engine, open_split(), args.shuffles, keys)
        report, lines = test.report(), _probe_lines
    if args.json:
        options.print_json(report)
    else:
        print(*lines(report), sep="\n")


def inspect(args: Namespace) -> None:
    """Write an HTML page of a sentence's graph, gates, attention and translations."""
    if (args.sentence is None) == (args.split is None) or (args.image and args.split):
        raise InputError("give either a sentence (and its --image) or a --split")
    from gmnmt.analysis import page
    from gmnmt.inference import Translator

    engine, open_split = options.load_engine(args, "translation")
    if args.split:
        items = page.sample_items(open_split(), args.samples, args.seed)
    else:
        items = page.sentence_items(Translator(engine), args.sentence, args.image)
    page.write_page(engine, items, args.output)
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
    parser = options.command(commands, "probe", probe)
    options.add_model(parser)
    options.add_split(parser, default="val")
    parser.add_argument("--keys", type=Path, metavar="DIR", help="Li et al.'s published answers")
    parser.add_argument(
        "--shuffles", type=int, default=5, metavar="N", help="wrong photos for each"
    )
    parser.add_argument("--source", type=Path, metavar="FILE", help="score translations of this")
    parser.add_argument(
        "--translations", type=Path, nargs="+", metavar="FILE", help="the right ones first"
    )
    options.add_photo_list(parser)
    parser.add_argument("--tokenized", action="store_true", help="those files are tokenised")
    options.add_json(parser)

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
