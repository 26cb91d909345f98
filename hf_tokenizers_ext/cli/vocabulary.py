"""`hftok extend` and `hftok prune`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..destination import check_destination
from .output_options import Overwrite
from .source_options import SourceFlags, reads_sources
from .train import NoCode, Out, save

Original = Annotated[str, typer.Argument(help="A folder, a vocabulary file or a Hub id.")]


@reads_sources
def extend(
    tokenizer: Original,
    add: Annotated[int, typer.Option(help="How many tokens to add.", show_default=False)],
    out: Out,
    flags: SourceFlags,
    no_code: NoCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Continue BPE training on new text. Every old token keeps its id."""
    from .. import training

    _save_changed(training.extend, tokenizer, flags, add, out, no_code, overwrite)


@reads_sources
def prune(
    tokenizer: Original,
    vocab_size: Annotated[int, typer.Option(help="How many tokens to keep.", show_default=False)],
    out: Out,
    flags: SourceFlags,
    no_code: NoCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Drop the BPE or unigram tokens that are least useful on some text. No text becomes unknown."""
    from .. import training

    _save_changed(training.prune, tokenizer, flags, vocab_size, out, no_code, overwrite)


def _save_changed(
    change: Callable[..., Any],
    original: str,
    flags: SourceFlags,
    size: int,
    out: Path,
    no_code: bool,
    overwrite: bool,
) -> None:
    sources = flags.sources()
    check_destination(out, overwrite=overwrite)
    save(change(original, sources, size, show_progress=True), out, no_code)
