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
    format: Annotated[Literal["npy", "parquet"], typer.Option(help="The format of the shards.")] = "npy",
    eos: Annotated[bool, typer.Option("--eos", help="End each document with the EOS token.")] = False,
    pack: Annotated[int | None, typer.Option(help="Cut the ids into rows of this length.")] = None,
    split_special_tokens: Annotated[
        bool, typer.Option("--split-special-tokens", help="Treat special tokens in the text as plain text.")
    ] = False,
    shard_mb: Annotated[
        float, typer.Option(min=0.001, max=1e6, help="Megabytes of input for each shard.")
    ] = 64,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
) -> None:
    """Encode a corpus to token shards. The same command again does only what is missing."""
    from ..corpus import encode_corpus
    from ..formats import load

    sources = flags.sources()
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as bar:
        task = bar.add_task("", total=None)
        manifest = encode_corpus(
            load(tokenizer),
            sources,
            out,
            format=format,
            eos=eos,
            pack=pack,
            split_special_tokens=split_special_tokens or None,
            shard_bytes=round(shard_mb * 1e6),
            scheduler=scheduler,
            on_progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    _report(manifest, out)


def _report(manifest: "Manifest", out: str) -> None:
    counts, options = manifest.counts, manifest.options
    assert counts is not None
    results.print(
        f"{printable(out)}: {counts.documents:,} documents, {counts.text_bytes / 1e6:,.1f} MB of text, "
        f"{counts.tokens:,} tokens as {options.dtype} in {len(manifest.shards):,} {options.format} shard(s)"
    )
    if options.pack:
        results.print(
            f"packed into {counts.rows:,} rows of {options.pack:,}; "
            f"dropped {counts.dropped_tokens:,} tokens at the ends of shards"
        )
    if counts.blank_rows or counts.bad_rows:
        results.print(f"skipped {counts.blank_rows:,} blank and {counts.bad_rows:,} bad rows")
