"""The results as Markdown: with their goals for developers, and without them for the manual."""

from collections.abc import Iterable
from typing import NamedTuple

from .cells import HIGHER_IS_BETTER, Goal, Headline
from .rounds import Result

# A section of the manual's page has the cells whose names start with one of its prefixes.
_SECTIONS = {
    "Encoding in bulk": ("flat", "900 MB", "a pattern", "memory"),
    "Calls": ("call", "batch_decode", "real calls"),
    "Serving": ("serving",),
    "Counting, splitting and truncating": ("budgets",),
    "Preparing training data": ("files to shards", "shard", "chats", "encode_dataset"),
    "Training": ("training", "sweep"),
    "Starting": ("start", "load"),
    "Threads": ("threads",),
    "Very large inputs": ("long input", "growth"),
}
_WITH_MANY_UNITS = ("real calls", "long input", "growth")


class Comparison(NamedTuple):
    """A goal's contestant beside the best of its rivals."""

    result: Result
    goal: Goal

    @property
    def rival(self) -> str:
        figures, goal = self.result.figures, self.goal
        excluded = self.result.other_ids if goal.needs_right_ids else []
        best = max if goal.unit in HIGHER_IS_BETTER else min
        rivals = (name for name in goal.rivals if name in figures and name not in excluded)
        return best(rivals, key=lambda name: figures[name][goal.unit])

    @property
    def ratio(self) -> float:
        """A speed-up for a goal with `at_least`, and otherwise a cost."""
        figures, goal = self.result.figures, self.goal
        ratio = figures[goal.contestant][goal.unit] / figures[self.rival][goal.unit]
        return 1 / ratio if goal.at_least is not None and goal.unit not in HIGHER_IS_BETTER else ratio

    @property
    def verdict(self) -> str:
        return f"{self.ratio:.2f}× as {'much' if self.goal.at_least is None else 'fast'}"

    def row(self) -> list[str]:
        result, goal = self
        figure = _figure(result, goal.contestant, goal.unit)
        if goal.contestant != "ours":
            figure += f" ({goal.contestant.removeprefix('ours, ')})"
        against = f"{_figure(result, self.rival, goal.unit)} ({self.rival})"
        return [result.cell.name, goal.unit, figure, against, self.verdict]


def comparisons(results: Iterable[Result], prefixes: str | tuple[str, ...] = "") -> list[Comparison]:
    chosen = (result for result in results if result.cell.name.startswith(prefixes))
    return [Comparison(result, goal) for result in chosen for goal in result.cell.goals]


def goals_table(results: list[Result]) -> str:
    rows = []
    for each in comparisons(results):
        lowest, highest = each.goal.at_least or 0, each.goal.at_most or float("inf")
        aim = f"≥ {lowest:g}×" if lowest else f"≤ {highest:g}×"
        rows.append([*each.row(), aim, "yes" if lowest <= each.ratio <= highest else "**no**"])
    return _table(["Work", "Unit", "Figure", "Against", "Ratio", "Goal", "Met"], rows)


def headline_table(results: list[Result], headlines: Iterable[Headline]) -> str:
    rows = []
    for headline in headlines:
        chosen = (result for result in results if headline.covers(result.cell.name))
        ratios = sorted(Comparison(result, result.cell.goals[0]).ratio for result in chosen)
        ends = dict.fromkeys(f"{ratio:.{0 if ratio >= 10 else 1}f}" for ratio in (ratios[0], ratios[-1]))
        rows.append([headline.work, "–".join(ends) + "×", headline.rival])
    return _table(["Work", "Speed-up", "Over"], rows)


def manual_tables(results: list[Result]) -> str:
    parts = []
    for title, prefixes in _SECTIONS.items():
        parts.append(f"### {title}\n")
        if "flat" in prefixes:
            parts.append(_engines_table(comparisons(results, "flat")))
        listed = tuple(prefix for prefix in prefixes if prefix not in ("flat", *_WITH_MANY_UNITS))
        rows = [each.row() for each in comparisons(results, listed)]
        parts.append(_table(["Work", "Unit", "Ours", "Against", "Ratio"], rows))
        parts += [_units_table(comparisons(results, each)) for each in prefixes if each in _WITH_MANY_UNITS]
    return "\n".join(filter(None, parts))


def _engines_table(flat: list[Comparison]) -> str:
    engines = list(dict.fromkeys(name for each in flat for name in each.result.figures))
    rows = [
        [
            each.result.cell.name.removeprefix("flat: "),
            *(_figure(each.result, name, "MB/s") for name in engines),
            f"{each.ratio:.2f}×",
        ]
        for each in flat
    ]
    return _table(["`encode_flat`, MB/s", *engines, "Ours over the best"], rows)


def _units_table(chosen: list[Comparison]) -> str:
    """A row for each unit, and a column for each vocabulary, contestant and rival."""
    columns: dict[str, dict[str, str]] = {}
    for each in chosen:
        vocabulary = each.result.cell.name.partition(": ")[2]
        column = columns.setdefault(f"{vocabulary}: {each.goal.contestant} against {each.rival}", {})
        column[each.goal.unit] = each.verdict
    units = dict.fromkeys(each.goal.unit for each in chosen)
    rows = [[unit.partition(", ")[2], *(column[unit] for column in columns.values())] for unit in units]
    return _table([chosen[0].result.cell.name.partition(": ")[0], *columns], rows) if chosen else ""


def _figure(result: Result, name: str, unit: str) -> str:
    """A dagger marks a library whose ids differ from ours."""
    if name not in result.figures:
        return ""
    value = result.figures[name][unit]
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}" + "†" * (name in result.other_ids)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
