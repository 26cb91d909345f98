"""`hftok train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .output_options import Overwrite
from .source_options import SourceFlags, reads_sources
from .tables import print_table
from .terminal import printable, results

if TYPE_CHECKING:
    from ..runtime.api.tokenizer import PipelineTokenizer
    from ..training import TrainingConfig

Out = Annotated[Path, typer.Option(help="The folder to save the tokenizer in.", show_default=False)]
NoCode = Annotated[
    bool, typer.Option("--no-code", help="Save no Python files. AutoTokenizer then uses the stock backend.")
]

SAMPLES = ("The quick brown fox.", "café 3.14", "漢🙂")


@reads_sources
def train(
    out: Out,
    flags: SourceFlags,
    config: Annotated[
        Path | None,
        typer.Argument(help="A recipe in YAML or JSON. A flag overrides the setting of its name."),
    ] = None,
    algorithm: Annotated[
        str | None, typer.Option(help="The kind of vocabulary: bpe (default), unigram or wordpiece.")
    ] = None,
    vocab_size: Annotated[
        int | None, typer.Option(help="The number of tokens, the special ones included. Default: 32000.")
    ] = None,
    pattern: Annotated[
        str | None,
        typer.Option(help="How bpe splits text: qwen35 (default), gpt2, cl100k, qwen, o200k or a regex."),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(
            help="The trainer: native (default), tokenizers (bpe, wordpiece) or sentencepiece (unigram)."
        ),
    ] = None,
    superwords_after: Annotated[
        int | None,
        typer.Option(metavar="N", help="Past N tokens, let merges span words. Try 60% of the size."),
    ] = None,
    chat_template: Annotated[
        str | None, typer.Option(metavar="FILE", help="A Jinja chat template, or the file that holds it.")
    ] = None,
    reserved_tokens: Annotated[
        int | None, typer.Option(metavar="N", help="Set N special tokens aside, to be named later.")
    ] = None,
    held_out: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE",
            help="Other text to measure on. A source that is also trained on "
            "stands for its validation split. Repeatable.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Read and count the corpus on the workers of this Dask scheduler."
        ),
    ] = None,
    no_code: NoCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a tokenizer, save it with its recipe and model card, and check it.

    The check shows the special ids, some sample encodings, the bytes per token, and whether texts come back
    unchanged. `--data` replaces the recipe's sources, and drops its `held_out` and `card`, which describe the
    old sources. `--no-code` is for bpe and wordpiece only.
    """
    from .. import training
    from ..destination import check_destination

    given = {
        "algorithm": algorithm,
        "vocab_size": vocab_size,
        "pattern": pattern,
        "backend": backend,
        "superwords_after": superwords_after,
        "chat_template": chat_template,
        "reserved_tokens": reserved_tokens,
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    recipe = (
        training.TrainingConfig.from_file(config, **settings)
        if config
        else training.TrainingConfig.from_dict(settings)
    )
    recipe = flags.applied_to(recipe, held_out)
    if no_code and not recipe.traits.has_stock_twin:  # Saving would refuse it only after the training.
        raise ValueError(f"--no-code is not for {recipe.algorithm}: the stock backend would give other ids")
    check_destination(out, overwrite=overwrite)
    tokenizer = training.train(recipe, scheduler=scheduler)
    save(tokenizer, out, no_code)
    _print_check(tokenizer, recipe)


def save(tokenizer: "PipelineTokenizer", out: Path, no_code: bool) -> None:
    """Save the tokenizer in `out`, and say so."""
    tokenizer.save_pretrained(out, remote_code=not no_code)
    results.print(printable(f"Saved {len(tokenizer):,} tokens in {out}"), end="\n\n")


def _print_check(tokenizer: "PipelineTokenizer", recipe: "TrainingConfig") -> None:
    from ..analysis import evaluate
    from ..analysis.summary import special_token_table
    from ..analysis.tables import Table
    from ..corpus import read_batches

    print_table(special_token_table(tokenizer))
    rows = []
    for text in SAMPLES:
        ids = tokenizer.encode(text)
        rows.append([text, " ".join(tokenizer.convert_ids_to_tokens(ids)), " ".join(map(str, ids))])
    print_table(Table("Sample encodings", ["Text", "Tokens", "Ids"], rows, text_columns=(0, 1, 2)))

    (evaluation,) = evaluate({"": tokenizer}, next(read_batches(recipe.held_out or recipe.data)).to_pylist())
    total = evaluation.total
    results.print(f"On the first {total.texts:,} {'held-out' if recipe.held_out else 'training'} texts:")
    results.print(f"  bytes per token: {total.bytes_per_token:.2f}")
    lossy = "" if recipe.traits.has_bytes else f" ({tokenizer.pipeline.model.name} does not keep spacing)"
    results.print(f"  round trip: {total.texts - total.round_trip_failures:,} come back unchanged{lossy}")
