"""Pretrained models from a folder or the Hugging Face hub, without running any code of theirs.

Only huggingface_hub ever sees a hub name, and transformers gets the folder. Given the name, it
would send it to a conversion service, even when told to stay offline.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch

from gmnmt.errors import InputError, import_extra
from gmnmt.files import digest, file_digest
from gmnmt.progress import progress_bar

# In stored models and features these names stand for these commits, so a row never changes.
PINS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "google-t5/t5-base": "a9723ea7f1b39c1eae772870f3b547bf6ef7e6c1",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
}
ADVICE = "check the name and connect to huggingface.co once, or give a folder that holds the model"

_HUB_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+)(?:@(.+))?")
_COMMIT = re.compile("[0-9a-f]{40}")
_LONGEST_WAIT = 2_000_000  # seconds; a longer one, which users set for "no limit", overflows epoll
_CONFIG = "config.json"
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json")
# Settings come before vocabularies, so a tokenizer whose download was cut short does not load.
_TOKENIZER = (
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("tokenizer.json", "vocab.*", "merges.txt", "*.model", "*.spm"),
)


def _split(name: str) -> tuple[str, str] | None:
    """The repository and revision of a hub name. A folder of that name comes first."""
    if Path(name).is_dir() or not (match := _HUB_NAME.fullmatch(name)):
        return None
    return match[1], match[2] or PINS.get(match[1], "main")


def commit_of(name: str) -> str | None:
    """None for what is not on the hub. A branch or tag stays at the commit that the cache holds."""
    if not (parts := _split(name)):
        return None
    repository, revision = parts
    if _COMMIT.fullmatch(revision):
        return revision
    with _explained(f"cannot find the model {name}", ADVICE):
        config = _cached_config(*parts) or _download(repository, revision, _CONFIG)
    return config.parent.name


def pinned(name: str) -> str:
    """`owner/model@commit` for a hub name, and anything else as it is."""
    commit = commit_of(name)
    return f"{name.partition('@')[0]}@{commit}" if commit else name


def identity(name: str) -> str:
    """Equal for two names of the same weights. A folder's may change, so they are hashed."""
    if weights := sorted(Path(name).glob("*.safetensors")):
        return f"weights {digest([file_digest(path) for path in weights])}"
    repository = name.partition("@")[0]
    return pinned(name).removesuffix(f"@{PINS.get(repository)}")


def may_be_same(first: str, second: str) -> bool:
    """Of two identities. Version 0.1 stored no commit, so its unpinned names fit any."""
    short, long = sorted((first, second))
    return short == long or (short not in PINS and long.startswith(f"{short}@"))


def cache_folder(kind: str) -> Path:
    """For what is slow to make from a download. It may be deleted at any time."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "gmnmt", kind)


@dataclass(frozen=True)
class Pretrained:
    """Loads the parts of one model. Each part's files are downloaded only if they are missing."""

    name: str  # a folder, `owner/model` or `owner/model@revision`
    role: str  # what messages call it, such as "vision model"
    extra: str  # the one that installs transformers
    advice: str = ADVICE

    def config(self, kinds: Collection[str]) -> Any:
        """The model's settings, if its `model_type` is among `kinds`."""
        # The type is read first, since transformers may need other packages even to parse it.
        kind = self.load([_CONFIG], lambda _, folder: _model_type(folder / _CONFIG))
        if kind not in kinds:
            wanted = "one of " * (len(kinds) > 1) + ", ".join(kinds)
            raise InputError(f"{self._cannot}: its type is {kind}, but must be {wanted}")
        return self.load([_CONFIG], _from_pretrained("AutoConfig"))

    def network(self, loader: str, config: Any, **options: Any) -> Any:
        """`loader` is a model class of transformers. Without a `dtype`, weights are float32."""
        config.transformers_weights = None  # It may name a pickle.
        options = {
            "dtype": torch.float32,
            "attn_implementation": None,  # A config may name a kernel to download and run.
            "use_safetensors": True,
            "ignore_mismatched_sizes": True,  # They are named below.
            "output_loading_info": True,
            **options,
        }
        network, report = self.load(_WEIGHTS, _from_pretrained(loader, config=config, **options))
        if random := [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]:
            raise InputError(
                f"{self._cannot}: {len(random)} of its weights are missing or of another size, "
                f"such as {min(random)}"
            )
        return network

    def tokenizer(self) -> Any:
        def read(transformers: Any, folder: Path) -> Any:
            tokenizer = _from_pretrained("AutoTokenizer")(transformers, folder)
            # Without its files, transformers silently makes one that knows no words.
            if tokenizer.decode(tokenizer.encode("a"), skip_special_tokens=True).strip() != "a":
                raise FileNotFoundError("its tokenizer's files are missing")
            return tokenizer

        return self.load(_TOKENIZER, read)

    def load(self, patterns: Sequence[str], read: Callable[[Any, Path], Any]) -> Any:
        """`read(transformers, folder)`; if the cache is not enough, after fetching these files."""
        transformers = import_extra("transformers", self.extra)
        quiet, forked = _quiet(transformers.logging), torch.random.fork_rng(devices=[])
        with _explained(self._cannot, self.advice), quiet, forked:
            if Path(self.name).is_dir():
                return read(transformers, Path(self.name))
            if not (parts := _split(self.name)):
                raise ValueError("it is neither a folder nor a hub name such as owner/model")
            folder = (_cached_config(*parts) or _download(*parts, _CONFIG)).parent
            with suppress(Exception):
                return read(transformers, folder)
            _download_matching(parts[0], folder.name, patterns)
            return read(transformers, folder)

    @property
    def _cannot(self) -> str:
        return f"cannot load the {self.role} {self.name}"


def _model_type(config: Path) -> str:
    settings = json.loads(config.read_bytes())
    return "timm" if "pretrained_cfg" in settings else str(settings.get("model_type", "not given"))


def _from_pretrained(loader: str, **options: Any) -> Callable[[Any, Path], Any]:
    return lambda transformers, folder: getattr(transformers, loader).from_pretrained(
        folder, local_files_only=True, trust_remote_code=False, **options
    )


def _cached_config(repository: str, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, _CONFIG, revision=revision)
    return Path(found) if isinstance(found, str) else None


def _download_matching(repository: str, commit: str, patterns: Sequence[str]) -> None:
    with _client() as client:
        files = client.HfApi().list_repo_files(repository, revision=commit)
    for pattern in patterns:
        for file in files:
            if fnmatch(file, pattern):
                _download(repository, commit, file)


def _download(repository: str, revision: str, file: str) -> Path:
    def bar(total: int, initial: int = 0, **_: object) -> Any:
        shown = progress_bar(f"Downloading {repository}/{file}", "B", total, initial)
        shown.unit_scale = True
        return shown

    with _client() as client:
        return Path(client.hf_hub_download(repository, file, revision=revision, tqdm_class=bar))


@contextmanager
def _client() -> Iterator[Any]:
    """huggingface_hub, which would otherwise tell the hub about the user's tools."""
    import huggingface_hub

    settings = huggingface_hub.constants
    settings.HF_HUB_ETAG_TIMEOUT = min(settings.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    before, settings.HF_HUB_DISABLE_TELEMETRY = settings.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield huggingface_hub
    finally:
        settings.HF_HUB_DISABLE_TELEMETRY = before


@contextmanager
def _explained(failure: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A stranger's files and a bad connection can raise nearly anything.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{failure} ({cause}): {advice}") from error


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
