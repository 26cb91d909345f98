import csv
import functools
import gzip
import io
import json
import random
import sys

import pyarrow as pa
import pyarrow.parquet as pq

from hf_tokenizers_ext.cli import main
from hf_tokenizers_ext.corpus import Source, TokenShards, read_batches
from hf_tokenizers_ext.corpus.reading import read_part
from hf_tokenizers_ext.corpus.reading.parts import plan_parts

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
# More than a batch of ours, and more than a block of fsspec's.
LARGE = [f"{row} " + DOCUMENTS[row % 600] * 20 for row in range(3500)]


def json_lines(texts, key="text"):
    return "".join(json.dumps({key: text}, ensure_ascii=False) + "\n" for text in texts).encode()


def texts_of(corpus, **options):
    return [text for batch in read_batches(corpus, **options) for text in batch.to_pylist()]


def texts_by_part(source, part_bytes):
    parts = plan_parts([source], part_bytes)
    return [[text for batch in read_part(part) for text in batch.texts.to_pylist()] for part in parts]


@functools.cache
def large_files():
    """`LARGE` in every format."""
    text, table = "\n".join(LARGE).encode(), pa.table({"text": LARGE})
    assert len(text) > 5 << 20
    csv.writer(rows := io.StringIO()).writerows(zip(["text", *LARGE]))
    pq.write_table(table, parquet := io.BytesIO(), row_group_size=500, compression="none")
    with pa.ipc.new_file(arrow := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return {
        "a.txt": text,
        "a.txt.gz": gzip.compress(text, 0),
        "a.jsonl": json_lines(LARGE),
        "a.json": json.dumps(table.to_pylist()).encode(),
        "a.csv": rows.getvalue().encode(),
        "a.parquet": parquet.getvalue(),
        "a.arrow": arrow.getvalue(),
    }


def read(folder, name, content, **settings):
    (folder / name).write_bytes(content)
    return texts_of(Source(folder / name, **settings))


def rows_of(folder):
    return [row.tolist() for row in TokenShards(folder)]


def files_of(folder):
    """An empty folder shows as `None`."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
        if path.is_file() or not any(path.iterdir())
    }


def hftok(monkeypatch, *arguments):
    """Run the command in this process, and return its exit status."""
    monkeypatch.setattr(sys, "argv", ["hftok", *map(str, arguments)])
    try:
        main()
    except SystemExit as exit:
        return exit.code
