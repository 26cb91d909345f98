"""`hftok import` and `hftok export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .output_options import Overwrite
from .source_options import SourceFlags, reads_sources
from .terminal import messages, printable, results
from .train import NoCode

if TYPE_CHECKING:
    from ..formats import Comparison

AllowDifferentIds = Annotated[
    bool, typer.Option("--allow-different-ids", help="Write the result even if its ids can differ.")
]


@reads_sources
def import_(
    source: Annotated[
        str, typer.Argument(help="A vocabulary file, a folder, a Hub id, or hf://owner/name/path.")
    ],
    out: Annotated[Path, typer.Option(help="The folder to save the tokenizer in.")],
    flags: SourceFlags,
    pattern: Annotated[
        str | None, typer.Option(help="For tiktoken ranks: a pattern's name, or a regular expression.")
    ] = None,
    special_token: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKEN=ID", help="For tiktoken ranks: a special token and its id. Repeatable."),
    ] = None,
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit on the Hub.")] = None,
    as_plamo: Annotated[
        bool, typer.Option("--as-plamo", help="Convert a sentencepiece unigram model to PLaMo's rule.")
    ] = False,
    allow_different_ids: AllowDifferentIds = False,
    no_code: NoCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Save another library's vocabulary as a self-contained folder, after checking its ids.

    The check encodes the same lines with both libraries: built-in awkward lines, or the text of `--data`. If
    ids differ, nothing is written unless you give `--allow-different-ids`. No code of the source is run.

    Give a saved folder as its own `--out` to replace its code with that of the installed package.
    """
    special_tokens = _parse_special_tokens(special_token) if special_token else None
    from ..formats import import_tokenizer
    from ..formats.converting import check_import_destination
    from ..formats.opening.own_code import lost_subclass
    from ..formats.vocabularies.settings import SettingsFolder
    from ..maze.tokenization_maze import SCHEME_FILE, MazeTokenizer

    if Path(source, SCHEME_FILE).is_file():  # A maze vocabulary is fixed, so there is nothing to compare.
        if pattern or special_tokens or revision or as_plamo or flags != SourceFlags():
            raise ValueError(f"{source} is a maze tokenizer, which takes no flag but --out and --overwrite")
        if lost := lost_subclass(SettingsFolder(Path(source))):
            raise ValueError(f"{source}: {lost[0]}")
        check_import_destination(source, out, overwrite)
        MazeTokenizer.from_pretrained(source).save_pretrained(out, remote_code=not no_code)
        results.print(printable(f"wrote {out}"))
        return
    comparison = import_tokenizer(
        source,
        out,
        pattern=pattern,
        special_tokens=special_tokens,
        revision=revision,
        as_plamo=as_plamo,
        data=flags.sources_if_any(),
        allow_different_ids=allow_different_ids,
        remote_code=not no_code,
        overwrite=overwrite,
    )
    report_comparison(comparison, out)


@reads_sources
def export(
    tokenizer: Annotated[str, typer.Argument(metavar="DIR", help="A tokenizer's folder, file or Hub id.")],
    format: Annotated[
        str, typer.Option(help="The format: tokenizers, tiktoken, plamo, sentencepiece or gguf.")
    ],
    out: Annotated[Path, typer.Option(help="The file to write; for plamo, a folder.")],
    flags: SourceFlags,
    allow_different_ids: AllowDifferentIds = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a tokenizer in another library's format, after checking its ids.

    The check encodes the same lines with both libraries: built-in awkward lines, or the text of `--data`. If
    ids differ, or can differ for a known reason, nothing is written unless you give `--allow-different-ids`.
    """
    from ..formats import export_tokenizer

    comparison = export_tokenizer(
        tokenizer,
        format,
        out,
        data=flags.sources_if_any(),
        allow_different_ids=allow_different_ids,
        overwrite=overwrite,
    )
    report_comparison(comparison, out)


def _parse_special_tokens(entries: list[str]) -> dict[str, int]:
    ids: dict[str, int] = {}
    for entry in entries:
        token, _, digits = entry.rpartition("=")
        if not (token and digits.isdecimal()):
            raise ValueError(f"--special-token {entry!r}: expected TOKEN=ID, such as '<|endoftext|>=50256'")
        if ids.setdefault(token, int(digits)) != int(digits):
            raise ValueError(f"--special-token {token!r} is given two ids")
    return ids


def report_comparison(comparison: "Comparison", out: Path) -> None:
    for caveat in comparison.caveats:
        messages.print(printable(f"warning: {caveat}"))
    results.print(printable(f"wrote {out}: {comparison}"))
