"""The results as Markdown and as a chart."""

from pathlib import Path

from matplotlib.figure import Figure

from .cells import HIGHER_IS_BETTER, Goal
from .rounds import Result


def markdown_table(results: list[Result]) -> str:
    """Every engine's flat speed, then each goal. A dagger marks a library whose ids differ from ours."""
    flat = _flat(results)
    engines = list(dict.fromkeys(name for result in flat for name in result.figures))
    speeds = [[result.cell.name, *(_figure(result, name, "MB/s") for name in engines)] for result in flat]
    goals = [_goal_row(result, goal) for result in results for goal in result.cell.goals]
    headings = ["Work", "Unit", "Figure", "Against", "Ratio", "Goal", "Met"]
    return "\n".join([_table(["MB/s", *engines], speeds), _table(headings, goals)])


def save_plot(results: list[Result], path: Path) -> None:
    flat = _flat(results)[::-1]
    figure = Figure(figsize=(8, 1 + 0.45 * len(flat)), layout="constrained")
    axes, places = figure.subplots(), range(len(flat))
    for shift, color, label in (0.2, "#1f6feb", "hf_tokenizers_ext"), (-0.2, "#afb8c1", "fastest peer"):
        names = ["ours" if shift > 0 else _best_rival(result, result.cell.goals[0]) for result in flat]
        speeds = [result.figures[name]["MB/s"] for result, name in zip(flat, names, strict=True)]
        bars = axes.barh([place + shift for place in places], speeds, 0.4, color=color, label=label)
        notes = [
            f"{speed:.0f}" + (f"  {name}" if shift < 0 else "")
            for speed, name in zip(speeds, names, strict=True)
        ]
        axes.bar_label(bars, notes, padding=3, fontsize=8)
    axes.set_yticks(places, [result.cell.name.removeprefix("flat: ") for result in flat])
    axes.set_xlabel("MB/s, first pass")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def _flat(results: list[Result]) -> list[Result]:
    return [result for result in results if result.cell.name.startswith("flat")]


def _best_rival(result: Result, goal: Goal) -> str:
    excluded = result.other_ids if goal.needs_right_ids else []
    best = max if goal.unit in HIGHER_IS_BETTER else min
    return best(
        (name for name in goal.rivals if name in result.figures and name not in excluded),
        key=lambda name: result.figures[name][goal.unit],
    )


def _goal_row(result: Result, goal: Goal) -> list[str]:
    rival = _best_rival(result, goal)
    ratio = result.figures[goal.contestant][goal.unit] / result.figures[rival][goal.unit]
    if goal.at_least is not None:
        ratio = ratio if goal.unit in HIGHER_IS_BETTER else 1 / ratio
        aim, met = f"≥ {goal.at_least:g}×", ratio >= goal.at_least
    else:
        assert goal.at_most is not None
        aim, met = f"≤ {goal.at_most:g}×", ratio <= goal.at_most
    figure = _figure(result, goal.contestant, goal.unit)
    if goal.contestant != "ours":
        figure += f" ({goal.contestant.removeprefix('ours, ')})"
    against = f"{_figure(result, rival, goal.unit)} ({rival})"
    return [result.cell.name, goal.unit, figure, against, f"{ratio:.2f}×", aim, "yes" if met else "**no**"]


def _figure(result: Result, name: str, unit: str) -> str:
    if name not in result.figures:
        return ""
    value = result.figures[name][unit]
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}" + "†" * (name in result.other_ids)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, ["---"] * len(headings), *rows])
