"""Every setting, typed. The defaults are the paper's; configs/ holds the recipes."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from gmnmt.config.base import (
    NAME,
    PLUGIN,
    Chance,
    Count,
    Layers,
    Location,
    Rate,
    Settings,
    Size,
    Weight,
    one_of,
)
from gmnmt.config.data import DataConfig
from gmnmt.constants import (
    BOXES_PER_PHRASE,
    MAX_BEAM,
    MAX_PARAMETERS,
    MAX_POSITIONS,
    MAX_SENTENCE_SUBWORDS,
)
from gmnmt.plugins import is_plugin

Precision = Literal["auto", "fp32", "bf16"]
View = Literal["boxes", "photo", "grid"]


class TextConfig(Settings):
    tokenizer: Annotated[
        str, AfterValidator(lambda name: one_of(name, "auto", "moses", "lossless", "pretrained"))
    ] = "auto"
    pretrained: str | None = None
    merges: Annotated[int, Field(ge=0)] = 10_000
    vocabulary: Literal["shared", "nested", "separate"] = "shared"
    min_count: Count = 1
    max_length: Annotated[int, Field(ge=1, le=MAX_SENTENCE_SUBWORDS)] = 100


class VisionConfig(Settings):
    extractor: str = "facebook/dinov2-small"
    layer: Layers | None = 4
    resolution: Annotated[int, Field(ge=32, le=1024)] = 224
    pooling: Literal["mean", "attention"] = "mean"
    grid: Annotated[int, Field(ge=1, le=22)] = 7
    detector: str = "google/owlvit-base-patch32"
    boxes_per_phrase: Annotated[int, Field(ge=1, le=BOXES_PER_PHRASE)] = BOXES_PER_PHRASE
    box_threshold: Chance = 0.0


class ModelConfig(Settings):
    task: Literal["translation", "captioning"] = "translation"
    encoder: Annotated[str, Field(pattern=f"{NAME}|^{PLUGIN}$")] = "graph"
    options: dict[str, Any] = {}
    size: Size = 128
    feed_forward: Size = 256
    heads: Count = 4
    encoder_layers: Layers = 3
    decoder_layers: Layers = 4
    norm: Literal["post", "pre"] = "post"
    activation: Literal["relu", "swiglu"] = "relu"
    rotary: bool = False
    tie_output: bool = True
    dropout: Rate = 0.5
    attention_dropout: Rate = 0.5
    exchange: Literal["aligned", "full", "none"] = "aligned"
    share_modalities: bool = False
    decoder_reads: Literal["words", "both", "boxes"] = "words"
    pretrained: str | None = None
    rank: Annotated[int, Field(ge=1, le=1024)] = 24
    message_size: Annotated[int, Field(ge=2, le=4096)] = 128
    message_layers: Layers = 4
    hints: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pretrained and (
            self.task != "translation" or self.encoder not in ("graph", "text")
        ):
            raise ValueError("a pretrained model translates, with the encoder graph or text")
        if self.size % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide size ({self.size})")
        if self.rotary and self.size // self.heads % 2:
            raise ValueError("rotary positions need size / heads to be even")
        layers = self.encoder_layers + self.decoder_layers
        if layers * self.size * (8 * self.size + 2 * self.feed_forward) > MAX_PARAMETERS:
            raise ValueError(f"these sizes pass the limit of {MAX_PARAMETERS:,} parameters")
        return self


class HideConfig(Settings):
    colours: Chance = 0.0
    people: Chance = 0.0
    others: Chance = 0.0
    nouns: Annotated[int, Field(ge=0)] = 0
    only_with_box: bool = False

    @property
    def hides(self) -> bool:
        return bool(self.colours or self.people or self.others or self.nouns)


class TrainConfig(Settings):
    epochs: Count | None = None
    updates: Count | None = 80_000
    batch_tokens: Count = 2_000
    pack: bool = False
    accumulate: Count = 1
    label_smoothing: Rate = 0.1
    consistency: Weight = 0.0
    token_dropout: Rate = 0.0
    photo_dropout: Rate = 0.0
    hide: HideConfig = HideConfig()
    rate: Weight | None = None
    warmup: Annotated[int, Field(ge=0)] = 4_000
    cooldown: Chance = 0.0
    betas: tuple[Rate, Rate] = (0.9, 0.98)
    epsilon: Weight = 1e-9
    muon_rate: Weight = 0.0
    spelling_rate: Weight = 0.0
    weight_decay: Weight = 0.0
    embedding_decay: Weight = 0.0
    clip_value: Weight = 0.0
    validate_every: Count = 2_000
    patience: Count | None = None
    average: Annotated[int, Field(ge=1, le=100)] = 1
    start_from: Location | None = None
    device: str = "auto"
    precision: Precision = "auto"
    fast: bool = True
    tensorboard: bool = True

    @model_validator(mode="before")
    @classmethod
    def _read_version_1(cls, settings: Any) -> Any:
        """Its configs and run records call `fast` `compile`, and have null for true."""
        if not isinstance(settings, dict) or "compile" not in settings:
            return settings
        rest = dict(settings)
        return rest if (fast := rest.pop("compile")) is None else {**rest, "fast": fast}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.epochs or self.updates):
            raise ValueError("set epochs or updates")
        if self.rate is None and not self.warmup:
            raise ValueError("without a warm-up, set rate")
        return self


class SearchConfig(Settings):
    beam: Annotated[int, Field(ge=1, le=MAX_BEAM)] = 4
    nbest: Count = 1
    length_penalty: Annotated[float, Field(ge=0, le=10)] = 0.6
    # None takes a bound from the training data.
    min_ratio: Chance | None = None
    max_ratio: Annotated[float, Field(ge=1, le=MAX_POSITIONS)] | None = None
    extra_steps: Annotated[int, Field(ge=0, le=MAX_POSITIONS)] = 0
    margin: Weight | None = None
    temperature: Annotated[float, Field(gt=0)] | None = None
    # What a photo may decide, in a model that follows hints.
    senses: bool = True
    gender: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.nbest > self.beam:
            raise ValueError(f"nbest ({self.nbest}) cannot exceed beam ({self.beam})")
        if self.temperature and self.beam > 1:
            raise ValueError("sampling at a temperature needs a beam of 1")
        return self


class Config(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    data: DataConfig = DataConfig()
    text: TextConfig = TextConfig()
    vision: VisionConfig = VisionConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    search: SearchConfig = SearchConfig()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.train.pack and self.model.task == "captioning":
            raise ValueError("an LSTM cannot share its rows: set train.pack=false")
        if self.train.photo_dropout and self.model.task == "captioning":
            raise ValueError("a captioner needs its photo: set train.photo_dropout=0")
        if self.data.extra and (self.data.imported or self.model.task == "captioning"):
            raise ValueError("data.extra adds sentence pairs to Multi30k or to data.files")
        if self.search.nbest > 1 or self.search.temperature:
            raise ValueError("n-best lists and sampling are asked for when decoding, not here")
        if not self.model.pretrained and any(files.language for files in self.data.extra):
            raise ValueError("only a pretrained model can learn a further language from data.extra")
        if self.model.hints and (self.vision.pooling != "attention" or self.data.source != "en"):
            raise ValueError("model.hints needs an English source, and vision.pooling=attention")
        if bool(self.model.pretrained) != (self.tokenizer == "pretrained"):
            raise ValueError("model.pretrained has its own subwords: leave text.tokenizer out")
        if self._only_tokenized and self.tokenizer != "moses":
            raise ValueError(
                "captions, imported data and tokenised files need text.tokenizer=moses"
            )
        return self

    @property
    def _only_tokenized(self) -> bool:
        return bool(self.data.tokenized or self.data.imported) or self.model.task == "captioning"

    @property
    def tokenizer(self) -> str:
        """`text.tokenizer`, with `auto` decided. Whole words cannot be lossless."""
        if self.text.tokenizer != "auto":
            return self.text.tokenizer
        if self.model.pretrained:
            return "pretrained"
        published = self.data.is_multi30k or self._only_tokenized or not self.text.merges
        return "moses" if published else "lossless"

    @property
    def plugins(self) -> list[str]:
        """The code from outside that it names."""
        names = self.model.encoder, self.text.tokenizer, self.data.reader or ""
        return [name for name in names if is_plugin(name)]

    def flat(self) -> dict[str, Any]:
        """Each value by its dotted key, as JSON holds it."""
        sections = self.model_dump(mode="json")
        seed, sections["train.hide"] = sections.pop("seed"), sections["train"].pop("hide")
        values = {
            f"{name}.{k}": v for name, section in sections.items() for k, v in section.items()
        }
        return {"seed": seed, **values}
