"""`speed_up` against its original, on pipelines that are drawn at random from every component."""

import json

import pytest
import tokenizers
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from hf_tokenizers_ext import speed_up
from hf_tokenizers_ext.speeding.on_kernels import IDS_WORTH_A_CHECK
from tests.kernels import components
from tests.kernels.components import one_of
from tests.kernels.tables import TABLES, switch, texts
from tests.speeding.parity import backend_unused

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

added_tokens = st.lists(
    components.tokens_of("<s>", "ab c", "🙂🙂", "É", "é", " ", "a", "▁"), max_size=3, unique_by=str
)
cuts = st.fixed_dictionaries(
    {"truncation": one_of(True, "only_first", "only_second"), "max_length": st.integers(3, 14)},
    optional={"stride": st.integers(0, 2), "return_overflowing_tokens": switch},
)
calls = st.fixed_dictionaries(
    {"return_offsets_mapping": switch},
    optional={
        "padding": switch,
        "padding_side": one_of("left", "right"),
        "add_special_tokens": switch,
        "split_special_tokens": switch,
        "return_token_type_ids": switch,
        "return_special_tokens_mask": switch,
    },
)


def stock(steps, added=()):
    original = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(steps)), pad_token="<unk>"
    )
    original.add_tokens(list(added))
    return original


def outcome(method, *arguments, **options):
    try:
        return method(*arguments, **options)
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        return type(error).__name__


def answers(tokenizer, inputs, options):
    if isinstance(batch := outcome(tokenizer, *inputs, **options), str):
        return {"error": batch}
    rows = range(len(batch.input_ids))
    found = dict(batch) | {
        "word_ids": [batch.word_ids(row) for row in rows],
        "sequence_ids": [batch.sequence_ids(row) for row in rows],
        "spans": [[batch.token_to_chars(row, at) for at in range(len(batch.input_ids[row]))] for row in rows],
        "places": [[batch.char_to_token(row, at) for at in range(6)] for row in rows],
        "words": [[batch.word_to_tokens(row, at) for at in range(3)] for row in rows],
        "tokens": [batch.tokens(row) for row in rows],
    }
    long_rows = [row * IDS_WORTH_A_CHECK for row in batch.input_ids]
    for skips in False, True:
        found[f"decoded {skips}"] = [
            outcome(tokenizer.decode, long_rows[0], skip_special_tokens=skips),
            outcome(tokenizer.batch_decode, batch.input_ids * 8, skip_special_tokens=skips),
        ]
    return found


def assert_same(fast, original, inputs, options):
    expected = answers(original, inputs, options)
    assume(expected.get("error") != "PanicException")
    assert answers(fast, inputs, options) == expected


@pytest.mark.parametrize("model", TABLES)
@settings(max_examples=30)
@given(data=st.data(), added=added_tokens)
def test_every_answer_is_the_originals(model, data, added):
    steps = {
        "normalizer": st.none() | components.normalizers,
        "pre_tokenizer": st.none() | components.pre_tokenizers,
        "model": TABLES[model],
        "post_processor": components.post_processors({"<unk>": 0}),
        "decoder": components.decoders,
    }
    original = stock(data.draw(st.fixed_dictionaries(steps)), added)
    fast = speed_up(original)
    for _ in range(3):
        batch = data.draw(st.lists(texts, min_size=1, max_size=3))
        inputs = data.draw(one_of([batch], [batch, batch[::-1]]))
        assert_same(fast, original, inputs, data.draw(calls) | data.draw(st.just({}) | cuts))


def replacing(pattern, content):
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def marking(*steps, pre_tokenizer=None):
    table = {"type": "Unigram", "unk_id": 0, "vocab": [[piece, -1.0] for piece in ["<unk>", *"ab▁", "▁a"]]}
    normalizer = {"type": "Sequence", "normalizers": steps}
    return stock({"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "model": table})


AT_THE_START = replacing(r"(?<!\n)^", "▁")


@given(text=texts, later=one_of(replacing(" ", "▁"), replacing("▁?a", ""), replacing(" +", " ")))
def test_the_pipeline_of_llm_jp_stays_on_the_kernels(text, later):
    original, options = marking(AT_THE_START, later), {"return_offsets_mapping": True}
    with backend_unused(fast := speed_up(original)):
        fast(text, **options)
    assert_same(fast, original, [[text]], options)


@pytest.mark.parametrize(
    ("steps", "pre_tokenizer"),
    [
        ([AT_THE_START, {"type": "Strip", "strip_left": True, "strip_right": True}], None),
        ([replacing("a", ""), replacing("b*", "▁")], None),
        ([AT_THE_START], {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}),
    ],
)
def test_text_that_is_inserted_at_the_start_beside_other_steps_is_refused(steps, pre_tokenizer):
    original = marking(*steps, pre_tokenizer=pre_tokenizer)
    with pytest.warns(UserWarning, match="Replace that can match no text"):
        assert speed_up(original) is original


def with_equal_tokens(tokenizer):
    tokenizer.add_tokens(["AB", "Ab"])


def with_a_token_that_vanishes(tokenizer):
    tokenizer.add_tokens(["\x01"])


def with_a_changed_normalizer(tokenizer):
    tokenizer.add_tokens([AddedToken("AB", normalized=True)])
    tokenizer("ab")
    tokenizer.backend_tokenizer.normalizer.lowercase = False


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (with_equal_tokens, "the same text"),
        (with_a_token_that_vanishes, "to nothing"),
        (with_a_changed_normalizer, "has changed since"),
    ],
)
def test_added_tokens_that_the_backend_finds_its_own_way_are_left_to_it(change, reason):
    original = marking()
    original.backend_tokenizer.normalizer = normalizers.BertNormalizer()
    fast = speed_up(original)
    change(fast)
    with pytest.warns(UserWarning, match=f"now runs on the stock backend.*{reason}"):
        assert fast.encode("ab AB") == fast.backend_tokenizer.encode("ab AB").ids
    change(original)
    if change is with_a_changed_normalizer and tokenizers.__version__.startswith("0.22"):
        pytest.skip("this version does not show the text that it has been searching for")
    with pytest.warns(UserWarning, match=f"not sped up.*{reason}"):
        assert speed_up(original) is original


def test_a_decoder_that_strips_ends_does_not_panic_over_other_tokens():
    table = {"type": "WordLevel", "vocab": {"<unk>": 0, " ": 1, "ab ": 2}, "unk_token": "<unk>"}
    original = stock({"model": table, "decoder": {"type": "Strip", "content": " ", "start": 1, "stop": 1}})
    ids = [2] * IDS_WORTH_A_CHECK
    assert speed_up(original).decode(ids) == original.decode(ids) == "ab" * len(ids)
