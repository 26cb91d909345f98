"""`hftok extend` and `hftok prune`."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..destination import check_destination
from .output_options import Overwrite
from .source_options import SourceFlags, reads_sources
from .tables import print_table
from .terminal import messages, printable
from .train import NoCode, Out, save

if TYPE_CHECKING:
    from ..corpus import Source
    from ..formats.opening.door import Opened

Original = Annotated[
    str, typer.Argument(help="The tokenizer to change: a folder, a vocabulary file or a Hub id.")
]

_MEASURED_BYTES = 50_000_000  # Tokens are counted on this much of each source.


@reads_sources
def extend(
    tokenizer: Original,
    add: Annotated[int, typer.Option(help="How many tokens to add.", show_default=False)],
    out: Out,
    flags: SourceFlags,
    no_code: NoCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Add tokens, learned from new text, to a BPE or unigram tokenizer. Every old token keeps its id.

    It prints how many fewer tokens each source now takes, on about its first 50 MB. A model cannot use the
    new tokens until `hftok adapt` has trained their rows.
    """
    from .. import training

    _save_changed(training.extend, tokenizer, flags, add, out, no_code, overwrite)
    command = f"hftok adapt MODEL --tokenizer {shlex.quote(str(out))} --data SOURCE --out FOLDER"
    messages.print(
        "A model writes gibberish until the rows of its new tokens are trained. To train them, run:"
    )
    messages.print(printable(f"  {command}"))


@reads_sources
def prune(
    tokenizer: Original,
    vocab_size: Annotated[int, typer.Option(help="How many tokens to keep.", show_default=False)],
    out: Out,
    flags: SourceFlags,
    no_code: NoCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Drop the BPE or unigram tokens that are least useful on some text. No text becomes unknown.

    It prints how many more tokens each source now takes, on about its first 50 MB. The kept tokens get new
    ids, so a model must be given to `resize_embeddings`.
    """
    from .. import training

    _save_changed(training.prune, tokenizer, flags, vocab_size, out, no_code, overwrite)
    messages.print("The ids have changed. To fit a model to them, call training.resize_embeddings.")


def _save_changed(
    change: Callable[..., Any],
    original: str,
    flags: SourceFlags,
    size: int,
    out: Path,
    no_code: bool,
    overwrite: bool,
) -> None:
    from ..formats.opening.door import open_tokenizer

    sources = flags.sources()
    check_destination(out, overwrite=overwrite)
    old = open_tokenizer(original, "class")
    new = change(old, sources, size, show_progress=True)
    save(new, out, no_code)
    _print_counts(old, new, sources)


def _print_counts(old: "Opened", new: "Opened", sources: Sequence["Source"]) -> None:
    from ..analysis.corpora import name_corpora
    from ..analysis.metrics import ratio
    from ..analysis.tables import Table
    from ..analysis.vocabulary import without_sampling
    from ..corpus import Tally, read_batches

    tokenizers, rows = [without_sampling(old), without_sampling(new)], []
    for name, source in zip(name_corpora(sources), sources, strict=True):
        if os.path.exists(source.path) and not (os.path.isfile(source.path) or os.path.isdir(source.path)):
            continue  # A pipe cannot be read a second time.
        read, texts, counts = Tally(), 0, [0, 0]
        for batch in read_batches(source.model_copy(update={"weight": 1}), tally=read):
            texts += len(batch)
            counts = [
                count + int(each.count_tokens(batch).sum())
                for count, each in zip(counts, tokenizers, strict=True)
            ]
            if read.text_bytes >= _MEASURED_BYTES:
                break
        before, after = counts
        change = f"{ratio(abs(after - before), before):.1%} {'more' if after > before else 'fewer'}"
        rows.append([name, f"{texts:,}", f"{before:,}", f"{after:,}", change])
    if rows:
        header = ["Source", "Texts", "Tokens before", "Tokens after", "Change"]
        print_table(Table("On the text that it learned from", header, rows))
