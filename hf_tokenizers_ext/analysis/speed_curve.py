"""Speed over the number of threads, on this machine and on a user's own text."""

import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..corpus.reading import Corpus, read_batches
from ..formats import load
from .tables import Table

PEER = "gigatoken"

_TEXT, _TOKENIZER = "text.arrow", "tokenizer"
_WARM_UP = ["One tiny call, 小さな。"]


class Pass(NamedTuple):
    """What one process measured, in MB/s."""

    first: float
    warm: float
    checksum: int


class Point(NamedTuple):
    threads: int
    ours: Pass
    peer: Pass | None  # The peer may not be installed, or may refuse the tokenizer.


def thread_counts(most: int) -> list[int]:
    """`thread_counts(6)` is `[1, 2, 4, 6]`."""
    return [*(1 << power for power in range((most - 1).bit_length())), most]


def measure_curve(tokenizer: Any, corpus: Corpus, most_threads: int, most_bytes: int) -> Iterator[Point]:
    """Measure each number of threads in a new process, which has empty caches and can still set them."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_sample(corpus, most_bytes, folder / _TEXT)
        tokenizer.save_pretrained(folder / _TOKENIZER)
        encoders = [_our_encoder, _peer_encoder] if find_spec(PEER) else [_our_encoder]
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
            for threads in thread_counts(most_threads):
                ours, *peer = (
                    processes.submit(_measure, each, folder, threads).result() for each in encoders
                )
                assert ours is not None
                yield Point(threads, ours, peer[0] if peer else None)


def curve_table(points: list[Point]) -> Table:
    title, header = "MB/s of encode_flat", ["Threads", "First pass", "Warm", "Warm over one thread"]
    rows = [
        [str(threads), f"{ours.first:,.0f}", f"{ours.warm:,.0f}", f"{ours.warm / points[0].ours.warm:.2f}×"]
        for threads, ours, _ in points
    ]
    if peers := [point.peer for point in points if point.peer]:
        header += [f"{PEER}, first pass", f"{PEER}, warm"]
        for row, (_, _, peer) in zip(rows, points, strict=True):
            row += [f"{peer.first:,.0f}", f"{peer.warm:,.0f}"] if peer else ["", ""]
        if peers[0].checksum != points[0].ours.checksum:
            title += f" ({PEER} gives other ids)"
    elif find_spec(PEER):
        title += f" ({PEER} refuses this tokenizer)"
    return Table(title, header, rows, text_columns=())


def _write_sample(corpus: Corpus, most_bytes: int, path: Path) -> None:
    size = 0
    with pa.ipc.new_file(path, pa.schema({"text": pa.large_string()})) as file:
        for texts in read_batches(corpus):
            file.write_table(pa.table({"text": texts}))
            if (size := size + texts.nbytes) >= most_bytes:
                break
    if not size:
        raise ValueError("the corpus has no text")


Encode = Callable[[list[str]], Any]


def _our_encoder(folder: Path) -> tuple[Encode, Callable[[Any], Any]]:
    """The bulk call, and a function that takes the ids from its result."""
    tokenizer = load(folder)
    tokenizer.encode_flat(_WARM_UP)
    return tokenizer.encode_flat, lambda result: result[0]


def _peer_encoder(folder: Path) -> tuple[Encode, Callable[[Any], Any]] | None:
    try:
        tokenizer = import_module(PEER).Tokenizer(str(folder / "tokenizer.json"))
        tokenizer.encode_batch(_WARM_UP)
    except Exception:  # The peer refuses a tokenizer with many kinds of error.
        return None
    # Without `parallel`, the peer would use one thread in a child process.
    return lambda texts: tokenizer.encode_batch(texts, parallel=True), import_module("awkward").flatten


def _measure(make_encoder: Callable[[Path], Any], folder: Path, threads: int) -> Pass | None:
    os.environ.pop("TOKENIZERS_PARALLELISM", None)
    os.environ.update(HFTOK_THREADS=str(threads), RAYON_NUM_THREADS=str(threads), HFTOK_ENGINE="kernels")
    if (encoder := make_encoder(folder / _TOKENIZER)) is None:
        return None
    encode, ids_of = encoder
    column = pa.ipc.open_file(pa.memory_map(str(folder / _TEXT))).read_all()["text"]
    texts, speeds, checksum = column.to_pylist(), [], 0
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    for _ in "first pass", "warm":
        start = perf_counter()
        result = encode(texts)
        speeds.append(megabytes / (perf_counter() - start))
        checksum, result = zlib.crc32(np.ascontiguousarray(ids_of(result)).data), None
    return Pass(speeds[0], speeds[1], checksum)
