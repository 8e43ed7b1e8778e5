"""Measures Eole's training, on the same subwords and model."""

import re
from pathlib import Path
from statistics import fmean

from gmnmt.constants import SPECIALS
from gmnmt.corpus.prepared import Prepared
from gmnmt.files import write_json, write_lines
from scripts.bench.process import FOLDER, Figures, run

TUNED_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_THRESHOLD_": str(2**30)}
_REPORT_EVERY = 10


def _write_subwords(prepared: Prepared, side: str) -> Path:
    tokens, path = prepared.tokenizer.source_tokens, FOLDER / f"subwords.{side}"
    lines = (
        row.graph.tokens[:-1] if side == "source" else row.target for row in prepared.rows("train")
    )
    write_lines(path, (" ".join(tokens[token] for token in ids) for ids in lines))
    return path


def train(peers: Path, prepared: Prepared, steps: int, environment: dict[str, str]) -> Figures:
    source, target = (_write_subwords(prepared, side) for side in ("source", "target"))
    tokens = prepared.tokenizer.source_tokens[len(SPECIALS) :]
    write_lines(FOLDER / "vocabulary", (f"{token}\t1" for token in tokens))
    settings = {
        "data": {"corpus_1": {"path_src": source, "path_tgt": target}},
        "src_vocab": FOLDER / "vocabulary",
        "share_vocab": True,
        "report_every": _REPORT_EVERY,
        "seed": 1,
        "model": {
            **{"architecture": "transformer", "layers": 4, "heads": 4, "hidden_size": 128},
            **{"transformer_ff": 256, "share_embeddings": True, "share_decoder_embeddings": True},
            "embeddings": {"word_vec_size": 128, "position_encoding_type": "SinusoidalInterleaved"},
        },
        "training": {
            **{"model_path": FOLDER / "eole", "train_steps": steps + _REPORT_EVERY},
            **{"batch_type": "tokens", "batch_size": 3000, "normalization": "tokens"},
            **{"bucket_size": 29_000, "num_workers": 0, "save_checkpoint_steps": 0},
            **{"optim": "adam", "learning_rate": 1.0, "decay_method": "noam", "max_grad_norm": 0},
            **{"dropout": [0.3], "attention_dropout": [0.0], "label_smoothing": 0.1},
            **{
                "compute_dtype": "fp32",
                "self_attn_backend": "pytorch",
                "param_init_method": "xavier_uniform",
            },
        },
    }
    write_json(FOLDER / "eole.yaml", settings)
    finished = run([peers / "bin/eole", "train", "-config", FOLDER / "eole.yaml"], **environment)
    # Its first report includes loading the data.
    speeds = re.findall(r"\d+/ *(\d+) tok/s", finished.output)[1:]
    return {"target tokens/s": fmean(map(int, speeds)), "peak MB": finished.megabytes}
