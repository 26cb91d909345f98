"""Encoding a whole corpus to token shards: plan the job, run what is missing, write the manifest."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

import pyarrow as pa

from ...runtime.api.tokenizer import PipelineTokenizer
from ..executor import run_tasks
from ..reading import Corpus, as_sources, read_batches
from ..reading.listing import list_extents
from ..reading.parts import Part
from ..reading.rows import PART_BYTES, Tally
from . import request
from .folder import ShardFolder
from .formats import TRAINER_FORMATS
from .manifest import Counts, Manifest, Options, Shard, ShardFormat, SourceRecord
from .planning import plan_shards, with_a_large_last
from .progress import JobProgress, ProgressCallback
from .task import Job, arranged, encode_part, write_shard
from .tokenizer_identity import identify


def encode_corpus(
    tokenizer: PipelineTokenizer,
    corpus: Corpus,
    out: str | os.PathLike[str],
    *,
    format: ShardFormat = "npy",
    bos: bool = False,
    eos: bool = False,
    keep_line_ends: bool = False,
    shuffle: int | None = None,
    validation: float | None = None,
    validation_seed: int = 0,
    pack: int | None = None,
    split_special_tokens: bool | None = None,
    shard_bytes: int = PART_BYTES,
    scheduler: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> Manifest:
    """Write the corpus to `out` as token shards. The same call again does only what is missing.

    Args:
        corpus: As for `read_batches`. Text given in Python can be neither resumed nor sent to a cluster.
        format: `npy` or `parquet`, or what a trainer reads: `megatron`, `datatrove` or `llmc`.
        bos: Start each document with the tokenizer's BOS token.
        eos: End each document with the tokenizer's EOS token.
        keep_line_ends: Keep the line end that closes each line or paragraph of a text file.
        shuffle: The seed of a shuffle of the documents. By default they keep their order.
        validation: The share of documents to hold out. They go to `out/validation` and the others to
            `out/train`, whose manifest is returned. A document's text and `validation_seed` decide its side.
        pack: Cut each shard's ids into rows of this length. The remainder is dropped and counted.
        split_special_tokens: Encode special tokens in the text as plain text. The default is the tokenizer's.
        shard_bytes: How much input, as stored, makes one shard.
        scheduler: The address of a Dask scheduler. The default is this machine's threads.
        on_progress: Called from any thread with the bytes read in this run and their total, if known.
    """
    sources = as_sources(corpus)
    if sources is None and scheduler:
        raise ValueError("workers cannot read text given in Python; save it to files and name those")
    if validation and isinstance(corpus, Iterator):
        raise ValueError("validation reads the corpus twice, which an iterator does not allow; pass a list")
    request.check_request(tokenizer, format, pack, shard_bytes)
    identity = identify(tokenizer)
    if split_special_tokens is None:
        split_special_tokens = tokenizer.split_special_tokens
    options = Options(
        format=format,
        dtype=request.id_type(format, identity.highest_id),  # type: ignore[arg-type]
        bos_token_id=request.first_token(tokenizer, format, bos),
        eos_token_id=request.last_token(tokenizer, eos),
        keep_line_ends=keep_line_ends,
        shuffle=None if shuffle is None else request.checked_seed(shuffle, "--shuffle"),
        validation=request.validation_of(validation, validation_seed),
        pack=pack,
        split_special_tokens=split_special_tokens,
        shard_bytes=shard_bytes,
        skip_bad_rows=any(source.skip_bad_rows for source in sources or ()),
        tokenizer_name=request.name_in_metadata(tokenizer) if format == "datatrove" else None,
    )
    root = ShardFolder(out)
    listed = [  # The output may lie inside a source's folder, and must not become part of it.
        [file for file in list_extents(source) if not file.path.startswith(f"{root.name}/")]
        for source in sources or ()
    ]
    files = list(chain(*listed))
    records = None if sources is None else list(map(SourceRecord.of, sources, listed))

    with ExitStack() as stack:
        outputs = []  # All are claimed before any is written, so that no two disagree on what is held out.
        for folder, own_options in stack.enter_context(root.divided(options)):
            manifest = Manifest.of(identity, records, own_options)
            parts = plan_shards(files, own_options)
            done = stack.enter_context(folder.claimed(manifest))
            outputs.append((folder, manifest, done, [part for part in parts if part.number not in done]))
        request.warn_of_surprises(tokenizer, options, files)
        progress = JobProgress(on_progress, [part for *_, missing in outputs for part in missing])
        # The held-out side goes first, so that a share that leaves it empty is refused before the long work.
        for folder, manifest, done, missing in reversed(outputs):
            progress.begin_folder()
            job = Job(tokenizer, manifest.options, folder, None if scheduler else progress.advance)
            made = (
                _encode_stream(job, corpus)
                if sources is None
                else _encode_parts(job, missing, scheduler, progress)
            )
            finished = _finish(folder, manifest, done | {shard.number: shard for shard in made})
    return finished


def _finish(folder: ShardFolder, manifest: Manifest, done: dict[int, Shard]) -> Manifest:
    shards = [done[number] for number in sorted(done)]
    counts = Counts.total(shards)
    _refuse_empty(counts, manifest.options)
    finished = manifest.model_copy(update={"counts": counts, "shards": shards})
    folder.finish(finished)
    return finished


def _refuse_empty(counts: Counts, options: Options) -> None:
    if not counts.documents:
        skipped = f"{counts.blank_rows:,} blank and {counts.bad_rows:,} bad rows"
        if not options.validation:
            raise ValueError(f"the corpus has no text: {skipped}")
        side = "to hold out" if options.validation.held_out else "to train on"
        raise ValueError(
            f"--validation {options.validation.share} leaves no document {side} ({skipped}); "
            "change the share, or add text"
        )
    if not counts.rows:
        raise ValueError(f"no shard has the {options.pack:,} tokens of one row; lower --pack")


def _encode_parts(job: Job, parts: list[Part], scheduler: str | None, progress: JobProgress) -> list[Shard]:
    sizes = {part.number: part.size for part in parts}
    shards = []
    for shard in run_tasks(encode_part, job, parts, scheduler, on_stop=progress.stop):
        progress.advance(shard.number, sizes[shard.number] or shard.counts.text_bytes)
        shards.append(shard)
    return shards


def _encode_stream(job: Job, corpus: Corpus) -> Iterator[Shard]:
    batches = arranged(job, 0, read_batches(corpus))
    if job.options.format in TRAINER_FORMATS:
        batches = with_a_large_last(batches, job.options.shard_bytes)

    def one_shard(first: pa.Array) -> Iterator[pa.Array]:
        room = job.options.shard_bytes
        for texts in chain([first], batches):
            yield texts
            room -= texts.nbytes
            if room <= 0:
                return

    for number, first in enumerate(batches):
        yield write_shard(job, number, one_shard(first), Tally())
