"""CoMMuTE (Futeral et al. 2023) and DejaVu (Sato 2024), in their published layouts."""

import logging
from collections.abc import Sequence
from pathlib import Path

from gmnmt.analysis.cases import Case
from gmnmt.analysis.senses import Sense, Senses, read_senses, senses_of_references
from gmnmt.errors import InputError
from gmnmt.files import read_aligned
from gmnmt.vision.photos import PhotoFolders, photo_name

log = logging.getLogger(__name__)


def _columns(*paths: Path) -> list[list[str]]:
    files = read_aligned(paths)
    return [files[path] for path in paths]


def _commute(folder: Path, language: str) -> list[Case]:
    names = ("src.en", "img.order", f"correct.{language}", f"incorrect.{language}")
    rows = zip(*_columns(*(folder / name for name in names)), strict=True)
    return [Case("CoMMuTE", text, Path(photo_name(p)), tuple(rivals)) for text, p, *rivals in rows]


def _references(folder: Path, frame: int, language: str) -> Path:
    return folder / f"captions/{language}/template{frame}-1.{language}"


def _senses(folder: Path, language: str, file: Path | None) -> list[Sense | None]:
    """For each line of DejaVu, whose lines come in pairs."""
    index, references = folder / "index.txt", _references(folder, 1, language)
    if references.is_file() and not file:
        return [*senses_of_references(_columns(index, references)[1])]
    if not (file := file or folder / "senses.tsv").is_file():
        raise InputError(f"{folder} has no references in {language}, and there is no {file}")
    known, names = read_senses(file, language), [*map(photo_name, _columns(index)[0])]
    if len(names) % 2:
        raise InputError(f"{index} has an odd number of lines, but DejaVu's come in pairs")
    senses = [known.get((name, names[row ^ 1])) for row, name in enumerate(names)]
    if not any(senses):
        raise InputError(f"{file} gives no pair of {index} two senses in {language}")
    return senses


def _dejavu(folder: Path, language: str, frame: int, senses: list[Sense | None]) -> list[Case]:
    index, captions = folder / "index.txt", folder / f"captions/en/template{frame}.en"
    names, sources = _columns(index, captions)
    if sources[::2] != sources[1::2]:
        raise InputError(f"{captions} does not have each sentence twice, as DejaVu does")
    if (references := _references(folder, frame, language)).is_file():
        targets = _columns(index, references)[1]
    else:
        targets = [sense.in_frame(frame, language) if sense else "" for sense in senses]
    return [
        Case(
            f"DejaVu frame {frame}",
            sources[row],
            Path(photo_name(names[row])),
            (targets[row], targets[row ^ 1]),
            Senses(sense, other),
        )
        for row, sense in enumerate(senses)
        if sense and (other := senses[row ^ 1]) and sense != other
    ]


def _frames(folder: Path, asked: Sequence[int]) -> list[int]:
    files = folder.glob("captions/en/template[0-9].en")
    known = sorted(int(path.stem.removeprefix("template")) for path in files)
    if unknown := set(asked) - set(known):
        raise InputError(f"{folder} has no captions/en/template{min(unknown)}.en")
    return sorted(set(asked)) or known


def _with_photos(cases: list[Case], folder: Path, places: Sequence[Path]) -> list[Case]:
    beside = [path for path in (folder / "images", folder.parent / "images") if path.is_dir()]
    photos = PhotoFolders(places or beside[:1])
    found = [c._replace(photo=path) for c in cases if (path := photos.find(c.photo.as_posix()))]
    if not found:
        raise InputError(f"no photo of {folder} is in {(places or [folder / 'images'])[0]}")
    if len(found) < len(cases):
        log.warning(
            "Left out for lack of a photo: %d of %d cases", len(cases) - len(found), len(cases)
        )
    return found


def _text_folder(folder: Path, language: str) -> Path:
    """Given a copy of either repository, or this folder itself."""
    for inner in (folder, folder / "dataset", folder / f"en-{language}"):
        if (inner / "index.txt").is_file() or (inner / "src.en").is_file():
            return inner
    raise InputError(f"{folder} has neither CoMMuTE's en-{language}/src.en nor DejaVu's index.txt")


def read_cases(
    folders: Sequence[Path],
    languages: tuple[str, str],
    images: Sequence[Path] = (),
    frames: Sequence[int] = (),
    senses: Path | None = None,
) -> list[Case]:
    source, language = languages
    if folders and source != "en":
        raise InputError("CoMMuTE and DejaVu are for models that translate from English")
    folders, cases = [_text_folder(folder, language) for folder in folders], []
    dejavu = [folder for folder in folders if (folder / "index.txt").is_file()]
    if (frames or senses) and not dejavu:
        raise InputError("frames and senses have no effect without DejaVu")
    for folder in folders:
        if folder in dejavu:
            known = _senses(folder, language, senses)
            own = [c for n in _frames(folder, frames) for c in _dejavu(folder, language, n, known)]
        else:
            own = _commute(folder, language)
        cases += _with_photos(own, folder, images)
    return cases
