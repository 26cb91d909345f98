"""`hftok encode`: a corpus to token shards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from .mixture_file import SourcesOption, mixture_of
from .source_options import SourceFlags, reads_sources
from .terminal import messages, printable, results

if TYPE_CHECKING:
    from ..corpus import Source
    from ..corpus.shards.manifest import Manifest, SourceCounts

TokenizerArgument = Annotated[str, typer.Argument(help="A tokenizer's folder, file or Hub id.")]
BosOption = Annotated[
    bool | None,
    typer.Option("--bos/--no-bos", help="Start each document with BOS. Default: as the template does."),
]
EosOption = Annotated[
    bool | None,
    typer.Option("--eos/--no-eos", help="End each document with EOS. Default: the template's end and EOS."),
]
LineEndsOption = Annotated[
    bool | None,
    typer.Option(
        "--keep-line-ends/--no-keep-line-ends",
        help="Keep the newline after each line or paragraph of a text file, or else read even the CRLF "
        "in a whole file as LF. Default: whole files stay as they are, and lines lose their newline.",
    ),
]
SpecialTokensOption = Annotated[bool, typer.Option(help="Treat special tokens in the text as plain text.")]
ChatTemplateOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="A Jinja template for chats, in place of the tokenizer's.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(help="Run on the Dask cluster whose scheduler has this address.")
]


@reads_sources
def encode(
    tokenizer: TokenizerArgument,
    out: Annotated[
        str, typer.Option(help="A folder or fsspec URL for the shards: new, empty or from the same job.")
    ],
    flags: SourceFlags,
    sources: SourcesOption = None,
    format: Annotated[
        Literal["npy", "parquet", "megatron", "datatrove", "llmc"],
        typer.Option(metavar="FORMAT", help="npy, parquet, or for a trainer megatron, datatrove or llmc."),
    ] = "npy",
    bos: BosOption = None,
    eos: EosOption = None,
    keep_line_ends: LineEndsOption = None,
    shuffle: Annotated[
        int | None,
        typer.Option(metavar="SEED", help="Shuffle the documents, which otherwise keep their order."),
    ] = None,
    validation: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Hold out this share of the documents, such as 0.01."),
    ] = None,
    validation_seed: Annotated[
        int, typer.Option(metavar="SEED", help="The seed that chooses the held-out documents.")
    ] = 0,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Carry this column beside the ids. Implies --trace. Repeatable."),
    ] = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Record each document's source, file and row.")
    ] = False,
    pack: Annotated[
        int | None,
        typer.Option(
            help="Cut npy or Parquet shards into rows of this many ids, dropping each shard's remainder. "
            "Chats are packed whole, and longer ones are left out."
        ),
    ] = None,
    split_special_tokens: SpecialTokensOption = True,
    chat_template: ChatTemplateOption = None,
    shard_mb: Annotated[
        float, typer.Option(min=0.001, max=1e6, help="Megabytes of input, as stored, for each shard.")
    ] = 64,
    scheduler: SchedulerOption = None,
) -> None:
    """Encode a corpus to token shards. The same command again does only what is missing.

    A text file is one document, unless --unit says otherwise. A column of messages is read as chats.
    For a trainer's format, the job ends by printing the lines for the trainer's configuration.
    """
    from ..corpus import TokenShards, encode_corpus
    from ..corpus.shards.folder import TRAIN, VALIDATION
    from ..corpus.shards.trainer_settings import trainer_settings
    from ..corpus.storage import without_credentials

    mixture = mixture_of(sources, flags)
    with progress_bar() as on_progress:
        encode_corpus(
            tokenizer,
            mixture.sources,
            out,
            format=format,
            bos=bos,
            eos=eos,
            keep_line_ends=keep_line_ends,
            shuffle=shuffle,
            validation=validation,
            validation_seed=validation_seed,
            shares=mixture.shares,
            total_tokens=mixture.tokens,
            keep=keep or ([] if trace else None),
            pack=pack,
            split_special_tokens=split_special_tokens,
            chat_template=chat_template,
            shard_bytes=round(shard_mb * 1e6),
            scheduler=scheduler,
            on_progress=on_progress,
        )
    folders = [f"{out.rstrip('/')}/{name}" for name in (TRAIN, VALIDATION)] if validation else [out]
    written = list(map(TokenShards, folders))
    for shards, folder in zip(written, folders, strict=True):
        _report(shards.manifest, without_credentials(folder))
        by_source = [source.counts for source in shards.manifest.sources or () if source.counts]
        for line in source_lines(mixture.sources, by_source) if len(by_source) > 1 else ():
            results.print(f"  {line}")
    counts = written[0].manifest.counts
    if counts and (counts.blank_rows or counts.bad_rows):
        results.print(f"skipped {counts.blank_rows:,} blank and {counts.bad_rows:,} bad rows")
    for line in trainer_settings(written[0], written[1] if validation else None):
        results.print(printable(line))


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None]]:
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def source_lines(sources: list["Source"], counts: list["SourceCounts"]) -> list[str]:
    from ..corpus.storage import without_credentials

    total, lines = sum(each.tokens for each in counts), []
    for source, own in zip(sources, counts, strict=True):
        name = " ".join(filter(None, (without_credentials(source.path), source.name, source.split)))
        share = f" ({own.tokens / total:.1%})" if total and len(counts) > 1 else ""
        figures = f"{own.documents:,} documents, {own.text_bytes:,} bytes, {own.tokens:,} tokens"
        lines.append(f"{printable(name)}: {figures}{share}")
    return lines


def _report(manifest: "Manifest", out: str) -> None:
    counts, options = manifest.counts, manifest.options
    assert counts is not None
    results.print(
        f"{printable(out)}: {counts.documents:,} documents, {counts.text_bytes / 1e6:,.1f} MB of text, "
        f"{counts.tokens:,} tokens as {options.dtype} in {len(manifest.shards):,} {options.format} shard(s)"
    )
    if counts.dropped_bytes:
        results.print(f"dropped {counts.dropped_bytes:,} byte(s) for which the vocabulary has no token")
    if options.chats:
        results.print(f"the documents are chats, and {counts.learned_tokens:,} of their tokens are learned")
    if options.chats and options.pack:
        results.print(
            f"packed into {counts.rows:,} rows of {options.pack:,}, "
            f"of which {counts.padding_tokens / counts.tokens:.1%} is padding; "
            f"left out {counts.overlong_chats:,} longer chat(s) with {counts.dropped_tokens:,} tokens"
        )
    elif options.pack:
        results.print(
            f"packed into {counts.rows:,} rows of {options.pack:,}; "
            f"dropped {counts.dropped_tokens:,} tokens at the ends of shards"
        )
