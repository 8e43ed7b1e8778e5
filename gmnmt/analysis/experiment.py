"""Variants times seeds: trains what is not yet done, side by side, and tabulates the results."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import torch
from pydantic import Field, model_validator

from gmnmt.analysis.outputs import write_outputs
from gmnmt.analysis.plots import plot_curves, require_plots
from gmnmt.analysis.rendering import as_csv, as_latex, as_markdown
from gmnmt.analysis.results import RunResults, read_results, results_table
from gmnmt.config.base import Name, Settings
from gmnmt.config_files import Request, find_config, load_config, read_request, read_yaml, validate
from gmnmt.errors import InputError
from gmnmt.files import locked, write_lines
from gmnmt.models.encoders import view_of
from gmnmt.runs.folder import RunFolder
from gmnmt.runs.unused_settings import refuse_unused
from gmnmt.training import loop
from gmnmt.training.start import prepare_run

log = logging.getLogger(__name__)


class Experiment(Settings):
    # Each is a config's name, or settings with a `base`. The first is the baseline.
    variants: Annotated[dict[Name, str | dict[str, Any]], Field(min_length=1)]
    seeds: Annotated[list[int], Field(min_length=1)] = [1]
    settings: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is given twice")
        return self


class Job(NamedTuple):
    variant: str
    request: Request
    run: RunFolder


def plan_jobs(name: str, folder: Path, changes: Mapping[str, Any]) -> list[Job]:
    path = find_config(name)
    experiment, jobs = validate(Experiment, read_yaml(path), path), []
    for seed in experiment.seeds:
        for variant, given in experiment.variants.items():
            own = {"base": given} if isinstance(given, str) else dict(given)
            base = find_config(str(own.pop("base", "multi30k")), path.parent)
            request = read_request(base, experiment.settings, changes, own, {"seed": seed})
            jobs.append(Job(variant, request, RunFolder(folder / variant / f"seed{seed}")))
    return jobs


def _like_the_others(job: Job, jobs: list[Job]) -> Job:
    """A run added to version 0.1's must have their subwords, or its BLEU would be another kind."""
    config = job.request.config
    if config.model.pretrained:
        return job
    defaults = next(filter(None, (other.run.first_defaults(config) for other in jobs)), {})
    return job._replace(request=job.request._replace(config=load_config(config, defaults)))


def _start_worker(threads: int, gpus: "SimpleQueue[int]") -> None:
    torch.set_num_threads(threads)
    os.environ["LOCAL_RANK"] = str(gpus.get())  # The GPU that `auto` and `cuda` stand for.

    def leave_with_parent() -> None:
        # Left behind by a killed parent, a worker would keep its run folder locked.
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _run_job(job: Job, data_folder: Path) -> None:
    # This also checks a finished run against its config, data and code, and is then quick.
    loop.train(job.request, job.run.path, data_folder, checked=True)
    config = job.run.record().config
    write_outputs(job.run, config.train.device, config.plugins)


def _run_jobs(jobs: list[Job], at_once: int | None, data_folder: Path) -> None:
    context, cores = multiprocessing.get_context("spawn"), torch.get_num_threads()
    devices = torch.cuda.device_count()
    workers = min(at_once or devices or cores, len(jobs))
    gpus: SimpleQueue[int] = context.SimpleQueue()
    for worker in range(workers):
        gpus.put(worker % max(1, devices))
    pool = ProcessPoolExecutor(workers, context, _start_worker, (max(1, cores // workers), gpus))
    try:
        futures = {pool.submit(_run_job, job, data_folder): job for job in jobs}
        log.info("%d run(s), %d at a time", len(jobs), workers)
        for number, future in enumerate(as_completed(futures), 1):
            future.result()
            log.info("%d of %d done: %s", number, len(jobs), futures[future].run.path)
    except BaseException as error:
        for worker_process in multiprocessing.active_children():
            worker_process.kill()
        if isinstance(error, BrokenProcessPool):
            raise InputError(
                "a run was killed: repeat the command, with fewer --jobs if memory ran out"
            ) from error
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def run_experiment(
    name: str, folder: Path, changes: Mapping[str, Any], at_once: int | None, data_folder: Path
) -> str:
    """Returns the table as Markdown, having written it and the curves to `folder`."""
    if at_once is not None and at_once < 1:
        raise InputError("--jobs must be at least 1")
    jobs = plan_jobs(name, folder, changes)
    require_plots()
    jobs = [_like_the_others(job, jobs) for job in jobs]
    settled = [
        job.request._replace(config=loop.checked_config(job.request, job.run)[0]) for job in jobs
    ]
    if not all(job.run.has_work for job in jobs):
        refuse_unused(settled)
    with locked(folder / ".lock", wait=False):
        for variant, request in {
            job.variant: r for job, r in zip(jobs, settled, strict=True)
        }.items():
            log.info("Data for %s:", variant)
            if not prepare_run(request, data_folder).store and view_of(request.config.model):
                raise InputError(f"the variant {variant} needs photos: give data.images=DIR")
        _run_jobs(jobs, at_once, data_folder)
        results: dict[str, list[RunResults]] = {job.variant: [] for job in jobs}
        for job, request in zip(jobs, settled, strict=True):
            results[job.variant].append(read_results(job.run, request.config.plugins))
        table = results_table(results)
        for suffix, render in (("md", as_markdown), ("tex", as_latex), ("csv", as_csv)):
            write_lines(folder / f"results.{suffix}", [render(table)])
        curves = {variant: [run.history for run in runs] for variant, runs in results.items()}
        plot_curves(curves, folder / "curves.png")
    return as_markdown(table)
