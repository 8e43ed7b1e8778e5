"""Boxes and features for sentences that each have a photo of their own."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from gmnmt import Translator, hub
from gmnmt.files import read_lines
from gmnmt.hardware import choose_dtype, tune_process
from gmnmt.inference.lines import read_graphs
from gmnmt.runs.built_in import PACKAGED
from gmnmt.runs.model import read_spec
from gmnmt.vision.detector import queries
from gmnmt.vision.photos import PhotoFolders
from gmnmt.vision.phrases import noun_phrases
from scripts.bench.contest import Contest
from scripts.bench.process import FOLDER, Figures, apart, timed

_SPEED = "photos/s"


def _cases(images: str, count: int) -> tuple[list[str], list[Path]]:
    """The first is for loading the models."""
    photos = map(PhotoFolders([Path(images)]).find, read_lines(FOLDER / "val.photos"))
    pairs = zip(read_lines(FOLDER / "val.en"), photos, strict=True)
    found = [(line, photo) for line, photo in pairs if photo][: count + 1]
    return [line for line, _ in found], [photo for _, photo in found]


def ours(images: str, count: int, device: str, translating: bool) -> Figures:
    tune_process()
    translator = Translator.load(device=device)

    def look(lines: list[str], photos: list[Path]) -> object:
        tokenizer = translator.engine.model.tokenizer
        return read_graphs(lines, photos, [None] * len(lines), tokenizer, translator.viewer)

    work, (lines, photos) = translator.translate if translating else look, _cases(images, count)
    work(lines[:1], photos[:1])
    return {_SPEED: len(lines[1:]) / timed(work, lines[1:], photos[1:])[1]}


def peer(images: str, count: int) -> Figures:
    import torch
    from transformers import pipeline

    def load(task: str, name: str) -> Any:
        repository, revision = hub.pinned(name).split("@")
        dtype = choose_dtype("auto", torch.device("cpu"))
        return pipeline(task, repository, revision=revision, dtype=dtype, device="cpu")

    vision, (lines, photos) = read_spec(PACKAGED).vision, _cases(images, count)
    detect = load("zero-shot-object-detection", vision.detector)
    extract = load("image-feature-extraction", vision.extractor)
    extract.model = extract.model.vision_model  # SigLIP as a whole wants a text too.

    def look(lines: list[str], photos: list[Path]) -> None:
        for line, photo in zip(lines, map(str, photos), strict=True):
            detect(photo, candidate_labels=queries(line, noun_phrases(line)))
            extract(photo, return_tensors=True)

    look(lines[:1], photos[:1])
    return {_SPEED: len(lines[1:]) / timed(look, lines[1:], photos[1:])[1]}


def photos(args: Namespace) -> Contest:
    cases = args.images, args.photos
    apart(ours, args.images, 1, args.device, True)  # The first use fills a cache.
    entrants = {
        "transformers' pipelines": partial(apart, peer, *cases),
        "gmnmt": partial(apart, ours, *cases, args.device, False),
        "gmnmt, translating too": partial(apart, ours, *cases, args.device, True),
    }
    return Contest("sentences with their own photos", entrants, (_SPEED,))
