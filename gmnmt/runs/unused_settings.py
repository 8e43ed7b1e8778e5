"""Settings that would have no effect, which are refused rather than ignored."""

from collections.abc import Iterator, Sequence

from gmnmt.config import Config
from gmnmt.config_files import Request
from gmnmt.errors import InputError
from gmnmt.models.encoders import ENCODERS, view_of
from gmnmt.plugins import is_plugin
from gmnmt.vision.extractor import PIXELS

_GRAPH = "model.exchange model.share_modalities model.decoder_reads"
_TRANSFORMER = (
    "model.encoder model.options model.feed_forward model.heads model.encoder_layers model.norm "
    "model.activation model.rotary model.tie_output model.attention_dropout train.muon_rate "
    "train.spelling_rate"
)
_HIDING = "train.hide.colours train.hide.people train.hide.others train.hide.nouns"
_BOXES = "data.entities vision.detector vision.boxes_per_phrase vision.box_threshold"
_EXTRACTOR = "vision.extractor vision.layer vision.resolution vision.pooling vision.grid"
_PHOTOS = f"{_BOXES} {_EXTRACTOR} {_GRAPH} data.control data.features train.photo_dropout"
_SUBWORDS = "text.merges text.vocabulary text.min_count"
_MESSAGES = "model.message_size model.message_layers"
_ADAPTERS = f"model.rank model.hints {_MESSAGES}"
_OWN_SHAPE = (
    f"{_TRANSFORMER.removeprefix('model.encoder ')} {_SUBWORDS} model.size model.decoder_layers "
    "model.share_modalities model.decoder_reads train.weight_decay"
)


def _rules(config: Config) -> Iterator[tuple[object, str, str]]:
    """When which keys have no effect, and why."""
    data, model, train, view = config.data, config.model, config.train, view_of(config.model)
    no_photos = not (data.images or data.features or data.imported)
    yield model.task == "captioning", f"{_TRANSFORMER} {_GRAPH} {_HIDING}", "on a captioner"
    yield model.pretrained, _OWN_SHAPE, "on a pretrained model"
    yield not model.pretrained, _ADAPTERS, "without model.pretrained"
    yield not model.hints, "search.senses search.gender", "without model.hints"
    yield True, "text.pretrained", "as it follows model.pretrained"
    yield no_photos or not view or model.exchange == "none", _MESSAGES, "as no box sends a message"
    yield not view, _PHOTOS, f"on the encoder {model.encoder}, which sees no photo"
    yield (
        view and no_photos and is_plugin(model.encoder),
        "model.encoder",
        "without photos (data.images)",
    )
    yield no_photos, _PHOTOS, "without photos (data.images)"
    yield (no_photos or not view) and train.hide.only_with_box, _HIDING, "as no word has a box"
    yield model.encoder in ENCODERS.keys() - {"graph"}, _GRAPH, f"on the encoder {model.encoder}"
    yield view != "boxes", f"{_BOXES} vision.pooling", "on a model that takes no boxes"
    yield view != "grid", "vision.grid", "on a model that takes no grid"
    yield data.features or data.imported, _EXTRACTOR, "on imported features"
    yield (
        data.imported,
        "data.images data.entities data.features vision.detector",
        "on imported data",
    )
    yield config.vision.extractor == PIXELS, "vision.layer", "on raw pixels"
    yield not data.is_multi30k, "data.multi30k", "beside another corpus"
    yield not (data.files or data.extra or data.reader), "data.tokenized", "without data.files"
    yield not data.files, "data.folder", "without data.files"
    tables = [files for files in (*data.files.values(), *data.extra) if files.path]
    yield all(files.table for files in tables), "data.table", "without a table to describe"
    yield train.start_from, _SUBWORDS, "beside train.start_from, whose subwords are kept"
    yield not train.muon_rate, "train.weight_decay", "without Muon (see train.embedding_decay)"
    yield not train.hide.hides, "train.hide.only_with_box", "while no word is hidden"


def _reasons(config: Config) -> dict[str, str]:
    rules = reversed([*_rules(config)])
    return {key: reason for holds, keys, reason in rules if holds for key in keys.split()}


def unused_in(request: Request) -> dict[str, str]:
    """One that a later change has made needless, such as a base's, is no fault of the user's."""
    values, defaults, reasons = request.config.flat(), Config().flat(), _reasons(request.config)
    # A control without photos would be a text model under a control's name.
    given = {**request.given, "data.control": request.config}
    return {
        key: reasons[key]
        for key, then in given.items()
        if key in reasons and values[key] not in (None, [], defaults[key]) and key in _reasons(then)
    }


def refuse_unused(requests: Sequence[Request]) -> None:
    """A setting that several runs are given has to serve at least one of them."""
    unused = [unused_in(request) for request in requests]
    for key, reason in (item for own in unused for item in own.items()):
        if all(key in own for own, r in zip(unused, requests, strict=True) if key in r.given):
            raise InputError(f"{key} has no effect {reason}: leave it out")
