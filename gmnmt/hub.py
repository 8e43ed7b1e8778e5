"""Loading pretrained vision models by name, without running any code of theirs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gmnmt.errors import InputError, import_extra
from gmnmt.files import digest, file_digest
from gmnmt.hardware import autocast, choose_dtype

if TYPE_CHECKING:
    from PIL.Image import Image


def identity(name: str) -> str:
    """A hub name as it is; a folder by its weights, which may change under the same name."""
    weights = sorted(Path(name).glob("*.safetensors")) if Path(name).is_dir() else []
    return f"weights {digest([file_digest(path) for path in weights])}" if weights else name


@contextmanager
def _quiet(logs: Any) -> Iterator[None]:
    verbosity, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(verbosity)
        if bars:
            logs.enable_progress_bar()


def load(
    loader: str, name: str, is_whole: Callable[[Any], bool] = lambda _: True, **options: Any
) -> Any:
    """Call the function `transformers.<loader>`, on the local cache if it can."""
    transformers = import_extra("transformers", "vision")
    with _quiet(transformers.logging), torch.random.fork_rng(devices=[]):
        for offline in (True, False):
            try:
                loaded = attrgetter(loader)(transformers)(
                    name, local_files_only=offline, trust_remote_code=False, **options
                )
                if is_whole(loaded):
                    return loaded
                cause = "some of its files are missing"
            except (OSError, ValueError, RuntimeError) as error:
                cause = str(error).strip().partition("\n")[0]
    raise InputError(
        f"cannot load the vision model {name} ({cause}): connect to huggingface.co once, or copy "
        "the model to this machine's Hugging Face cache"
    )


def load_network(kind: str, name: str, device: torch.device, **options: Any) -> Any:
    """`kind` is a model class of transformers. Pickled weights are refused."""
    return load(f"{kind}.from_pretrained", name, use_safetensors=True, **options).to(device)


def load_tokenizer(name: str) -> Any:
    """Without its files, transformers silently makes a tokenizer that knows no words."""
    return load("AutoTokenizer.from_pretrained", name, lambda t: len(t.tokenize("photo")) == 1)


def fastest_precision(device: torch.device) -> torch.autocast:
    """For encoding photos. A run's own precision has no say, since all runs share one store."""
    return autocast(device, choose_dtype("auto", device))


def revision(name: str) -> str | None:
    """The hub commit that the cache holds."""
    if Path(name).is_dir():
        return None
    return Path(load("utils.cached_file", name, filename="config.json")).parent.name


class Normaliser:
    """Squashes whole photos to a square, so that boxes keep their places, and scales the values."""

    def __init__(self, name: str, resolution: int) -> None:
        settings, _ = load("ImageProcessingMixin.get_image_processor_dict", name)
        self.mean = 255 * torch.tensor(settings["image_mean"])[:, None, None]
        self.deviation = 255 * torch.tensor(settings["image_std"])[:, None, None]
        self.resolution = resolution

    def __call__(self, photos: Sequence["Image"]) -> Tensor:
        return (pixels(photos, self.resolution) - self.mean) / self.deviation


def pixels(photos: Sequence["Image"], resolution: int) -> Tensor:
    """[photos, 3, resolution, resolution] from 0 to 255"""
    resized = np.stack([np.asarray(photo.resize((resolution, resolution))) for photo in photos])
    return torch.from_numpy(resized).permute(0, 3, 1, 2).float()
