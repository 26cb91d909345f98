"""What a user says about a corpus: where it is and how to read it."""

import os
import re
from collections.abc import Callable
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_serializer, model_validator

from ..storage import content_suffix, without_credentials

Format = Literal["text", "jsonl", "csv", "parquet", "arrow", "counts"]
Unit = Literal["line", "paragraph", "file"]

FORMATS: dict[str, Format] = {
    **dict.fromkeys((".txt", ".text", ".md", ".raw"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    ".counts": "counts",
}
MAX_WEIGHT = 1_000_000
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
HIDDEN_PATH = re.compile(r"\.\.\./[^/\\]+")


class Source(BaseModel):
    """A file, glob, folder, fsspec URL or Hub data set. In a recipe, a bare path stands for a source.

    Attributes:
        column: The column or JSON key that holds the text, in any case. The default is `text`.
        split: The split of a Hub data set, or of a folder laid out in splits. The default is `train`.
        name: The configuration of a data set, such as `wikitext-103-raw-v1`.
        format: Overrides the file extension. `counts` is a word, a tab and a count on each line.
        unit: What makes one document of a text file.
        delimiter: Of a CSV file. The default is the usual one under which the header has the column.
        weight: How often each document counts. A fraction is a seeded chance of counting once more.
        skip_bad_rows: Count the rows that cannot be read, instead of stopping at the first.
        quoting: Whether `"` encloses cells. By default it does in CSV, and in a TSV file that shows it does.
        language: Any name for the language of the text. Training with `parity` groups sources by it.
        exclude: Files and subfolders to leave out of a folder or glob, as patterns such as `*.png`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str = Field(min_length=1)
    column: str | None = None
    split: str | None = None
    name: str | None = None
    format: Format | None = None
    unit: Unit = "line"
    encoding: str = "utf-8"
    delimiter: str | None = None
    weight: float = Field(default=1, gt=0, le=MAX_WEIGHT)
    skip_bad_rows: bool = False
    quoting: bool | None = None
    language: str | None = Field(default=None, min_length=1)
    exclude: tuple[Annotated[str, Field(min_length=1)], ...] = ()

    def __init__(self, /, path: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        super().__init__(path=os.fspath(path) if isinstance(path, os.PathLike) else path, **settings)

    @model_validator(mode="wrap")
    @classmethod
    def _from_bare_path(cls, value: Any, validate: Callable[[Any], "Source"]) -> "Source":
        if isinstance(value, str | os.PathLike):
            value = {"path": os.fspath(value)}
        elif isinstance(value, dict):  # pydantic passes the keys to `__init__` as keywords.
            value = {str(key): setting for key, setting in value.items()}
        return validate(value)

    @model_serializer(mode="wrap")
    def _without_later_defaults(self, serialize: Callable[["Source"], dict[str, Any]]) -> dict[str, Any]:
        """Stored jobs and sweeps are matched by their sources' settings, and the older ones lack these."""
        unset = {name for name in ("quoting", "language", "exclude") if getattr(self, name) in (None, ())}
        return {name: value for name, value in serialize(self).items() if name not in unset}

    def format_of(self, name: str) -> Format:
        return self.format or FORMATS.get(content_suffix(name), "text")

    def excludes(self, name: str) -> bool:
        """Whether a pattern matches the end of `name`, or of a folder in it. `name` is below the source."""
        if not self.exclude:
            return False
        path = PurePosixPath(name.lstrip("/"))
        return any(each.match(pattern) for pattern in self.exclude for each in (path, *path.parents))

    @field_validator("exclude", mode="before")
    @classmethod
    def _one_or_several(cls, patterns: Any) -> Any:
        return [patterns] if isinstance(patterns, str) else patterns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; try utf-16, cp1252 or shift_jis") from None
        return encoding

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", r"\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError(f"a delimiter is one character such as ';', or 'tab', not {delimiter!r}")
        return delimiter


def with_quoting(stored: Any) -> Any:
    """Upgrade a source of a recipe of version 1 or 2, where quotes enclosed TSV cells unless it said no."""
    settings = {"path": stored} if isinstance(stored, str) else stored
    if not isinstance(settings, dict) or settings.get("quoting") is not None:
        return stored
    format = settings.get("format") or FORMATS.get(content_suffix(str(settings.get("path"))), "csv")
    return settings | {"quoting": True} if format == "csv" else stored


def may_be_on_the_hub(path: str) -> bool:
    """`owner/name`, unless it is more likely a local path."""
    is_local_path = content_suffix(path) in FORMATS or os.path.isdir(os.path.dirname(path))
    return bool(HUB_ID.fullmatch(path)) and not is_local_path


def published(source: Source) -> Source:
    """The source without the name of any folder or host. A Hub id and a bare file name stay as they are.

    `clients/acme/mail.txt` becomes `.../mail.txt`, and the folder `clients/acme` becomes `.../*`. No file
    answers to the dots, so a published recipe cannot train on other text by accident.
    """
    path = without_credentials(source.path)
    if may_be_on_the_hub(path) or HIDDEN_PATH.fullmatch(path):
        return source
    name = PureWindowsPath(path).name  # Windows paths know both kinds of slash.
    if _may_be_a_folder(path):
        name = "*"
    elif name == path and "**" not in name:
        return source
    return source.model_copy(update={"path": f".../{name}", "exclude": ()})


def _may_be_a_folder(path: str) -> bool:
    local = os.path.expanduser(path)
    if os.path.exists(local):
        return os.path.isdir(local)
    return not re.search(r"[.*][^/\\]*$", re.sub(r"^\w+://[^/]*", "", path))
