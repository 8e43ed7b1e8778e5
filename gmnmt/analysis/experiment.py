"""Variants times seeds: trains and measures what is not yet done, side by side, and reports."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

import torch

from gmnmt.analysis.card import write_scores
from gmnmt.analysis.evaluation import check_inputs, evaluate
from gmnmt.analysis.plan import Job, plan_jobs
from gmnmt.analysis.plots import plot_curves, require_plots
from gmnmt.analysis.rendering import as_csv, as_latex, as_markdown, latex_document, side_by_side
from gmnmt.analysis.results import Results, Variants, results_tables
from gmnmt.analysis.subject import Subject
from gmnmt.config_files import Request, load_config
from gmnmt.errors import InputError
from gmnmt.files import locked, write_lines
from gmnmt.hardware import tune_process
from gmnmt.models.encoders import view_of
from gmnmt.runs.unused_settings import refuse_unused
from gmnmt.training import loop
from gmnmt.training.start import prepare_run

log = logging.getLogger(__name__)


def _like_the_others(job: Job, jobs: list[Job]) -> Job:
    """A run added to version 0.1's must have their subwords, or its BLEU would be another kind."""
    if not job.request or (config := job.request.config).model.pretrained:
        return job
    defaults = next(filter(None, (other.run.first_defaults(config) for other in jobs)), {})
    return job._replace(request=job.request._replace(config=load_config(config, defaults)))


def _start_worker(threads: int, gpus: SimpleQueue[int]) -> None:
    torch.set_num_threads(threads)
    os.environ["LOCAL_RANK"] = str(gpus.get())  # The GPU that `auto` and `cuda` stand for.

    def leave_with_parent() -> None:
        # Left behind by a killed parent, a worker would keep its run folder locked.
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _run_job(job: Job, data_folder: Path) -> Results:
    if job.request:
        # This also checks a finished run against its config, data and code, and is then quick.
        loop.train(job.request, job.run.path, data_folder, checked=True)
        config = job.run.record().config
        subject = Subject(job.run, {}, config.train.device, config.plugins, data_folder)
    else:
        tune_process()
        subject = Subject(job.run, job.changes, data_folder=data_folder)
    write_scores(job.run, sheets := evaluate(subject, job.report))
    results, run = Results(sheets, subject.parameters), subject.origin
    return (
        results._replace(record=run.record(), history=run.metrics()) if run.has_record else results
    )


def _run_jobs(jobs: list[Job], at_once: int | None, data_folder: Path) -> list[Results]:
    context, cores = multiprocessing.get_context("spawn"), torch.get_num_threads()
    devices = torch.cuda.device_count()
    workers = min(at_once or devices or cores, len(jobs))
    gpus: SimpleQueue[int] = context.SimpleQueue()
    for worker in range(workers):
        gpus.put(worker % max(1, devices))
    pool = ProcessPoolExecutor(workers, context, _start_worker, (max(1, cores // workers), gpus))
    try:
        # Trained models go first, as a fault in their settings shows only once they are loaded.
        order = sorted(jobs, key=lambda job: bool(job.request))
        futures = {pool.submit(_run_job, job, data_folder): job.run for job in order}
        log.info("%d run(s), %d at a time", len(jobs), workers)
        for number, future in enumerate(as_completed(futures), 1):
            future.result()
            log.info("%d of %d done: %s", number, len(jobs), futures[future].path)
        results = {run: future.result() for future, run in futures.items()}
        return [results[job.run] for job in jobs]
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


def _settled(jobs: list[Job]) -> list[tuple[Job, Request]]:
    """The jobs that train, each with the config that its run will follow."""
    settled = [
        (job, job.request._replace(config=loop.checked_config(job.request, job.run)[0]))
        for job in jobs
        if job.request
    ]
    if not all(job.run.has_work for job, _ in settled):
        refuse_unused([request for _, request in settled])
    return settled


def _prepare(job: Job, request: Request, data_folder: Path) -> None:
    log.info("Data for %s:", job.variant)
    prepared = prepare_run(request, data_folder)
    if not prepared.store and view_of(request.config.model):
        raise InputError(f"the variant {job.variant} needs photos: give data.images=DIR")
    check_inputs(job.report, request.config, prepared.held_out, data_folder)


def _write_report(variants: Variants, folder: Path) -> str:
    tables = results_tables(variants)
    files = {
        "results.md": "\n\n".join(map(as_markdown, tables)),
        "results.tex": "\n\n".join(map(as_latex, tables)),
        "results.csv": as_csv(side_by_side(tables)),
        "report.tex": latex_document("results.tex"),
    }
    for name, text in files.items():
        write_lines(folder / name, [text])
    return files["results.md"]


def run_experiment(
    name: str, folder: Path, changes: Mapping[str, Any], at_once: int | None, data_folder: Path
) -> str:
    """Returns the tables as Markdown, having written them and the curves to `folder`."""
    if at_once is not None and at_once < 1:
        raise InputError("--jobs must be at least 1")
    jobs = plan_jobs(name, folder, changes)
    jobs = [_like_the_others(job, jobs) for job in jobs]
    if to_train := {job.variant: (job, request) for job, request in _settled(jobs)}:
        require_plots()
    with locked(folder / ".lock", wait=False):
        for job, request in to_train.values():
            _prepare(job, request, data_folder)
        variants: Variants = {job.variant: [] for job in jobs}
        for job, results in zip(jobs, _run_jobs(jobs, at_once, data_folder), strict=True):
            variants[job.variant].append(results)
        if curves := {variant: [run.history for run in variants[variant]] for variant in to_train}:
            plot_curves(curves, folder / "curves.png")
        return _write_report(variants, folder)
