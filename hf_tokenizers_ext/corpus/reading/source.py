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
    """Where a corpus is and how to read it, as in `Source("reviews.csv", column="body")`.

    In a recipe, and wherever a function takes a source, a bare path stands for a source with the defaults.
    An unknown setting or a bad value raises a `ValueError`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str = Field(min_length=1, description="A file, glob, folder, fsspec URL or Hub data set.")
    column: str | None = Field(
        default=None,
        description="The column or JSON key that holds the text, in any case. The default is `text`.",
    )
    split: str | None = Field(
        default=None,
        description="The split of a Hub data set, or of a folder laid out in splits. The default is `train`.",
    )
    name: str | None = Field(
        default=None, description="The configuration of a data set, such as `wikitext-103-raw-v1`."
    )
    format: Format | None = Field(
        default=None, description="The format of the files. By default each file's extension decides."
    )
    unit: Unit = Field(
        default="line",
        description="One document of a text file: a line, a paragraph (ended by a blank line) or the file. "
        "Encoding to shards and counting take the file, unless this is given.",
    )
    encoding: str = Field(
        default="utf-8", description="The Python codec of text, JSON and CSV files. It is never guessed."
    )
    delimiter: str | None = Field(
        default=None,
        description="The separator of CSV cells: one character, or `tab`. By default it is the one of comma, "
        "semicolon, tab and bar under which the header has the column.",
    )
    weight: float = Field(
        default=1,
        gt=0,
        le=MAX_WEIGHT,
        description="How often each document counts. A fraction is a chance of counting once more, "
        "which falls to the same documents in every run.",
    )
    skip_bad_rows: bool = Field(
        default=False, description="Count the rows that cannot be read and go on, instead of stopping."
    )
    quoting: bool | None = Field(
        default=None,
        description="Whether double quotes enclose cells. By default they do in CSV, and in a TSV file that "
        "shows that they do.",
    )
    language: str | None = Field(
        default=None,
        min_length=1,
        description="Any name for the language of the text. Training with `parity` counts the sources of one "
        "name together, and needs the names under `parity`. In YAML, put `no` in quotes.",
    )
    exclude: tuple[Annotated[str, Field(min_length=1)], ...] = Field(
        default=(),
        description="Patterns of files and subfolders to leave out of a folder or glob. Each is matched "
        "against the end of a path, so `drafts`, `*.png` and `old/*.txt` work at any depth.",
    )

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
        """Stored jobs and sweeps are matched by their sources, and old sources lack the newer keys."""
        unset = {name for name in ("quoting", "language", "exclude") if getattr(self, name) in (None, ())}
        return {name: value for name, value in serialize(self).items() if name not in unset}

    def format_of(self, name: str) -> Format:
        """The format in which a file of this name is read. An unknown extension means text."""
        return self.format or FORMATS.get(content_suffix(name), "text")

    def excludes(self, name: str) -> bool:
        """Whether `exclude` leaves out the file `name`, which is a path relative to the source."""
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
