"""Encoding a whole corpus to token shards: plan the job, run what is missing, write the manifest."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TypeVar

from ...formats.opening.door import AnyTokenizer
from ...runtime.engine.threads import spare_threads, thread_count
from ..chats.finding import read_python_chats
from ..executor import run_tasks
from ..reading import Corpus, as_sources, read_batches
from ..reading.parts import Part
from ..reading.rows import PART_BYTES, Extent, Tally
from . import dealing, request
from .budgets import budget_of, weights_for
from .counting import count_sources
from .folder import ShardFolder
from .formats import TRAINER_FORMATS
from .long_documents import Documents, Piece, ShortDocuments
from .manifest import Counts, Manifest, Options, Shard, ShardFormat, SourceCounts, SourceRecord
from .origins import checked_names, of_source
from .planning import needs_dealing, plan_shards, shard_count, with_a_large_last
from .preparing import Prepared, prepare
from .progress import JobProgress, ProgressCallback
from .task import Job, arranged, encode_part, on_its_side, write_shard
from .tracing import kept_schema, with_lines_numbered
from .trainer_tokenizer import NAME_A_TOKENIZER, for_trainer, naming_the_tokenizer

Task = TypeVar("Task", Part, dealing.Hand)


def encode_corpus(
    tokenizer: AnyTokenizer,
    corpus: Corpus,
    out: str | os.PathLike[str],
    *,
    format: ShardFormat = "npy",
    bos: bool | None = None,
    eos: bool | None = None,
    keep_line_ends: bool | None = None,
    shuffle: int | None = None,
    validation: float | None = None,
    validation_seed: int = 0,
    shares: Sequence[float] | None = None,
    total_tokens: int | None = None,
    keep: str | Sequence[str] | None = None,
    pack: int | None = None,
    split_special_tokens: bool = True,
    chat_template: str | os.PathLike[str] | None = None,
    shard_bytes: int = PART_BYTES,
    scheduler: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> Manifest:
    """Write a corpus to `out` as token shards, and return the manifest. A rerun does only what is missing.

    `tokenizer` is any fast tokenizer, or a Hub id, a folder or a file. One with dropout or sampling is
    refused, because its shards would not repeat. `corpus` is anything that `read_batches` takes, but a text
    file is one document unless its `Source` has a `unit`. It may also hold chats: sources with a column of
    `messages`, a `Dataset` of them, or a list of chats. Text given in Python cannot be resumed, traced or
    sent to a cluster. `out` is a folder or an fsspec URL. Unless it is new, empty or from the same job, a
    `FileExistsError` is raised and the folder is left as it is.

    - `format`: `npy` or `parquet`, or what a trainer reads: `megatron`, `datatrove` or `llmc`.
    - `bos`, `eos`: `True` puts exactly that token before, or after, each document, and `False` puts none.
      By default a document gets the tokens of the tokenizer's template, and ends with EOS once. `llmc`
      has its delimiter before each document: BOS, or else EOS.
    - `keep_line_ends`: `True` keeps the newline after each line or paragraph of a text file. `False` reads
      even the CRLF and CR in a whole file as LF.
    - `shuffle`: the seed of a shuffle of the documents. By default they keep their order.
    - `validation`: the share of documents to hold out. They go to `out/validation` and the others to
      `out/train`, whose manifest is returned. A document's text, without the white space at its ends, and
      `validation_seed` decide its side. The corpus is read once for each side, so it cannot be an iterator.
    - `shares`: the proportions in which the sources give `total_tokens`. The job counts each source's tokens
      first, and gives it the weight that meets its share. Held-out documents come on top.
    - `keep`: columns to carry beside the ids, for `TokenShards.origin`. With any list, even an empty one,
      each document's source, file and row are recorded. Packed rows cannot be traced.
    - `pack`: cut the ids of each `npy` or Parquet shard into rows of this length. The remainder is dropped
      and counted. Chats are packed whole instead, and longer chats are left out and counted.
    - `split_special_tokens`: encode special tokens in the text as plain text.
    - `chat_template`: a template or its file, in place of the tokenizer's. It makes every source a source of
      chats. Chats need `format="parquet"`, and refuse `bos`, `eos`, `keep_line_ends` and
      `split_special_tokens=False`, because their template decides every token.
    - `shard_bytes`: how much input, as stored, makes one shard.
    - `scheduler`: the address of a Dask scheduler. By default the job runs on this machine's threads.
    - `on_progress`: called from any thread with the bytes read in this run, and their total or `None`.

    The manifest has what `manifest.json` has, such as `counts.documents` and `counts.tokens`.
    """
    sources = as_sources(corpus)
    if sources is None and scheduler:
        raise ValueError("workers cannot read text given in Python; save it to files and name those")
    if validation and isinstance(corpus, Iterator):
        raise ValueError("validation reads the corpus twice, which an iterator does not allow; pass a list")
    if sources is None and keep is not None:
        raise ValueError("text given in Python cannot be traced; save it to files and name those")
    root = ShardFolder(out)
    prepared = prepare(
        tokenizer,
        corpus,
        format=format,
        bos=bos,
        eos=eos,
        keep_line_ends=keep_line_ends,
        split_special_tokens=split_special_tokens,
        chat_template=chat_template,
        pack=pack,
        shard_bytes=shard_bytes,
        out=root,
    )
    named, tokenizer_files = (
        for_trainer(prepared.tokenizer, prepared.identity) if format in NAME_A_TOKENIZER else (None, {})
    )
    options = prepared.options.model_copy(
        update={
            "shuffle": None if shuffle is None else request.checked_seed(shuffle, "--shuffle"),
            "validation": request.validation_of(validation, validation_seed),
            "budget": budget_of(shares, total_tokens, prepared.sources),
            "keep": None if keep is None else checked_names(keep, bool(pack)),
            "trainer_tokenizer": named,
        }
    )
    first_files = [files[0] for _, files in prepared.listed if files]
    kept = None if options.keep is None else kept_schema(options.keep, first_files, prepared.chats)

    with ExitStack() as stack:
        if not scheduler:  # The job has a thread on every core, so its calls of the engine borrow no more.
            stack.enter_context(spare_threads(thread_count() - 1, thread_count()))
        sides = stack.enter_context(root.divided(options))
        if options.budget:
            stored = sides[0][0].read_manifest()
            prepared = prepared.with_weights(_weights(prepared, options, stored, scheduler, on_progress))
        files = prepared.files
        records = None if sources is None else [SourceRecord.of(*each) for each in prepared.listed]
        wants_dealing = needs_dealing(files, options)
        outputs = []  # Both folders are claimed before either is written, so they agree on what is held out.
        for folder, own_options in sides:
            # A folder that has been begun keeps its way of shuffling, whichever release chose that.
            stored = folder.read_manifest() if shuffle is not None else None
            is_dealt = stored.options.dealt if stored else wants_dealing
            own_options = own_options.model_copy(update={"dealt": is_dealt})
            manifest = Manifest(tokenizer=prepared.identity, sources=records, options=own_options)
            parts = (dealing.plan_dealt_parts if is_dealt else plan_shards)(files, own_options)
            outputs.append((folder, manifest, stack.enter_context(folder.claimed(manifest)), parts))
        sizes = [_sizes_to_read(parts, manifest.options, done) for _, manifest, done, parts in outputs]
        progress = JobProgress(on_progress, [*chain(*sizes)])
        on_read = None if scheduler else progress.advance
        # The held-out side goes first, so that a share that leaves it empty is refused before the long work.
        for (folder, manifest, done, parts), to_read in zip(outputs[::-1], sizes[::-1], strict=True):
            progress.begin_pass()
            job = Job(prepared.encoder, manifest.options, on_read, prepared.chats, kept, folder=folder)
            if sources is None:
                made = list(_encode_stream(job, corpus))
            else:
                made = _encode_missing(job, parts, done, scheduler, progress) if to_read else []
            finished = _finish(
                folder, manifest, done | {shard.number: shard for shard in made}, tokenizer_files
            )
    return finished


def _weights(
    prepared: Prepared,
    options: Options,
    stored: Manifest | None,
    scheduler: str | None,
    on_progress: ProgressCallback | None,
) -> list[float]:
    """The weights that meet the budget. A job that has begun reads them from its manifest."""
    budget = options.budget
    assert budget is not None
    if stored:
        if stored.sources and stored.options.budget == budget:
            return [source.settings["weight"] for source in stored.sources]
        return [1] * len(prepared.listed)  # The folder will be refused.
    counts = count_sources(prepared, options, scheduler, on_progress)
    return weights_for(budget, prepared.sources, counts)


def _extents(parts: list[Part]) -> list[Extent]:
    return [extent for part in parts for extent in part.extents]


def _sizes_to_read(parts: list[Part], options: Options, done: dict[int, Shard]) -> list[int]:
    """How many bytes of input each unfinished task will read."""
    sizes = [part.size for part in parts]
    if not options.dealt:
        return [size for number, size in enumerate(sizes) if number not in done]
    shards = shard_count(_extents(parts), options)
    return sizes + [sum(sizes) // shards] * (shards - len(done)) if len(done) < shards else []


def _finish(
    folder: ShardFolder, manifest: Manifest, done: dict[int, Shard], tokenizer_files: dict[str, bytes]
) -> Manifest:
    shards = [done[number] for number in sorted(done)]
    counts = Counts.total(shards)
    _refuse_empty(counts, manifest.options)
    for name, content in tokenizer_files.items():
        folder.update(name, content)
    if manifest.options.format == "datatrove":
        shards = [naming_the_tokenizer(shard, manifest.options, folder) for shard in shards]
    sources = manifest.sources
    if sources and all(shard.sources or not shard.counts.documents for shard in shards):
        totals = SourceCounts.totals(shards, len(sources))
        sources = [each.model_copy(update={"counts": own}) for each, own in zip(sources, totals, strict=True)]
    finished = manifest.model_copy(update={"counts": counts, "sources": sources, "shards": shards})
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
            "change the share, add text, or divide text files with --unit paragraph or line"
        )
    if counts.overlong_chats == counts.documents:
        raise ValueError(f"every chat has more than the {options.pack:,} tokens of a row; raise --pack")
    if not counts.rows:
        raise ValueError(f"no shard has the {options.pack:,} tokens of one row; lower --pack")


def _encode_missing(
    job: Job, parts: list[Part], done: dict[int, Shard], scheduler: str | None, progress: JobProgress
) -> list[Shard]:
    def encode(function: Callable[[Job, Task], Shard], tasks: list[Task]) -> list[Shard]:
        shards, missing = [], [task for task in tasks if task.number not in done]
        for shard in run_tasks(function, job, missing, scheduler, on_stop=progress.stop):
            progress.advance(shard.number, tasks[shard.number].size or shard.counts.text_bytes)
            shards.append(shard)
        return shards

    if job.kept is not None:
        parts = with_lines_numbered(parts, scheduler)
    if not job.options.dealt:
        return encode(encode_part, parts)
    dealt = job.folder.dealt_parts()
    for number in dealt:
        progress.advance(number, parts[number].size)
    deals = [deal for deal in dealing.plan_deals(parts, job.options) if deal.part.number not in dealt]
    for part in run_tasks(dealing.deal_part, job, deals, scheduler, on_stop=progress.stop):
        progress.advance(part.number, parts[part.number].size)
        dealt[part.number] = part
    progress.begin_pass()
    shards, size = shard_count(_extents(parts), job.options), sum(part.size for part in parts)
    return encode(dealing.encode_hand, dealing.hands_of([dealt[part.number] for part in parts], shards, size))


def _encode_stream(job: Job, corpus: Corpus) -> Iterator[Shard]:
    def read(scratch: Path) -> Iterator[Documents]:
        batches = read_python_chats(corpus, job.records) if job.records else read_batches(corpus)
        documents = (ShortDocuments(texts, of_source(0, len(texts))) for texts in batches)
        return on_its_side(documents, job.options, scratch)

    pieces = arranged(job, 0, read)
    if job.options.format in TRAINER_FORMATS:
        groups = with_a_large_last(pieces, job.options.shard_bytes)
    else:
        groups = ([piece] for piece in pieces)

    def one_shard(first: list[Piece]) -> Iterator[Piece]:
        room = job.options.shard_bytes
        for group in chain([first], groups):
            yield from group
            room -= sum(piece.texts.nbytes for piece in group)
            if room <= 0 and group[-1].closes:
                return

    for number, first in enumerate(groups):
        yield write_shard(job, number, one_shard(first), Tally())
