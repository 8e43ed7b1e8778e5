"""CTranslate2 with our weights, from raw text to raw text."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ctranslate2
from sacremoses import MosesDetokenizer, MosesPunctNormalizer, MosesTokenizer
from subword_nmt.apply_bpe import BPE
from tokenizers import Tokenizer

from gmnmt.files import read_json, write_json

type Translate = Callable[[Sequence[str]], list[str]]


def convert_pretrained(model: str, folder: str) -> dict[str, float]:
    """The base, with the adapters merged into it."""
    from gmnmt.models.adapters import LowRank
    from gmnmt.runs.model import Model
    from gmnmt.text.base_subwords import FAMILIES, translator_files

    ours = Model.load(Path(model))
    files = translator_files(str(ours.spec.model.pretrained))
    base, tokenizer = (
        files.network("AutoModelForSeq2SeqLM", files.config(FAMILIES)),
        files.tokenizer(),
    )
    adapters = [part for part in ours.network.modules() if isinstance(part, LowRank)]
    by_corner = {str(part.frozen.weight[0, :8].tolist()): part for part in adapters}
    for weight in (weight for weight in base.parameters() if weight.ndim == 2):
        if part := by_corner.pop(str(weight[0, :8].tolist()), None):
            weight.data = part.merged().weight.data
    assert not by_corner, "each adapter belongs to one of the base's matrices"
    spec = ctranslate2.converters.transformers.T5Loader()(base, tokenizer)
    _save(spec, folder, "int8")
    tokenizer.backend_tokenizer.save(f"{folder}/tokenizer.json")
    return {}


def convert_small(model: str, folder: str) -> dict[str, float]:
    """A text-only model with pre-norm and SwiGLU."""
    import torch

    from gmnmt.models.layers import sinusoids
    from gmnmt.runs.model import Model

    ours = Model.load(Path(model))
    config, weights = ours.spec.model, {k: w.numpy() for k, w in ours.network.stored().items()}
    spec = ctranslate2.specs.TransformerSpec.from_config(
        (config.encoder_layers, config.decoder_layers),
        config.heads,
        activation=ctranslate2.specs.Activation.SWISH,
        ffn_glu=True,
    )

    def put(target: Any, name: str, rows: slice = slice(None)) -> None:
        keys = ("gamma", "beta") if name.endswith("norm") else ("weight", "bias")
        for key, own in zip(keys, ("weight", "bias"), strict=True):
            setattr(target, key, weights[f"{name}.{own}"][rows])

    def attention(target: Any, name: str, *maps: str) -> None:
        put(target.layer_norm, f"{name}.residual.norm")
        for linear, part in zip(target.linear, maps, strict=True):
            put(linear, f"{name}.{part}")

    for side, name in ((spec.encoder, "encoder"), (spec.decoder, "decoder")):
        side.position_encodings.encodings = sinusoids(torch.arange(512), config.size).numpy()
        put(side.layer_norm, f"{name}.norm")
        for n, layer in enumerate(side.layer):
            own, ffn = f"{name}.layers.{n}" + ".text" * (name == "encoder"), layer.ffn
            attention(layer.self_attention, f"{own}.attention", "project", "output")
            if name == "decoder":
                attention(layer.attention, f"{own}.cross_attention", "query", "project", "output")
            put(ffn.layer_norm, f"{own}.feed_forward.residual.norm")
            put(ffn.linear_0, f"{own}.feed_forward.up", slice(config.feed_forward))
            put(ffn.linear_0_noact, f"{own}.feed_forward.up", slice(config.feed_forward, None))
            put(ffn.linear_1, f"{own}.feed_forward.down")
    source, target = ours.tokenizer.source_tokens, ours.tokenizer.target_tokens
    table = spec.encoder.embeddings[0].weight = weights["source_embedding"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = table[: len(target)]
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    spec.config.add_source_eos, spec.config.layer_norm_epsilon = True, 1e-5
    _save(spec, folder, None)  # Rounded here and not when loaded, it writes nonsense.
    write_json(Path(folder, "subwords.json"), [vars(ours.tokenizer)["codes"], source])
    return {}


def _save(spec: Any, folder: str, rounding: str | None) -> None:
    spec.validate()
    spec.optimize(rounding)
    Path(folder).mkdir(exist_ok=True)
    spec.save(folder)


type _Text = tuple[Callable[[str], list[str]], Callable[[list[str]], str]]


def _t5_text(folder: Path) -> _Text:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return (
        lambda line: tokenizer.encode(f"translate English to German: {line}").tokens,
        lambda tokens: tokenizer.decoder.decode([token for token in tokens if token != "<unk>"]),
    )


def _moses_text(folder: Path) -> _Text:
    """Its output stays in lowercase, which spares it our work of putting capitals back."""
    codes, known = read_json(folder / "subwords.json")
    bpe = BPE(io.StringIO("\n".join(codes)), vocab=set(known))
    normalise, words = MosesPunctNormalizer("en").normalize, MosesTokenizer("en").tokenize
    joined = MosesDetokenizer("de").detokenize
    return (
        lambda line: bpe.segment_tokens(words(normalise(line.lower()))),
        lambda tokens: joined(" ".join(tokens).replace("@@ ", "").split()),
    )


def load(folder: Path, beam: int, workers: int, batch: int) -> Translate:
    encode, decode = (_t5_text if (folder / "tokenizer.json").exists() else _moses_text)(folder)
    threads = (os.process_cpu_count() or 1) // workers or 1
    model = ctranslate2.Translator(
        str(folder), compute_type="int8", inter_threads=workers, intra_threads=threads
    )

    def translate(lines: Sequence[str]) -> list[str]:
        found = model.translate_batch([*map(encode, lines)], beam_size=beam, max_batch_size=batch)
        return [decode(result.hypotheses[0]) for result in found]

    return translate
