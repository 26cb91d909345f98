"""tokenizer.json: what is read, what is refused, and that what is written means the same elsewhere."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest
import regex
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, pre_tokenizers, processors

from hf_tokenizers_ext import RegexBPETokenizer, WordPieceTokenizer, load
from hf_tokenizers_ext.formats import import_tokenizer
from hf_tokenizers_ext.runtime.engine.tokenizer_json import parse_tokenizer_json
from tests.kernels.splitting import our_pre_tokens
from tests.runtime.tiny_tokenizers import LINES, bpe_backend, tiny

TEXTS = [*LINES, "1234567 and 89\nend\n", "ab.\nAB\n"]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}


def split(pattern):
    step = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [step, BYTE_LEVEL]}


def assert_same_tokens(ours, backend):
    encoded = ours(TEXTS)
    assert [(row.ids, row.word_ids) for row in encoded.encodings] == [
        (row.ids, row.word_ids) for row in backend.encode_batch(TEXTS)
    ]


@pytest.mark.parametrize(
    ("backend", "change", "message"),
    [
        (bpe_backend, {"version": "3.0"}, "version '3.0'"),
        (bpe_backend, {"normalizer": {"type": "Novel"}}, "Novel"),
        (bpe_backend, {"pre_tokenizer": {"type": "Novel"}}, "Novel"),
        (bpe_backend, {"pre_tokenizer": split({"Regex": "a(b"})}, "position 1"),
        (bpe_backend, {"post_processor": {"type": "Novel"}}, "Novel"),
        (
            bpe_backend,
            {"post_processor": {"type": "BertProcessing", "cls": ["a", 9999], "sep": ["b", 1]}},
            "9999",
        ),
        (bpe_backend, {"decoder": {"type": "Novel"}}, "Novel"),
        (bpe_backend, {"model": {"type": "Novel"}}, "Novel"),
        (
            bpe_backend,
            {"model": {"vocab": {}, "merges": [], "end_of_word_suffix": "</w>", "byte_fallback": True}},
            "byte_fallback with a prefix or suffix",
        ),
        (bpe_backend, {"model": {"type": "BPE"}}, "'vocab' is missing"),
        (bpe_backend, {"added_tokens": [7]}, "wrong type"),
    ],
)
def test_what_we_would_not_reproduce_is_refused_by_name(backend, change, message):
    with pytest.raises(ValueError, match=f"^some.json: .*{message}"):
        parse_tokenizer_json(json.loads(backend().to_str()) | change, "some.json")


def test_a_cut_file_and_the_wrong_class_are_explained(tmp_path):
    path = tmp_path / "tokenizer.json"
    with pytest.raises(ValueError, match=r"needs a tokenizer\.json"):
        RegexBPETokenizer.from_pretrained(tmp_path)
    path.write_text(bpe_backend().to_str()[:-9], encoding="utf-8")
    with pytest.raises(ValueError, match=r"tokenizer\.json: not valid JSON"):
        RegexBPETokenizer.from_pretrained(tmp_path)
    with pytest.raises(ValueError, match="cannot use a Bpe model"):
        WordPieceTokenizer(tokenizer_object=bpe_backend())


@pytest.mark.parametrize(
    "options",
    [
        {"pattern": "o200k", "normalizer": "nfc"},
        {"pattern": "qwen", "split_digits": "contiguous", "ignore_merges": True},
        {"add_prefix_space": True},
        {"split_digits": "individual"},
        {"pattern": r"\p{N}{1,3}+|(?:[a-z]|[.}]){2,4}+"},
        {"pattern": r"(?P<word>\w+)$|^\w|(?s:\..)|\n\Z"},
    ],
)
def test_a_written_model_means_the_same_to_the_stock_backend(options):
    ours = tiny("bpe").with_model(replace(tiny("bpe").model, **options))
    backend = Tokenizer.from_str(json.dumps(ours.to_tokenizer_json()))
    assert_same_tokens(ours, backend)
    assert_same_tokens(RegexBPETokenizer(tokenizer_object=backend), backend)


@pytest.mark.parametrize("pattern", [r"\p{N}{1,3}+|(a|[b-d]){1,2}+", r"\w+\Z|(?m:\..)", r"\h+|\n\z"])
def test_a_pattern_is_read_as_the_stock_backend_reads_it(pattern):
    backend = bpe_backend()
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    assert_same_tokens(RegexBPETokenizer(tokenizer_object=backend), backend)


def test_added_ids_with_gaps_are_kept_as_declared():
    added = {900: AddedToken("<far>", special=True), 950: AddedToken("<further away>")}
    ours = tiny("bpe", added_tokens_decoder=added)
    backend = Tokenizer.from_str(json.dumps(ours.to_tokenizer_json()))
    again = RegexBPETokenizer(tokenizer_object=backend)
    text = "<far><further away>"
    assert ours.encode(text) == backend.encode(text).ids == again.encode(text) == [1, 900, 950]
    assert len(ours) == len(again) == 951


def test_the_arguments_of_the_stock_classes_change_the_model():
    spaced = RegexBPETokenizer(tokenizer_object=bpe_backend(), add_prefix_space=True)
    assert spaced.tokenize("dog") == ["Ġdog"]
    cased = tiny("wordpiece", do_lower_case=False)
    assert cased.tokenize("Té") == ["T", "##é"] and tiny("wordpiece").tokenize("Té") == ["t", "##e"]


@pytest.mark.parametrize(
    ("part", "component"),
    [
        ("normalizer", normalizers.BertNormalizer()),
        ("normalizer", normalizers.Strip(left=False)),
        ("normalizer", normalizers.Sequence([normalizers.NFD(), normalizers.Lowercase()])),
        ("normalizer", normalizers.Replace("a", "b")),
        ("normalizer", normalizers.Prepend("a")),
        ("post_processor", processors.RobertaProcessing(("a", 1), ("b", 2))),
        ("post_processor", processors.BertProcessing(("a", 1), ("b", 2))),
        ("post_processor", processors.TemplateProcessing("$A a", special_tokens=[("a", 1)])),
        ("decoder", decoders.BPEDecoder()),
        ("decoder", decoders.WordPiece()),
        ("decoder", decoders.CTC()),
        ("decoder", decoders.Replace("a", "b")),
        ("decoder", decoders.Strip("a", 1, 0)),
    ],
)
def test_a_component_without_a_type_is_known_by_its_fields_as_in_the_stock_backend(part, component):
    untyped = json.loads(component.__getstate__())
    del untyped["type"]
    document = json.loads(bpe_backend().to_str()) | {part: untyped}
    typed = json.loads(Tokenizer.from_str(json.dumps(document)).to_str())
    ours, expected = (parse_tokenizer_json(each).pipeline for each in (document, typed))
    assert replace(ours, model=expected.model) == expected


def test_a_first_merge_that_names_a_version_is_passed_over():
    document = json.loads(bpe_backend().to_str())
    document["model"]["merges"] = ["#version: 0.2", *map(" ".join, document["model"]["merges"])]
    ours = RegexBPETokenizer(tokenizer_object=parse_tokenizer_json(document))
    assert_same_tokens(ours, Tokenizer.from_str(json.dumps(document)))


@pytest.mark.kernels_only
@pytest.mark.parametrize(
    ("saved", "pattern"),
    [
        *(
            (same, same)
            for same in (r"\pL+", r"\d{3}?", r"(?u)\p{Script=Han}", r"[\xe0-\xff]", r"(?i)[a-z]+|\d*")
        ),
        (r"(?>\p{N}{1,3})|(?<name>a)$|(?m:\..)|\n\z", r"(?>\p{N}{1,3})|(?<name>a)$|(?s:\..)|\n\Z"),
        (r"\h*\p{L}+", r"[0-9A-Fa-f]*\p{L}+"),
        (r"\d{,2}|\D+", None),
    ],
)
@pytest.mark.filterwarnings("ignore:.*runs on `regex`")
def test_a_folder_of_format_1_keeps_its_pattern_and_its_ids(tmp_path, saved, pattern):
    """Its code split at the edges of all that `regex.finditer` found."""
    tiny("bpe").save_pretrained(tmp_path / "old")
    file, config = tmp_path / "old/tokenizer.json", tmp_path / "old/tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"pre_tokenizer": split({"Regex": saved})}))
    config.write_bytes(config.read_bytes().replace(b'"format_version": 2', b'"format_version": 1'))
    text = "the 12345 dogs à 漢字.\nface İt a\n"
    edges = {0, len(text)}.union(*(match.span() for match in regex.finditer(pattern or saved, text, regex.M)))
    parts = [text[start:end] for start, end in pairwise(sorted(edges))]
    load(tmp_path / "old").save_pretrained(tmp_path / "new")
    for folder in tmp_path / "old", tmp_path / "new":
        for ours in load(folder), RegexBPETokenizer.from_pretrained(folder):
            assert our_pre_tokens(ours.model.pipeline.pre_tokenizers[:1], [text]) == parts
    assert pattern in (None, load(tmp_path / "old").model.pattern)
    assert Tokenizer.from_file(str(tmp_path / "new/tokenizer.json")).encode(text).ids == ours.encode(text)


@pytest.mark.kernels_only
@pytest.mark.filterwarnings("ignore:.*runs on `regex`")
def test_a_folder_of_format_1_that_only_regex_can_run_is_upgraded_and_needs_its_code(tmp_path):
    tiny("bpe").save_pretrained(tmp_path)
    file, config = tmp_path / "tokenizer.json", tmp_path / "tokenizer_config.json"
    stored = split({"Regex": r"(\((?:[^()]|(?1))*\))|\S"})
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"pre_tokenizer": stored}))
    config.write_bytes(config.read_bytes().replace(b'"format_version": 2', b'"format_version": 1'))
    tokens = load(tmp_path).tokenize("the(the(the))")
    assert tokens[:4] == [*"the("] and len(tokens) < len("the(the(the))")
    assert import_tokenizer(tmp_path, tmp_path).library == "its saved copy"
    assert b'"format_version": 2' in config.read_bytes()
    for ours in load(tmp_path), RegexBPETokenizer.from_pretrained(tmp_path):
        assert ours.tokenize("the(the(the))") == tokens
        with pytest.raises(ValueError, match="cannot be saved without its code"):
            ours.save_pretrained(tmp_path / "plain", remote_code=False)


@pytest.mark.kernels_only
@pytest.mark.filterwarnings("ignore:.*runs on `regex`")
def test_a_saved_folder_still_opens_with_a_pattern_that_is_refused_in_other_files(tmp_path):
    tiny("bpe").with_model(replace(tiny("bpe").model, pattern=r"(\w)\1|[\s\S]")).save_pretrained(tmp_path)
    document = json.loads((file := tmp_path / "tokenizer.json").read_bytes())
    document["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = r"(?i)(a)\1|[\s\S]"
    file.write_text(json.dumps(document))
    assert RegexBPETokenizer.from_pretrained(tmp_path)("aAb", add_special_tokens=False).word_ids() == [
        0,
        0,
        1,
    ]
    with pytest.raises(ValueError, match="back-reference that ignores case"):
        RegexBPETokenizer(tokenizer_file=file)


def test_a_normalizer_without_a_stock_twin_is_not_saved_without_code(tmp_path, monkeypatch):
    ours = tiny("wordpiece")
    monkeypatch.setattr(type(ours.pipeline.normalizers[0]), "has_stock_twin", False)
    with pytest.raises(ValueError, match="cannot be saved without its code: its BertNormalizer"):
        ours.save_pretrained(tmp_path / "plain", remote_code=False)
    assert not (tmp_path / "plain").exists()
