"""The files that the manual's examples take for granted, made from text that comes with Python."""

import csv
import json
import re
import shutil
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_tokenizers_ext import TrainingConfig, train

_PARAGRAPHS = list(
    dict.fromkeys(" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
)
_PARAGRAPHS = [paragraph for paragraph in _PARAGRAPHS if len(paragraph) > 40]
HELD_OUT = _PARAGRAPHS[::10]
ENGLISH = [paragraph for number, paragraph in enumerate(_PARAGRAPHS) if number % 10]

# Every sentence is one of the people, then one of the times, then one of the deeds.
_PHRASES = {
    "eng": [
        ["The teacher ", "My sister ", "The doctor ", "Our neighbour ", "The student "],
        ["often ", "sometimes ", "always ", "also "],
        ["reads a book.", "writes a letter.", "drinks tea.", "listens to music.", "waits at the station."],
    ],
    "deu": [
        ["Der Lehrer ", "Meine Schwester ", "Der Arzt ", "Unser Nachbar ", "Der Student "],
        ["will oft ", "will manchmal ", "will immer ", "will auch "],
        ["ein Buch lesen.", "einen Brief schreiben.", "Tee trinken.", "Musik hören.", "am Bahnhof warten."],
    ],
    "jpn": [
        ["先生は", "私の姉は", "医者は", "隣の人は", "学生は"],
        ["よく", "時々", "いつも", "また"],
        ["本を読みます。", "手紙を書きます。", "お茶を飲みます。", "音楽を聞きます。", "駅で待ちます。"],
    ],
}  # fmt: skip


def _sentences(language):
    people, times, deeds = _PHRASES[language]
    return [person + time + deed for person in people for time in times for deed in deeds]


def _code():
    modules = ["argparse.py", "textwrap.py", "heapq.py"]
    sources = [Path(sysconfig.get_path("stdlib"), module).read_text(encoding="utf-8") for module in modules]
    return [part for source in sources for part in source.split("\n\n") if part.strip()]


def _lines(path, texts):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")


def _rows(path, rows):
    _lines(path, map(json.dumps, rows))


def _documents(path, texts):
    _rows(path, ({"id": number, "text": text} for number, text in enumerate(texts)))


def _corpus_folder(path):
    for part in range(2):
        _documents(path / f"part-{part}.jsonl", ENGLISH[part::2])


def _translations(path):
    for language in _PHRASES:
        _lines(path / f"{language}.txt", _sentences(language))


def _reviews(path):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("stars", "body"), *((len(text) % 5 + 1, text) for text in ENGLISH)])


def _chats(path):
    turns = ([("user", f"What follows {n}?"), ("assistant", f"{n + 1}.")] for n in range(100))
    _rows(path, ({"messages": [{"role": role, "content": text} for role, text in chat]} for chat in turns))


def _tokenizer(path):
    train(TrainingConfig(vocab_size=1000, show_progress=False), ENGLISH).save_pretrained(path)


def _model(path):
    pytest.importorskip("torch")
    from transformers import LlamaConfig, LlamaForCausalLM

    tokenizer = train(TrainingConfig(vocab_size=500, show_progress=False), ENGLISH)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes, **ids)).save_pretrained(path)
    tokenizer.save_pretrained(path)


_WRITERS = {
    "corpus.txt": lambda path: _lines(path, ENGLISH),
    "corpus.jsonl": lambda path: _documents(path, ENGLISH),
    "corpus.parquet": lambda path: pq.write_table(pa.table({"text": ENGLISH}), path),
    "corpus/": _corpus_folder,
    "held_out.txt": lambda path: _lines(path, HELD_OUT),
    "code.jsonl": lambda path: _documents(path, _code()),
    "japanese.txt": lambda path: _lines(path, _sentences("jpn")),
    "translations/": _translations,
    "reviews.csv": _reviews,
    "chats.jsonl": _chats,
    "configs/": lambda path: shutil.copytree(Path(__file__).parents[2] / "configs", path),
    "my-tokenizer": _tokenizer,
    "my-model": _model,
}


class Samples:
    """Makes each sample at most once, in `store`."""

    def __init__(self, store):
        self.store = store

    def supply(self, code):
        """Copy into the current folder what `code` names, unless it is there or `code` writes it first."""
        for name, write in _WRITERS.items():
            mention = re.search(
                rf"(--out |save_\w+\(\"|> ?)?(?<![\w/-]){re.escape(name)}(?!(?<!/)[\w-])", code
            )
            if mention and not mention[1] and not Path(name).exists():
                stored = self.store / name
                if not stored.exists():
                    write(stored)
                (shutil.copytree if stored.is_dir() else shutil.copy)(stored, name)
