"""Prints the tables of `make bench`, and writes them as JSON."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from gmnmt.analysis.rendering import Table, as_markdown
from gmnmt.config_files import load_config
from gmnmt.corpus.prepare import prepare
from gmnmt.corpus.prepared import Prepared
from gmnmt.errors import InputError
from gmnmt.files import write_json, write_lines
from gmnmt.hardware import choose_device
from gmnmt.scoring.metrics import bleu
from scripts.bench import eole
from scripts.bench.process import run
from scripts.bench.workloads import BRIEFLY_TRAINED, DECODED_SPLIT, FOLDER, TEXT_ONLY, config_of

GMNMT = [sys.executable, "-m", "gmnmt"]


def ours(args: argparse.Namespace, work: str, **settings: Any) -> dict[str, Any]:
    given = json.dumps({**settings, "device": args.device}, default=str)
    return run([sys.executable, "-m", "scripts.bench.ours", work, given]).result()


def training(args: argparse.Namespace, prepared: Prepared, limits: dict[str, float]) -> Table:
    results = {
        "Eole, fp32, as shipped": eole.train(args.peers, prepared, args.steps, {}),
        "Eole, fp32, allocator tuned": eole.train(
            args.peers, prepared, args.steps, eole.TUNED_ALLOCATOR
        ),
    }
    models: dict[str, list[dict[str, Any]]] = {
        "the same model": [TEXT_ONLY],
        "target-only output": [TEXT_ONLY, {"text.vocabulary": "nested"}],
        "paper's graph model": [{"train.pack": True}],
        "paper's graph model, length buckets": [],
    }
    for precision in sorted(limits, reverse=True):
        for name, changes in models.items():
            chosen = [*changes, {"train.precision": precision}]
            result = ours(args, "train", multi30k=args.multi30k, changes=chosen, steps=args.steps)
            result["share"] = f"{result['gflops'] / limits[precision]:.0%}"
            results[f"gmnmt, {precision}, {name}"] = result
    peers = [result["speed"] for result in results.values()][:2]
    rows = [
        [
            name,
            round(r["speed"]),
            *(round(r["speed"] / p, 2) for p in peers),
            r.get("share"),
            r["peak_mb"],
        ]
        for name, r in results.items()
    ]
    header = ["training", "target tokens/s", "vs shipped", "vs tuned", "of the limit", "peak MB"]
    return Table(header, rows)


def decoding(args: argparse.Namespace, prepared: Prepared, limits: dict[str, float]) -> Table:
    model = FOLDER / "model"
    config = config_of(args.multi30k, TEXT_ONLY, BRIEFLY_TRAINED)
    write_json(FOLDER / "model.yaml", config.model_dump(mode="json", exclude={"vision"}))
    run([*GMNMT, "train", FOLDER / "model.yaml", "--run", model])
    source = eole.write_subwords(prepared, DECODED_SPLIT, "source")
    peer = [args.peers / "bin/python", "-m", "scripts.bench.ct2", model, source]
    results = {f"CTranslate2, {kind}": run([*peer, kind]).result() for kind in ("float32", "int8")}
    best = max(result["speed"] for result in results.values())
    margin = load_config("multi30k").search.margin
    variants = {
        "gmnmt, fp32, no margin": ("fp32", None, False),
        "gmnmt, fp32 (the default)": ("fp32", margin, False),
        "gmnmt, fp32, with graphs": ("fp32", margin, True),
        **({"gmnmt, bf16": ("bf16", margin, False)} if "bf16" in limits else {}),
    }
    for name, (precision, own, graphs) in variants.items():
        results[name] = ours(
            args, "decode", run=model, precision=precision, margin=own, graphs=graphs
        )
    references = [row.references for row in prepared.rows(DECODED_SPLIT)]
    rows = [
        [
            name,
            round(r["first"]),
            round(r["speed"]),
            round(r["speed"] / best, 2),
            round(r["latency_ms"], 1),
            round(bleu(r["lines"], references), 2),
            r["peak_mb"],
        ]
        for name, r in results.items()
    ]
    return Table(
        [
            "beam 4",
            "first pass",
            "sentences/s",
            "vs best peer",
            "one sentence, ms",
            "BLEU",
            "peak MB",
        ],
        rows,
    )


def starting(args: argparse.Namespace, prepared: Prepared, limits: dict[str, float]) -> Table:
    write_lines(line := FOLDER / "line", ["A cyclist rests by the road."])
    commands: dict[str, list[Any]] = {
        "import torch": [sys.executable, "-c", "import torch"],
        "gmnmt --help": [*GMNMT, "--help"],
        "gmnmt score, one line": [*GMNMT, "score", line, line],
        "gmnmt translate --model small, one line": [*GMNMT, "translate", line, "--model", "small"],
    }
    seconds = {
        name: min(run(command).seconds for _ in range(5)) for name, command in commands.items()
    }
    rows = [
        [name, round(s, 2), round(s / seconds["import torch"], 2)] for name, s in seconds.items()
    ]
    return Table(["whole process", "seconds", "vs import torch"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (training, decoding, starting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' environment")
    parser.add_argument("--multi30k", type=Path)
    parser.add_argument("--steps", type=int, default=40, help="timed updates, a multiple of 10")
    parser.add_argument("--device", default="cpu", help="for gmnmt; the peers run on the CPU")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    try:
        choose_device(args.device)
    except InputError as error:
        parser.error(str(error))

    prepared, report = prepare(config_of(args.multi30k, TEXT_ONLY)), ours(args, "limit")
    limits = ", ".join(f"{name} {rate:,.0f}" for name, rate in report["gflops"].items())
    print(f"{report['hardware']}; matrix products reach {limits} GFLOP/s", flush=True)
    for name in args.only:
        table = parts[name](args, prepared, report["gflops"])
        print(f"\n{as_markdown(table)}", flush=True)
        report[name] = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    write_json(FOLDER / "results.json", report)
    print(f"\n{json.dumps(report)}")


if __name__ == "__main__":
    main()
