"""`hftok extend` and `hftok prune`."""

from typing import Annotated

import typer

from .source_options import SourceFlags, reads_sources
from .train import Out, refuse_unwritable, save

Original = Annotated[str, typer.Argument(help="A folder, a vocabulary file or a Hub id.")]


@reads_sources
def extend(
    tokenizer: Original,
    add: Annotated[int, typer.Option(help="How many tokens to add.", show_default=False)],
    out: Out,
    flags: SourceFlags,
) -> None:
    """Continue BPE training on new text. Every old token keeps its id."""
    from .. import formats, training

    refuse_unwritable(out)
    sources = flags.sources()
    save(training.extend(formats.load(tokenizer), sources, add, show_progress=True), out)


@reads_sources
def prune(
    tokenizer: Original,
    vocab_size: Annotated[int, typer.Option(help="How many tokens to keep.", show_default=False)],
    out: Out,
    flags: SourceFlags,
) -> None:
    """Drop the BPE or unigram tokens that are least useful on some text. Any text still round-trips."""
    from .. import formats, training

    refuse_unwritable(out)
    sources = flags.sources()
    save(training.prune(formats.load(tokenizer), sources, vocab_size, show_progress=True), out)
