"""Train a tokenizer, reload it, and compare its speed with the stock backend's. demo.sh runs this script.

The arguments go to `hftok train`. Without any, it trains on text that comes with Python.
"""

import gc
import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from rich.console import Console
from transformers import AutoTokenizer

OUT = Path("out/demo")
BATCH_SIZE = 1000
SAMPLE = "Tokenizers turn text into ids: naïve, 漢字 and 🙂 too."
WARM_UP = [SAMPLE, "<" + "-" * 99, SAMPLE * 2000]  # Between them, these texts reach every kernel.


def paragraphs(pattern: str) -> list[str]:
    """The paragraphs of the standard library's files whose names match `pattern`."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob(pattern))
    return [part for file in files for part in file.read_text("utf-8", "replace").split("\n\n") if part]


def train(arguments: list[str]) -> None:
    with TemporaryDirectory() as folder:
        if not arguments:
            corpus = Path(folder, "python.txt")
            corpus.write_text("\n\n".join([*topics.values(), *paragraphs("[a-m]*.py")]), encoding="utf-8")
            arguments = ["--data", str(corpus), "--vocab-size", "8000"]
        hftok = [sys.executable, "-m", "hf_tokenizers_ext"]
        if status := subprocess.run([*hftok, "train", *arguments, "--out", OUT, "--overwrite"]).returncode:
            sys.exit(status)


def first_pass(name: str, tokenizer: Any, texts: list[str]) -> tuple[float, list[list[int]]]:
    """Time one pass over `texts` and print its speed. Return the megabytes a second, and the ids."""
    batches = [texts[start : start + BATCH_SIZE] for start in range(0, len(texts), BATCH_SIZE)]
    gc.collect()  # Otherwise one contestant pays for collecting what the imports left behind.
    start = perf_counter()
    results = [tokenizer(batch, verbose=False)["input_ids"] for batch in batches]
    speed = sum(len(text.encode()) for text in texts) / 1e6 / (perf_counter() - start)
    print(f"  {name:36} {speed:6.1f} MB/s")
    return speed, [ids for rows in results for ids in rows]


def main() -> None:
    # Left to choose, a tokenizer answers with its slower stand-in until the kernels are compiled.
    os.environ["HFTOK_ENGINE"] = "kernels"
    messages = Console(stderr=True)
    messages.print("Training. The first time on a machine, this waits for the compiler too.")
    train(sys.argv[1:])
    tokenizer = AutoTokenizer.from_pretrained(OUT, trust_remote_code=True)
    messages.print(
        "\nWaiting for the compiler to finish the kernels that encode. They are kept for next time."
    )
    with messages.status("Compiling"):
        tokenizer(WARM_UP, verbose=False)
        ids = tokenizer.encode(SAMPLE)
    print(f"\nAutoTokenizer loaded {OUT} as {type(tokenizer).__name__}:\n  {ids}\n  {tokenizer.decode(ids)}")

    texts = paragraphs("[n-z]*.py")
    print(f"\ntokenizer(batch) on {len(texts):,} paragraphs of Python that it has not seen:")
    speed, rows = first_pass(f"{type(tokenizer).__name__} on the {tokenizer.engine}", tokenizer, texts)
    if (OUT / "tokenizer.json").exists():
        stock = AutoTokenizer.from_pretrained(OUT, trust_remote_code=False)
        stock(WARM_UP, verbose=False)
        stock_speed, stock_rows = first_pass("the stock backend", stock, texts)
        if stock_rows != rows:
            sys.exit("The ids differ.")
        print(f"That is {speed / stock_speed:.0f} times as fast, and the ids are identical.")


if __name__ == "__main__":
    main()
