"""tokenizer.json 2.0, as `tokenizers` 1.0 itself saves it."""

import json
import lzma
import os
import subprocess
import sys

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, processors

from hf_tokenizers_ext import RegexBPETokenizer, WordPieceTokenizer, load
from hf_tokenizers_ext.runtime.engine.tokenizer_json import parse_tokenizer_json
from tests.runtime.fresh_process import folder_from
from tests.runtime.tiny_tokenizers import LINES, bpe_backend, wordpiece_backend

TEXTS = [*LINES[:5], "  two  spaces\u3000and 12345 <s> ﬁ ", "▁mark"]
CONVERT = """
import json, sys, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
tokenizer.save(sys.argv[2])
compiled = tokenizer.compile()
print(json.dumps([list(compiled.encode(text).ids) for text in json.loads(sys.argv[3])]))
"""


def run_version_1(source, target):
    """Saves the file again, and returns the ids of TEXTS."""
    environment = os.environ | {"PYTHONPATH": folder_from("HFTOK_TOKENIZERS_1", "tokenizers 1.0")}
    command = [sys.executable, "-c", CONVERT, source, target, json.dumps(TEXTS)]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def assert_survives_conversion(backend, folder):
    backend.save(str(first := folder / "first.json"))
    ids = run_version_1(first, second := folder / "tokenizer.json")
    assert json.loads(second.read_bytes())["version"] == "2.0"
    ours = load(second)
    assert ours(TEXTS)["input_ids"] == ids == [row.ids for row in backend.encode_batch(TEXTS)]
    assert ours.batch_decode(ids) == backend.decode_batch(ids, skip_special_tokens=False)
    pair, expected = ours(*TEXTS[:2], return_token_type_ids=True), backend.encode(*TEXTS[:2])
    assert (pair["input_ids"], pair["token_type_ids"]) == (expected.ids, expected.type_ids)
    assert [row.ids for row in ours.backend_tokenizer.encode_batch(TEXTS)] == ids
    return ours


@pytest.mark.parametrize("prefix_space", [False, True])
def test_byte_level_bpe_keeps_its_class(prefix_space, tmp_path):
    backend = bpe_backend()
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    ours = assert_survives_conversion(backend, tmp_path)
    assert (type(ours), ours.model.pattern, ours.add_prefix_space) == (
        RegexBPETokenizer,
        "gpt2",
        prefix_space,
    )


def test_wordpiece_keeps_its_class(tmp_path):
    assert type(assert_survives_conversion(wordpiece_backend(), tmp_path)) is WordPieceTokenizer


def test_patterns_in_every_place(tmp_path):
    backend = bpe_backend()
    backend.normalizer = normalizers.Replace(Regex(r"\d{2}"), "#")
    split = pre_tokenizers.Split(Regex(r"\h+| "), "merged_with_next")
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    assert_survives_conversion(backend, tmp_path)


@pytest.mark.parametrize("family", ["mistral-v0.3", "clip"])
def test_published_families(family, data, tmp_path):
    content = lzma.decompress((data / "families" / f"{family}.json.xz").read_bytes())
    assert_survives_conversion(Tokenizer.from_buffer(content), tmp_path)


def test_t5(tmp_path):
    backend = Tokenizer.from_file(hf_hub_download("google-t5/t5-small", "tokenizer.json"))
    assert_survives_conversion(backend, tmp_path)


def second_format(backend, **entries):
    document = json.loads(backend.to_str())
    added = [token | {"control": False} for token in document["added_tokens"]]
    return document | {"version": "2.0", "added_tokens": added, "post_processor": None} | entries


def test_what_only_the_second_format_can_say(tmp_path):
    split = {"type": "Split", "pattern": {"Regex": {"pattern": r"\p{L}{1,3}+", "syntax": "fancy_regex"}}}
    document = second_format(
        bpe_backend(),
        piece_normalizer={"type": "PrefixSpace"},
        pre_tokenizer=split,
        role_to_token={"eos_token": "</s>"},
    )
    document["model"]["byte_level"] = True
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(document))
    ours = load(path)
    assert ours(TEXTS)["input_ids"] == run_version_1(path, tmp_path / "again.json")
    assert ours.eos_token == "</s>"


def test_words_of_any_length(tmp_path):
    document = second_format(wordpiece_backend())
    document["model"]["max_input_chars_per_word"] = None
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(document))
    assert load(path).tokenize("z" * 500) == ["z", *["##z"] * 499]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"piece_normalizer": {"type": "Novel"}}, "piece normalizer Novel"),
        (
            {
                "piece_normalizer": {
                    "type": "Metaspace",
                    "replacement": "▁",
                    "prepend": "never",
                    "whitespace_match": "any_unicode",
                }
            },
            "whitespace_match",
        ),
        ({"decoder": {"type": "Replace", "pattern": {"Regex": {"pattern": "a", "syntax": "pcre"}}}}, "pcre"),
    ],
)
def test_what_version_1_cannot_say_is_refused_by_name(entries, message):
    with pytest.raises(ValueError, match=message):
        parse_tokenizer_json(second_format(wordpiece_backend(), **entries))
