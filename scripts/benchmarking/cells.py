"""What is compared with what, and the ratio that we aim at."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import product
from typing import NamedTuple

from .jobs import GROWING, LONG_INPUTS

HIGHER_IS_BETTER = {"MB/s", "MB/s, warm", "×"}
RUST_PEERS = ("gigatoken", "tokenizers 1.0", "fastokens", "snaptokens", "tokie")
CORPORA = ("English", "Japanese", "code", "manual")


class Headline(NamedTuple):
    """A row of the README's table, which gives the range of the first goal's ratio over some cells."""

    work: str
    rival: str
    cells: str  # The regular expression matches the whole names of the cells.

    def covers(self, name: str) -> bool:
        return re.fullmatch(self.cells, name) is not None


_FASTEST = "the fastest of gigatoken, tokenizers 1.0, fastokens, snaptokens and tokie"
_STOCK = "transformers' stock fast tokenizer"
HEADLINES = (
    Headline("`encode_flat`, byte-level BPE", _FASTEST, r"flat: (gpt2|\w+00k|Qwen|Tekken|DeepSeek).*"),
    Headline(
        "`encode_flat`, other models",
        "the fastest of them that gives the right ids",
        r"flat: (BERT|T5|XLM-R|Mistral|Gemma|CLIP).*",
    ),
    Headline("`tokenizer(batch)`", _STOCK, r"call: \w+, (English|Japanese)"),
    Headline("`tokenizer(one short text)`", _STOCK, "call: 60 characters"),
    Headline("900 MB from a file to token shards", "gigatoken", "files to shards: .*, linux.*"),
    Headline("Training a BPE", "gigabpe", "training: .*, from a file"),
    Headline("Training a unigram vocabulary", "sentencepiece", "training: unigram.*"),
)


class Goal(NamedTuple):
    """The first contestant's figure against the best of some others: a speed-up, or else a cost."""

    unit: str
    rivals: Sequence[str]
    at_least: float | None = None
    at_most: float | None = None
    contestant: str = "ours"
    needs_right_ids: bool = False  # If true, a rival with other ids does not count.


class Cell(NamedTuple):
    name: str
    # Each contestant has a job, which is a function of jobs.py or "start", and its arguments.
    jobs: Mapping[str, tuple[str, ...]]
    goals: Sequence[Goal]


def headline_cells(cells: Sequence[Cell]) -> list[Cell]:
    """The first cell of each headline, with only the contestants that its goals name."""
    chosen = []
    for headline in HEADLINES:
        cell = next(cell for cell in cells if headline.covers(cell.name))
        named = {name for goal in cell.goals for name in (goal.contestant, *goal.rivals)}
        chosen.append(cell._replace(jobs={name: job for name, job in cell.jobs.items() if name in named}))
    return chosen


def _cell(name: str, engines: Sequence[str], job: str, arguments: Sequence[str], *goals: Goal) -> Cell:
    return Cell(name, {engine: (job, engine, *arguments) for engine in ("ours", *engines)}, goals)


def basic_cells() -> Iterator[Cell]:
    yield from _flat_cells()
    yield from _pattern_cells()
    yield from _family_cells()
    yield from _call_cells()
    yield from _growth_cells()
    yield from _start_cells()
    for vocabulary in "gpt2", "o200k", "BERT", "unigram":
        goals = [Goal(f"ms, {kind}", ["1 MB"], at_most=13, contestant="10 MB") for kind in LONG_INPUTS]
        yield Cell(
            f"long input: {vocabulary}", {n: ("long_input", n, vocabulary) for n in ("10 MB", "1 MB")}, goals
        )
    yield _cell(
        "memory: 1 GB in batches",
        ["gigatoken"],
        "encode_a_gigabyte",
        [],
        Goal("MB", ["gigatoken"], at_most=1),
    )
    for corpus in "English", "Japanese":
        goals = [Goal("s", ["rustbpe"], at_least=2), Goal("MB", ["rustbpe"], at_most=1)]
        yield _cell(f"training: {corpus}", ["rustbpe"], "train", [corpus], *goals)
    yield _cell(
        "training: English, from a file", ["gigabpe"], "train_from_file", [], Goal("s", ["gigabpe"], 2)
    )
    yield _cell("sweep: five sizes", ["the largest"], "sweep", [], Goal("s", ["the largest"], at_most=1.5))
    for kind in "jsonl", "parquet":
        goal = Goal("s", ["datasets.map"], at_least=15)
        yield _cell(f"shards: {kind}", ["datasets.map"], "encode_corpus", [f"English.{kind}"], goal)
    sizes = {f"{size} MB": ("encode_corpus", "ours", f"{size}MB.jsonl") for size in (1000, 100)}
    yield Cell("shards: memory", sizes, [Goal("MB", ["100 MB"], at_most=1.2, contestant="1000 MB")])


def _flat_cells() -> Iterator[Cell]:
    for vocabulary in "gpt2", "cl100k", "o200k":
        for corpus in CORPORA:
            engines, goal = [*RUST_PEERS, "tiktoken", "stock"], Goal("MB/s", RUST_PEERS, at_least=1.5)
            yield _cell(f"flat: {vocabulary}, {corpus}", engines, "encode_flat", [vocabulary, corpus], goal)
    goal = Goal("MB/s", RUST_PEERS, at_least=1.5, needs_right_ids=True)
    yield _cell(
        "flat: superwords, English", [*RUST_PEERS, "stock"], "encode_flat", ["superwords", "English"], goal
    )
    peers = ["tokenizers 1.0", "tokie"]
    goal = Goal("MB/s", peers, at_least=1.25)
    yield _cell("flat: BERT, English", [*peers, "stock"], "encode_flat", ["BERT", "English"], goal)
    for corpus in "English", "Japanese":
        goal = Goal("MB/s", ["sentencepiece"], at_least=3)
        yield _cell(f"flat: unigram, {corpus}", ["sentencepiece"], "encode_flat", ["unigram", corpus], goal)


def _pattern_cells() -> Iterator[Cell]:
    for vocabulary, corpus in product(["Qwen 3.5", "Tekken", "DeepSeek V3"], CORPORA):
        goal = Goal("MB/s", RUST_PEERS, at_least=1.5)
        yield _cell(f"flat: {vocabulary}, {corpus}", RUST_PEERS, "encode_flat", [vocabulary, corpus], goal)
    for corpus in "English", "Japanese":
        jobs = {name: ("encode_flat", "ours", name, corpus) for name in ("novel pattern", "cl100k")}
        goal = Goal("MB/s", ["cl100k"], at_least=0.6, contestant="novel pattern")
        yield Cell(f"a pattern that no peer knows: {corpus}", jobs, [goal])


def _family_cells() -> Iterator[Cell]:
    ratios = {"Mistral": (2, 1.25), "Gemma": (2, 1.25), "CLIP": (3,), "T5": (4,), "XLM-R": (4, 4)}
    peers = [*RUST_PEERS, "stock"]
    for vocabulary, wanted in ratios.items():
        for corpus, ratio in zip(["English", "Japanese"], wanted, strict=False):
            goal = Goal("MB/s", peers, at_least=ratio, needs_right_ids=True)
            yield _cell(f"flat: {vocabulary}, {corpus}", peers, "encode_flat", [vocabulary, corpus], goal)
    yield _cell("load: Gemma", ["stock"], "load", ["Gemma"], Goal("s", ["stock"], at_most=1.3))


def _growth_cells() -> Iterator[Cell]:
    """Ten times the size may take thirteen times as long, and no longer than on the stock backend."""
    for vocabulary in "gpt2", "BERT":
        sizes = {"ours": ("ours", "10"), "a tenth": ("ours", "1"), "stock": ("stock", "10")}
        goals = [
            Goal(f"ms, {kind}", [rival], at_most=ratio)
            for kind in GROWING
            for rival, ratio in (("a tenth", 1.3 if "long" in kind else 13), ("stock", 1))
        ]
        jobs = {name: ("growth", engine, vocabulary, scale) for name, (engine, scale) in sizes.items()}
        yield Cell(f"growth: {vocabulary}", jobs, goals)


def _call_cells() -> Iterator[Cell]:
    def over_stock(ratio: float, unit: str = "MB/s") -> Goal:
        return Goal(unit, ["stock"], at_least=ratio)

    goals = over_stock(20), Goal("MB/s", ["gigatoken"], at_least=1.25)
    yield _cell("call: gpt2, English", ["stock", "gigatoken"], "call", ["gpt2", "English"], *goals)
    goal = Goal("MB/s", ["ours"], at_least=0.9, contestant="speed_up")
    yield _cell("call: gpt2, English, speed_up", ["speed_up"], "call", ["gpt2", "English"], goal)
    for vocabulary, corpus, ratio in (
        ("BERT", "English", 10),
        ("unigram", "English", 6),
        ("unigram", "Japanese", 6),
    ):
        yield _cell(
            f"call: {vocabulary}, {corpus}", ["stock"], "call", [vocabulary, corpus], over_stock(ratio)
        )
    offsets = "return_offsets_mapping"
    yield _cell(
        "call: gpt2, English, offsets", ["stock"], "call", ["gpt2", "English", offsets], over_stock(3)
    )
    yield _cell("call: 60 characters", ["stock"], "short_call", [], over_stock(5, "µs"))
    yield _cell("call: 60 characters, offsets", ["stock"], "short_call", [offsets], over_stock(2, "µs"))
    yield _cell("batch_decode", ["stock"], "decode", [], over_stock(3))


def _start_cells() -> Iterator[Cell]:
    """transformers imports torch where it finds it, which lengthens every start alike."""
    goals = [
        Goal("s", ["stock"], at_most=1.3),
        Goal("s", ["stock"], at_most=1.3, contestant="ours, first time"),
    ]
    settings = ["with torch", "without torch"] if find_spec("torch") else ["without torch"]
    for torch, vocabulary in product(settings, ["cl100k", "mBERT", "unigram", "Mistral"]):
        yield _cell(
            f"start: {vocabulary}, {torch}",
            ["ours, first time", "stock"],
            "start",
            [vocabulary, torch],
            *goals,
        )
