"""Each pre-tokenizer, alone and in chains, against the stock backend."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from hf_tokenizers_ext import PipelineTokenizer
from hf_tokenizers_ext.runtime.engine.long_texts import cut_long_rows
from hf_tokenizers_ext.runtime.engine.pipeline import Preparation, SplitPlan
from hf_tokenizers_ext.runtime.steps.patterns.automaton import BEHAVIORS
from hf_tokenizers_ext.runtime.steps.patterns.rule import automaton_of
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import PRE_TOKENIZERS, Split
from hf_tokenizers_ext.runtime.text.batch import locate_texts
from tests.kernels.published_patterns import PUBLISHED
from tests.kernels.splitting import assert_read_as_stock, in_sequence, split_on
from tests.kernels.vocabularies import EVERY_CHARACTER
from tests.runtime.tiny_tokenizers import LINES, bpe_backend

pytestmark = pytest.mark.filterwarnings("ignore:.*runs on `regex`")

BY_CHARACTER = [
    *({"type": name} for name in ("BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts")),
    {"type": "Punctuation"},
    {"type": "Digits", "individual_digits": True},
]
SPLITTING = [
    *BY_CHARACTER,
    {"type": "Digits", "individual_digits": False},
    {"type": "FixedLength"},
    {"type": "FixedLength", "length": 2},
    *({"type": "CharDelimiterSplit", "delimiter": delimiter} for delimiter in " 。"),
    *({"type": "Punctuation", "behavior": behavior} for behavior in BEHAVIORS),
    *(split_on(text, "MergedWithNext", kind="String") for text in (" ", "..", "gpt2", "")),
    *(split_on(r"\d{1,3}|Ġ|ã", behavior, invert) for behavior in BEHAVIORS for invert in (False, True)),
    split_on(PUBLISHED["tekken"]),
    split_on(r"(.)\1"),
]
BYTE_LEVELS = [
    {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": True, "use_regex": use_regex}
    for prefix in (False, True)
    for use_regex in (False, True)
]
FRAGMENTS = [
    *"  \n\t..,!_a1²。、é\u0301ーあア漢я🙂\u3000\u200d",
    "word",
    "it's",
    "12345",
    "gpt2",
    "a long stretch of words",
]
_random = np.random.default_rng(0)
TEXTS = ["".join(_random.choice(FRAGMENTS, size)) for size in range(60)]
LONG_TEXT = "".join(_random.choice(FRAGMENTS, 130_000))

few_steps = st.lists(st.sampled_from(SPLITTING), max_size=2)
chains = st.builds(lambda a, b, c: in_sequence(*a, b, *c), few_steps, st.sampled_from(BYTE_LEVELS), few_steps)


@pytest.mark.parametrize("component", SPLITTING, ids=json.dumps)
def test_a_step_splits_as_in_the_stock_backend_also_after_byte_level(component):
    assert_read_as_stock(component, TEXTS)
    assert_read_as_stock(in_sequence(BYTE_LEVELS[0], component), TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize("component", BY_CHARACTER, ids=json.dumps)
def test_a_step_knows_every_character(component):
    rows = ["".join(EVERY_CHARACTER[at : at + 256]) for at in range(0, len(EVERY_CHARACTER), 256)]
    assert_read_as_stock(component, [*rows, *("a".join(row) for row in rows)])


def assert_same_encodings(chain, texts):
    backend = Tokenizer.from_str(json.dumps(json.loads(bpe_backend().to_str()) | {"pre_tokenizer": chain}))
    backend.post_processor = None
    ours, expected = PipelineTokenizer(tokenizer_object=backend), backend.encode_batch(texts)
    assert ours(texts)["input_ids"] == [row.ids for row in expected]
    assert [
        (row.ids, row.offsets, row.word_ids) for row in ours(texts, return_offsets_mapping=True).encodings
    ] == [(row.ids, row.offsets, row.word_ids) for row in expected]


@settings(max_examples=40)
@given(chains)
def test_a_chain_gives_the_stock_ids_offsets_and_words(chain):
    assert_same_encodings(chain, [*TEXTS, *LINES[:20]])


@pytest.mark.parametrize(
    "components",
    [
        [split_on(PUBLISHED[f"deepseek-{name}"]) for name in ("numbers", "cjk", "words")],
        [split_on(PUBLISHED["k-exaone"])],
        [split_on(PUBLISHED["tiny-aya-numbers"]), {"type": "WhitespaceSplit"}],
    ],
    ids=["deepseek", "k-exaone", "tiny-aya"],
)
def test_a_long_text_is_shared_out_and_gives_the_same(components):
    chain = in_sequence(*components, BYTE_LEVELS[0])
    plan = SplitPlan(Preparation((), PRE_TOKENIZERS.read(chain)), {})
    assert len(cut_long_rows(locate_texts([LONG_TEXT]), plan.can_cut)) > 2
    assert_same_encodings(chain, [LONG_TEXT])


def test_after_byte_level_a_cut_is_judged_in_its_alphabet():
    chain = in_sequence(BYTE_LEVELS[0], split_on(" |Ċ", "MergedWithNext"))
    plan = SplitPlan(Preparation((), PRE_TOKENIZERS.read(chain)), {})
    assert plan.can_cut("word", "\nnext") and not plan.can_cut("word", " next")


@pytest.mark.parametrize(
    ("component", "message"),
    [
        ({"type": "Punctuation", "behavior": "Dropped"}, "Dropped"),
        ({"type": "FixedLength", "length": 0}, "from 1"),
        ({"type": "CharDelimiterSplit", "delimiter": "ab"}, "one character"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(component, message):
    with pytest.raises(ValueError, match=message):
        PRE_TOKENIZERS.read(component)


RUNS_OF_WORDS = r"(?: ?[\p{L}\p{M}]+){1,64}| ?[^\s\p{L}\p{M}]+|\s+(?!\S)|\s+"


@pytest.mark.parametrize(
    "pattern",
    [RUNS_OF_WORDS, RUNS_OF_WORDS.replace("{1,64}", ""), PUBLISHED["kimi"], PUBLISHED["superbpe-numbers"]],
)
def test_the_patterns_that_training_counts_with_have_automata(pattern):
    assert automaton_of(Split(pattern).rule())
    assert_read_as_stock(PRE_TOKENIZERS.write([Split(pattern)]), TEXTS)
