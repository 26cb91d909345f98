"""Tokenizers in threads, pickles, worker processes and the `datasets` cache."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from datasets import Dataset
from datasets.fingerprint import Hasher

from tests.runtime.fresh_process import run_fresh
from tests.runtime.tiny_tokenizers import KINDS, LINES, tiny

MANY_LINES = LINES * 2000  # enough to start the worker threads


@pytest.fixture(params=KINDS)
def used(request):
    tokenizer = tiny(request.param, model_max_length=8)
    tokenizer.decode(tokenizer(MANY_LINES).input_ids[0])
    return tokenizer


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_gives_the_same_ids_and_is_independent(used, duplicate):
    expected, other = used(LINES).input_ids, duplicate(used)
    assert other(LINES).input_ids == expected
    other.add_tokens("quick brown")
    assert other(LINES).input_ids != expected == used(LINES).input_ids


def test_threads_with_different_options_do_not_disturb_each_other(used):
    def encode(length):
        return used(LINES, truncation=True, max_length=length, padding="max_length").input_ids

    lengths = list(range(4, 12)) * 30
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(encode, lengths)) == list(map(encode, lengths))


def test_a_forked_process_works_after_use(used):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        ids, _ = pool.apply_async(used.encode_flat, [MANY_LINES]).get(timeout=300)
    assert ids.tolist() == used.encode_flat(MANY_LINES)[0].tolist()


def test_a_spawned_process_works():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for tokenizer in map(tiny, KINDS):
            result = pool.apply_async(tokenizer, [LINES]).get(timeout=300)
            assert (result.input_ids, result.word_ids(1)) == (
                tokenizer(LINES).input_ids,
                tokenizer(LINES).word_ids(1),
            )


def test_datasets_map_workers(used):
    expected = used(LINES).input_ids
    mapped = Dataset.from_dict({"text": LINES}).map(used, input_columns="text", batched=True, num_proc=2)
    assert list(mapped["input_ids"]) == expected


def test_dataloader_workers(used, torch):
    expected = used(LINES).input_ids
    loader = torch.utils.data.DataLoader(LINES, batch_size=3, num_workers=2, collate_fn=used, timeout=300)
    assert [row for batch in loader for row in batch.input_ids] == expected


@pytest.mark.parametrize("kind", KINDS)
def test_the_fingerprint_follows_settings_but_not_use(kind):
    tokenizer = tiny(kind, model_max_length=8)
    before = Hasher.hash(tokenizer)
    tokenizer(LINES, truncation=True, padding=True, return_offsets_mapping=True)
    tokenizer.backend_tokenizer.decode(tokenizer.encode(tokenizer.decode(tokenizer.encode(LINES[0]))))
    assert Hasher.hash(tokenizer) == before
    tokenizer.add_tokens("quick brown")
    assert Hasher.hash(tokenizer) != before


def test_remote_code_has_one_fingerprint_and_unpickles_in_an_unrelated_process(tmp_path):
    for kind in KINDS:
        tiny(kind).save_pretrained(tmp_path / kind)
    load = f"""
        from datasets.fingerprint import Hasher
        from transformers import AutoTokenizer
        tokenizers = [AutoTokenizer.from_pretrained(kind, trust_remote_code=True) for kind in {KINDS!r}]
    """
    first = f"""
        import pickle
        {load}
        open("pickled", "wb").write(pickle.dumps(tokenizers))
        report([Hasher.hash(tokenizer) for tokenizer in tokenizers])
    """
    second = f"""
        import pickle
        ids = [tokenizer.encode("the dog") for tokenizer in pickle.load(open("pickled", "rb"))]
        {load}
        for tokenizer in tokenizers:
            tokenizer(["the dog"], truncation=True, max_length=3)
        report([ids, [Hasher.hash(tokenizer) for tokenizer in tokenizers]])
    """
    fingerprints = run_fresh(first, tmp_path, keep_torch=True, PYTHONHASHSEED="1")
    expected_ids = [tiny(kind).encode("the dog") for kind in KINDS]
    assert run_fresh(second, tmp_path, keep_torch=True, PYTHONHASHSEED="2") == [expected_ids, fingerprints]
