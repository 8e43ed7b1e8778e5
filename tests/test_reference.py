"""The model, loss and search against the outputs of the authors' code, on random weights."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from gmnmt import fast
from gmnmt.batch import collate
from gmnmt.config import ModelConfig
from gmnmt.config_files import load_config
from gmnmt.constants import END, PAD, Specials
from gmnmt.graph import Graph
from gmnmt.models.loss import smoothed_kl
from gmnmt.models.translation import TranslationModel
from gmnmt.runs.weights import set_weights
from gmnmt.search import search

FOLDER = Path(__file__).parent / "reference-vectors"
SPEC = json.loads((FOLDER / "cases.json").read_text())
CASES = SPEC["cases"]
TENSORS = load_file(FOLDER / "tensors.safetensors")


def renamed(theirs):
    ours = {"source_embedding": theirs["tgt_embed.0.lut.weight"]}

    def take(name, *parts):
        for kind in ("weight", "bias"):
            ours[f"{name}.{kind}"] = torch.cat([theirs[f"{part}.{kind}"] for part in parts])

    def self_attention(name, their_name, norm):
        take(f"{name}.project", *(f"{their_name}.linears.{n}" for n in range(3)))
        take(f"{name}.output", f"{their_name}.linears.3")
        take(f"{name}.residual.norm", norm)

    def feed_forward(name, their_name, norm):
        take(f"{name}.up", f"{their_name}.w_1")
        take(f"{name}.down", f"{their_name}.w_2")
        take(f"{name}.residual.norm", norm)

    def exchange(name, i, side, gate):
        word_half, box_half = theirs[f"encoder.{gate}.{i}.weight"].chunk(2, dim=1)
        halves = (word_half, box_half) if side == "x" else (box_half, word_half)
        ours[f"{name}.messages.receiver.weight"], ours[f"{name}.messages.sender.weight"] = halves
        ours[f"{name}.messages.receiver.bias"] = theirs[f"encoder.{gate}.{i}.bias"]
        take(f"{name}.exchange.norm", f"encoder.{side}gate.{i}.norm")
        ffn, norm = f"encoder.ffn_{side}.{i}", f"encoder.res4ffn_{side}.{i}.norm"
        feed_forward(f"{name}.feed_forward", ffn, norm)

    take("encoder.embed_boxes.0", "encoder.trans_obj.0")
    take("encoder.embed_boxes.3", "encoder.trans_obj.3")
    for i in range(SPEC["encoder_layers"]):
        text, visual = f"encoder.layers.{i}.text", f"encoder.layers.{i}.visual"
        self_attention(f"{text}.attention", f"encoder.mhatt_x.{i}", f"encoder.res4mes_x.{i}.norm")
        exchange(text, i, "x", "mhatt_x2o")
        take(f"{visual}.attention.project", *(f"encoder.mhatt_o.{i}.linears.{n}" for n in (0, 1)))
        take(f"{visual}.attention.residual.norm", f"encoder.res4mes_o.{i}.norm")
        if i < SPEC["encoder_layers"] - 1:
            exchange(visual, i, "o", "mhatt_o2x")
    for i in range(SPEC["decoder_layers"]):
        layer = f"decoder.layers.{i}"
        self_attention(f"{layer}.attention", f"{layer}.self_attn", f"{layer}.sublayer.0.norm")
        cross, linears = f"{layer}.cross_attention", f"{layer}.src_attn.linears"
        take(f"{cross}.query", f"{linears}.0")
        take(f"{cross}.project", f"{linears}.1", f"{linears}.2")
        take(f"{cross}.output", f"{linears}.3")
        take(f"{cross}.residual.norm", f"{layer}.sublayer.1.norm")
        feed_forward(f"{layer}.feed_forward", f"{layer}.ffn", f"{layer}.sublayer.2.norm")
    return ours


@pytest.fixture(params=["as written", "fast"])
def model(request):
    config = ModelConfig(
        size=SPEC["d_model"],
        feed_forward=SPEC["d_ff"],
        **{key: SPEC[key] for key in ("heads", "encoder_layers", "decoder_layers")},
    )
    size = SPEC["vocabulary"]
    model = TranslationModel(config, size, size, True, SPEC["region_dim"]).eval()
    set_weights(model, renamed(load_file(FOLDER / "weights.safetensors")), "the reference")
    model.requires_grad_(False)
    return fast.accelerated(model) if request.param == "fast" else model


def batch_of(indices):
    graphs = [
        Graph(
            np.array(CASES[i]["source"]),
            TENSORS[f"{i}.regions"].numpy(),
            np.array([(word, 5 * p + box) for word, p in CASES[i]["pairs"] for box in range(5)]),
        )
        for i in indices
    ]
    return collate(graphs, [np.array(CASES[i]["target"][1:-1]) for i in indices])


def search_all(model, **rules):
    lengths = np.array([len(case["source"]) for case in CASES])
    memory, paper = model.encode(batch_of(range(len(CASES)))), load_config("paper").search
    return search(model, memory, lengths, paper.replace(**rules), Specials(banned=()))


@pytest.mark.parametrize("i", range(len(CASES)))
def test_memory_and_log_probs(model, i):
    batch = batch_of([i])
    close = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(model.encode(batch).states[0], TENSORS[f"{i}.memory"], **close)
    torch.testing.assert_close(model.log_probs(batch), TENSORS[f"{i}.log_probs"], **close)


def test_loss(model):
    batch = batch_of(range(len(CASES)))
    loss = smoothed_kl(model(batch).states[None], model.output_matrix(), batch.gold, PAD, 0.1)
    assert loss.item() / len(batch.gold) == pytest.approx(SPEC["loss_per_token"], abs=1e-4)


def test_best_hypothesis(model):
    assert [found[0].tokens for found in search_all(model)] == [case["beam4"] for case in CASES]


@pytest.mark.parametrize("key", ["nbest", "nbest_without_end_row"])
def test_nbest(model, key):
    if key == "nbest_without_end_row":
        model.output[END] = 0
    for found, case in zip(search_all(model, nbest=4), CASES, strict=True):
        assert [h.tokens for h in found] == [h["tokens"] for h in case[key]]
        assert [h.score for h in found] == pytest.approx([h["score"] for h in case[key]], abs=1e-4)


def test_paper_recipe_has_the_authors_parameters_less_the_unreachable_ones():
    model = TranslationModel(load_config("paper").model, 9712, 9712, True, 2048)
    assert sum(w.numel() for w in model.parameters()) == 1_968_640 + 128 * 9712 - 99_328
