"""What makes the unigram class a drop-in for PLaMo 2's."""

import json
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_tokenizers_ext import AhoCorasickTokenizer
from hf_tokenizers_ext.runtime.models.plamo_jsonl import read_tokenizer_jsonl, write_tokenizer_jsonl
from tests.runtime.tiny_tokenizers import tiny, unigram_model

TABLE = write_tokenizer_jsonl(unigram_model())


@pytest.fixture(scope="module")
def tokenizer():
    return tiny("unigram")


def test_a_plamo_folder_loads_unchanged(data):
    folder = data / "plamo-format"
    tokenizer = AhoCorasickTokenizer.from_pretrained(folder)
    cases = [json.loads(line) for line in (folder / "expected.jsonl").read_bytes().splitlines()]
    texts = [case["text"] for case in cases]
    assert tokenizer(texts).input_ids == [[1, *case["ids"]] for case in cases]
    assert tokenizer.batch_decode([case["ids"] for case in cases]) == texts

    bare = AhoCorasickTokenizer(folder / "tokenizer.jsonl")
    assert (bare.unk_token_id, bare.bos_token_id, bare.eos_token_id, bare.pad_token_id) == (0, 1, 2, 3)
    assert bare.encode(texts[0]) == cases[0]["ids"]


def test_each_text_of_a_pair_gets_the_current_bos_and_eos():
    tokenizer = tiny("unigram", add_eos_token=True)
    assert tokenizer.tokenize("a", "b", True) == ["<s>", "a", "</s>", "<s>", "b", "</s>"]
    tokenizer.add_bos_token = False
    tokenizer.add_special_tokens({"eos_token": "<end>"})
    assert tokenizer.tokenize("a", "b", True) == ["a", "<end>", "b", "<end>"]


def test_token_to_score(tokenizer):
    assert tokenizer.token_to_score("日本語") == pytest.approx(-7.8)
    assert tokenizer.token_to_score("not a piece") is None


@given(text=st.lists(st.sampled_from(["the", " dog", "日本語", "<s>"]) | st.text(max_size=3)).map("".join))
def test_offsets_tile_the_text(tokenizer, text):
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    position = 0
    # The byte tokens of one character share its span.
    for (start, end), group in groupby(
        zip(encoded.offset_mapping, encoded.input_ids, strict=True), lambda t: t[0]
    ):
        assert start == position
        assert tokenizer.decode([id_ for _, id_ in group]) == text[start:end]
        position = end
    assert position == len(text)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE,
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.rstrip(),
        TABLE + "\n\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "table").write_bytes(text.encode())
    assert write_tokenizer_jsonl(read_tokenizer_jsonl(tmp_path / "table")) == TABLE


def test_a_row_needs_no_type_and_may_hold_a_line_separator(tmp_path):
    (tmp_path / "table").write_bytes((TABLE + '["a\u2028b\x85", -1]\n').encode())
    model = read_tokenizer_jsonl(tmp_path / "table")
    assert (model.pieces[-1], model.scores[-1], model.kinds[-1]) == ("a\u2028b\x85", -1, "NORMAL")


@pytest.mark.parametrize(
    "row", ['["cut", -1', "", '["a"]', '["a", "1"]', "[1, 1]", '["a", 1], ["b", 1]', "{}"]
)
def test_a_damaged_row_is_named(row, tmp_path):
    (tmp_path / "table").write_text(f'["first", 0]\n{row}\n{TABLE}', encoding="utf-8")
    with pytest.raises(ValueError, match="table: line 2 is not"):
        read_tokenizer_jsonl(tmp_path / "table")


def test_a_saved_table_that_has_changed_is_refused(tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path)
    lines = (table := tmp_path / "tokenizer.jsonl").read_bytes().splitlines(keepends=True)
    table.write_bytes(b"\xef\xbb\xbf" + b"".join(lines) + b"\n")
    assert AhoCorasickTokenizer.from_pretrained(tmp_path).get_vocab() == tokenizer.get_vocab()
    table.write_bytes(b"".join([*lines[:-2], lines[-1], lines[-2]]))
    with pytest.raises(ValueError, match="has changed since it was saved"):
        AhoCorasickTokenizer.from_pretrained(tmp_path)
