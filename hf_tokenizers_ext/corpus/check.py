"""What a corpus holds and what is wrong with it, file by file, in one pass."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .reading import Corpus, as_sources, read_counted, read_extent
from .reading.listing import list_extents
from .reading.rows import Batch, Tally, byte_lengths
from .reading.sampling import Sampler
from .reading.source import Source
from .reading.weights import weighted
from .writing_systems import WORD, count_characters, script_shares

SAMPLE_BYTES = 8_000_000
FILE_SAMPLE_BYTES = 100_000
SMALL_CORPUS_BYTES = 1_000_000
MANY_DUPLICATES = 0.2
EXACT_DISTINCT_ROWS = 1 << 21


@dataclass(frozen=True)
class FileReport:
    """The figures of one file, or of one shard of a data set.

    After an `error`, they cover what was read before it. `scripts` come from a sample of 100 kB.
    """

    path: str
    size: int = 0
    rows: int = 0
    text_bytes: int = 0
    blank_rows: int = 0
    bad_rows: int = 0
    duplicates: int = 0
    longest_row_bytes: int = 0
    scripts: dict[str, float] = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True)
class CorpusReport:
    """`duplicates` includes those across files. `scripts` and the distinct counts describe `sample`."""

    files: list[FileReport]
    rows: int
    text_bytes: int
    duplicates: int
    sample: Batch = field(repr=False, compare=False)
    sample_bytes: int
    has_word_counts: bool
    scripts: dict[str, float]
    distinct_characters: int
    distinct_words: int
    warnings: list[str]


def check_corpus(corpus: Corpus, *, sample_bytes: int = SAMPLE_BYTES, seed: int = 0) -> CorpusReport:
    """Read a whole corpus once, in bounded memory, and report what it holds.

    `corpus` is anything that `read_batches` takes. `seed` chooses a random sample of at most `sample_bytes`.
    Give the report to `training.recommend` for a split pattern and vocabulary sizes. It has:

    - `files`: for each file its `path`, `size`, `rows`, `text_bytes`, `blank_rows`, `bad_rows`,
      `duplicates`, `longest_row_bytes` and `scripts`. A missing or unreadable file raises nothing, but has
      an `error`.
    - `rows`, `text_bytes` and `duplicates` of all the files together. Past two million distinct rows, the
      duplicates are estimated.
    - `scripts` (each script's share of the letters), `distinct_characters` and `distinct_words` of
      the sample.
    - `warnings` of less than 1 MB of text, more than 20% duplicates, files without text, and replacement
      characters.
    """
    if sample_bytes < 1:
        raise ValueError(f"the sample size must be positive, not {sample_bytes}")
    survey = _Survey(sample_bytes, seed)
    sources = as_sources(corpus)
    if sources is None:
        tally = Tally()
        files = [survey.read("texts", 0, read_counted(corpus, tally=tally), tally)]
    else:
        files = [report for source in sources for report in _check_source(source, survey)]

    sample = survey.sampler.result()
    texts = sample.texts.to_pylist()
    characters = count_characters(texts)
    rows, text_bytes = sum(file.rows for file in files), sum(file.text_bytes for file in files)
    duplicates = survey.rows.duplicates()
    return CorpusReport(
        files=files,
        rows=rows,
        text_bytes=text_bytes,
        duplicates=duplicates,
        sample=sample,
        sample_bytes=int(byte_lengths(sample.texts).sum()),
        has_word_counts=survey.has_word_counts,
        scripts=script_shares(characters),
        distinct_characters=len(characters),
        distinct_words=len({word for text in texts for word in WORD.findall(text)}),
        warnings=list(_warnings(files, survey.counted_bytes, duplicates / max(rows, 1), characters)),
    )


def _check_source(source: Source, survey: "_Survey") -> Iterator[FileReport]:
    try:
        extents = list_extents(source)
    except (ValueError, OSError) as error:
        yield FileReport(source.path, error=str(error))
        return
    for extent in extents:
        tally = Tally()
        shard = f" ({source.split or 'train'}, shard {extent.start})" if extent.format == "dataset" else ""
        yield survey.read(extent.path + shard, extent.size, read_extent(extent, tally), tally, source.weight)


def _warnings(
    files: list[FileReport], counted_bytes: float, duplicate_share: float, characters: Counter[str]
) -> Iterator[str]:
    if empty := [file.path for file in files if not file.rows and not file.error]:
        yield f"{len(empty):,} file(s) hold no text, such as {empty[0]}"
    if 0 < counted_bytes < SMALL_CORPUS_BYTES:
        yield (
            f"the corpus is small ({counted_bytes:,.0f} bytes): it will fill only a small vocabulary, "
            "which will fit other text poorly"
        )
    if duplicate_share > MANY_DUPLICATES:
        yield f"{duplicate_share:.0%} of the rows repeat an earlier one, which skews the vocabulary"
    if damaged := characters["\ufffd"]:
        yield f"the sample has {damaged:,} replacement character(s) (U+FFFD): some text was decoded wrongly"


class _Survey:
    """Gathers the sample and the duplicates of the whole corpus while it reports on each file."""

    def __init__(self, sample_bytes: int, seed: int) -> None:
        self.sampler = Sampler(sample_bytes, seed)
        self.rows = _RowCounter()
        self.counted_bytes = 0.0
        self.has_word_counts = False
        self._seed = seed
        self._chance = np.random.default_rng([seed, 1])  # The weights draw apart from the sampler.

    def read(
        self, path: str, size: int, batches: Iterable[Batch], tally: Tally, weight: float = 1
    ) -> FileReport:
        sampler, rows = Sampler(FILE_SAMPLE_BYTES, self._seed), _RowCounter()
        longest, failure = 0, None
        try:
            for batch in batches:
                lengths, hashes = byte_lengths(batch.texts), _hashes(batch.texts)
                longest = max(longest, int(lengths.max()))
                self.counted_bytes += np.sum(lengths * (1.0 if batch.counts is None else batch.counts * 1.0))
                self.has_word_counts |= batch.counts is not None
                rows.add(hashes)
                self.rows.add(hashes)
                sampler.add(batch)
                self.sampler.add(weighted(batch, weight, self._chance))
        except (ValueError, OSError) as error:
            failure = str(error)
        return FileReport(
            path=path,
            size=size,
            rows=tally.rows,
            text_bytes=tally.text_bytes,
            blank_rows=tally.blank_rows,
            bad_rows=tally.bad_rows,
            duplicates=rows.duplicates(),
            longest_row_bytes=longest,
            scripts=script_shares(count_characters(sampler.result().texts.to_pylist())),
            error=failure,
        )


def _hashes(texts: pa.Array) -> np.ndarray:
    rows = texts.view(pa.large_binary()).to_pylist()
    return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows), "<u8")


class _RowCounter:
    """Counts repeated rows by their hashes: exactly at first, then from the hashes below a falling bound."""

    def __init__(self) -> None:
        self._rows = 0
        self._halvings = 0
        self._hashes: list[np.ndarray] = [np.empty(0, np.uint64)]
        self._held = 0

    def add(self, hashes: np.ndarray) -> None:
        self._rows += len(hashes)
        self._hashes.append(self._below_bound(hashes))
        self._held += len(self._hashes[-1])
        if self._held > 2 * EXACT_DISTINCT_ROWS:
            self._compact()

    def duplicates(self) -> int:
        self._compact()
        return max(0, self._rows - (self._held << self._halvings))

    def _below_bound(self, hashes: np.ndarray) -> np.ndarray:
        return hashes[hashes <= np.uint64((2**64 - 1) >> self._halvings)]

    def _compact(self) -> None:
        distinct = pc.unique(np.concatenate(self._hashes)).to_numpy()
        while len(distinct) > EXACT_DISTINCT_ROWS:
            self._halvings += 1
            distinct = self._below_bound(distinct)
        self._hashes, self._held = [distinct], len(distinct)
