"""A route gives what the stages give when Python calls them, and hands over to Python when it must."""

import numpy as np
import pytest
from tokenizers import AddedToken

from hf_tokenizers_ext.runtime.engine import cache, flat_output, kernel_engine
from hf_tokenizers_ext.runtime.engine.pipeline import Plan
from tests.kernels.vocabularies import (
    SAMPLE,
    bpe_from,
    engine_for,
    rows_of,
    sample_bpe,
    sample_unigram,
    sample_wordpiece,
    stock_bpe,
)

pytestmark = pytest.mark.kernels_only

MODELS = {
    "gpt2": sample_bpe,
    "gpt2 with a prefix": lambda: sample_bpe(add_prefix_space=True),
    "cl100k with NFKC": lambda: sample_bpe(pattern="cl100k", normalizer="nfkc"),
    "wordpiece": lambda: sample_wordpiece(lowercase=True, strip_accents=True),
    "unigram": sample_unigram,
}
LINES = [f"{SAMPLE[row % 50 :]}{row}<s>" * (row % 7) for row in range(4000)]
FRAME = {"before": [1], "after": [2, 3]}


def by_python(model, added, texts):
    """Offsets are never made on a route."""
    return [[1, *row, 2, 3] for row in rows_of(*engine_for(model, added).encode_aligned(texts)[:2])]


@pytest.mark.parametrize("threads", ["1", "64"])
@pytest.mark.parametrize("name", MODELS)
def test_usual_text_needs_no_python_between_the_stages(name, threads, monkeypatch):
    model, added, texts = MODELS[name](), {900: AddedToken("<s>")}, [*LINES, SAMPLE * 150, *LINES[::-1], ""]
    expected = by_python(model, added, texts)
    monkeypatch.setenv("HFTOK_THREADS", threads)
    monkeypatch.delattr(Plan, "encode")
    engine = engine_for(model, added)
    assert rows_of(*engine.encode_flat(texts, **FRAME)) == expected
    assert engine.encode_lists(texts[:4000], **FRAME) == expected[:4000]
    assert len(engine._kernels._plan(frozenset()).workspaces.idle) >= int(threads) // 2


@pytest.mark.parametrize("threads", ["1", "64"])
@pytest.mark.parametrize(
    "unusual",
    ["ﷺ" * 30_000, "a" + "\u0301\u0316" * 600, "=" * 1_200_000],
    ids=["outgrows the chunk", "outgrows the cluster", "cannot be cut"],
)
def test_python_takes_over_in_the_middle_of_a_run(unusual, threads, monkeypatch):
    model, texts = sample_bpe(normalizer="nfkc"), [*LINES[:900], unusual, *LINES[900:1800]]
    expected = by_python(sample_bpe(normalizer="nfkc"), {}, texts)
    monkeypatch.setenv("HFTOK_THREADS", threads)
    assert rows_of(*engine_for(model, {}).encode_flat(texts, **FRAME)) == expected


def test_a_cache_grows_only_in_large_batches_and_keeps_what_it_knew(monkeypatch):
    monkeypatch.setenv("HFTOK_THREADS", "1")
    monkeypatch.setattr(cache, "_GROWN_AFTER", 1000)
    engine, texts = (
        engine_for(model := bpe_from([(b"t", b"h"), (b"th", b"e")]), {}),
        [f"{SAMPLE} {'x' * 40}"] * 100,
    )
    expected = stock_bpe(model).encode(texts[0]).ids
    for _ in range(3):
        engine.encode_flat(texts)
    (workspace,) = engine._kernels._plan(frozenset()).workspaces.idle
    table = workspace.cache
    assert table.entries.nbytes + table.spill.nbytes == 10 << 20
    monkeypatch.setattr(kernel_engine, "_LARGE_BATCH", 1000)
    spill_used = table.spill_used
    assert rows_of(*engine.encode_flat(texts)) == [expected] * 100
    assert table.entries.nbytes + table.spill.nbytes == 40 << 20
    assert table.spill_used == spill_used > 0


@pytest.mark.parametrize("count", [2, 4000])
def test_ids_are_narrowed_on_request_and_may_outgrow_their_reserve(count, monkeypatch):
    engine = engine_for(sample_bpe(), {})
    expected, _ = engine.encode_flat(LINES[:count])
    monkeypatch.setattr(flat_output, "_USUAL_RESERVE", 1000)
    monkeypatch.setattr(flat_output, "_BYTES_PER_ID", 50)
    ids, _ = engine.encode_flat(LINES[:count], dtype=np.uint16)
    assert ids.dtype == np.uint16 and np.array_equal(ids, expected)
