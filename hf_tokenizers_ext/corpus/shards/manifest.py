"""The manifest of a folder of token shards: what was asked for, and what was written."""

import hashlib
import io
import json
from collections import Counter
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from ..reading.rows import Extent
from ..reading.source import Source
from ..storage import without_credentials

FORMAT_VERSION = 4
MANIFEST_FILE = "manifest.json"
ShardFormat = Literal["npy", "parquet", "megatron", "datatrove", "llmc"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def as_file(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


class TokenizerIdentity(Record):
    kind: str
    highest_id: NonNegativeInt
    sha256: str


class SourceFile(Record):
    """Shards get published, so a file's folder is known only by `path_sha256`, the digest of its whole path.

    `name` is for people. It is a file's last name or a Hub id, and `None` for a folder read as a data set.
    """

    name: str | None
    path_sha256: str
    size: int
    version: str

    @classmethod
    def of(cls, extent: Extent) -> "SourceFile":
        path, size, version = extent.state
        # A file name need not be UTF-8, but JSON must.
        path = without_credentials(path).encode(errors="backslashreplace").decode()
        file = cls.at(path, size, version)
        if not extent.data_set:
            return file
        return file.model_copy(update={"name": None if PureWindowsPath(path).root else path})

    @classmethod
    def at(cls, path: str, size: int, version: str) -> "SourceFile":
        digest = hashlib.sha256(path.encode()).hexdigest()
        return cls(name=PureWindowsPath(path).name, path_sha256=digest, size=size, version=version)

    @property
    def state(self) -> tuple[str, int, str]:
        return self.path_sha256, self.size, self.version


class SourceCounts(Record):
    """What one source gave, with its weight applied, before any packing."""

    documents: NonNegativeInt = 0
    text_bytes: NonNegativeInt = 0
    tokens: NonNegativeInt = 0

    @classmethod
    def totals(cls, shards: list["Shard"], sources: int) -> list["SourceCounts"]:
        totals: list[Counter[str]] = [Counter() for _ in range(sources)]
        for shard in shards:
            for source, counts in shard.sources.items():
                totals[source].update(dict(counts))
        return [cls(**total) for total in totals]


class SourceRecord(Record):
    """`counts` is `None` until the job has finished, or if an earlier release wrote some of its shards."""

    settings: dict[str, Any]
    files: list[SourceFile]
    counts: SourceCounts | None = None

    @classmethod
    def of(cls, source: Source, extents: list[Extent]) -> "SourceRecord":
        files = dict.fromkeys(map(SourceFile.of, extents))  # The shards of a data set share one entry.
        # `path` and `exclude` can name folders, and the files show all that they do.
        settings = source.model_dump(exclude={"path", "exclude", "skip_bad_rows"})
        return cls(settings=settings, files=list(files))


class Validation(Record):
    """How the documents were divided, and whether this folder has the held-out ones."""

    share: float = Field(gt=0, lt=1)
    seed: NonNegativeInt
    held_out: bool


class TrainerTokenizer(Record):
    """What a trainer gives `AutoTokenizer`: a Hub id, or `./` and the name of a folder among the shards."""

    name: str
    needs_code: bool

    @property
    def is_among_the_shards(self) -> bool:
        return self.name.startswith("./")


class ChatOptions(Record):
    """What decides the rows of chats, beside the tokenizer.

    `moment` is the local time at which the job began. It is recorded if the template reads the clock.
    """

    template_sha256: str
    padding_id: NonNegativeInt
    moment: datetime | None = None


class Budget(Record):
    """The tokens to train on, and the proportions in which the sources give them."""

    tokens: PositiveInt
    shares: tuple[PositiveFloat, ...]


class Options(Record):
    """`before` and `after` are the ids around each document.

    `keep_line_ends` is `None` if whole text files keep their line ends, while lines and paragraphs do not.
    `dealt` says that the shuffle takes two passes. `keep` is `None` unless the documents are traced.
    """

    format: ShardFormat
    dtype: Literal["uint8", "uint16", "uint32", "int32"]
    before: tuple[int, ...]
    after: tuple[int, ...]
    split_special_tokens: bool
    keep_line_ends: bool | None
    shuffle: NonNegativeInt | None
    validation: Validation | None
    pack: PositiveInt | None
    shard_bytes: PositiveInt
    skip_bad_rows: bool
    trainer_tokenizer: TrainerTokenizer | None
    chats: ChatOptions | None = None
    dealt: bool = False
    budget: Budget | None = None
    keep: tuple[str, ...] | None = None


class Counts(Record):
    """`rows` are documents, unless they were packed. `dropped_tokens` did not fill a shard's last row.

    `dropped_bytes` of the text had no token in the vocabulary.

    Of chats, `learned_tokens` have a label. Packing them adds `padding_tokens`, which count among the
    `tokens`, and leaves out the `overlong_chats`, whose tokens are the dropped ones.
    """

    documents: NonNegativeInt = 0
    text_bytes: NonNegativeInt = 0
    rows: NonNegativeInt = 0
    tokens: NonNegativeInt = 0
    dropped_tokens: NonNegativeInt = 0
    dropped_bytes: NonNegativeInt = 0
    blank_rows: NonNegativeInt = 0
    bad_rows: NonNegativeInt = 0
    learned_tokens: NonNegativeInt = 0
    padding_tokens: NonNegativeInt = 0
    overlong_chats: NonNegativeInt = 0

    @classmethod
    def total(cls, shards: list["Shard"]) -> "Counts":
        return cls(
            **{name: sum(getattr(shard.counts, name) for shard in shards) for name in cls.model_fields}
        )


class ShardFile(Record):
    name: str = Field(pattern=r"^shard-\d+\.[a-z.]+$")
    size: NonNegativeInt
    sha256: str

    @classmethod
    def of(cls, name: str, file: io.BufferedIOBase) -> "ShardFile":
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(name=name, size=file.seek(0, io.SEEK_END), sha256=digest)


class Shard(Record):
    number: NonNegativeInt
    counts: Counts
    sources: dict[NonNegativeInt, SourceCounts] = {}
    files: list[ShardFile]

    @property
    def stem(self) -> str:
        return shard_stem(self.number)


class Pile(NamedTuple):
    """A stretch of a file of dealt documents. The text of a long document follows its pile."""

    start: int
    size: int
    text_bytes: int


class DealtPart(Record):
    """The receipt for one part of the input in the first pass of a shuffle."""

    number: NonNegativeInt
    source: NonNegativeInt
    size: NonNegativeInt
    loads: list[list[Pile]]
    blank_rows: NonNegativeInt
    bad_rows: NonNegativeInt


def shard_stem(number: int) -> str:
    return f"shard-{number:06}"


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
                return cls.model_validate(_upgraded(fields))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ValueError(f"{place} is damaged, or is not a manifest of token shards") from None
        raise ValueError(
            f"{place} has format version {fields['format_version']}, this release reads {FORMAT_VERSION}; "
            "upgrade hf-tokenizers-ext"
        )


def _upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    """A manifest of any known version, as the current version would have it."""
    if fields["format_version"] < 3:
        fields = _as_version_3(fields)
    if fields["format_version"] < 4 and (chats := fields["options"].get("chats")):
        day = chats.pop("day", None)
        chats["moment"] = day and f"{day}T00:00"
    return fields | {"format_version": FORMAT_VERSION}


def _as_version_3(fields: dict[str, Any]) -> dict[str, Any]:
    options = {"keep_line_ends": False, "shuffle": None, "validation": None} | fields["options"]
    for edge, role in ("before", "bos_token_id"), ("after", "eos_token_id"):
        options[edge] = [] if (token := options.pop(role, None)) is None else [token]
    name = options.pop("tokenizer_name", None)
    options["trainer_tokenizer"] = name and {"name": name, "needs_code": False}
    sources = fields["sources"] and [
        source | {"files": [SourceFile.at(**file) for file in source["files"]]}
        for source in fields["sources"]
    ]
    return fields | {"format_version": 3, "sources": sources, "options": options}
