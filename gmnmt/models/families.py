"""A Hugging Face encoder-decoder, taken apart and put together as our plain Transformer.

Ours can share rows among sentences, and a cache among beams. It is tested against the original.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmnmt.errors import InputError
from gmnmt.models.transformer import Attention, Ends, FeedForward, Layer, Stack
from gmnmt.text.base_subwords import FAMILIES, translator_files

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
    "swish": F.silu,
}


class Base(NamedTuple):
    encoder: Stack
    decoder: Stack
    output: nn.Parameter  # [vocabulary, size], and one more column if the logits have a bias
    output_scale: float


def _activation(name: str) -> Callable[[Tensor], Tensor]:
    if name not in _ACTIVATIONS:
        raise InputError(f"the model's activation is {name}, not one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]


def _embedding(theirs: Any) -> nn.Module:
    """A stock one with the same weights: some of theirs also scale."""
    entries, size = theirs.weight.shape
    ours = nn.Embedding(entries, size, device="meta")
    ours.weight = theirs.weight
    return ours


def _t5_stack(stack: Any, config: Any) -> Stack:
    def norm(theirs: Any) -> nn.Module:
        ours = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)
        ours.weight = theirs.weight
        return ours

    def layer(block: Any) -> Layer:
        *attending, last = block.layer
        found = [getattr(part, "SelfAttention", None) or part.EncDecAttention for part in attending]
        parts: list[nn.Module] = [Attention([a.q, a.k, a.v, a.o], a.n_heads, 1.0) for a in found]
        dense = last.DenseReluDense
        maps = (dense.wi_0, dense.wo, dense.wi_1) if config.is_gated_act else (dense.wi, dense.wo)
        parts.append(FeedForward(_activation(config.dense_act_fn), *maps))
        return Layer(parts, [norm(part.layer_norm) for part in block.layer], pre_norm=True)

    # The scores of one query for the keys on both sides of it. Further ones score as the last.
    reach, first = config.relative_attention_max_distance, stack.block[0].layer[0].SelfAttention
    distances = first.compute_bias(reach + 1, 2 * reach + 1)[0, :, -1].T.contiguous()
    ends = Ends(
        _embedding(stack.embed_tokens), distances=distances, last_norm=norm(stack.final_layer_norm)
    )
    return Stack([*map(layer, stack.block)], ends)


def _bart_stack(stack: Any, config: Any) -> Stack:
    def layer(theirs: Any) -> Layer:
        names = [name for name in ("self_attn", "encoder_attn") if hasattr(theirs, name)]
        parts: list[nn.Module] = [
            Attention([a.q_proj, a.k_proj, a.v_proj, a.out_proj], a.num_heads, a.scaling)
            for a in (getattr(theirs, name) for name in names)
        ]
        parts.append(FeedForward(_activation(config.activation_function), theirs.fc1, theirs.fc2))
        norms = [getattr(theirs, f"{name}_layer_norm") for name in (*names, "final")]
        return Layer(parts, norms, pre_norm=config.model_type != "marian")

    table = stack.embed_positions
    if config.model_type == "m2m_100":
        positions = table.weights[config.pad_token_id + 1 :]
    else:
        positions = table.weight[getattr(table, "offset", 0) :]
    ends = Ends(
        _embedding(stack.embed_tokens),
        scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        positions=positions,
        first_norm=getattr(stack, "layernorm_embedding", None),
        last_norm=getattr(stack, "layer_norm", None),
    )
    return Stack([*map(layer, stack.layers)], ends)


def load_base(name: str) -> Base:
    """Frozen, and in float32."""
    files = translator_files(name)
    config = files.config(FAMILIES)
    model = files.network("AutoModelForSeq2SeqLM", config).requires_grad_(False)
    output, bias = model.get_output_embeddings().weight, getattr(model, "final_logits_bias", None)
    if bias is not None and bias.any():
        output = nn.Parameter(torch.cat([output, bias.T], 1), requires_grad=False)
    scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1.0
    stack = _t5_stack if config.model_type == "t5" else _bart_stack
    encoder, decoder = (stack(s, config) for s in (model.get_encoder(), model.get_decoder()))
    return Base(encoder, decoder, output, scale)
