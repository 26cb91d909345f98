"""Writing one run's figures into the README, the manual and the chart."""

import re
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from .cells import HEADLINES, Cell
from .report import comparisons, headline_table, manual_tables
from .rounds import Result

_PROJECT = Path(__file__).parents[2]
_BETWEEN_MARKS = re.compile(r"(?<=<!-- scripts/benchmark.sh --publish -->\n).*?(?=<!-- end -->)", re.DOTALL)
_CHARTED = ("gpt2", "o200k", "Qwen 3.5", "DeepSeek V3", "Mistral", "Gemma", "BERT", "T5", "XLM-R")
# The manual shows each kind of work once or twice, with the cases that fall short of their goals. The
# other cells repeat that work on further vocabularies and corpora, and all cells together take hours.
_PUBLISHED = (
    rf"flat: ({'|'.join(_CHARTED)}), (English|Japanese)",
    "flat: gpt2, code",
    "900 MB in memory: gpt2",
    "a pattern that no peer knows: English",
    "call: .*",
    "batch_decode",
    "real calls: SmolLM2",
    "serving",
    "budgets, .*: gpt2, English",
    r"files to shards: .*, (linux|English)\.jsonl",
    "shard format: (megatron|datatrove)",
    "chats to shards: qwen3",
    "encode_dataset: .*",
    "training: (unigram, .*|WordPiece|.*, from a file)",
    "start: (cl100k|mBERT), without torch",
    "start: cl100k, with torch",
    "threads: (two against one, English|the serial share, (900 MB, str|a shard job on linux.jsonl))",
    "growth: gpt2",
)


def published_cells(cells: Iterable[Cell]) -> list[Cell]:
    return [cell for cell in cells if any(re.fullmatch(pattern, cell.name) for pattern in _PUBLISHED)]


def publish(results: list[Result]) -> None:
    _fill(_PROJECT / "README.md", headline_table(results, HEADLINES))
    _fill(_PROJECT / "docs/reference/benchmark.md", manual_tables(results))
    _chart(results).savefig(_PROJECT / "docs/images/speed.png", dpi=110)


def _fill(page: Path, tables: str) -> None:
    text, count = _BETWEEN_MARKS.subn(lambda _: f"\n{tables}\n", page.read_text(encoding="utf-8"))
    if count != 1:
        raise ValueError(f"{page} must have one pair of marks for the figures, but has {count}")
    page.write_text(text, encoding="utf-8")


def _chart(results: list[Result]) -> Figure:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, corpus in zip(panels, ("English", "Japanese"), strict=True):
        for place, vocabulary in enumerate(_CHARTED):
            for each in comparisons(results, f"flat: {vocabulary}, {corpus}"):
                for name, shift, color in ("ours", -0.2, "#1f6feb"), (each.rival, 0.2, "#afb8c1"):
                    speed = each.result.figures[name]["MB/s"]
                    bar = axes.barh(place + shift, speed, 0.4, color=color)
                    note = f"{speed:.0f}" if name == "ours" else f"{speed:.0f}  {name}"
                    axes.bar_label(bar, [note], padding=3, fontsize=8)
        axes.set(title=corpus, xlabel="MB/s on two cores", xmargin=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(_CHARTED)), _CHARTED)
    panels[0].invert_yaxis()
    labels = ["hf_tokenizers_ext", "the fastest Rust library"]
    figure.legend(panels[0].containers[:2], labels, loc="outside lower center", ncols=2, frameon=False)
    return figure
