"""Which file of a folder holds its vocabulary, and which files belong with that one."""

from pathlib import PurePosixPath

from ...runtime.folder.files import Place, recorded

SUFFIXES = (".json", ".jsonl", ".txt", ".tiktoken", ".model")
# The most complete description of a tokenizer comes first. A PLaMo table outranks a tokenizer.json made
# from it, whose ids differ.
VOCABULARY_FILES = (
    *("tokenizer.jsonl", "tokenizer.json", "vocab.json", "vocab.txt", "tekken.json", "tokenizer.model"),
    *("*.tiktoken", "tokenizer.model.v*", "*.model"),
)


def search_order(place: Place) -> list[str]:
    """The patterns to look for, best first. A table that `save_pretrained` wrote outranks all others."""
    written = recorded(place.section(), ["files"])
    return sorted(VOCABULARY_FILES, key=lambda pattern: pattern not in written)


def best_vocabulary(place: Place) -> list[str]:
    """The files that fit the best pattern that any file fits."""
    return next(filter(None, map(place.matching, search_order(place))), [])


def vocab_name(name: str) -> str:
    """For a file of merges, the name of its vocabulary. Any other name is returned as it is."""
    return name.removesuffix("merges.txt") + "vocab.json" if name.endswith("merges.txt") else name


def merges_name(vocab: str) -> str:
    return vocab[: -len("vocab.json")] + "merges.txt"


def rules_name(ranks: str) -> str:
    """The file in which an export keeps the pattern and the special tokens of tiktoken ranks."""
    return PurePosixPath(ranks).with_suffix(".tiktoken.json").name


def companions(name: str) -> list[str]:
    """The files that may complete the vocabulary of this name."""
    if name.lower().endswith("vocab.json"):
        return [merges_name(name)]
    return [] if name.endswith((".json", ".jsonl", ".txt")) else [rules_name(name)]
