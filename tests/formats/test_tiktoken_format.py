import dataclasses
import hashlib
import itertools
import json

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from tiktoken.load import load_tiktoken_bpe
from tiktoken_ext import openai_public

from hf_tokenizers_ext import load
from hf_tokenizers_ext.formats import export_tokenizer, import_tokenizer
from hf_tokenizers_ext.ranks.merges import MAX_TOKEN_BYTES, merges_of
from tests.formats.samples import (
    BYTE_RANKS,
    PROSE,
    TEXTS,
    ids_of,
    ranks_with,
    read_json,
    tiktoken_encoding,
    write_json,
    write_ranks,
)
from tests.manual.pages import PROJECT, blocks

# In any order, so that a token may outrank its own parts, or be out of reach of all joins.
tangled_ranks = st.lists(st.text("ab ", min_size=2, max_size=6), unique=True, max_size=40).map(
    lambda tokens: ranks_with(*map(str.encode, tokens))
)


def plain_merges(ranks):
    merges = []
    for token in sorted(ranks, key=ranks.get):
        parts = [bytes([byte]) for byte in token]
        while len(parts) > 2:
            joins = [
                (ranks[a + b], i) for i, (a, b) in enumerate(itertools.pairwise(parts)) if a + b in ranks
            ]
            if not joins:
                break
            _, i = min(joins)
            parts[i : i + 2] = [parts[i] + parts[i + 1]]
        if len(parts) == 2:
            merges.append(tuple(parts))
    return merges


def stock_ids(tokenizer, texts):
    backend = tokenizers.Tokenizer.from_str(json.dumps(tokenizer.to_tokenizer_json()))
    return [encoding.ids for encoding in backend.encode_batch(texts)]


@given(tangled_ranks)
def test_the_kernel_equals_its_plain_twin(ranks):
    assert merges_of(ranks) == plain_merges(ranks)


@settings(max_examples=60)
@given(tangled_ranks, st.lists(st.text("ab ", max_size=80), min_size=10, max_size=20))
def test_any_ranks_give_tiktokens_ids(tmp_path, ranks, texts):
    texts += [token.decode() for token in ranks if len(token) > 1]
    tokenizer = load(write_ranks(tmp_path / "any.tiktoken", ranks), pattern="gpt2")
    expected = tiktoken_encoding(ranks).encode_ordinary_batch(texts, num_threads=1)
    assert ids_of(tokenizer, texts) == expected
    assert stock_ids(tokenizer, texts) == expected


def test_an_empty_token_keeps_its_id_as_in_tiktoken(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    path = write_ranks(tmp_path / "whisper.tiktoken", ranks_with(b"he", b"The"))
    path.write_bytes(path.read_bytes() + b"= 258\n")
    oracle = tiktoken_encoding(load_tiktoken_bpe(str(path)))
    assert import_tokenizer(path, tmp_path / "saved", pattern="gpt2").differing == 0
    for tokenizer in load(path, "gpt2"), load(tmp_path / "saved"):
        assert len(tokenizer) == oracle.n_vocab == 259
        assert ids_of(tokenizer, TEXTS) == stock_ids(tokenizer, TEXTS) == oracle.encode_batch(TEXTS)
        assert tokenizer.decode([257, 258, 256]) == oracle.decode([257, 258, 256]) == "Thehe"
        assert (
            export_tokenizer(tokenizer, "tiktoken", tmp_path / "again.tiktoken", overwrite=True).differing
            == 0
        )
        tokenizer.add_tokens("<|en|>")
        assert tokenizer.encode("<|en|>") == [259]


def test_the_documented_snippet_reads_the_latest_export(tmp_path, monkeypatch):
    page = PROJECT / "docs/guides/import-and-export.md"
    (snippet,) = (block.code for block in blocks(page) if "load_tiktoken_bpe" in block.code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
    for token in b"He", b"lo":
        names = {"tokenizer": load(write_ranks(tmp_path / "mine.tiktoken", ranks_with(token)), "gpt2")}
        exec(snippet, names)
        assert names["encoding"].decode_bytes([256]) == token


def test_runs_of_spaces_and_tokens_that_are_not_utf8(tmp_path):
    ranks = ranks_with(b" " * 2, b" " * 4, b" " * 8, b" " * 3, b"\xe6\xbc", b"\xa2\xe5", b"\xff\xfe")
    tokenizer = load(write_ranks(tmp_path / "runs.tiktoken", ranks), pattern="cl100k")
    texts = [" " * n for n in range(40)] + ["x" + " " * n + "漢字" for n in range(20)]
    assert ids_of(tokenizer, texts) == [tiktoken_encoding(ranks, "cl100k").encode(text) for text in texts]
    assert tokenizer.encode("漢字") == [260, 261, 0xAD, 0x97]
    assert tokenizer.decode_bytes([262]) == b"\xff\xfe"


def test_special_ids_with_gaps_are_kept_by_every_reader(tmp_path):
    special = {"<|endoftext|>": 300, "<|far away|>": 1000}
    file = write_ranks(tmp_path / "gaps.tiktoken", ranks_with(b"ab"))
    tokenizer = load(file, pattern="gpt2", special_tokens=special)
    tokenizer.save_pretrained(tmp_path / "saved")
    export_tokenizer(tokenizer, "tiktoken", tmp_path / "again.tiktoken")
    text, ids = "ab<|far away|><|endoftext|>", [256, 1000, 300]
    for copy in (tokenizer, load(tmp_path / "saved"), load(tmp_path / "again.tiktoken")):
        assert (copy.encode(text), copy.decode(ids), copy.eos_token_id) == (ids, text, 300)
    assert stock_ids(tokenizer, [text]) == [ids]
    assert (tmp_path / "again.tiktoken").read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("special", "message"),
    [({"<s>": 97}, "id 97"), ({"<s>": 300, "<t>": 300}, "id 300"), ({"": 300}, "empty"), ({"<s>": -1}, "-1")],
)
def test_impossible_special_tokens_are_refused(tmp_path, special, message):
    with pytest.raises(ValueError, match=message):
        load(write_ranks(tmp_path / "a.tiktoken", BYTE_RANKS), pattern="gpt2", special_tokens=special)


@pytest.mark.parametrize(
    "pattern",
    [
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
        r"\p{N}{1,2}+|\P{N}++",
        r"(?:1|2){1,3}+|[{1,3}+]|\s++$|\s|\S",
    ],
)
def test_a_possessive_count_means_the_same_to_every_reader(tmp_path, pattern):
    ranks = ranks_with(b"11", b"1111", b"111", b"  ", b" \n", b"\n ")
    texts = ["1" * n for n in range(10)] + ["x  \ny  ", "x\n ", "{1,3}+"]
    expected = [tiktoken_encoding(ranks, pattern).encode(text) for text in texts]
    tokenizer = load(write_ranks(tmp_path / "a.tiktoken", ranks), pattern=pattern)
    assert ids_of(tokenizer, texts) == expected
    assert stock_ids(tokenizer, texts) == expected
    tokenizer.save_pretrained(tmp_path / "saved")
    export_tokenizer(load(tmp_path / "saved"), "tiktoken", tmp_path / "b.tiktoken")
    exported = tiktoken_encoding(ranks, read_json(tmp_path / "b.tiktoken.json")["pat_str"])
    assert [exported.encode(text) for text in texts] == expected


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        (b"YWI= 255\n", "line 257: id 255"),
        (b"YQ== 256\n", "line 257: token b'a'"),
        (b"YWI= 25", "line 257: id 25"),
        (b"YWI=", "line 257: expected"),
        (b"YW!I 256\n", "line 257: expected"),
    ],
)
def test_a_bad_line_is_named(tmp_path, last_line, message):
    file = write_ranks(tmp_path / "bad.tiktoken", BYTE_RANKS)
    file.write_bytes(file.read_bytes() + last_line)
    with pytest.raises(ValueError, match=f"bad.tiktoken: {message}"):
        load(file, pattern="gpt2")


def test_ranks_that_cannot_work_are_refused(tmp_path):
    file = tmp_path / "a.tiktoken"
    with pytest.raises(ValueError, match="--pattern"):
        load(write_ranks(file, BYTE_RANKS))
    with pytest.raises(ValueError, match=r"every byte.*0x41"):
        load(write_ranks(file, {t: i for t, i in BYTE_RANKS.items() if t != b"A"}), pattern="gpt2")
    with pytest.raises(ValueError, match="token 256 is over"):
        load(write_ranks(file, ranks_with(b"a" * (MAX_TOKEN_BYTES + 1))), pattern="gpt2")
    with pytest.raises(ValueError, match="cl100k"):
        load(write_ranks(file, BYTE_RANKS), pattern="cl100")


@pytest.mark.parametrize(
    ("encoding", "name"), [("r50k_base", "gpt2"), ("cl100k_base", "cl100k"), ("o200k_base", "o200k")]
)
def test_the_patterns_in_tiktokens_source_get_their_scanners(pristine, monkeypatch, encoding, name):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
    pattern = getattr(openai_public, encoding)()["pat_str"]
    assert load(pristine / "ranks", pattern=pattern).model.pattern == name


def test_line_anchors_mean_the_same_to_tiktoken(tmp_path):
    tokenizer = load(write_ranks(tmp_path / "a.tiktoken", ranks_with(b"ab")), pattern="gpt2")
    tokenizer = tokenizer.with_model(dataclasses.replace(tokenizer.model, pattern=r"^ab|ab$|[^$]|\$"))
    export_tokenizer(tokenizer, "tiktoken", tmp_path / "b.tiktoken", data=["-ab\nab-ab-$"])
    assert load(tmp_path / "b.tiktoken").encode("-ab\nab-ab-$") == [45, 256, 10, 256, 45, 97, 98, 45, 36]


def test_newer_rules_are_refused(samples):
    write_json(samples / "ranks/tiny.tiktoken.json", {"version": 2})
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        load(samples / "ranks")


def test_ranks_called_tokenizer_model_take_the_folders_settings(tmp_path):
    write_ranks(tmp_path / "tokenizer.model", ranks_with(b"ab"))
    added = {"260": {"content": "[EOS]", "special": True}}
    write_json(tmp_path / "tokenizer_config.json", {"added_tokens_decoder": added, "eos_token": "[EOS]"})
    tokenizer = load(tmp_path, pattern="cl100k")
    assert (tokenizer.encode("ab[EOS]"), tokenizer.eos_token_id) == ([256, 260], 260)


def test_an_export_is_read_by_tiktoken_itself(samples, tmp_path, monkeypatch):
    from tiktoken.load import load_tiktoken_bpe

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    tokenizer = load(samples / "bpe")
    export_tokenizer(tokenizer, "tiktoken", tmp_path / "out.tiktoken")
    rules = read_json(tmp_path / "out.tiktoken.json")
    ranks = load_tiktoken_bpe(str(tmp_path / "out.tiktoken"))
    encoding = tiktoken_encoding(ranks, rules["pat_str"], rules["special_tokens"])
    texts = [*PROSE, *TEXTS, "a<|endoftext|>b"]
    assert encoding.encode_batch(texts, allowed_special="all", num_threads=1) == ids_of(tokenizer, texts)


def test_gpt2_exports_to_the_file_that_openai_publishes(tmp_path):
    export_tokenizer(load("openai-community/gpt2"), "tiktoken", tmp_path / "gpt2.tiktoken")
    digest = hashlib.sha256((tmp_path / "gpt2.tiktoken").read_bytes()).hexdigest()
    assert digest == "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930"
