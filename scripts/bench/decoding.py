"""Translating Multi30k's validation sentences, from raw text to raw text."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from gmnmt.files import read_lines, write_lines
from gmnmt.text.moses import tokenize
from scripts.bench import ct2
from scripts.bench.contest import Contest
from scripts.bench.process import FOLDER, Figures, apart, run, timed

GMNMT = [sys.executable, "-m", "gmnmt"]
_SPEED, _LATENCY = "sentences/s", "one sentence, ms"
_SINGLES, _TRIAL_SENTENCES = 20, 128


def _throughput(translate: ct2.Translate, count: int) -> Figures:
    """Of the first pass after loading."""
    from gmnmt.scoring.metrics import bleu

    lines, seconds = timed(translate, read_lines(FOLDER / "val.en")[:count])
    written, wanted = (
        [" ".join(tokenize(line, "de")) for line in side]
        for side in (lines, read_lines(FOLDER / "val.de")[:count])
    )
    return {_SPEED: count / seconds, "BLEU": bleu(written, [[line] for line in wanted])}


def _latency(translate: ct2.Translate) -> Figures:
    lines = read_lines(FOLDER / "val.en")[-_SINGLES:]
    return {_LATENCY: 1000 * median(timed(translate, [line])[1] for line in lines)}


def ours(model: str, count: int, device: str, search: dict[str, Any]) -> Figures:
    from gmnmt import Translator
    from gmnmt.hardware import tune_process

    tune_process()
    translate = Translator(
        Translator.load(model, device=device).engine.searching(**search)
    ).translate
    return _throughput(translate, count) | _latency(translate)


def peer(folder: str, count: int, beam: int, batch: int, for_singles: int) -> Figures:
    found = _throughput(ct2.load(Path(folder), beam, os.process_cpu_count() or 1, batch), count)
    return found | _latency(ct2.load(Path(folder), beam, for_singles, batch))


def _peers(convert: Callable[..., Figures], model: Path, count: int, trial: int) -> dict[str, Any]:
    """With the batch size, and the workers for single sentences, that were fastest in a trial."""
    apart(convert, model, folder := FOLDER / convert.__name__)
    settings = (16, 1), (64, os.process_cpu_count() or 1)
    tried = {own: apart(peer, folder, trial, 4, *own) for own in settings}
    print(tried, file=sys.stderr)
    batch, _ = max(tried, key=lambda own: tried[own][_SPEED])
    _, for_singles = min(tried, key=lambda own: tried[own][_LATENCY])
    return {
        f"CTranslate2 int8, beam {beam}": partial(
            apart, peer, folder, count, beam, batch, for_singles
        )
        for beam in (4, 3, 2, 1)
    }


def _contest(title: str, model: Path, args: Namespace, peers: dict[str, Any]) -> Contest:
    apart(ours, model, 1, args.device, {})  # The first use fills a cache.
    searches = {
        "gmnmt": {},
        "gmnmt, beam 4, no margin": {"margin": None},
        "gmnmt, margin 0.5": {"margin": 0.5},
        "gmnmt, beam 1": {"beam": 1},
    }
    own = {
        name: partial(apart, ours, model, args.sentences, args.device, search)
        for name, search in searches.items()
    }
    return Contest(title, peers | own, (_SPEED, _LATENCY), once=[*peers][1:] + [*own][1:])


def default(args: Namespace) -> Contest:
    from gmnmt.runs.built_in import PACKAGED

    peers = _peers(ct2.convert_pretrained, PACKAGED, args.sentences, _TRIAL_SENTENCES)
    return _contest("the default model", PACKAGED, args, peers)


def _without_rotation(multi30k: Path | None) -> Path:
    """CTranslate2 cannot both rotate and add positions, so the small model learns to only add."""
    from gmnmt.runs.built_in import SMALL
    from gmnmt.runs.model import Model, build_network, write_model

    small, start, tuned = Model.load(SMALL), FOLDER / "unrotated", FOLDER / "small"
    config = small.spec.model.replace(rotary=False, encoder="text")
    spec = small.spec.replace(model=config, feature_size=None, features_from={})
    weights = {n: small.network.stored()[n] for n in build_network(spec, small.tokenizer).stored()}
    write_model(start, spec, small.tokenizer, weights)
    data = [f"data.multi30k={multi30k}"] if multi30k else []
    brief = ["train.epochs=1", "train.consistency=0", "train.warmup=20", "model.dropout=0.1"]
    run([*GMNMT, "train", "best", f"train.start_from={start}", *brief, *data, "--run", tuned])
    return tuned


def small(args: Namespace) -> Contest:
    model = _without_rotation(args.multi30k)
    peers = _peers(ct2.convert_small, model, args.sentences, args.sentences)
    contest = _contest("the small model, unrotated", model, args, peers)
    itself = partial(apart, ours, "small", args.sentences, args.device, {})
    return contest._replace(entrants={**contest.entrants, "gmnmt, the small model itself": itself})


def starting(args: Namespace) -> Contest:
    write_lines(line := FOLDER / "line", ["A cyclist rests by the road."])
    commands: dict[str, list[Any]] = {
        "import torch": [sys.executable, "-c", "import torch"],
        "gmnmt translate, one line": [*GMNMT, "translate", line],
        "the same with --model small": [*GMNMT, "translate", line, "--model", "small"],
        "gmnmt score, one line": [*GMNMT, "score", line, line],
        "gmnmt --help": [*GMNMT, "--help"],
    }

    def measure(command: list[Any]) -> Figures:
        finished = run(command)
        return {"seconds": finished.seconds, "peak MB": finished.megabytes}

    for command in commands.values():  # The first use fills caches.
        run(command)
    entrants = {name: partial(measure, command) for name, command in commands.items()}
    return Contest("a whole process", entrants, ("seconds",))
