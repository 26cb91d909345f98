"""Encoding a whole corpus to token shards: plan the job, run what is missing, write the manifest."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

from ...formats.opening.door import AnyTokenizer, open_tokenizer
from ...runtime.engine.threads import spare_threads, thread_count
from ..chats.documents import ChatRecords
from ..chats.finding import chat_templates, python_has_chats, read_python_chats, sources_have_chats
from ..executor import run_tasks
from ..reading import Corpus, as_sources, read_batches
from ..reading.parts import Part
from ..reading.rows import PART_BYTES, Tally
from . import request
from .chat_encoding import ChatEncoder, chat_options, check_chat_request
from .documents import is_whole_file, list_documents
from .encoding import DocumentEncoder
from .folder import ShardFolder
from .formats import TRAINER_FORMATS
from .long_documents import Piece
from .manifest import Counts, Manifest, Options, Shard, ShardFormat, SourceRecord
from .planning import plan_shards, with_a_large_last
from .progress import JobProgress, ProgressCallback
from .task import Job, arranged, encode_part, write_shard
from .tokenizer_identity import identify
from .trainer_tokenizer import NAME_A_TOKENIZER, for_trainer, naming_the_tokenizer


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
    pack: int | None = None,
    split_special_tokens: bool = True,
    chat_template: str | os.PathLike[str] | None = None,
    shard_bytes: int = PART_BYTES,
    scheduler: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> Manifest:
    """Write the corpus to `out` as token shards. The same call again does only what is missing.

    Args:
        tokenizer: Any fast tokenizer, or a Hub id, a folder or a file.
        corpus: As for `read_batches`, but a text file is one document unless its `Source` has a `unit`.
            Text given in Python can be neither resumed nor sent to a cluster.
        format: `npy` or `parquet`, or what a trainer reads: `megatron`, `datatrove` or `llmc`.
        bos: Whether each document starts with the BOS token. By default it starts as the template does.
        eos: Whether each document ends with the EOS token. By default it ends as the template does, and
            with EOS if the template has none.
        keep_line_ends: `True` keeps the line end that closes each line or paragraph of a text file.
            `False` also reads the CRLF and CR in a whole file as LF.
        shuffle: The seed of a shuffle of the documents. By default they keep their order.
        validation: The share of documents to hold out. They go to `out/validation` and the others to
            `out/train`, whose manifest is returned. A document's text and `validation_seed` decide its side.
        pack: Cut each shard's ids into rows of this length. The remainder is dropped and counted.
            Chats are packed whole instead, and those that are longer are left out and counted.
        split_special_tokens: Encode special tokens in the text as plain text.
        chat_template: A template or its file, in place of the tokenizer's, for a column of `messages`.
        shard_bytes: How much input, as stored, makes one shard.
        scheduler: The address of a Dask scheduler. The default is this machine's threads.
        on_progress: Called from any thread with the bytes read in this run and their total, if known.
    """
    sources = as_sources(corpus)
    if sources is None and scheduler:
        raise ValueError("workers cannot read text given in Python; save it to files and name those")
    if validation and isinstance(corpus, Iterator):
        raise ValueError("validation reads the corpus twice, which an iterator does not allow; pass a list")
    tokenizer = open_tokenizer(tokenizer, "pipeline")
    request.check_request(tokenizer, format, pack, shard_bytes)
    identity = identify(tokenizer)
    root = ShardFolder(out)
    listed = [list_documents(source, outside=root.name) for source in sources or ()]
    files = [file for _, extents in listed for file in extents]
    records = None if sources is None else [SourceRecord.of(*each) for each in listed]
    is_given, chats = chat_template is not None, None
    if sources_have_chats(listed, is_given) if sources else is_given or python_has_chats(corpus):
        flags = {"--bos or --no-bos": bos, "--eos or --no-eos": eos, "--keep-line-ends": keep_line_ends}
        check_chat_request(
            format, flags | {"--no-split-special-tokens": None if split_special_tokens else True}
        )
        chats = ChatRecords(tokenizer, chat_templates(tokenizer, chat_template))
    before, after = ((), ()) if chats else request.frame(tokenizer, format, bos, eos)
    named, tokenizer_files = for_trainer(tokenizer, identity) if format in NAME_A_TOKENIZER else (None, {})
    options = Options(
        format=format,
        dtype=request.id_type(format, identity.highest_id),  # type: ignore[arg-type]
        before=before,
        after=after,
        split_special_tokens=split_special_tokens,
        keep_line_ends=keep_line_ends if any(map(is_whole_file, files)) else bool(keep_line_ends),
        shuffle=None if shuffle is None else request.checked_seed(shuffle, "--shuffle"),
        validation=request.validation_of(validation, validation_seed),
        pack=pack,
        shard_bytes=shard_bytes,
        skip_bad_rows=any(source.skip_bad_rows for source in sources or ()),
        trainer_tokenizer=named,
        chats=chat_options(tokenizer, chats) if chats else None,
    )
    encoder = (ChatEncoder if chats else DocumentEncoder)(tokenizer, options)

    with ExitStack() as stack:
        if not scheduler:  # The job has a thread on every core, so its calls of the engine borrow no more.
            stack.enter_context(spare_threads(thread_count() - 1, thread_count()))
        outputs = []  # All are claimed before any is written, so that no two disagree on what is held out.
        for folder, own_options in stack.enter_context(root.divided(options)):
            manifest = Manifest(tokenizer=identity, sources=records, options=own_options)
            parts = plan_shards(files, own_options)
            done = stack.enter_context(folder.claimed(manifest))
            outputs.append((folder, manifest, done, [part for part in parts if part.number not in done]))
        progress = JobProgress(on_progress, [part for *_, missing in outputs for part in missing])
        # The held-out side goes first, so that a share that leaves it empty is refused before the long work.
        for folder, manifest, done, missing in reversed(outputs):
            progress.begin_folder()
            job = Job(encoder, manifest.options, folder, None if scheduler else progress.advance, chats)
            made = (
                _encode_stream(job, corpus)
                if sources is None
                else _encode_parts(job, missing, scheduler, progress)
            )
            finished = _finish(
                folder, manifest, done | {shard.number: shard for shard in made}, tokenizer_files
            )
    return finished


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
            "change the share, add text, or divide text files with --unit paragraph or line"
        )
    if counts.overlong_chats == counts.documents:
        raise ValueError(f"every chat has more than the {options.pack:,} tokens of a row; raise --pack")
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
    chats = job.records
    pieces = arranged(job, 0, lambda _: read_python_chats(corpus, chats) if chats else read_batches(corpus))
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
