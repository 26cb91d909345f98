"""The cache of a chat's turns changes no id, and stays within its bound."""

import json
import sys
from unittest import mock

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext import PipelineTokenizer
from hf_tokenizers_ext.runtime.engine import engine, turn_cache
from tests.kernels import components
from tests.kernels.tables import TABLES, texts
from tests.runtime.tiny_tokenizers import KINDS, LINES, tiny

pytestmark = [pytest.mark.kernels_only, pytest.mark.filterwarnings("ignore:.*runs on `regex`")]

# These nest and overlap, which is where other caches have gone wrong.
SPELLINGS = ("<t>", "<t>a", "a<t>", "b<", "t>c", "<t><t>", " <t>", "<u>", "\n")
turns = st.lists(texts | st.sampled_from(SPELLINGS), max_size=4).map("".join)
usual_or_odd = st.sampled_from(SPELLINGS).map(tokenizers.AddedToken) | components.tokens_of(*SPELLINGS)


def chat(turns):
    return "".join(f"<s>{turn}</s>\n" for turn in turns) + "<s>reply"


def kept(tokenizer):
    cache = tokenizer._codec().engine._turns
    return [*cache._older.items(), *cache._newer.items()]


@pytest.mark.parametrize("model", ["BPE", "Unigram", "WordPiece"])
@settings(max_examples=60)
@given(
    data=st.data(), said=st.lists(turns, min_size=2, max_size=5), others=st.lists(usual_or_odd, max_size=2)
)
def test_no_pipeline_or_added_token_makes_a_cached_turn_differ(model, data, said, others):
    document = {
        "normalizer": data.draw(st.none() | components.normalizers),
        "pre_tokenizer": data.draw(st.none() | components.pre_tokenizers),
        "model": data.draw(TABLES[model]),
    }
    stock = tokenizers.Tokenizer.from_str(json.dumps(document))
    stock.add_special_tokens([tokenizers.AddedToken("<t>", rstrip=data.draw(st.booleans()))])
    stock.add_tokens(others)
    tokenizer = PipelineTokenizer(tokenizer_object=stock)
    with mock.patch.object(engine, "SHORTEST_CHAT", 0), mock.patch.object(turn_cache, "MAX_BYTES", 12_000):
        for order in said[:2], said, said[::-1]:
            text = "<t>".join([*order, ""])
            assert tokenizer.encode(text) == tokenizer.encode_flat([text])[0].tolist()
    assert others or kept(tokenizer)


def test_only_the_new_turns_of_a_growing_chat_are_encoded():
    tokenizer, said = tiny("bpe"), [f"{number} {' '.join(LINES)}" for number in range(12)]
    tokenizer(chat(said[:10]))
    real = engine.Engine.encode_lists
    with mock.patch.object(engine.Engine, "encode_lists", autospec=True, side_effect=real) as spy:
        result = tokenizer(chat(said))
    assert spy.call_args.args[1] == [f"<s>{turn}</s>\n" for turn in said[10:]]
    assert result.input_ids == tokenizer.encode_flat([chat(said)], True)[0].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_options_and_changed_results_do_not_reach_the_cache(kind):
    tokenizer = tiny(kind)
    text = chat(LINES * 12).replace("<s>", tokenizer.pad_token)
    for splits in False, True, False:
        for framed in True, False:
            ids = tokenizer.encode(text, add_special_tokens=framed, split_special_tokens=splits)
            assert ids == tokenizer.encode_flat([text], framed, splits)[0].tolist()
            ids.clear()


def test_it_stays_within_its_bytes(monkeypatch):
    monkeypatch.setattr(turn_cache, "MAX_BYTES", 200_000)
    tokenizer = tiny("bpe")
    for number in range(200):
        tokenizer(chat(f"{number} {turn} {line * 5}" for turn, line in enumerate(LINES * 2)))
    held = sum(sys.getsizeof(part) for key, ids in kept(tokenizer) for part in (key, key[1], ids))
    assert 50_000 < held < 200_000


def test_a_lone_surrogate_is_named_by_its_place_in_the_whole_chat():
    text = chat([*LINES * 12, "\ud800", *LINES])
    with pytest.raises(ValueError, match=f"row 0 .* position {text.index(chr(0xD800))}"):
        tiny("bpe")(text)


def test_a_long_text_needs_no_token_for_a_part_of_a_word():
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"hello": 0, "world": 1}))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    assert PipelineTokenizer(tokenizer_object=backend).encode("hello world " * 400) == [0, 1] * 400
