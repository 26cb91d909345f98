import json
import random
import sys

from hf_tokenizers_ext.cli import main
from hf_tokenizers_ext.corpus import Source, read_batches

_WORDS = [
    "the",
    "cat",
    "sat",
    "on",
    "a",
    "naïve",
    "mat,",
    "東京",
    "🙂",
    "1984",
    '"so"',
    "tokens",
    "and",
    "text.",
]
_chance = random.Random(0)
DOCUMENTS = [f"{row} " + " ".join(_chance.choices(_WORDS, k=_chance.randint(1, 30))) for row in range(600)]


def json_lines(texts, key="text"):
    return "".join(json.dumps({key: text}, ensure_ascii=False) + "\n" for text in texts).encode()


def texts_of(corpus, **options):
    return [text for batch in read_batches(corpus, **options) for text in batch.to_pylist()]


def read(folder, name, content, **settings):
    (folder / name).write_bytes(content)
    return texts_of(Source(folder / name, **settings))


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def hftok(monkeypatch, *arguments):
    """Run the command in this process, and return its exit status."""
    monkeypatch.setattr(sys, "argv", ["hftok", *map(str, arguments)])
    try:
        main()
    except SystemExit as exit:
        return exit.code
