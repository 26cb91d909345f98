"""Inputs far larger than usual, in bounded memory."""

import gc
import sys
import weakref
from itertools import combinations

import pandas as pd
import pyarrow as pa
import pytest
from datasets import Dataset

from hf_tokenizers_ext.runtime.models.plamo import PlamoUnigram
from tests.runtime.fresh_process import run_fresh
from tests.runtime.tiny_tokenizers import BPE_ROLES, KINDS, LINES, bpe_backend, tiny

needs_limits = pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")


LIMITED = """
    import resource
    from hf_tokenizers_ext import load
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
"""


@pytest.mark.parametrize("kind", KINDS)
def test_a_hundred_thousand_long_added_tokens_work(kind):
    tokenizer = tiny(kind)
    size, tokens = len(tokenizer), [f"{number * 7919:x}z".ljust(10, "q") * 3 for number in range(100_000)]
    assert tokenizer.add_tokens(tokens) == len(tokens)
    assert tokenizer.encode(tokens[-1] + tokens[5], add_special_tokens=False) == [size + 99_999, size + 5]


@pytest.mark.parametrize("token", ["=" * 3000 + ">", "<" + "=" * 3000], ids=["ending", "opening"])
def test_a_long_added_token_is_found_among_near_misses(token):
    tokenizer, stock, text = tiny("bpe"), bpe_backend(), "=" * 100_000 + token + "=" * 2999 + token[1:-1]
    assert tokenizer.add_tokens(token) == stock.add_tokens([token]) == 1
    assert tokenizer.encode(text, add_special_tokens=False) == stock.encode(text).ids


def test_choices_of_allowed_special_tokens_keep_a_bounded_number_of_tables(monkeypatch):
    tokenizer, alive, build = tiny("unigram"), weakref.WeakSet(), PlamoUnigram.encoder
    monkeypatch.setattr(PlamoUnigram, "encoder", lambda *given: alive.add(made := build(*given)) or made)
    specials = list(BPE_ROLES.values())
    for allowed in (set(each) for count in range(5) for each in combinations(specials, count)):
        tokens = tokenizer.tokenize("".join(specials), allowed_special=allowed)
        assert set(tokens) & set(specials) == allowed
    gc.collect()
    assert 0 < len(alive) <= 4


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pa.table, Dataset.from_dict])
def test_a_whole_table_is_not_taken_for_its_texts(table):
    with pytest.raises(TypeError, match="pass one column"):
        tiny("bpe").encode_flat(table({"text": ["a", "b"]}))


@needs_limits
@pytest.mark.parametrize("kind", KINDS)
def test_thirty_megabytes_with_offsets_fit_in_eight_gigabytes(kind, tmp_path):
    tokenizer, text = tiny(kind), "\n".join(LINES)
    tokenizer.save_pretrained(tmp_path / "saved")
    options = {"truncation": True, "max_length": 512, "return_offsets_mapping": True}
    call = f"load('saved')({text!r} * {30_000_000 // len(text)}, **{options})"
    code = f"{LIMITED}    report({call}.offset_mapping)"
    expected = tokenizer(text * 20, **options).offset_mapping
    assert run_fresh(code, tmp_path, keep_package=True, HFTOK_THREADS="2") == list(map(list, expected))


@needs_limits
def test_a_line_that_outgrows_the_memory_gets_one_line_that_says_so(tmp_path):
    tiny("bpe").save_pretrained(tmp_path / "saved")
    (tmp_path / "line.txt").write_text("qz" * 40_000_000)
    code = f"""{LIMITED}
    import contextlib, io
    from hf_tokenizers_ext.cli import main
    sys.argv[1:] = "encode saved --data line.txt --out shards".split()
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            main()
        except SystemExit as ended:
            report([ended.code, errors.getvalue()])
    """
    status, message = run_fresh(code, tmp_path, keep_package=True, keep_torch=True, HFTOK_THREADS="2")
    assert status == 2 and "80 MB with no place to cut" in message and "Traceback" not in message
