"""The outcome of a sweep: tables and a plot, and the same figures as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...analysis import Metrics
from ...analysis.corpora import numbered, public_name, public_template
from ...analysis.plots import line_plot
from ...analysis.tables import SPEED, Table, counted, markdown_text, metrics_table
from ...corpus import Source
from ...corpus.reading.source import published
from ...runtime.folder.files import write_files
from ..names import config_name
from .planning import name_of

FORMAT_VERSION = 1
FIGURES, PAGE, PLOT = "comparison.json", "comparison.md", "comparison.svg"


@dataclass(frozen=True)
class Result:
    """One trained run of a sweep, or one baseline, with its figures on the held-out text."""

    settings: dict[str, Any]
    """The settings that the sweep varies. A baseline has only `baseline`, which is its name."""
    folder: Path | None
    """Where the run's tokenizer is saved. A baseline has no folder."""
    vocab_size: int
    """The true size, which a small corpus leaves below the size that was asked for."""
    metrics: Metrics
    """The figures over all the held-out text."""
    corpora: dict[str, Metrics]
    """The figures of each held-out source, by the last name of its path."""


def comparison_tables(results: Sequence[Result]) -> list[Table]:
    """A table over all the held-out text and, if there are several sources, a table for each."""
    tables = [_table(results, "", [result.metrics for result in results])]
    if len(names := results[0].corpora) > 1:
        tables += [_table(results, name, [result.corpora[name] for result in results]) for name in names]
    return tables


def _table(results: Sequence[Result], source: str, metrics: Sequence[Metrics]) -> Table:
    """A column for each varied setting. Speed is left out, because a resumed sweep mixes timings."""
    fields = list(
        dict.fromkeys(field for result in results for field in result.settings if field != "vocab_size")
    )
    figures = metrics_table("", {str(row): each for row, each in enumerate(metrics)}).without(SPEED)
    rows = [
        [
            *(_cell(result.settings.get(field, "")) for field in fields),
            f"{result.vocab_size:,}",
            *cells,
            result.folder.name if result.folder else "",
        ]
        for result, (_, *cells) in zip(results, figures.rows, strict=True)
    ]
    header = [*fields, "Vocabulary", *figures.header[1:], "Folder"]
    amount = f"{counted(metrics[0].texts, 'held-out text')} of {counted(metrics[0].bytes, 'byte')}"
    title = f"{source}: {amount}" if source else f"On {amount}"
    return Table(title, header, rows, text_columns=[*range(len(fields)), len(header) - 1])


def write_comparison(results: Sequence[Result], out: Path) -> None:
    results = _without_folders(results)
    overall, *by_source = comparison_tables(results)
    record = {
        "sweep_version": FORMAT_VERSION,
        "runs": [asdict(result) | {"folder": result.folder.name} for result in results if result.folder],
        "baselines": [asdict(result) for result in results if not result.folder],
    }
    sections = [f"# {overall.title}", f"![Bytes per token by vocabulary size]({PLOT})", overall.markdown()]
    sections += [f"## {markdown_text(table.title)}\n\n{table.markdown()}" for table in by_source]
    files = {
        FIGURES: json.dumps(record, indent=2) + "\n",
        PAGE: "\n\n".join(sections) + "\n",
        PLOT: _plot(results),
    }
    write_files({name: text.encode() for name, text in files.items()}, out)


def read_record(path: Path) -> dict[str, Any] | None:
    """The content of a JSON file, if a sweep wrote it."""
    try:
        record = json.loads(path.read_bytes())
        newer = record["sweep_version"] > FORMAT_VERSION
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if newer:
        raise ValueError(f"{path} has format version {record['sweep_version']}: upgrade hf-tokenizers-ext")
    return record


def _without_folders(results: Sequence[Result]) -> Sequence[Result]:
    """Show each varied setting that holds paths by their last names, and number any labels that are equal."""
    for field in "data", "parity", "chat_template":
        values = {config_name(value): value for result in results if (value := result.settings.get(field))}
        labels = dict(zip(values, numbered(_label(field, value) for value in values.values()), strict=True))
        results = [
            replace(result, settings=result.settings | {field: labels[config_name(value)]})
            if (value := result.settings.get(field))
            else result
            for result in results
        ]
    return results


def _label(field: str, value: Any) -> str:
    if field == "chat_template":
        return public_template(value)
    given = value.values() if field == "parity" else value if isinstance(value, list | tuple) else [value]
    labels = []
    for source in map(Source.model_validate, given):
        settings = published(source).model_dump(mode="json", exclude_defaults=True, exclude={"path"})
        labels.append(public_name(source) + (f" {config_name(settings)}" if settings else ""))
    return " + ".join(labels)


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else config_name(value)


def _plot(results: Sequence[Result]) -> str:
    lines: dict[str, tuple[list[int], list[float]]] = {}
    for result in sorted(results, key=lambda result: result.vocab_size):
        label = name_of({field: value for field, value in result.settings.items() if field != "vocab_size"})
        sizes, compression = lines.setdefault(label, ([], []))
        sizes.append(result.vocab_size)
        compression.append(result.metrics.bytes_per_token)
    return line_plot(lines, x_label="Vocabulary size", y_label="Bytes per token", log_x=True, markers=True)
