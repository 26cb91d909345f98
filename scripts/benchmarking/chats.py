"""Chats to shards with their masks, and a data set to ids, against `datasets.map` on the stock backend."""

import json
import os
import random
import zlib
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .cells import Cell, Goal
from .engines import transformers_style
from .jobs import COMPARING_IDS, WARM_UP, Figures
from .timing import read_lines, timed

STOCK = "datasets.map"
CHATS = 10_000
# The vocabulary for each of TRL's templates. The stock backend needs the twins, which mark the replies.
TEMPLATES = {"smollm2": "SmolLM2", "qwen3": "chat"}

CELLS = [
    *(
        Cell(
            f"chats to shards: {name}",
            {engine: ("chats.chat_shards", engine, name) for engine in ("ours", STOCK)},
            [Goal("s", [STOCK], at_least=5)],
        )
        for name in TEMPLATES
    ),
    Cell(
        "encode_dataset: gpt2, English",
        {engine: ("chats.data_set", engine) for engine in ("ours", STOCK)},
        [Goal("s", [STOCK], at_least=15)],
    ),
]


def chat_shards(engine: str, name: str) -> Figures:
    """From JSON Lines to ids and masks on disk. `map` gets a process on each core, because of Jinja."""
    datasets, corpus = _libraries()
    tokenizer = transformers_style("stock" if engine == STOCK else engine, Path(TEMPLATES[name]))
    template = Path(os.environ["HFTOK_QWEN3_TEMPLATE"]).with_name(f"{name}_training.jinja").read_text()

    def masked(messages: list[Any]) -> Any:
        options = {"return_assistant_tokens_mask": True, "tokenizer_kwargs": {"return_attention_mask": False}}
        return tokenizer.apply_chat_template(messages, chat_template=template, return_dict=True, **options)

    def run(file: Path, out: Path) -> Any:
        if engine != STOCK:
            return corpus.encode_corpus(tokenizer, file, out, format="parquet", chat_template=template)
        read, cores = datasets.Dataset.from_json(str(file), cache_dir=str(out)), len(os.sched_getaffinity(0))
        return read.map(
            masked, input_columns="messages", remove_columns="messages", batched=True, num_proc=cores
        )

    with TemporaryDirectory(dir=".") as scratch:
        folder = Path(scratch).resolve()
        (folder / "tiny.jsonl").write_text(json.dumps({"messages": _messages(WARM_UP * 2)}))
        run(folder / "tiny.jsonl", folder / "tiny")
        _write_chats(folder / "chats.jsonl")
        seconds, result = timed(lambda: run(folder / "chats.jsonl", folder / "out"))
        if not COMPARING_IDS:
            return {"s": seconds, "ids": []}
        if engine == STOCK:
            ids, is_learned = (
                _flat(result.data.table, column) for column in ("input_ids", "assistant_masks")
            )
        else:
            table = import_module("pyarrow.parquet").read_table(sorted(folder.glob("out/*.parquet")))
            ids, is_learned = _flat(table, "input_ids"), _flat(table, "labels") >= 0
        return {"s": seconds, "ids": [zlib.crc32(each.astype(np.int32).data) for each in (ids, is_learned)]}


def data_set(engine: str) -> Figures:
    """From a data set on disk to its ids and attention masks there. The stock backend has its own threads."""
    datasets, corpus = _libraries()
    tokenizer = transformers_style("stock" if engine == STOCK else engine, Path("gpt2"))

    def run(texts: Any) -> Any:
        if engine != STOCK:
            return corpus.encode_dataset(tokenizer, texts)
        return texts.map(tokenizer, input_columns="text", remove_columns="text", batched=True)

    with TemporaryDirectory(dir=".") as folder:
        datasets.Dataset.from_dict({"text": WARM_UP}).save_to_disk(f"{folder}/tiny")
        run(datasets.load_from_disk(f"{folder}/tiny"))
        texts = datasets.Dataset.from_parquet("English.parquet", cache_dir=folder)
        seconds, result = timed(lambda: run(texts))
        columns = ("input_ids", "attention_mask") if COMPARING_IDS else ()
        return {
            "s": seconds,
            "ids": [zlib.crc32(_flat(result.data.table, column).data) for column in columns],
        }


def _libraries() -> tuple[Any, Any]:
    datasets = import_module("datasets")
    datasets.disable_progress_bars()
    return datasets, import_module("hf_tokenizers_ext.corpus")


def _write_chats(path: Path) -> None:
    """One to four exchanges of paragraphs, none used twice. One message in ten ends with a line end."""
    paragraphs, chance = (
        (line.strip() for line in read_lines(Path("English.txt")) if len(line) > 100),
        random.Random(0),
    )
    with path.open("w") as file:
        for _ in range(CHATS):
            texts = [
                next(paragraphs) + "\n" * (chance.random() < 0.1) for _ in range(2 * chance.randint(1, 4))
            ]
            print(json.dumps({"messages": _messages(texts)}), file=file)


def _messages(texts: list[str]) -> list[dict[str, str]]:
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]


def _flat(table: Any, column: str) -> np.ndarray:
    return table[column].combine_chunks().flatten().to_numpy()
