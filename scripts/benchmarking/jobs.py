"""One measurement, in a process of its own: `python -m benchmarking.jobs [MODULE.]JOB ARGUMENT...`.

It runs in the folder of materials, and prints its figures as JSON. Speeds are of a first pass.
"""

import json
import os
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .engines import flat, import_engine, transformers_style
from .timing import BATCH, batches, checksums, megabytes, memory_gauge, read_lines, timed

Figures = dict[str, Any]

COMPARING_IDS = os.environ.get("ROUND") == "0"
NEED_TORCH = {"chat_shards", "data_set", "encode_corpus", "real_calls"}
WARM_UP = ["One tiny call, 小さな。"]
SLOW_ENGINES = {"stock", "tiktoken"}  # These engines run on the first tenth of a corpus.
LONG_INPUTS = {
    "one letter": "a",
    "spaces": " ",
    "digits": "0123456789",
    "random letters": "abcdefghijklmnopqrstuvwxyz",
}
LONG_INPUTS["kanji"] = "".join(map(chr, range(0x4E00, 0x9FA0)))
GROWING = ("single add_tokens", "word_to_tokens", "many added tokens", "a long added token")


def corpus_for(engine: str, corpus: str) -> list[str]:
    lines = read_lines(Path(f"{corpus}.txt"))
    return lines[: len(lines) // (10 * BATCH) * BATCH] if engine in SLOW_ENGINES else lines


def encode_flat(engine: str, vocabulary: str, corpus: str) -> Figures:
    try:
        encode, rows = flat(engine, Path(vocabulary))
        encode(WARM_UP)
    except Exception:  # Each library has its own way to refuse a vocabulary.
        if engine == "ours":
            raise
        return {}
    lines = corpus_for(engine, corpus)
    seconds, result = timed(lambda: encode(lines))
    return {"MB/s": megabytes(lines) / seconds, "ids": checksums(rows(result)) if COMPARING_IDS else []}


def call(engine: str, vocabulary: str, corpus: str, *flags: str) -> Figures:
    lines = corpus_for(engine, corpus)
    tokenizer = partial(transformers_style(engine, Path(vocabulary)), **dict.fromkeys(flags, True))
    if vocabulary == "unigram":  # The stock copy of this vocabulary has no template.
        tokenizer = partial(tokenizer, add_special_tokens=False)
    tokenizer(WARM_UP)
    work = batches(lines)
    seconds, _ = timed(lambda: deque(map(tokenizer, work), maxlen=0))
    return {"MB/s": megabytes(lines) / seconds, "ids": checksums(tokenizer(lines[: 3 * BATCH])["input_ids"])}


def short_call(engine: str, *flags: str) -> Figures:
    texts = [line[:60] for line in read_lines(Path("English.txt")) if len(line) >= 60][: 20 * BATCH]
    tokenizer = partial(transformers_style(engine, Path("gpt2")), **dict.fromkeys(flags, True))
    tokenizer(WARM_UP[0])
    seconds, _ = timed(lambda: deque(map(tokenizer, texts), maxlen=0))
    return {"µs": seconds / len(texts) * 1e6}


def load(engine: str, vocabulary: str) -> Figures:
    """From the folder to the first ids, which our tables wait for. The libraries are imported already."""
    transformers_style(engine, Path("BERT"))(WARM_UP)
    return {"s": timed(lambda: transformers_style(engine, Path(vocabulary))(WARM_UP))[0]}


def growth(engine: str, vocabulary: str, tenths: str) -> Figures:
    scale, words = int(tenths), " ".join(read_lines(Path("English.txt"))[:2000]).split()

    def add_singly(tokenizer: Any) -> Callable[[], object]:
        return lambda: [tokenizer.add_tokens(f"<added {number}>") for number in range(150 * scale)]

    def find_words(tokenizer: Any) -> Callable[[], object]:
        encoding = tokenizer(" ".join(words[: 700 * scale]), verbose=False)
        return lambda: list(map(encoding.word_to_tokens, range(700 * scale)))

    def add_many(tokenizer: Any) -> Callable[[], object]:
        tokens = [f"<added {number}>" for number in range(10_000 * scale)]
        return lambda: (tokenizer.add_tokens(tokens), tokenizer(WARM_UP))

    def search_long(tokenizer: Any) -> Callable[[], object]:
        tokenizer.add_tokens(["=" * 300 * scale + ">", "<" + "=" * 300 * scale])
        return lambda: tokenizer("=" * 10**6, verbose=False)

    figures = {}
    for name, prepare_work in zip(GROWING, (add_singly, find_words, add_many, search_long), strict=True):
        tokenizer = transformers_style(engine, Path(vocabulary))
        tokenizer([*WARM_UP, "=" * 99 + " ".join(tokenizer.all_special_tokens)]).word_ids()
        figures[f"ms, {name}"] = 1e3 * timed(prepare_work(tokenizer))[0]
    return figures


def decode(engine: str) -> Figures:
    lines, tokenizer = corpus_for("stock", "English"), transformers_style(engine, Path("gpt2"))
    work = [tokenizer(batch)["input_ids"] for batch in batches(lines)]
    tokenizer.batch_decode([[0]])
    seconds, texts = timed(lambda: [text for rows in work for text in tokenizer.batch_decode(rows)])
    return {"MB/s": megabytes(lines) / seconds, "ids": [texts == lines]}


def long_input(size: str, vocabulary: str) -> Figures:
    """The seconds for each kind of input. Scratch memory is new each time, as it is for a user."""
    encode, random, figures = flat("ours", Path(vocabulary)).encode, np.random.default_rng(0), {}
    encode(WARM_UP)
    for name, alphabet in LONG_INPUTS.items():
        points = np.frombuffer(alphabet.encode("utf-32-le"), np.uint32)
        count = int(size.removesuffix(" MB")) * 10**6 // len(alphabet[0].encode())
        figures[f"ms, {name}"] = (
            1e3 * timed(partial(encode, [random.choice(points, count).tobytes().decode("utf-32-le")]))[0]
        )
    return figures


def encode_a_gigabyte(engine: str) -> Figures:
    lines = read_lines(Path("English.txt"))
    import_engine(engine)
    peak = memory_gauge()
    encode = flat(engine, Path("gpt2")).encode
    for _ in range(round(1000 / megabytes(lines))):
        deque(map(encode, batches(lines)), maxlen=0)
    return {"MB": peak()}


def train(engine: str, corpus: str) -> Figures:
    from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS

    lines, library = read_lines(Path(f"{corpus}.txt")), import_engine(engine)
    if engine == "ours":
        run = partial(
            library.train, library.TrainingConfig(pattern="gpt2", vocab_size=32_000, show_progress=False)
        )
    else:
        run = partial(library.Tokenizer().train_from_iterator, vocab_size=32_000, pattern=PATTERNS["gpt2"])
    peak = memory_gauge()
    return {"s": timed(lambda: run(iter(lines)))[0], "MB": peak()}


def train_from_file(engine: str) -> Figures:
    library = import_engine(engine)
    if engine == "ours":
        config = library.TrainingConfig(pattern="gpt2", vocab_size=32_000, show_progress=False)
        library.train(config.replace(vocab_size=300), WARM_UP)
        return {"s": timed(partial(library.train, config.replace(data="English.txt")))[0]}
    return {"s": timed(partial(library.train_bpe, ["English.txt"], 32_000, pretokenizer="bytelevel"))[0]}


def sweep(engine: str) -> Figures:
    """Five sizes of BPE against the largest alone, each trained and saved but not evaluated."""
    from hf_tokenizers_ext import train
    from hf_tokenizers_ext.spaces.sweep.planning import plan_sweep
    from hf_tokenizers_ext.spaces.sweep.running import train_missing

    sizes, files = [2000, 4000, 8000, 16_000, 32_000], {"data": "English.txt", "held_out": "Japanese.txt"}
    runs = plan_sweep({"pattern": "gpt2", "vocab_size": sizes, "show_progress": False, **files})
    largest = max((run.config for run in runs), key=lambda config: config.vocab_size).replace(held_out=[])
    train(largest.replace(data=[], vocab_size=300), WARM_UP)
    with TemporaryDirectory(dir=".") as out:
        if engine == "ours":
            folders = {Path(out, str(number)): run for number, run in enumerate(runs)}
            return {"s": timed(lambda: train_missing(folders, lambda _: None))[0]}
        return {"s": timed(lambda: train(largest).save_pretrained(out))[0]}


def encode_corpus(engine: str, source: str) -> Figures:
    """From a file to ids on disk, loading the tokenizer included."""
    datasets, corpus = import_module("datasets"), import_module("hf_tokenizers_ext.corpus")
    import_engine("ours")
    import_module("transformers.tokenization_utils_tokenizers")
    datasets.disable_progress_bars()

    def by_map(out: str) -> None:
        tokenizer = transformers_style("stock", Path("gpt2"))
        read = datasets.Dataset.from_json if source.endswith(".jsonl") else datasets.Dataset.from_parquet
        # A shard job ends each document with EOS, and reads special tokens as plain text.
        tokenizer.backend_tokenizer.post_processor = import_module(
            "tokenizers.processors"
        ).TemplateProcessing(
            f"$A {tokenizer.eos_token}", special_tokens=[(tokenizer.eos_token, tokenizer.eos_token_id)]
        )
        encode = partial(tokenizer, return_attention_mask=False, split_special_tokens=True)
        read(source, cache_dir=out).map(encode, input_columns="text", remove_columns="text", batched=True)

    def by_shards(out: str) -> None:
        corpus.encode_corpus(transformers_style("ours", Path("gpt2")), source, out)

    peak = memory_gauge()
    with TemporaryDirectory(dir=".") as out:
        seconds, _ = timed(partial(by_map if engine == "datasets.map" else by_shards, out))
    return {"s": seconds, "MB": peak()}


if __name__ == "__main__":
    module, _, job = sys.argv[1].rpartition(".")
    if job not in NEED_TORCH:  # Hiding torch saves the seconds that it takes to import.
        sys.modules["torch"] = None  # type: ignore[assignment]
    jobs = vars(import_module(f"benchmarking.{module}")) if module else globals()
    print(json.dumps(jobs[job](*sys.argv[2:])))
