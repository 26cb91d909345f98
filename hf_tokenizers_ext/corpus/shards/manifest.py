"""The manifest of a folder of token shards: what was asked for, and what was written."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from ..reading.rows import Extent
from ..reading.source import Source
from ..storage import without_credentials

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
ShardFormat = Literal["npy", "parquet"]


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


class Options(Record):
    format: ShardFormat
    dtype: Literal["uint8", "uint16", "uint32", "int32"]
    eos_token_id: int | None
    pack: PositiveInt | None
    split_special_tokens: bool
    shard_bytes: PositiveInt
    skip_bad_rows: bool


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


class Manifest(Record):
    """`counts` is `None` until the job has finished. `sources` is `None` for text given in Python."""

    format_version: int = FORMAT_VERSION
    tokenizer: TokenizerIdentity
    sources: list[SourceRecord] | None
    options: Options
    counts: Counts | None = None
    shards: list[Shard] = []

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
