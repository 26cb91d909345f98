"""Whole pipelines, drawn at random from every component, against the stock backend."""

import json
import warnings

import pytest
import tokenizers
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext import PipelineTokenizer
from hf_tokenizers_ext.runtime.models.by_type import MODELS
from hf_tokenizers_ext.runtime.steps.decoders import DECODERS
from hf_tokenizers_ext.runtime.steps.normalizers import NORMALIZERS
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import PRE_TOKENIZERS
from tests.kernels import components
from tests.kernels.tables import TABLES, texts

pytestmark = pytest.mark.filterwarnings("ignore:.*runs on `regex`")

MARKING = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
NEVER_FIRES = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}
NO_TABLE = {"type": "BPE", "vocab": {}, "merges": []}
PUBLISHED_STEPS = [
    ({"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, MARKING]}, None),
    (MARKING, NEVER_FIRES),
    (None, {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}),
    (
        None,
        {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁"}],
        },
    ),
]
any_steps = st.tuples(st.none() | components.normalizers, st.none() | components.pre_tokenizers)


added_tokens = st.lists(components.tokens_of("<s>", "ab c", "🙂🙂"), max_size=2, unique_by=str)


def both(steps, table, added=(), decoder=None, post_processor=None):
    document = {"normalizer": steps[0], "pre_tokenizer": steps[1], "model": table, "decoder": decoder}
    stock = tokenizers.Tokenizer.from_str(json.dumps(document | {"post_processor": post_processor}))
    stock.add_tokens(list(added))
    return PipelineTokenizer(tokenizer_object=stock), stock


def assert_same(ours, stock, batch):
    if stock.normalizer and not any(step.minds_origins for step in ours.pipeline.pre_tokenizers):
        entries = {"normalizer": components.guarded(json.loads(stock.normalizer.__getstate__()))}
        stock.normalizer = tokenizers.Tokenizer.from_str(json.dumps(entries | {"model": NO_TABLE})).normalizer
    expected, aligned = stock.encode_batch(batch), ours(batch, return_offsets_mapping=True)
    assert ours([*batch, ""]).input_ids[:-1] == aligned.input_ids == [row.ids for row in expected]
    assert aligned.offset_mapping == [row.offsets for row in expected]
    assert [row.word_ids for row in aligned.encodings] == [row.word_ids for row in expected]


def draw_and_compare(data, model, steps):
    added, batch = data.draw(added_tokens), data.draw(st.lists(texts, min_size=1, max_size=6))
    table, decoder = data.draw(TABLES[model]), data.draw(components.decoders)
    post_processor = data.draw(components.post_processors({"<unk>": 0}))
    # The stock backend would trim an unknown token by its text, which is a listed difference.
    if model == "Unigram":
        post_processor = json.loads(json.dumps(post_processor).replace('offsets": true', 'offsets": false'))
    ours, stock = both(steps, table, added, decoder, post_processor)
    normalize = stock.normalizer.normalize_str if stock.normalizer else str
    # The stock backend finds an empty token everywhere.
    assume(all(normalize(token.content).strip() for token in added))
    assert_same(ours, stock, batch)
    assert_same(ours, tokenizers.Tokenizer.from_str(json.dumps(ours.to_tokenizer_json())), batch)
    if not added:  # How added tokens decode is a listed difference.
        rows = ours(batch).input_ids
        assert ours.batch_decode(rows) == stock.decode_batch(rows)


@pytest.mark.parametrize("model", TABLES)
@settings(max_examples=80)
@given(data=st.data(), steps=any_steps)
def test_a_random_pipeline_equals_the_stock_backend(model, data, steps):
    draw_and_compare(data, model, steps)


@pytest.mark.parametrize("model", ["BPE", "Unigram"])
@settings(max_examples=80)
@given(data=st.data(), steps=st.sampled_from(PUBLISHED_STEPS))
def test_spaces_folded_into_the_table_equal_those_written_out(model, data, steps):
    draw_and_compare(data, model, steps)


@pytest.mark.kernels_only
@given(table=TABLES["BPE"], text=texts)
def test_dropout_on_characters_gives_the_symbols_at_one_and_a_covering_in_between(table, text):
    table = table | {"ignore_merges": False}
    ours, stock = both(PUBLISHED_STEPS[2], table | {"dropout": 1.0})
    assert_same(ours, stock, [text])
    spans = both(PUBLISHED_STEPS[2], table | {"dropout": 0.5})[0](
        text, return_offsets_mapping=True
    ).offset_mapping
    assert {place for span in spans for place in range(*span)} == set(range(len(text)))


@pytest.mark.parametrize(
    "table",
    [
        {"type": "BPE", "vocab": {"a": 0}, "merges": [], "unk_token": "<unk>"},
        {"type": "Unigram", "vocab": [["a", -1.0]], "unk_id": None},
        {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "<unk>"},
    ],
)
def test_text_that_needs_a_missing_unknown_token_is_an_error_each_time(table):
    ours, stock = both((None, None), table)
    with pytest.raises(Exception, match=r"(?i)unk"):
        stock.encode("b")
    for _ in range(2):
        with pytest.raises(ValueError, match="unknown token"):
            ours.encode("b")
    assert ours.encode("a") == [0]


def test_unigram_ties_follow_the_scores_in_memory_and_survive_a_save(tmp_path):
    rows = [("<unk>", 0), ("a", -9.55350050175778), ("aa", -11.06764832821165), ("b", -10.429604824702485)]
    stock = tokenizers.Tokenizer(tokenizers.models.Unigram(rows, 0))
    expected, ours = stock.encode("bbaaa").ids, PipelineTokenizer(tokenizer_object=stock)
    stock.save(str(file := tmp_path / "rounded.json"))
    rounded = tokenizers.Tokenizer.from_file(str(file)).encode("bbaaa").ids
    assert PipelineTokenizer(tokenizer_file=file).encode("bbaaa") == rounded != expected
    ours.save_pretrained(tmp_path)
    assert ours.encode("bbaaa") == PipelineTokenizer.from_pretrained(tmp_path).encode("bbaaa") == expected


def test_scores_that_could_overflow_are_refused():
    with pytest.raises(ValueError, match="within"):
        both((None, None), {"type": "Unigram", "vocab": [["a", -1e308]], "unk_id": None})


def test_a_single_word_token_tells_a_space_from_a_mark():
    table = {"type": "BPE", "vocab": {"_": 0, "a": 1, "b": 2}, "merges": []}
    added = [tokenizers.AddedToken("ab", single_word=True, normalized=True)]
    assert_same(*both((MARKING | {"content": "_"}, None), table, added), ["a ab a", "ab"])


def test_a_character_without_any_token_is_dropped_with_a_warning():
    ours, stock = both((None, None), {"type": "BPE", "vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]})
    with pytest.warns(UserWarning, match="dropped"):
        assert ours.encode("aba") == stock.encode("aba").ids == [1]
    with warnings.catch_warnings(action="error"):
        assert ours.encode("aaa") == [1, 0]


@pytest.mark.parametrize(
    ("module", "base", "ours"),
    [
        (tokenizers.normalizers, "Normalizer", NORMALIZERS.classes),
        (tokenizers.pre_tokenizers, "PreTokenizer", PRE_TOKENIZERS.classes),
        (tokenizers.decoders, "Decoder", DECODERS.classes),
        (tokenizers.models, "Model", MODELS),
        (
            tokenizers.processors,
            "PostProcessor",
            ["BertProcessing", "ByteLevel", "RobertaProcessing", "TemplateProcessing"],
        ),
    ],
)
def test_we_run_every_component_that_tokenizers_has(module, base, ours):
    theirs = {kind.__name__ for kind in getattr(module, base).__subclasses__()}
    assert theirs and theirs - {"Sequence"} <= set(ours)
