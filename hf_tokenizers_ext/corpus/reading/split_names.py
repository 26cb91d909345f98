"""What the names in a folder say about its splits. Every name here is relative to the folder.

`datasets` takes `the-night-train.txt` for a train split and passes over `emma.txt` beside it, so its
choice of files is checked before it is followed.
"""

import re
from collections.abc import Iterable, Mapping, Set

from .source import Source

SPLIT_WORDS = {
    "train": "training|train",
    "validation": "validation|valid|val|dev",
    "test": "testing|test|evaluation|eval",
}
ANY_WORD = "|".join(SPLIT_WORDS.values())
# train.txt, wiki.test.raw, validation/a.txt, data/train-00000-of-00004.parquet; but not test_parser.txt.
SPLIT_NAME = re.compile(rf"(?:^|[/._-])(?:{ANY_WORD})(?:[/.]|[_-]?\d)|(?:^|/)train[_-]", re.IGNORECASE)
HUB_SHARD = re.compile(r"data/\w+-\d{5}-of-\d{5}.*")


def suggest_splits(names: Iterable[str]) -> bool:
    return any(map(SPLIT_NAME.search, names))


def refuse_guessed_split(source: Source, names: Set[str], splits: Mapping[str, Set[str]]) -> None:
    """Stop if one of `names` would be left out of the source's split without a clear reason."""
    split = source.split or "train"
    unplaced = names - set().union(*splits.values())
    if missed := list(filter(_word(SPLIT_WORDS.get(split, re.escape(split))).search, unplaced)):
        raise ValueError(
            f"{source.path}: {min(missed)} is named after the split {split!r}, but differs from its other "
            "files in kind or place; leave it out with --exclude, or name the files with a glob"
        )
    _refuse_capitals(source, splits[split])
    if source.split:
        return
    layouts = set(map(_layout, splits[split]))
    strangers = {name for name in names - splits[split] if _layout(name) not in layouts}
    if doubtful := [name for name in unplaced | strangers if not HUB_SHARD.fullmatch(name)]:
        raise ValueError(
            f"{source.path}: {min(splits[split])} is named like a train split, which would leave out "
            f"{min(doubtful)}; read every file with the glob '{source.path.rstrip('/')}/**', "
            "or only that split with --split train"
        )


def _refuse_capitals(source: Source, chosen: Set[str]) -> None:
    """`datasets` sees no splits in `Train.txt` and `Test.txt`, and would give both as the train split."""
    is_train = _word(SPLIT_WORDS["train"]).search
    trains = {name for name in chosen if is_train(name.lower())}
    layouts = {_layout(name.lower()) for name in trains if not is_train(name)}
    if others := [name for name in chosen - trains if _layout(name.lower()) in layouts]:
        raise ValueError(
            f"{source.path}: {min(others)} would be read with {min(trains)}, because the name of a split has "
            f"no capitals; rename them, name the files with a glob, or read all with '{source.path}/**'"
        )


def _word(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W\d_])(?:{alternatives})(?![^\W\d_])")


def _layout(name: str) -> str:
    """What the splits of one data set have in common.

    `wiki.test.raw` gives `wiki.*.raw`, `en/test/a.txt` gives `en/*`, and `test-003.jsonl` gives `*`.
    """
    return re.sub(r"\*(/|[._-]?\d).*", "*", _word(ANY_WORD).sub("*", name, count=1))
