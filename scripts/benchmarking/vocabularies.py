"""Training superwords and parity, against the trainers of `tokenizers` and against the bound on memory."""

import json
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from hf_tokenizers_ext import TrainingConfig, train
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS

from .cells import Cell, Goal
from .engines import import_engine
from .parity_trial import parity_trial
from .timing import checksums, memory_gauge, read_lines, timed

SUPERWORDS = TrainingConfig(vocab_size=32_000, superwords_after=19_200, pattern="cl100k", show_progress=False)
MEMORY_PER_SUPERWORD_BYTE = 40  # The description of `superword_bytes` states this bound.
GENERATED_BYTES = 300_000_000

_ENGLISH = Path("English.txt")
_STOCK_SETTINGS: dict[str, Any] = {
    "min_frequency": 2,
    "initial_alphabet": pre_tokenizers.ByteLevel.alphabet(),
    "show_progress": False,
}


def train_superwords(engine: str) -> dict[str, Any]:
    """A job. `BpeTrainer` has no stages, so it learns all its merges under the phrase pattern."""
    if engine == "the text":
        return {"MB": _ENGLISH.stat().st_size / 1e6}
    if engine == "ours":
        return _measured(partial(train, SUPERWORDS.replace(data=_ENGLISH)))
    specials, stock = SUPERWORDS.special_tokens, _stock_tokenizer(str(SUPERWORDS.phrases))
    trainer = trainers.BpeTrainer(
        vocab_size=SUPERWORDS.vocab_size, special_tokens=specials, **_STOCK_SETTINGS
    )
    return _measured(partial(stock.train, [str(_ENGLISH)], trainer))


def train_on_new_text(kind: str) -> dict[str, Any]:
    """A job: superwords on generated text in which no line repeats. The bound is a figure like the others."""
    if kind == "the bound":
        return {"MB": MEMORY_PER_SUPERWORD_BYTE * SUPERWORDS.superword_bytes / 1e6}
    with TemporaryDirectory(dir=".") as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Training warns that it takes a sample.
        with (path := Path(folder, "generated.txt")).open("wb") as file:
            for block in _GENERATORS[kind](np.random.default_rng(0)):
                if file.tell() >= GENERATED_BYTES:
                    break
                file.write(block)
        return _measured(partial(train, SUPERWORDS.replace(data=path)))


def train_with_parity(engine: str) -> dict[str, Any]:
    """A job. Its "ids" stand for the merges, so that the report marks any difference."""
    with TemporaryDirectory(dir=".") as folder:
        files = parity_trial(Path(os.environ["HFTOK_TEST_DATA"], "ntrex"), _ENGLISH, Path(folder))
        config = TrainingConfig(
            vocab_size=16_000, pattern="o200k", show_progress=False, **files | {"held_out": []}
        )
        trained: list[Any] = []
        run = partial(train, config) if engine == "ours" else _stock_parity(config)
        figures = _measured(lambda: trained.append(run()))
    model = trained[0].model
    merges = model.merges if engine == "ours" else json.loads(trained[0].to_str())["model"]["merges"]
    return figures | {"ids": checksums([list(" ".join(merge).encode()) for merge in merges])}


def _measured(work: Callable[[], object]) -> dict[str, Any]:
    import_engine("ours")
    peak, started = memory_gauge(), time.process_time()
    seconds, _ = timed(work)
    return {"s": seconds, "s of CPU": time.process_time() - started, "MB": peak()}


def _stock_tokenizer(pattern: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    steps = [
        pre_tokenizers.Split(Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(False, use_regex=False),
    ]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def _stock_parity(config: TrainingConfig) -> Callable[[], object]:
    def lines(*paths: str) -> list[str]:
        return [f"{line}\n" for path in paths for line in read_lines(Path(path))]

    def run() -> Tokenizer:
        tokenizer = _stock_tokenizer(PATTERNS[config.pattern])
        corpora = [
            lines(*(each.path for each in config.data if each.language == name)) for name in config.parity
        ]
        merges = config.vocab_size - len(config.special_tokens) - 256
        trainers.ParityBpeTrainer(num_merges=merges, **_STOCK_SETTINGS).train_from_iterator(
            tokenizer, corpora, [lines(source.path) for source in config.parity.values()]
        )
        return tokenizer

    return run


def _shuffled_words(chance: np.random.Generator) -> Iterator[bytes]:
    """Real words at their real frequencies, twenty to a line."""
    words = np.array(_ENGLISH.read_bytes()[:3_000_000].decode(errors="ignore").encode().split(), object)
    while True:
        yield b"".join(b" ".join(line) + b"\n" for line in chance.choice(words, (10_000, 20)))


def _random_letters(chance: np.random.Generator) -> Iterator[bytes]:
    """Not even the words repeat, and merging barely shortens them."""
    letters = np.frombuffer(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ      ", np.uint8)
    while True:
        lines = chance.choice(letters, (10_000, 100))
        lines[:, -1] = ord("\n")
        yield lines.tobytes()


_GENERATORS = {"shuffled words": _shuffled_words, "random letters": _random_letters}

CELLS = [
    Cell(
        "training: superwords",
        {engine: ("vocabularies.train_superwords", engine) for engine in ("ours", "BpeTrainer", "the text")},
        [
            *(Goal(unit, ["BpeTrainer"], at_least=10) for unit in ("s", "s of CPU")),
            Goal("MB", ["the text"], at_most=15),
        ],
    ),
    Cell(
        "training: superwords, 300 MB that do not repeat",
        {kind: ("vocabularies.train_on_new_text", kind) for kind in (*_GENERATORS, "the bound")},
        [Goal("MB", ["the bound"], at_most=1, contestant=kind) for kind in _GENERATORS],
    ),
    Cell(
        "training: parity",
        {engine: ("vocabularies.train_with_parity", engine) for engine in ("ours", "ParityBpeTrainer")},
        [Goal(unit, ["ParityBpeTrainer"], at_least=10) for unit in ("s", "s of CPU")],
    ),
]
