"""Training a BPE on the large corpus, against gigabpe."""

import json
from functools import partial
from pathlib import Path

from .cells import Cell, Goal
from .engines import import_engine
from .jobs import WARM_UP, Figures
from .timing import memory_gauge, timed

CELLS = [
    Cell(
        "training: 900 MB, from a file",
        {engine: ("large_training.train", engine) for engine in ("ours", "gigabpe")},
        [Goal("s", ["gigabpe"], at_least=2), Goal("MB", ["gigabpe"], at_most=1)],
    )
]


def train(engine: str) -> Figures:
    """Both read the same file a line at a time, and split it by GPT-2's pattern."""
    library, path = import_engine(engine), str(_as_plain_text(Path("linux.jsonl")))
    if engine == "ours":
        config = library.TrainingConfig(pattern="gpt2", vocab_size=32_000, show_progress=False)
        library.train(config.replace(vocab_size=300), WARM_UP)
        run = partial(library.train, config.replace(data=path))
    else:
        run = partial(library.train_bpe, [path], 32_000, pretokenizer="bytelevel")
    peak = memory_gauge()
    return {"s": timed(run)[0], "MB": peak()}


def _as_plain_text(documents: Path) -> Path:
    """gigabpe reads no other format. The file is made once, before any clock starts."""
    path = documents.with_suffix(".txt")
    if not path.exists():
        with documents.open("rb") as rows, (unfinished := path.with_suffix(".part")).open("wb") as text:
            text.writelines(json.loads(row)["text"].encode() for row in rows)
        unfinished.replace(path)
    return path
