"""A model folder: settings, text codec and weights. It stands alone and holds no pickle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from gmnmt.config import ModelConfig, SearchConfig, Settings, Size, VisionConfig
from gmnmt.config_files import validate
from gmnmt.errors import InputError
from gmnmt.files import new_folder, read_versioned, write_bytes, write_json
from gmnmt.models.captioning import CaptionModel
from gmnmt.models.encoders import view_of
from gmnmt.models.ensemble import Ensemble
from gmnmt.models.translation import TranslationModel
from gmnmt.text.codec import TextCodec

FORMAT = 1
WEIGHTS = "weights.safetensors"
SHIPPED = Path(__file__).parent / "shipped"


class ModelSpec(Settings):
    model: ModelConfig
    search: SearchConfig
    vision: VisionConfig
    feature_size: Size | None = None  # None for a model trained on text alone
    features_from: dict[str, Any] = {}


def build_network(spec: ModelSpec, codec: TextCodec) -> TranslationModel | CaptionModel:
    sizes, features = (len(codec.source_tokens), len(codec.target_tokens)), spec.feature_size or 0
    if spec.model.task == "captioning":
        return CaptionModel(spec.model, sizes[1], features)
    return TranslationModel(spec.model, *sizes, codec.shared, features)


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    """A copy of each weight; a tied one appears once."""
    return {name: weight.detach().cpu().clone() for name, weight in network.named_parameters()}


@torch.no_grad()
def set_weights(network: nn.Module, weights: Mapping[str, Tensor], origin: object) -> None:
    ours = dict(network.named_parameters())
    for name in sorted(ours.keys() | weights.keys()):
        if name not in ours or name not in weights or ours[name].shape != weights[name].shape:
            raise InputError(f"{origin} does not fit the model's settings, first at {name}")
        ours[name].copy_(weights[name])


def mean_weights(members: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.stack([member[name] for member in members]).mean(0) for name in members[0]}


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def write_model(
    folder: Path, spec: ModelSpec, codec: TextCodec, weights: dict[str, Tensor]
) -> None:
    codec.save(folder)
    write_bytes(folder / WEIGHTS, safetensors.torch.save(weights))
    write_json(folder / "model.json", {"format": FORMAT, **spec.model_dump(mode="json")})


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    codec: TextCodec
    network: Any

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu") -> Self:
        settings = read_versioned(folder / "model.json", "a trained model", FORMAT)
        spec, codec = validate(ModelSpec, settings, folder / "model.json"), TextCodec.load(folder)
        with torch.random.fork_rng(devices=[]):
            network = build_network(spec, codec)
        weights, _ = read_tensors(folder / WEIGHTS)
        if not all(weight.sum(dtype=torch.float32).isfinite() for weight in weights.values()):
            raise InputError(f"{folder / WEIGHTS} holds NaN or infinite weights")
        set_weights(network, weights, folder / WEIGHTS)
        return cls(spec, codec, network.to(device).eval().requires_grad_(False))

    @classmethod
    def load_alike(cls, folders: Sequence[Path], device: torch.device | str = "cpu") -> list[Self]:
        models = [cls.load(folder, device) for folder in folders]
        for folder, model in zip(folders, models, strict=True):
            if model.inputs != models[0].inputs:
                raise InputError(f"{folders[0]} and {folder} differ in subwords or photo features")
        return models

    @classmethod
    def load_ensemble(cls, folders: Sequence[Path], device: torch.device | str = "cpu") -> Self:
        first, *others = models = cls.load_alike(folders, device)
        if not others:
            return first
        return cls(first.spec, first.codec, Ensemble([model.network for model in models]))

    @property
    def inputs(self) -> tuple[Any, ...]:
        """What models must agree on to read one batch and write one vocabulary."""
        spec, codec = self.spec, self.codec
        view = spec.feature_size and (view_of(spec.model), spec.vision.grid, spec.features_from)
        return codec.codes, codec.source_tokens, codec.target_tokens, spec.model.task, view

    def require_features(self, made_by: Mapping[str, Any], size: int) -> None:
        if (made_by, size) != (self.spec.features_from, self.spec.feature_size):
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
    mean = {name: w.half() if half else w for name, w in mean_weights(members).items()}
    with new_folder(output) as scratch:
        write_model(scratch, first.spec, first.codec, mean)
