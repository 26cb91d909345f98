"""Counting the documents, bytes and tokens of each source, as a job would write them."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from ...formats.opening.door import AnyTokenizer
from ...runtime.engine.threads import spare_threads, thread_count
from ..executor import run_tasks
from ..reading import Corpus, as_sources
from ..reading.parts import Part
from ..reading.rows import Tally
from .long_documents import in_pieces
from .manifest import Counts, Options, Shard, SourceCounts
from .planning import plan_shards
from .preparing import Prepared, prepare
from .progress import JobProgress, ProgressCallback
from .task import Work, by_source, documents_in, on_its_side


def count_corpus(
    tokenizer: AnyTokenizer,
    corpus: Corpus,
    *,
    bos: bool | None = None,
    eos: bool | None = None,
    keep_line_ends: bool | None = None,
    split_special_tokens: bool = True,
    chat_template: str | Path | None = None,
    scheduler: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> list[SourceCounts]:
    """Return the `documents`, `text_bytes` and `tokens` of each source, and write nothing.

    The arguments mean what they do for `encode_corpus`, and the counts are those that it would record: with
    the weights applied, and with the tokens around each document. Text given in Python raises a `ValueError`;
    count that with the tokenizer's `count_tokens`.
    """
    if as_sources(corpus) is None:
        raise ValueError("count_corpus reads sources; for text given in Python, use `count_tokens`")
    prepared = prepare(
        tokenizer,
        corpus,
        format=None,
        bos=bos,
        eos=eos,
        keep_line_ends=keep_line_ends,
        split_special_tokens=split_special_tokens,
        chat_template=chat_template,
    )
    with spare_threads(0 if scheduler else thread_count() - 1, thread_count()):
        return count_sources(prepared, prepared.options, scheduler, on_progress)


def count_sources(
    prepared: Prepared, options: Options, scheduler: str | None, on_progress: ProgressCallback | None
) -> list[SourceCounts]:
    """What each source would give to a folder with these options."""
    options = options.model_copy(update={"shuffle": None})
    parts = plan_shards(prepared.files, options)
    progress = JobProgress(on_progress, [part.size for part in parts])
    work = Work(prepared.encoder, options, None if scheduler else progress.advance, prepared.chats)
    counted = []
    for shard in run_tasks(_count_part, work, parts, scheduler, on_stop=progress.stop):
        progress.advance(shard.number, parts[shard.number].size or shard.counts.text_bytes)
        counted.append(shard)
    return SourceCounts.totals(counted, len(prepared.listed))


def _count_part(work: Work, part: Part) -> Shard:
    tally, sources = Tally(), dict[int, Counter[str]]()
    with TemporaryDirectory() as scratch:  # Only a document that is too long to hold goes there.
        batches = on_its_side(documents_in(work, part, tally, Path(scratch)), work.options, Path(scratch))
        for encoded in work.encoder.encode_all(in_pieces(batches, work.encoder.last_cut)):
            encoded.add_to(sources)
            work.report(part.number, tally.stored_bytes or tally.text_bytes)
    return Shard(
        number=part.number, counts=Counts(text_bytes=tally.text_bytes), sources=by_source(sources), files=[]
    )
