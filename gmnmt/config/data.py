"""The settings that say where a corpus is, and how it is laid out."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    field_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

from gmnmt.config.base import Location, Name, Rate, Settings, listed, one_of


class TableConfig(Settings):
    format: Literal["csv", "tsv", "jsonl"] | None = None
    header: list[str] = []
    source: str = "source"
    target: str = "target"
    # Left open, these are the columns `photo` and `boxes`, if the table has them.
    photo: str | None = None
    boxes: Annotated[list[str], BeforeValidator(listed)] = []
    box_format: Literal["xyxy", "xywh", "cxcywh"] | None = None
    box_units: Literal["pixels", "shares"] | None = None
    bad_boxes: Rate = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.boxes) not in (0, 1, 4):
            raise ValueError("boxes are in one column, or in four")
        described = self.box_format, self.box_units
        if any((self.boxes, self.bad_boxes, *described)) and not all(described):
            raise ValueError(
                "boxes need a box format (xyxy, xywh or cxcywh) and box units (pixels or shares)"
            )
        return self


class Files(Settings):
    """A table, or a file for each of its columns."""

    path: Location | None = None
    table: TableConfig | None = None  # in place of `data.table`
    source: Location | None = None
    target: Location | None = None
    photos: Location | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | Path) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_table = self.path and not (self.source or self.target or self.photos)
        if not (is_table or (self.source and self.target and not (self.path or self.table))):
            raise ValueError("give either a table's path, or a source and a target file")
        return self


class ExtraFiles(Files):
    language: Name | None = None  # of its target, if that is not `data.target`


class DataConfig(Settings):
    source: Name = "en"
    target: Name = "de"
    multi30k: Location | None = None
    folder: Location | None = None
    files: dict[Name, Files] = {}
    extra: Annotated[list[ExtraFiles], BeforeValidator(listed)] = []
    table: TableConfig = TableConfig()
    tokenized: bool = False
    captions: Annotated[list[Location], BeforeValidator(listed)] = []
    imported: Location | None = None
    reader: Annotated[str, AfterValidator(one_of)] | None = None
    images: Annotated[list[Location], BeforeValidator(listed)] = []
    entities: Location | None = None
    features: Location | None = None
    only_with_photos: bool = False
    control: Literal["noise", "shuffle"] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.files and not {"train", "val"} <= self.files.keys():
            raise ValueError("files needs a train and a val split")
        if sum(map(bool, (self.files, self.captions, self.imported, self.reader))) > 1:
            raise ValueError("give only one of files, captions, imported and reader")
        if self.features and self.images:
            raise ValueError("give either features or images")
        return self

    @field_serializer("files", mode="wrap")
    def _stay_in_folder(self, files: dict[str, Files], dump: Any) -> Any:
        """As text, since a run's record resolves each Path from the working folder."""
        return to_jsonable_python(files) if self.folder else dump(files)

    @property
    def is_multi30k(self) -> bool:
        return not (self.files or self.captions or self.imported or self.reader)
