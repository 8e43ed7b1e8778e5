"""prepare, train, import, export and experiment"""

import logging
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gmnmt.cli import options

if TYPE_CHECKING:
    from gmnmt.config_files import Request

log = logging.getLogger(__name__)


def _request(args: Namespace) -> Request:
    from gmnmt.config_files import parse_overrides, read_request

    return read_request(args.config, parse_overrides(args.overrides))


def prepare(args: Namespace) -> None:
    """Tokenise a corpus, build its graphs and extract its features."""
    request = _request(args)
    from gmnmt.runs.unused_settings import refuse_unused
    from gmnmt.training.start import prepare_run

    refuse_unused([request])
    prepare_run(request, args.data_dir)


def train(args: Namespace) -> None:
    """Train a model, preparing what is missing. Run it again to resume."""
    request = _request(args)
    from gmnmt.training import loop

    loop.train(request, args.run or Path("runs", Path(args.config).stem), args.data_dir)


def import_authors(args: Namespace) -> None:
    """Import the .bpe, .graph and pickle files of the GMNMT authors' code."""
    config = _request(args).config
    from gmnmt.corpus import authors
    from gmnmt.corpus.prepared import Prepared

    authors.import_authors(args.folder, args.output, config, args.codes)
    prepared = Prepared.open(args.output)
    for split in prepared.coverage:
        log.info("%s", prepared.describe(split))
    settings = " ".join([args.config, *args.overrides, f"data.imported={args.output}"])
    log.info("Train on it with: gmnmt train %s", settings)


def import_features(args: Namespace) -> None:
    """Import photo features that come as one .npy a split, pooled or as a grid."""
    from gmnmt.corpus.arrays import import_arrays

    import_arrays(args.split, args.output)
    log.info("Train on it with: gmnmt train gated-fusion data.features=%s", args.output)


def export(args: Namespace) -> None:
    """Copy a model without its training state, or average several, and write a model card."""
    from gmnmt.analysis.card import export_with_card
    from gmnmt.runs.built_in import find_model

    export_with_card([*map(find_model, args.models)], args.output, args.half)


def experiment(args: Namespace) -> None:
    """Train variants over seeds or take trained models, and write one report on them."""
    from gmnmt.analysis.experiment import run_experiment
    from gmnmt.config_files import parse_overrides

    folder = args.run or Path("runs", Path(args.file).stem)
    changes = parse_overrides(args.overrides)
    print(run_experiment(args.file, folder, changes, args.jobs, args.data_dir))


def add_commands(commands: Any) -> None:
    for run in (prepare, train):
        parser = options.command(commands, run.__name__, run)
        parser.add_argument("config", help="a YAML file, or a built-in name such as multi30k")
        options.add_overrides(parser)
        options.add_data_folder(parser)
    parser.add_argument(
        "--run", type=Path, metavar="DIR", help="default: runs/ and the config's name"
    )

    parser = options.command(commands, "experiment", experiment)
    parser.add_argument("file", help="a YAML file of variants and seeds")
    options.add_overrides(parser)
    options.add_data_folder(parser)
    parser.add_argument(
        "--run", type=Path, metavar="DIR", help="default: runs/ and the file's name"
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="runs at once (default: one a core or GPU)"
    )

    importing = commands.add_parser("import", help="Import graphs or features made elsewhere.")
    kinds = importing.add_subparsers(required=True, metavar="KIND")
    parser = options.command(kinds, "authors", import_authors)
    parser.add_argument("folder", type=Path)
    options.add_overrides(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--config", default="paper", help="whose text settings to use (default: paper)"
    )
    parser.add_argument(
        "--codes", type=Path, metavar="FILE", help="BPE codes (default: learn again)"
    )
    parser = options.command(kinds, "features", import_features)
    parser.add_argument(
        "--split", type=Path, nargs=2, action="append", required=True, metavar=("NPY", "PHOTO_LIST")
    )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")

    parser = options.command(commands, "export", export)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--half", action="store_true", help="store the weights in float16")
