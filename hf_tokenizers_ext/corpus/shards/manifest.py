"""The manifest of a folder of token shards: what was asked for, and what was written."""

import json
from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_serializer

from ..reading.rows import Extent
from ..reading.source import Source
from ..storage import without_credentials

FORMAT_VERSION = 2
# A job that needs nothing newer is recorded as version 1, so that every release can open and resume it.
FORMATS_OF_VERSION_1 = ("npy", "parquet")
MANIFEST_FILE = "manifest.json"
ShardFormat = Literal["npy", "parquet", "megatron", "datatrove", "llmc"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TokenizerIdentity(Record):
    kind: str
    highest_id: NonNegativeInt
    sha256: str


class SourceFile(Record):
    path: str
    size: int
    version: str

    @classmethod
    def of(cls, extent: Extent) -> "SourceFile":
        path, size, version = extent.state
        # A file name need not be UTF-8, but JSON must.
        path = without_credentials(path).encode(errors="backslashreplace").decode()
        return cls(path=path, size=size, version=version)


class SourceRecord(Record):
    settings: dict[str, Any]
    files: list[SourceFile]

    @classmethod
    def of(cls, source: Source, extents: list[Extent]) -> "SourceRecord":
        files = dict.fromkeys(map(SourceFile.of, extents))  # The shards of a data set share one entry.
        return cls(settings=source.model_dump(exclude={"path", "skip_bad_rows"}), files=list(files))


class Validation(Record):
    """How the documents were divided, and whether this folder has those that were held out."""

    share: float = Field(gt=0, lt=1)
    seed: NonNegativeInt
    held_out: bool

    def __str__(self) -> str:
        return f"{self.share} with seed {self.seed}"


class Options(Record):
    """Those with a default came with version 2, and are stored only where they differ from it."""

    format: ShardFormat
    dtype: Literal["uint8", "uint16", "uint32", "int32"]
    eos_token_id: int | None
    pack: PositiveInt | None
    split_special_tokens: bool
    shard_bytes: PositiveInt
    skip_bad_rows: bool
    bos_token_id: int | None = None
    keep_line_ends: bool = False
    shuffle: NonNegativeInt | None = None
    validation: Validation | None = None
    tokenizer_name: str | None = None  # In datatrove's metadata.

    @model_serializer(mode="wrap")
    def _without_defaults(self, serialize: Callable[["Options"], dict[str, Any]]) -> dict[str, Any]:
        fields = type(self).model_fields
        return {name: value for name, value in serialize(self).items() if value != fields[name].default}

    @property
    def format_version(self) -> int:
        optional = (name for name, field in type(self).model_fields.items() if not field.is_required())
        is_old = self.format in FORMATS_OF_VERSION_1 and self.model_dump().keys().isdisjoint(optional)
        return 1 if is_old else 2


class Counts(Record):
    """`rows` are documents, unless they were packed. `dropped_tokens` did not fill a shard's last row."""

    documents: NonNegativeInt = 0
    text_bytes: NonNegativeInt = 0
    rows: NonNegativeInt = 0
    tokens: NonNegativeInt = 0
    dropped_tokens: NonNegativeInt = 0
    blank_rows: NonNegativeInt = 0
    bad_rows: NonNegativeInt = 0

    @classmethod
    def total(cls, shards: list["Shard"]) -> "Counts":
        return cls(
            **{name: sum(getattr(shard.counts, name) for shard in shards) for name in cls.model_fields}
        )


class ShardFile(Record):
    name: str = Field(pattern=r"^shard-\d+\.[a-z.]+$")
    size: NonNegativeInt
    sha256: str


class Shard(Record):
    number: NonNegativeInt
    counts: Counts
    files: list[ShardFile]

    @property
    def stem(self) -> str:
        return shard_stem(self.number)


def shard_stem(number: int) -> str:
    return f"shard-{number:06}"


class Manifest(Record):
    """`counts` is `None` until the job has finished. `sources` is `None` for text given in Python."""

    format_version: int
    tokenizer: TokenizerIdentity
    sources: list[SourceRecord] | None
    options: Options
    counts: Counts | None = None
    shards: list[Shard] = []

    @classmethod
    def of(
        cls, tokenizer: TokenizerIdentity, sources: list[SourceRecord] | None, options: Options
    ) -> "Manifest":
        return cls(
            format_version=options.format_version, tokenizer=tokenizer, sources=sources, options=options
        )

    @classmethod
    def parse(cls, data: bytes, place: str) -> "Manifest":
        try:
            fields = json.loads(data)
            if fields["format_version"] <= FORMAT_VERSION:
                return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{place} is damaged, or is not a manifest of token shards") from None
        raise ValueError(
            f"{place} has format version {fields['format_version']}, this release reads {FORMAT_VERSION}; "
            "upgrade hf-tokenizers-ext"
        )

    def conflict_with(self, job: "Manifest") -> str | None:
        """Why `job` may not continue in this manifest's folder, if it may not."""
        if self.tokenizer != job.tokenizer:
            return "from another tokenizer"
        if self.sources is None or job.sources is None:
            return "that cannot be matched with text given in Python"
        if self.sources != job.sources:
            return f"from another source ({_source_difference(self.sources, job.sources)})"
        for name, value in self.options:
            # Shards that were finished without skipping would be the same with it.
            if value != getattr(job.options, name) and (name, value) != ("skip_bad_rows", False):
                return f"with other options ({name} was {value})"
        return None


def _source_difference(old: list[SourceRecord], new: list[SourceRecord]) -> str:
    old_files, new_files = ({file for source in side for file in source.files} for side in (old, new))
    if changed := old_files ^ new_files:
        return f"{min(file.path for file in changed)} was added, removed or modified"
    return "the order or the reading options differ"
