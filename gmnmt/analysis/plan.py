"""An experiment's file, and the jobs that it asks for."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import quote_plus

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gmnmt.analysis.sweeps import dotted, name_at, points
from gmnmt.config.base import Count, Location, Name, Settings, listed, one_of
from gmnmt.config_files import Request, find_config, load_config, read_request, read_yaml, validate
from gmnmt.errors import InputError
from gmnmt.runs.built_in import find_model
from gmnmt.runs.folder import RunFolder
from gmnmt.runs.model import read_spec

Metric = Annotated[str, AfterValidator(lambda name: one_of(name, "bleu", "chrf", "ter"))]


class Report(Settings):
    """What is measured beside BLEU."""

    splits: Annotated[list[Name], BeforeValidator(listed)] = []
    metrics: Annotated[list[Metric], BeforeValidator(listed)] = ["chrf", "ter"]
    lengths: Annotated[list[Count], BeforeValidator(listed), AfterValidator(sorted)] = [10, 15, 20]
    mlt: Location | None = None
    contrastive: Annotated[list[Location], BeforeValidator(listed)] = []
    frames: Annotated[list[Count], BeforeValidator(listed)] = []
    gender: Annotated[list[Name], BeforeValidator(listed)] = []
    limit: Count | None = None
    probes: Name | None = None
    shuffles: Count = 5


class Experiment(Settings):
    # Each is a config's name, or settings with a `base` or `trained`. The first is the baseline.
    variants: Annotated[dict[Name, str | dict[str, Any]], Field(min_length=1)]
    seeds: Annotated[list[int], Field(min_length=1)] = [1]
    settings: dict[str, Any] = {}
    report: Report = Report()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is given twice")
        return self


class Job(NamedTuple):
    variant: str
    run: RunFolder
    report: Report
    request: Request | None = None  # what to train, if the model is not there already
    changes: Mapping[str, Any] = {}  # for a model that is


class _Plan(NamedTuple):
    experiment: Experiment
    beside: Path
    folder: Path
    changes: Mapping[str, Any]

    def _folder_of(self, variant: str) -> Path:
        """A swept value may hold any character."""
        return self.folder / (quote_plus(variant, safe="=,") if "=" in variant else variant)

    @property
    def shared(self) -> dict[str, Any]:
        return dotted(self.experiment.settings) | dotted(self.changes)

    def to_train(self, variant: str, base: str, own: dict[str, Any]) -> Iterator[Job]:
        config, settings = find_config(base, self.beside), self.shared | dotted(own)
        encoder = settings.get("model.encoder")
        if not encoder and any(key.startswith("model.options.") for key in settings):
            encoder = load_config(config).model.encoder
        for point in points(settings, str(listed(encoder or "")[0])):
            name, layers = name_at(variant, point), (self.experiment.settings, self.changes, own)
            for seed in self.experiment.seeds:
                run = RunFolder(self._folder_of(name) / f"seed{seed}")
                request = read_request(config, *layers, point, {"seed": seed})
                yield Job(name, run, self.experiment.report, request)

    def trained(self, variant: str, models: list[Path], own: dict[str, Any]) -> Iterator[Job]:
        """Of the shared settings it takes those that say what to translate, and how."""
        shared = {key: value for key, value in self.shared.items() if _serves_trained(key)}
        for point in points(settings := shared | dotted(own)):
            name = name_at(variant, point)
            for number, model in enumerate(models, 1):
                run = RunFolder(self._folder_of(name) / f"model{number}", model)
                yield Job(name, run, self.experiment.report, changes=settings | point)

    def jobs(self, variant: str, given: str | dict[str, Any]) -> Iterator[Job]:
        own = {"base": given} if isinstance(given, str) else dict(given)
        if "trained" not in own:
            if isinstance(base := own.pop("base", "multi30k"), list):
                raise InputError(f"the variant {variant} has several bases: give each a variant")
            return self.to_train(variant, str(base), own)
        models = validate(_Trained, {"trained": own.pop("trained")}, variant).trained
        if stray := [key for key in dotted(own) if not _serves_trained(key)]:
            raise InputError(f"{stray[0]} has no effect on {variant}, which is trained already")
        for model in map(find_model, models):
            read_spec(model)
        return self.trained(variant, [*map(find_model, models)], own)


class _Trained(Settings):
    trained: Annotated[list[Location], BeforeValidator(listed), Field(min_length=1)]


def _serves_trained(key: str) -> bool:
    return key.startswith(("data.", "vision.", "search.")) and key not in (
        "data.extra",
        "data.source",
    )


def plan_jobs(name: str, folder: Path, changes: Mapping[str, Any]) -> list[Job]:
    """`changes` are settings for every variant, or with `report.` for the report."""
    path, rest = find_config(name), dict(changes)
    report = {k.removeprefix("report."): rest.pop(k) for k in changes if k.startswith("report.")}
    experiment = validate(Experiment, read_yaml(path), path)
    report = {**experiment.report.model_dump(exclude_unset=True), **report}
    experiment = validate(Experiment, {**dict(experiment), "report": report}, path)
    plan = _Plan(experiment, path.parent, folder, rest)
    jobs = [job for variant in experiment.variants.items() for job in plan.jobs(*variant)]
    if len({job.run.path for job in jobs}) < len(jobs):
        raise InputError(f"{path}: a sweep has the same value twice")
    stray = [key for key in plan.shared if not _serves_trained(key)]
    if stray and not any(job.request for job in jobs):
        raise InputError(f"{stray[0]} has no effect, as every variant is trained already")
    return jobs
