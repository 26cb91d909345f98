"""`hftok adapt`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from .output_options import Overwrite
from .source_options import SourceFlags, reads_sources
from .tables import print_table
from .terminal import printable, results


@reads_sources
def adapt(
    model: Annotated[str, typer.Argument(help="A causal language model: a folder or a Hub id.")],
    tokenizer: Annotated[
        str,
        typer.Option(help="The new tokenizer: a folder, a vocabulary file or a Hub id.", show_default=False),
    ],
    out: Annotated[Path, typer.Option(help="The folder to save the model in.", show_default=False)],
    flags: SourceFlags,
    train_tokens: Annotated[int, typer.Option(metavar="N", help="How many tokens to train on.")] = 100_000,
    held_out: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="Text to measure on. Repeatable. Default: a part of --data."),
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="Other text to measure, such as English. Each gets its own row."),
    ] = None,
    old: Annotated[
        str | None, typer.Option(help="The tokenizer that the model has now. Default: the one in MODEL.")
    ] = None,
    learning_rate: Annotated[
        float, typer.Option(help="Adam's highest rate, as a share of the embeddings' standard deviation.")
    ] = 0.06,
    seed: Annotated[
        int, typer.Option(help="Chooses the text that is held out, and the order of the rest.")
    ] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Give a trained model a new vocabulary, and train the rows of the new tokens. This needs torch.

    Every other weight stays as it is. The command prints tokens and bits per byte before and after, with a
    few continuations, and writes them into the model card. It uses a CUDA GPU if there is one. If it is
    interrupted, run it again: it goes on from the file OUT.checkpoint, which is removed at the end.
    """
    from .. import training
    from ..analysis.corpora import public_names
    from ..training.adapting.report import tables_of
    from ..training.held_out import apart_from

    sources, reading = flags.sources(), replace(flags, split=None, name=None)
    others = replace(reading, data=also).sources() if also else []
    adaptation = training.adapt(
        model,
        tokenizer,
        sources,
        old,
        train_tokens,
        out=out,
        overwrite=overwrite,
        held_out=apart_from(sources, replace(reading, data=held_out).sources()) if held_out else None,
        others=dict(zip(public_names(others).values(), others, strict=True)) if others else None,
        learning_rate=learning_rate,
        seed=seed,
    )
    results.print(
        printable(f"Saved the model, with {len(adaptation.new_ids):,} new rows, in {out}"), end="\n\n"
    )
    for table in tables_of(adaptation):
        print_table(table)
