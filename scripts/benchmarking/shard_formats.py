"""Each format of `hftok encode` against `npy`."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from .cells import Cell, Goal
from .engines import transformers_style
from .timing import timed

CELLS = [
    Cell(
        f"shard format: {format}",
        {name: ("shard_formats.shard_formats", name) for name in (format, "npy")},
        [Goal("MB/s", ["npy"], at_least=0.8, contestant=format)],
    )
    for format in ("megatron", "datatrove", "llmc")
]


def shard_formats(format: str) -> dict[str, float]:
    """From a file to shards with one token between documents."""
    corpus, tokenizer = import_module("hf_tokenizers_ext.corpus"), transformers_style("ours", Path("gpt2"))
    tokenizer(["The first call builds the tables."])
    with TemporaryDirectory(dir=".") as out:
        seconds, manifest = timed(
            lambda: corpus.encode_corpus(tokenizer, "English.jsonl", out, format=format)
        )
    return {"MB/s": manifest.counts.text_bytes / 1e6 / seconds}
