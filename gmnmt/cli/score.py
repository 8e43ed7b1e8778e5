"""score and compare"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gmnmt.cli import options
from gmnmt.errors import InputError

if TYPE_CHECKING:
    from gmnmt.scoring.reports import Outputs

_NAMES = {
    **{"bleu": "BLEU", "chrf": "chrF", "ter": "TER", "meteor": "METEOR 1.5", "cider": "CIDEr-D"},
    **{f"bleu{order}": f"BLEU-{order}" for order in range(1, 5)},
}


def _meteor_language(args: Namespace) -> str:
    if not args.language:
        raise InputError("--meteor needs --language, such as de")
    return str(args.language)


def _read(
    args: Namespace, systems: list[Path], references: list[Path], captions: bool = False
) -> Outputs:
    from gmnmt.scoring.reports import Outputs

    return Outputs.read(
        systems,
        references,
        language=args.language,
        tokenizer=args.tokenize,
        lowercase=args.lowercase,
        captions=captions,
    )


def score(args: Namespace) -> None:
    """Score translations (BLEU, chrF, TER) or captions (BLEU-1 to 4, CIDEr-D)."""
    outputs = _read(args, [args.hypotheses], args.references, args.captions)
    scores = outputs.scores([name for word in args.metrics for name in word.lower().split(",")])
    if args.meteor:
        [scores["meteor"]] = outputs.meteor(args.meteor, _meteor_language(args))
    if args.json:
        options.print_json(scores)
        return
    for key in filter(scores.__contains__, _NAMES):
        signature = scores.get("signatures", {}).get(key, "")
        print(f"{_NAMES[key]:<10} {scores[key]:6.2f}  {signature}".rstrip())
    print(f"{scores['sentences']:,} sentences; {scores['protocol']}")


def compare(args: Namespace) -> None:
    """Test systems against a baseline by paired bootstrap resampling."""
    paths = [args.baseline, *args.hypotheses]
    outputs = _read(args, paths, [args.reference])
    report = outputs.comparison()
    extras: dict[str, list[Any]] = {"file": [str(path) for path in paths]}
    if args.meteor:
        extras["meteor"] = outputs.meteor(args.meteor, _meteor_language(args))
    for number, system in enumerate(report["systems"]):
        system.update({key: values[number] for key, values in extras.items()})
    if args.json:
        options.print_json(report)
        return
    for system in report["systems"]:
        low, high = system["interval"]
        p = "baseline " if system["p"] is None else f"p = {system['p']:.3f}"
        meteor = f"  METEOR 1.5 {system['meteor']:.2f}" if args.meteor else ""
        bleu = f"BLEU {system['bleu']:5.2f}  95%: {low:.2f} to {high:.2f}"
        print(f"{bleu}  {p}{meteor}  {system['file']}")
    print(f"{report['protocol']}; {report['signature']}")


def _add_shared(parser: ArgumentParser) -> None:
    parser.add_argument("--lowercase", action="store_true", help="fold case on both sides")
    parser.add_argument("--meteor", type=Path, metavar="DIR", help="the folder of meteor-1.5.jar")
    parser.add_argument("--language", help="of the text, such as ja (default: by its script)")
    parser.add_argument(
        "--tokenize", metavar="NAME", help="sacreBLEU's, such as char (default: the language's)"
    )
    options.add_json(parser)


def add_commands(commands: Any) -> None:
    parser = options.command(commands, "score", score)
    parser.add_argument("hypotheses", type=Path, metavar="HYP")
    parser.add_argument("references", type=Path, nargs="+", metavar="REF")
    parser.add_argument("--captions", action="store_true", help="give the captioning metrics")
    parser.add_argument(
        "--metrics", nargs="+", default=[], metavar="NAME", help="only these, such as bleu chrf"
    )
    _add_shared(parser)

    parser = options.command(commands, "compare", compare)
    parser.add_argument("reference", type=Path, metavar="REF")
    parser.add_argument("baseline", type=Path, metavar="BASELINE")
    parser.add_argument("hypotheses", type=Path, nargs="+", metavar="HYP")
    _add_shared(parser)
