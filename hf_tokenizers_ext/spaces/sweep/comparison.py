"""The outcome of a sweep: one table and one plot, and the same figures as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...analysis import Metrics
from ...analysis.plots import line_plot
from ...analysis.tables import SPEED, Table, metrics_table
from ...runtime.folder.files import write_files
from ..names import config_name
from .planning import name_of

FORMAT_VERSION = 1
FIGURES, PAGE, PLOT = "comparison.json", "comparison.md", "comparison.svg"


@dataclass(frozen=True)
class Result:
    """One trained run. `vocab_size` is its true size, which a small corpus leaves below the one asked for."""

    settings: dict[str, Any]
    folder: Path
    vocab_size: int
    metrics: Metrics


def comparison_table(results: Sequence[Result]) -> Table:
    """A column for each varied setting. Speed is left out: a resumed sweep was timed on different days."""
    fields = list(
        dict.fromkeys(field for result in results for field in result.settings if field != "vocab_size")
    )
    figures = metrics_table("", {result.folder.name: result.metrics for result in results}).without(SPEED)
    rows = [
        [
            *(_cell(result.settings.get(field, "")) for field in fields),
            f"{result.vocab_size:,}",
            *cells,
            folder,
        ]
        for result, (folder, *cells) in zip(results, figures.rows, strict=True)
    ]
    header = [*fields, "Vocabulary", *figures.header[1:], "Folder"]
    held_out = results[0].metrics
    title = f"On {held_out.texts:,} held-out texts of {held_out.bytes:,} bytes"
    return Table(title, header, rows, text_columns=[*range(len(fields)), len(header) - 1])


def write_comparison(results: Sequence[Result], out: Path) -> None:
    table = comparison_table(results)
    runs = [asdict(result) | {"folder": result.folder.name} for result in results]
    files = {
        FIGURES: json.dumps({"sweep_version": FORMAT_VERSION, "runs": runs}, indent=2) + "\n",
        PAGE: f"# {table.title}\n\n![Bytes per token by vocabulary size]({PLOT})\n\n{table.markdown()}\n",
        PLOT: _plot(results),
    }
    write_files({name: text.encode() for name, text in files.items()}, out)


def refuse_foreign_files(out: Path) -> None:
    """Refuse, before any work, a folder where the comparison would replace files that no sweep wrote."""
    if read_record(out / FIGURES) is None:
        for name in (FIGURES, PAGE, PLOT):
            if (out / name).exists():
                raise FileExistsError(f"{out / name} is not from a sweep: move it, or choose another folder")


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
