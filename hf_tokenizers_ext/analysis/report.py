"""Evaluations side by side: as tables, and as one HTML page that needs no network."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .evaluation import Evaluation
from .html_templates import render
from .metrics import Metrics, ratio
from .plots import COLORS, Series, cost_plot, line_plot
from .summary import examples
from .tables import Table, counted, metrics_table
from .token_view import view_text

_RANKS_PLOTTED = 300
_LONGEST_PLOTTED = 16
_SAMPLES_OPEN = 3
# One unknown token can stand for a whole sentence, which makes a language look cheap when it is unreadable.
_TOO_MANY_UNKNOWN = 0.01
_UNKNOWN_NOTE = f"over {_TOO_MANY_UNKNOWN:.0%} of the tokens are unknown"


def report_tables(evaluations: Sequence[Evaluation]) -> list[Table]:
    """The figures over all the data, then those of each corpus and language, then the vocabulary audit."""
    first = evaluations[0]
    overall = _title(", ".join(first.corpora), first.total)
    tables = [metrics_table(overall, {each.name: each.total for each in evaluations})]
    if len(first.corpora) > 1:
        tables += [
            metrics_table(_title(corpus, metrics), {each.name: each.corpora[corpus] for each in evaluations})
            for corpus, metrics in first.corpora.items()
        ]
    tables += [_cost_table(evaluations, corpus) for corpus in first.languages]
    return [*tables, _audit_table(evaluations)]


def html_report(evaluations: Sequence[Evaluation]) -> str:
    """One HTML page with the tables, three plots and colored samples. It has no scripts and needs no network.

    The evaluations must be of the same data and have different names, or a `ValueError` says so. The page
    names no local folder, but quotes up to 160 characters of each corpus and language.
    """
    _check_comparable(evaluations)
    evaluations = [each.published() for each in evaluations]
    overall, *details = report_tables(evaluations)
    cost_plots = dict(_cost_figure(evaluations, corpus) for corpus in evaluations[0].languages)
    token_plots = {
        "Token frequency by rank": line_plot(
            {each.name: frequency_by_rank(each) for each in evaluations},
            x_label="Rank",
            y_label="Occurrences",
            log_x=True,
            log_y=True,
        ),
        "Token lengths": line_plot(
            {each.name: share_by_length(each) for each in evaluations},
            x_label=f"Bytes (longer tokens count as {_LONGEST_PLOTTED})",
            y_label="Share of the tokens produced (%)",
            markers=True,
        ),
    }
    samples = {
        ": ".join(title): {
            each.name: view_text(each.tokenizer, text, vocabulary=each.vocabulary) for each in evaluations
        }
        for title, text in evaluations[0].samples.items()
    }
    return render(
        "report.html.jinja",
        overall=overall,
        details=details,
        cost_plots=cost_plots,
        token_plots=token_plots,
        samples=samples,
        open_samples=_SAMPLES_OPEN,
        colors=COLORS,
    )


def frequency_by_rank(evaluation: Evaluation) -> Series:
    """The counts at ranks that a logarithmic axis spaces evenly. All ranks would fill megabytes."""
    counts = sorted(evaluation.counts.values(), reverse=True)
    ranks = (
        np.unique(np.geomspace(1, len(counts), _RANKS_PLOTTED).round()).astype(int).tolist() if counts else []
    )
    return ranks, [counts[rank - 1] for rank in ranks]


def share_by_length(evaluation: Evaluation) -> Series:
    by_length: Counter[int] = Counter()
    for id, count in evaluation.counts.items():
        if id != evaluation.vocabulary.unknown_id:  # The length of "[UNK]" says nothing about the text.
            by_length[min(len(evaluation.vocabulary.contents[id]), _LONGEST_PLOTTED)] += count
    lengths = range(1, _LONGEST_PLOTTED + 1)
    return lengths, [100 * ratio(by_length[length], by_length.total()) for length in lengths]


def _check_comparable(evaluations: Sequence[Evaluation]) -> None:
    if not evaluations or len({each.name for each in evaluations}) < len(evaluations):
        raise ValueError("a report needs at least one evaluation, and a different name for each")
    sizes = [{name: (row.texts, row.bytes) for name, row in each.corpora.items()} for each in evaluations]
    for each, size in zip(evaluations, sizes, strict=True):
        if size != sizes[0]:
            raise ValueError(f"{evaluations[0].name} and {each.name} were evaluated on different data")


def _title(name: str, metrics: Metrics) -> str:
    return f"{name}: {counted(metrics.texts, 'text')}, {counted(metrics.bytes, 'byte')}"


def _understated(evaluations: Sequence[Evaluation], corpus: str) -> set[tuple[str, str]]:
    """The (tokenizer, language) pairs whose cost is too low, because much of the text is unknown."""
    return {
        (each.name, language)
        for each in evaluations
        for language, metrics in each.languages[corpus].items()
        if metrics.unknown_rate > _TOO_MANY_UNKNOWN
    }


def _cost_table(evaluations: Sequence[Evaluation], corpus: str) -> Table:
    costs = {each.name: each.language_costs[corpus] for each in evaluations}
    understated = _understated(evaluations, corpus)
    rows = []
    for language in evaluations[0].languages[corpus]:
        cells = (
            ("({:.2f})" if (name, language) in understated else "{:.2f}").format(costs[name][language])
            for name in costs
        )
        rows.append([language, *cells])
    title = f"{corpus}, read as translations: tokens relative to English"
    return Table(
        f"{title} (in brackets: {_UNKNOWN_NOTE})" if understated else title, ["Language", *costs], rows
    )


def _cost_figure(evaluations: Sequence[Evaluation], corpus: str) -> tuple[str, str]:
    understated = _understated(evaluations, corpus)
    svg = cost_plot({each.name: each.language_costs[corpus] for each in evaluations}, hollow=understated)
    title = f"Cost per language in {corpus}"
    return f"{title} (hollow: {_UNKNOWN_NOTE})" if understated else title, svg


def _audit_table(evaluations: Sequence[Evaluation]) -> Table:
    rows = [
        [
            each.name,
            type(each.tokenizer).__name__,
            f"{each.vocab_size:,}",
            f"{len(each.unseen_ids):,}",
            f"{len(each.unreachable_ids):,}",
            examples(each.vocabulary, each.unreachable_ids),
        ]
        for each in evaluations
    ]
    header = ["Tokenizer", "Class", "Size", "Unseen", "Unreachable", "First unreachable"]
    return Table("Vocabulary audit", header, rows, text_columns=(0, 1, 5))
