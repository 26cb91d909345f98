"""`hftok check`: what a corpus holds, what is wrong with it, and what to train on it."""

import dataclasses
import json
import os
import warnings
from typing import TYPE_CHECKING, Annotated

import typer

from .source_options import SourceFlags, reads_sources
from .tables import print_table
from .terminal import messages, printable, results

if TYPE_CHECKING:
    from ..corpus.check import CorpusReport
    from ..training.recommendation import Recommendation

SHOWN_SCRIPT_SHARE = 0.01


@reads_sources
def check(
    flags: SourceFlags,
    recommend: Annotated[
        bool, typer.Option(help="Train on the sample to recommend a pattern and sizes.")
    ] = True,
    sample_mb: Annotated[
        float, typer.Option(min=0.001, max=1000, help="Megabytes of text in the random sample.")
    ] = 8,
    seed: Annotated[int, typer.Option(min=0, help="The seed that chooses the sample.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Report on a corpus file by file, and recommend a pattern and vocabulary sizes.

    The whole corpus is read once. If files are missing or unreadable, all are listed and the status is 2.

    To find a size, the command trains on nine tenths of the sample and measures bytes per token on the rest.
    It recommends the first size at which doubling gains less than 5%. A larger sample supports a larger
    vocabulary. Only compression is measured, and WordPiece discards spaces, so its figures cannot be compared
    with those of BPE and unigram.
    """
    from ..corpus import check_corpus

    sources = flags.sources()
    with messages.status("Reading the corpus"):
        report = check_corpus(sources, sample_bytes=round(sample_mb * 1e6), seed=seed)
    if not as_json and report.rows:
        _print_report(report)
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=1)
    errors = [file.error for file in report.files if file.error]
    recommendations = _recommend(report) if recommend and report.rows and not errors else []
    if as_json:
        described = {name: value for name, value in vars(report).items() if name != "sample"}
        typer.echo(
            json.dumps(described | {"recommendations": recommendations}, default=dataclasses.asdict, indent=1)
        )
    elif recommendations:
        _print_recommendations(recommendations, report)

    for error in errors[:-1]:
        messages.print(f"error: {printable(error)}")
    if errors or not report.rows:
        raise ValueError(errors[-1] if errors else "the corpus has no text")


def _recommend(report: "CorpusReport") -> list["Recommendation"]:
    from ..training.recommendation import recommend

    try:
        with messages.status("Training on the sample"):
            return recommend(report)
    except ValueError as reason:
        warnings.warn(str(reason), stacklevel=1)
        return []


def _print_report(report: "CorpusReport") -> None:
    from ..analysis.tables import Table

    # `commonpath` would fold the two slashes of a URL.
    common = os.path.commonprefix([file.path for file in report.files])  # noqa: RUF071
    folder = common[: common.rfind("/") + 1]
    rows = []
    for file in report.files:
        figures = (
            file.size,
            file.rows,
            file.blank_rows,
            file.bad_rows,
            file.duplicates,
            file.longest_row_bytes,
        )
        scripts = "unreadable" if file.error else _scripts(file.scripts)
        rows.append([file.path.removeprefix(folder), *(f"{figure:,}" for figure in figures), scripts])
    header = ["File", "Bytes", "Rows", "Blank", "Bad", "Duplicates", "Longest row", "Scripts"]
    print_table(Table(f"Files in {folder}" if folder else "Files", header, rows, text_columns=(0, 7)))
    results.print(
        f"Corpus: {report.rows:,} rows, {report.text_bytes:,} bytes of text, {report.duplicates:,} duplicates"
    )
    results.print(
        f"Sample of {report.sample_bytes:,} bytes: {report.distinct_characters:,} distinct characters, "
        f"{report.distinct_words:,} distinct words; {_scripts(report.scripts) or 'no letters'}"
    )


def _scripts(shares: dict[str, float]) -> str:
    return ", ".join(
        f"{script} {share:.0%}" for script, share in shares.items() if share >= SHOWN_SCRIPT_SHARE
    )


def _print_recommendations(recommendations: list["Recommendation"], report: "CorpusReport") -> None:
    from ..analysis.tables import Table

    rows = [
        [f"{size:,}", *(f"{each.curve[size]:.2f}" if size in each.curve else "" for each in recommendations)]
        for size in sorted({size for each in recommendations for size in each.curve})
    ]
    header = ["Vocabulary", *(each.algorithm for each in recommendations)]
    results.print()
    print_table(Table("Bytes per token on a held-out tenth of the sample", header, rows, text_columns=()))
    results.print("Recommended: the size at which doubling gains under 5%")
    for each in recommendations:
        pattern = f" --pattern {each.pattern}  ({each.pattern_reason})" if each.pattern else ""
        results.print(f"  --algorithm {each.algorithm} --vocab-size {each.vocab_size}{pattern}")
    if limited := ", ".join(each.algorithm for each in recommendations if each.limited_by_sample):
        more = "a larger --sample-mb" if report.sample_bytes < report.text_bytes else "more text"
        results.print(f"The sample fills no larger vocabulary for {limited}; {more} may justify one.")
