"""A model folder: settings, tokenizer and weights. It stands alone and holds no pickle."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch

from gmnmt import plugins
from gmnmt.config import ModelConfig, SearchConfig, VisionConfig
from gmnmt.config.base import Name, Settings, Size
from gmnmt.config_files import validate
from gmnmt.errors import InputError
from gmnmt.files import new_folder, read_versioned, write_bytes, write_json
from gmnmt.models.captioning import CaptionModel
from gmnmt.models.encoders import view_of
from gmnmt.models.ensemble import Ensemble
from gmnmt.models.families import Base, load_base
from gmnmt.models.network import Network
from gmnmt.models.pretrained import PretrainedModel
from gmnmt.models.translation import TranslationModel
from gmnmt.runs.weights import (
    Weights,
    are_finite,
    mean_weights,
    read_tensors,
    set_weights,
    weights_of,
)
from gmnmt.text import kinds
from gmnmt.text.pretrained import PretrainedTokenizer
from gmnmt.text.tokenizer import Tokenizer
from gmnmt.vision.extractor import same_features

FORMAT = 2
SETTINGS, WEIGHTS = "model.json", "weights.safetensors"
MODEL_FILES = (SETTINGS, kinds.FILE, WEIGHTS)


class ModelSpec(Settings):
    model: ModelConfig
    search: SearchConfig
    vision: VisionConfig
    feature_size: Size | None = None  # None for a model trained on text alone
    features_from: dict[str, Any] = {}
    other_targets: list[Name] = []  # languages that it has also learnt to write

    @cached_property
    def _base(self) -> Base:
        """All networks that are built from this one object share their frozen weights."""
        return load_base(str(self.model.pretrained))


def build_network(spec: ModelSpec, tokenizer: Tokenizer) -> Network:
    if isinstance(tokenizer, PretrainedTokenizer):
        tokens = tokenizer.lead, tokenizer.specials.hidden
        return PretrainedModel(spec.model, spec._base, *tokens, spec.feature_size or 0)
    sizes = len(tokenizer.source_tokens), len(tokenizer.target_tokens)
    if spec.model.task == "captioning":
        return CaptionModel(spec.model, sizes[1], spec.feature_size or 0)
    return TranslationModel(spec.model, *sizes, tokenizer.shared, spec.feature_size or 0)


def write_model(folder: Path, spec: ModelSpec, tokenizer: Tokenizer, weights: Weights) -> None:
    kinds.save_tokenizer(tokenizer, folder)
    write_bytes(folder / WEIGHTS, safetensors.torch.save(weights))
    write_json(folder / SETTINGS, {"format": FORMAT, **spec.model_dump(mode="json")})


def read_spec(folder: Path) -> ModelSpec:
    settings = read_versioned(folder / SETTINGS, "a trained model", FORMAT)
    del settings["format"]
    spec = validate(ModelSpec, settings, folder / SETTINGS)
    if spec.search.min_ratio is None or spec.search.max_ratio is None:
        raise InputError(f"{folder / SETTINGS} lacks search.min_ratio or search.max_ratio")
    return spec


def read_parts(folder: Path, trusted: Collection[str] = ()) -> tuple[ModelSpec, Tokenizer]:
    """All but the weights."""
    spec = read_spec(folder)
    plugins.require_allowed(spec.model.encoder, folder, trusted)
    tokenizer = kinds.load_tokenizer(folder, trusted)
    if isinstance(tokenizer, PretrainedTokenizer) != bool(spec.model.pretrained):
        raise InputError(f"{folder / kinds.FILE} does not fit the model's settings")
    return spec, tokenizer


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    tokenizer: Tokenizer
    network: Any

    @classmethod
    def load(
        cls, folder: Path, device: torch.device | str = "cpu", trusted: Collection[str] = ()
    ) -> Self:
        """It may name the plug-ins that are `trusted`, beside those that the user allows."""
        spec, tokenizer = read_parts(folder, trusted)
        with torch.random.fork_rng(devices=[]):
            # From a copy, so that the network alone holds its base and can let go of it.
            network = build_network(spec.replace(), tokenizer)
        weights, _ = read_tensors(folder / WEIGHTS)
        if not are_finite(weights):
            raise InputError(f"{folder / WEIGHTS} holds NaN or infinite weights")
        set_weights(network, weights, folder / WEIGHTS)
        return cls(spec, tokenizer, network.to(device).eval().requires_grad_(False))

    @classmethod
    def load_alike(cls, folders: Sequence[Path], device: torch.device | str = "cpu") -> list[Self]:
        models = [cls.load(folder, device) for folder in folders]
        for folder, model in zip(folders, models, strict=True):
            if not model.reads_like(models[0]):
                raise InputError(f"{folders[0]} and {folder} differ in subwords or photo features")
        return models

    @classmethod
    def load_ensemble(cls, folders: Sequence[Path], device: torch.device | str = "cpu") -> Self:
        first, *others = models = cls.load_alike(folders, device)
        if not others:
            return first
        return cls(first.spec, first.tokenizer, Ensemble([model.network for model in models]))

    def reads_like(self, other: Self) -> bool:
        """Whether the two can read one batch and write one vocabulary."""

        def inputs(model: Self) -> object:
            spec = model.spec
            view = spec.feature_size and (view_of(spec.model), spec.vision.grid)
            return model.tokenizer, spec.model.task, view

        same = same_features(self.spec.features_from, other.spec.features_from)
        return same and inputs(self) == inputs(other)

    def require_features(self, made_by: Mapping[str, Any], size: int) -> None:
        if size != self.spec.feature_size or not same_features(made_by, self.spec.features_from):
            raise InputError(
                f"the model was trained on features of size {self.spec.feature_size} from "
                f"{self.spec.features_from}, but these have size {size} and come from {made_by}"
            )


def export_model(folders: Sequence[Path], output: Path, half: bool = False) -> None:
    """Write the mean of these models' weights as a model folder."""
    first, *_ = models = Model.load_alike(folders)
    members = [weights_of(model.network) for model in models]
    for folder, weights in zip(folders, members, strict=True):
        set_weights(first.network, weights, folder)  # Refuses other shapes, by name.
    mean = mean_weights(members)
    if half:
        mean |= {
            name: mean[name].half() for name, _ in first.network.named_parameters() if name in mean
        }
    with new_folder(output) as scratch:
        write_model(scratch, first.spec, first.tokenizer, mean)
