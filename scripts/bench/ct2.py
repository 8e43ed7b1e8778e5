"""Measures CTranslate2 on our weights. It runs in the peers' environment, without gmnmt.

python -m scripts.bench.ct2 RUN SOURCE COMPUTE_TYPE
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from safetensors.numpy import load_file

from scripts.bench.process import time_decoding

# It divides by length to this power. Near 15 subwords that has the slope of our ((5 + n) / 6)^0.6.
_PENALTY = 0.45


def convert(run: Path, folder: str) -> None:
    weights = load_file(run / "weights.safetensors")
    spec = ctranslate2.specs.TransformerSpec.from_config((4, 4), 4, pre_norm=True)

    def put(target: Any, name: str) -> None:
        keys = ("gamma", "beta") if name.endswith("norm") else ("weight", "bias")
        for key, ours in zip(keys, ("weight", "bias"), strict=True):
            setattr(target, key, weights[f"{name}.{ours}"])

    def block(target: Any, linears: Any, name: str, parts: tuple[str, ...]) -> None:
        put(target.layer_norm, f"{name}.residual.norm")
        for linear, part in zip(linears, parts, strict=True):
            put(linear, f"{name}.{part}")

    angles = np.arange(512)[:, None] / 10_000 ** (np.arange(0, 128, 2) / 128)
    waves = np.stack([np.sin(angles), np.cos(angles)], 2).reshape(512, 128).astype(np.float32)
    for side, name in ((spec.encoder, "encoder"), (spec.decoder, "decoder")):
        side.position_encodings.encodings = waves
        put(side.layer_norm, f"{name}.norm")
        for n, layer in enumerate(side.layer):
            own, ffn = f"{name}.layers.{n}" + ".text" * (name == "encoder"), layer.ffn
            attention = layer.self_attention
            block(attention, attention.linear, f"{own}.attention", ("project", "output"))
            block(ffn, (ffn.linear_0, ffn.linear_1), f"{own}.feed_forward", ("up", "down"))
            if name == "decoder":
                cross = layer.attention
                block(cross, cross.linear, f"{own}.cross_attention", ("query", "project", "output"))
    for tied in (spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection):
        tied.weight = weights["source_embedding"]
    tokens = json.loads((run / "text.json").read_text("utf-8"))["source_tokens"]
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    spec.config.add_source_eos, spec.config.layer_norm_epsilon = True, 1e-5
    spec.validate()
    spec.optimize()
    spec.save(folder)


def measure(folder: str, sentences: list[list[str]], kind: str, workers: int, batch: int) -> Any:
    threads = len(os.sched_getaffinity(0)) // workers
    model = ctranslate2.Translator(
        folder, compute_type=kind, inter_threads=workers, intra_threads=threads
    )

    def translate(some: list[list[str]]) -> list[str]:
        found = model.translate_batch(
            some, beam_size=4, max_batch_size=batch, length_penalty=_PENALTY
        )
        return [" ".join(result.hypotheses[0]).replace("@@ ", "") for result in found]

    return time_decoding(translate, sentences)


if __name__ == "__main__":
    lines = [line.split() for line in Path(sys.argv[2]).read_text("utf-8").splitlines()]
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch:
        convert(Path(sys.argv[1]), scratch)
        settings = ((cores, 16), (cores, 64), (1, 64))
        tried = [measure(scratch, lines, sys.argv[3], *setting) for setting in settings]
    best = max(tried, key=lambda result: result["speed"])
    print(json.dumps({**best, "latency_ms": min(result["latency_ms"] for result in tried)}))
