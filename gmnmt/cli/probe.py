"""probe"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gmnmt.cli import options
from gmnmt.errors import InputError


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


def _case_lines(report: dict[str, Any]) -> Iterator[str]:
    def figure(found: dict[str, Any], sign: str = "") -> str:
        low, high = found["interval"]
        neither = f"; {found['neither']} with neither" if found.get("neither") else ""
        return f"{found['value']:{sign}z.1f} (95%: {low:z.1f} to {high:z.1f}){neither}"

    for name, found in report["accuracy"].items():
        yield f"{name}: per cent of {found['cases']:,} cases on {found['photos']:,} photos"
        for key in filter(found.__contains__, ("with the photo", "without", "gain")):
            yield f"  {key:<15}{figure(found[key], '+' * (key == 'gain'))}"


# Each kind of probe, by the option that asks for it, with the other options that it takes.
_KINDS = {
    "source": {"translations", "image_list", "image_dir", "tokenized", "to"},
    "contrastive": {"frames", "senses", "image_dir", "limit", "to", "set"},
    "gender": {"limit", "to", "set"},
    "split": {"keys", "set"},
}


def _kind_of_probe(args: Namespace) -> str:
    given = {
        name for name, value in vars(args).items() if value and (name, value) != ("split", "val")
    }
    kind = next((kind for kind in _KINDS if kind in given), "split")
    if stray := given & set(_KINDS).union(*_KINDS.values()) - _KINDS[kind] - {kind}:
        option = min(stray)
        needed = " or ".join(f"--{other}" for other, own in _KINDS.items() if option in own)
        cause = f"with --{kind}" if kind in given else f"without {needed}"
        raise InputError(f"--{option.replace('_', '-')} has no effect {cause}")
    if bool(args.source) != bool(args.translations):
        raise InputError("--source and --translations go together")
    if args.limit is not None and args.limit < 1:
        raise InputError("--limit must be at least 1")
    return kind


def _probe_source(args: Namespace) -> dict[str, Any]:
    from gmnmt.analysis.contrast import contrast
    from gmnmt.inference import Translator

    translator = Translator.load(*args.model, device=args.device, to=args.to)
    return contrast(
        translator, options.inputs(args, args.source), args.translations, args.tokenized
    )


def _probe_cases(args: Namespace) -> dict[str, Any]:
    from gmnmt.analysis import cases, contrastive_sets, gender
    from gmnmt.analysis.subject import recorded_config
    from gmnmt.config_files import load_config, parse_overrides
    from gmnmt.inference import Translator
    from gmnmt.inference.engine import Engine
    from gmnmt.inference.held_out import apply_changes

    engine = Engine.load(args.model, "translation", args.device, None).into(args.to)
    engine, changes = apply_changes(engine, parse_overrides(args.set), bool(args.gender))
    languages = engine.model.tokenizer.languages
    if args.gender:
        data = load_config(recorded_config(next(iter(args.model), None)), changes).data
        found = gender.read_cases(data, args.gender, languages, args.data_dir)
    else:
        found = contrastive_sets.read_cases(
            [args.contrastive], languages, args.image_dir or (), args.frames, args.senses
        )
    return cases.Examination(Translator(engine), cases.first_of_each(found, args.limit)).report()


def _probe_split(args: Namespace) -> dict[str, Any]:
    from gmnmt.analysis.keys import find_keys
    from gmnmt.analysis.probes import Probe

    engine, open_split = options.load_engine(args, precision=None)
    keys = args.keys and find_keys(args.keys, args.split, *engine.model.tokenizer.languages)
    probe = Probe(engine, open_split(), args.shuffles, keys, lambda: options.load_engine(args)[0])
    return probe.report()


def probe(args: Namespace) -> None:
    """Test whether a model uses the photo: on a split, a contrastive set, or people's gender."""
    measure, lines = {
        "source": (_probe_source, _contrast_lines),
        "contrastive": (_probe_cases, _case_lines),
        "gender": (_probe_cases, _case_lines),
        "split": (_probe_split, _probe_lines),
    }[_kind_of_probe(args)]
    from gmnmt.hardware import tune_process

    tune_process()
    report = measure(args)
    if args.json:
        options.print_json(report)
    else:
        print(*lines(report), sep="\n")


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
    parser.add_argument("--contrastive", type=Path, metavar="DIR", help="CoMMuTE or DejaVu")
    parser.add_argument(
        "--frames", type=int, nargs="+", default=[], metavar="N", help="DejaVu's (default: all)"
    )
    parser.add_argument(
        "--senses", type=Path, metavar="FILE", help="DejaVu's nouns (default: DIR/senses.tsv)"
    )
    parser.add_argument(
        "--gender", nargs="+", metavar="SPLIT", help="people's gender on these splits' photos"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="cases of each frame or gender")
    parser.add_argument("--to", metavar="LANGUAGE", help="another language that the model writes")
    options.add_json(parser)
