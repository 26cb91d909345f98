"""The whole road in one go; see demo.sh. Without a recipe it trains on text that comes with Python."""

import subprocess
import sys
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from transformers import AutoTokenizer

OUT = Path("out/demo")
BATCH = 1000
SAMPLE = "Tokenizers turn text into ids: naïve, 漢字 and 🙂 too."


def paragraphs(pattern: str) -> list[str]:
    """From those of the standard library's files that match."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob(pattern))
    return [part for file in files for part in file.read_text("utf-8", "replace").split("\n\n") if part]


def train(arguments: list[str]) -> None:
    with TemporaryDirectory() as folder:
        if not arguments:
            corpus = Path(folder, "python.txt")
            corpus.write_text("\n\n".join([*topics.values(), *paragraphs("[a-m]*.py")]), encoding="utf-8")
            arguments = ["--data", str(corpus), "--vocab-size", "8000"]
        command = [sys.executable, "-m", "hf_tokenizers_ext", "train", *arguments, "--out", str(OUT)]
        if status := subprocess.run(command).returncode:
            sys.exit(status)


def first_pass(name: str, tokenizer: Any, texts: list[str]) -> list[list[int]]:
    tokenizer([SAMPLE, "<" + "-" * 99, SAMPLE * 2000], verbose=False)  # compiles, the first time on a machine
    batches = [texts[start : start + BATCH] for start in range(0, len(texts), BATCH)]
    start = perf_counter()
    results = [tokenizer(batch, verbose=False)["input_ids"] for batch in batches]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    print(f"  {name:24} {megabytes / (perf_counter() - start):6.1f} MB/s")
    return [ids for rows in results for ids in rows]


def main() -> None:
    train(sys.argv[1:])
    tokenizer = AutoTokenizer.from_pretrained(OUT, trust_remote_code=True)
    ids = tokenizer.encode(SAMPLE)
    print(f"\nAutoTokenizer loaded {OUT} as {type(tokenizer).__name__}:\n  {ids}\n  {tokenizer.decode(ids)}")

    texts = paragraphs("[n-z]*.py")
    print(f"\ntokenizer(batch) on {len(texts):,} paragraphs of Python that it has not seen:")
    ours = first_pass(type(tokenizer).__name__, tokenizer, texts)
    if (OUT / "tokenizer.json").exists():
        stock = AutoTokenizer.from_pretrained(OUT, trust_remote_code=False)
        if first_pass("stock backend", stock, texts) != ours:
            sys.exit("The ids differ.")
        print("The ids are identical.")


if __name__ == "__main__":
    main()
