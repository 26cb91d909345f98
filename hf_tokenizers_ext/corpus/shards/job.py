"""Encoding a whole corpus to token shards: plan the job, run what is missing, write the manifest."""

import os
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from ...runtime.api.tokenizer import PipelineTokenizer
from ..executor import run_tasks
from ..reading import Corpus, as_sources, read_batches
from ..reading.listing import list_extents
from ..reading.parts import Part, group_into_parts
from ..reading.rows import PART_BYTES, Tally
from .folder import ShardFolder
from .manifest import Counts, Manifest, Options, Shard, ShardFormat, SourceRecord
from .progress import JobProgress, ProgressCallback
from .task import Job, encode_part, write_shard
from .tokenizer_identity import identify
from .writers import WRITERS

MAX_SHARDS = 1_000_000  # Six digits, so that the names sort in document order.
MAX_PACK = 1 << 26


def encode_corpus(
    tokenizer: PipelineTokenizer,
    corpus: Corpus,
    out: str | os.PathLike[str],
    *,
    format: ShardFormat = "npy",
    eos: bool = False,
    pack: int | None = None,
    split_special_tokens: bool | None = None,
    shard_bytes: int = PART_BYTES,
    scheduler: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> Manifest:
    """Write the corpus to `out` as token shards, in document order. The same call again does what is missing.

    Args:
        corpus: As for `read_batches`. Text given in Python can be neither resumed nor sent to a cluster.
        eos: End each document with the tokenizer's EOS token.
        pack: Cut each shard's ids into rows of this length. The remainder is dropped and counted.
        split_special_tokens: Encode special tokens in the text as plain text. The default is the tokenizer's.
        shard_bytes: How much input, as stored, makes one shard.
        scheduler: The address of a Dask scheduler. The default is this machine's threads.
        on_progress: Called from any thread with the bytes read in this run and their total, if known.
    """
    sources = as_sources(corpus)
    if sources is None and scheduler:
        raise ValueError("workers cannot read text given in Python; save it to files and name those")
    _check_request(tokenizer, format, eos, pack, shard_bytes)
    identity = identify(tokenizer)
    if split_special_tokens is None:
        split_special_tokens = tokenizer.split_special_tokens
    options = Options(
        format=format,
        dtype=np.min_scalar_type(identity.highest_id).name if format == "npy" else "int32",  # type: ignore[arg-type]
        eos_token_id=tokenizer.eos_token_id if eos else None,
        pack=pack,
        split_special_tokens=split_special_tokens,
        shard_bytes=shard_bytes,
        skip_bad_rows=any(source.skip_bad_rows for source in sources or ()),
    )
    folder = ShardFolder(out)
    files = [  # The output may lie inside a source's folder, and must not become part of it.
        [file for file in list_extents(source) if not file.path.startswith(f"{folder.name}/")]
        for source in sources or ()
    ]
    if sum(file.size for file in chain(*files)) > MAX_SHARDS // 2 * shard_bytes:
        raise ValueError(f"this could make more than {MAX_SHARDS:,} shards; raise --shard-mb")
    parts = group_into_parts(chain(*files), shard_bytes)
    records = None if sources is None else list(map(SourceRecord.of, sources, files))
    manifest = Manifest(tokenizer=identity, sources=records, options=options)

    with folder.claimed(manifest) as done:
        missing = [part for part in parts if part.number not in done]
        progress = JobProgress(on_progress, missing)
        job = Job(tokenizer, options, folder, None if scheduler else progress.advance)
        made = (
            _encode_stream(job, corpus)
            if sources is None
            else _encode_parts(job, missing, scheduler, progress)
        )
        done |= {shard.number: shard for shard in made}
        shards = [done[number] for number in sorted(done)]
        counts = Counts.total(shards)
        _refuse_empty(counts, pack)
        manifest = manifest.model_copy(update={"counts": counts, "shards": shards})
        folder.finish(manifest)
    return manifest


def _check_request(
    tokenizer: PipelineTokenizer, format: str, eos: bool, pack: int | None, shard_bytes: int
) -> None:
    if not hasattr(tokenizer, "with_model"):
        raise ValueError(
            f"{type(tokenizer).__name__} is not one of our classes; open it with hf_tokenizers_ext.load"
        )
    if tokenizer.model.is_random:
        raise ValueError("the tokenizer samples its segmentation, so shards would not repeat; turn that off")
    if format not in WRITERS:
        raise ValueError(f"the format is npy or parquet, not {format!r}")
    if eos and tokenizer.eos_token_id is None:
        raise ValueError("the tokenizer has no EOS token to end documents with; set one, or leave out --eos")
    if pack is not None and not 0 < pack <= MAX_PACK:
        raise ValueError(f"a packed row has 1 to {MAX_PACK:,} tokens, not {pack}")
    if shard_bytes < 1:
        raise ValueError(f"the shard size must be positive, not {shard_bytes}")


def _refuse_empty(counts: Counts, pack: int | None) -> None:
    if not counts.documents:
        raise ValueError(
            f"the corpus has no text: {counts.blank_rows:,} blank and {counts.bad_rows:,} bad rows"
        )
    if not counts.rows:
        raise ValueError(f"no shard has the {pack:,} tokens of one row; lower --pack")


def _encode_parts(job: Job, parts: list[Part], scheduler: str | None, progress: JobProgress) -> list[Shard]:
    sizes = {part.number: part.size for part in parts}
    shards = []
    for shard in run_tasks(encode_part, job, parts, scheduler, on_stop=progress.stop):
        progress.advance(shard.number, sizes[shard.number] or shard.counts.text_bytes)
        shards.append(shard)
    return shards


def _encode_stream(job: Job, corpus: Corpus) -> Iterator[Shard]:
    batches = read_batches(corpus)

    def one_shard(first: pa.Array) -> Iterator[pa.Array]:
        room = job.options.shard_bytes
        for texts in chain([first], batches):
            yield texts
            room -= texts.nbytes
            if room <= 0:
                return

    for number, first in enumerate(batches):
        yield write_shard(job, number, one_shard(first), Tally())
