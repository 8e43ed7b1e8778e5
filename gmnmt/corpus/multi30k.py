"""Multi30k (Elliott et al. 2016), from its repository or from a local copy."""

import hashlib
import http.client
import logging
import urllib.request
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from gmnmt.corpus.splits import Split, read_parallel
from gmnmt.errors import InputError
from gmnmt.files import file_digest, locked, read_lines, write_bytes

COMMIT = "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
URL = f"https://raw.githubusercontent.com/multi30k/dataset/{COMMIT}"
LANGUAGES = ("en", "de", "fr", "cs")
_TEST_SETS = ("test_2016_flickr", "test_2017_flickr", "test_2017_mscoco", "test_2018_flickr")
_LARGEST_FILE = 2**24

log = logging.getLogger(__name__)


@cache
def checksums() -> dict[str, str]:
    lines = read_lines(Path(__file__).with_name("multi30k.sha256"))
    return {name: checksum for checksum, name in map(str.split, lines)}


def _download(name: str, path: Path) -> None:
    log.info("Downloading %s", name)
    try:
        with urllib.request.urlopen(f"{URL}/{name}", timeout=30) as response:
            content = response.read(_LARGEST_FILE)
        if hashlib.sha256(content).hexdigest() != checksums()[name]:
            raise OSError("its checksum is wrong")
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"cannot download {URL}/{name} ({error}): clone github.com/multi30k/dataset and give "
            "its folder as MULTI30K=DIR to make, or as data.multi30k=DIR to gmnmt"
        ) from error
    write_bytes(path, content)


@dataclass(frozen=True)
class Multi30k:
    folder: Path
    download: bool

    def _has(self, name: str) -> bool:
        return name in checksums() if self.download else (self.folder / name).is_file()

    def _file(self, name: str) -> Path:
        path = self.folder / name
        if self.download:
            with locked(self.folder / "lock", wait=True):
                if not path.is_file() or file_digest(path) != checksums()[name]:
                    _download(name, path)
        elif not path.is_file():
            raise InputError(f"{self.folder} is not a copy of Multi30k: it has no {name}")
        return path

    def translations(self, source: str, target: str, raw: bool = False) -> dict[str, Split]:
        """Task 1: training, validation and each test set that has both languages.

        The sentences are the tokenised ones, or with `raw` as people wrote them. Either way the
        tokenised ones are the references.
        """
        if source == target or not {source, target} <= set(LANGUAGES):
            raise InputError(f"Multi30k pairs two of {', '.join(LANGUAGES)}, not {source}-{target}")
        splits = {}
        for name in ("train", "val", *_TEST_SETS):
            tokenized = [f"data/task1/tok/{name}.lc.norm.tok.{side}" for side in (source, target)]
            ordinary = [f"data/task1/raw/{name}.{side}.gz" for side in (source, target)]
            if name not in _TEST_SETS or all(map(self._has, tokenized)):
                sources, targets = map(self._file, ordinary if raw else tokenized)
                photos = self._file(f"data/task1/image_splits/{name}.txt")
                split = read_parallel(sources, [targets], photos, tokenized=not raw)
                splits[name] = replace(split, references=read_lines(self._file(tokenized[1])))
        cased = read_lines(self._file(f"data/task1/raw/train.{target}.gz"))
        return {**splits, "train": replace(splits["train"], cased=cased)}

    def captions(self, language: str) -> dict[str, Split]:
        """Task 2: five independent captions a photo."""
        if language not in ("en", "de"):
            raise InputError(f"Multi30k has captions in en and de, not in {language}")
        return {
            split: read_parallel(
                None,
                [self._file(f"data/task2/raw/{name}.{n}.{language}.gz") for n in range(1, 6)],
                self._file(f"data/task2/image_splits/{name}_images.txt"),
                tokenized=False,
            )
            for split, name in (("train", "train"), ("val", "val"), (_TEST_SETS[0], "test_2016"))
        }
