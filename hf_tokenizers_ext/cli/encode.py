"""`hftok encode`: a corpus to token shards."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from .source_options import SourceFlags, reads_sources
from .terminal import messages, printable, results

if TYPE_CHECKING:
    from ..corpus.shards.manifest import Manifest


@reads_sources
def encode(
    tokenizer: Annotated[str, typer.Argument(help="A tokenizer's folder, file or Hub id.")],
    out: Annotated[str, typer.Option(help="The folder or fsspec URL for the shards.")],
    flags: SourceFlags,
    format: Annotated[
        Literal["npy", "parquet", "megatron", "datatrove", "llmc"],
        typer.Option(metavar="FORMAT", help="npy, parquet, or for a trainer megatron, datatrove or llmc."),
    ] = "npy",
    bos: Annotated[
        bool | None,
        typer.Option("--bos/--no-bos", help="Start each document with BOS. Default: as the template does."),
    ] = None,
    eos: Annotated[
        bool | None,
        typer.Option(
            "--eos/--no-eos", help="End each document with EOS. Default: the template's end and EOS."
        ),
    ] = None,
    keep_line_ends: Annotated[
        bool | None,
        typer.Option(
            "--keep-line-ends/--no-keep-line-ends",
            help="Keep the newline after each line or paragraph, and the CRLF in whole files. "
            "Default: only the CRLF.",
        ),
    ] = None,
    shuffle: Annotated[int | None, typer.Option(metavar="SEED", help="Shuffle the documents.")] = None,
    validation: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Hold out this share of the documents, such as 0.01."),
    ] = None,
    validation_seed: Annotated[
        int, typer.Option(metavar="SEED", help="Chooses the documents that are held out.")
    ] = 0,
    pack: Annotated[
        int | None, typer.Option(help="Cut the ids into rows of this length, or fill them with whole chats.")
    ] = None,
    split_special_tokens: Annotated[
        bool, typer.Option(help="Treat special tokens in the text as plain text.")
    ] = True,
    chat_template: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A Jinja template for chats, in place of the tokenizer's."),
    ] = None,
    shard_mb: Annotated[
        float, typer.Option(min=0.001, max=1e6, help="Megabytes of input for each shard.")
    ] = 64,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
) -> None:
    """Encode a corpus to token shards. The same command again does only what is missing.

    A text file is one document, unless --unit says otherwise. A column of messages is read as chats.
    """
    from ..corpus import TokenShards, encode_corpus
    from ..corpus.shards.folder import TRAIN, VALIDATION
    from ..corpus.shards.trainer_settings import trainer_settings

    sources = flags.sources()
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as bar:
        task = bar.add_task("", total=None)
        encode_corpus(
            tokenizer,
            sources,
            out,
            format=format,
            bos=bos,
            eos=eos,
            keep_line_ends=keep_line_ends,
            shuffle=shuffle,
            validation=validation,
            validation_seed=validation_seed,
            pack=pack,
            split_special_tokens=split_special_tokens,
            chat_template=chat_template,
            shard_bytes=round(shard_mb * 1e6),
            scheduler=scheduler,
            on_progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    folders = [f"{out.rstrip('/')}/{name}" for name in (TRAIN, VALIDATION)] if validation else [out]
    written = list(map(TokenShards, folders))
    for shards, folder in zip(written, folders, strict=True):
        _report(shards.manifest, folder)
    counts = written[0].manifest.counts
    if counts and (counts.blank_rows or counts.bad_rows):
        results.print(f"skipped {counts.blank_rows:,} blank and {counts.bad_rows:,} bad rows")
    for line in trainer_settings(written[0], written[1] if validation else None):
        results.print(printable(line))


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
