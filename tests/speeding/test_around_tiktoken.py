import copy
import json
import pickle
from contextlib import contextmanager
from itertools import pairwise
from unittest import mock

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st
from tiktoken.load import load_tiktoken_bpe
from transformers import AutoTokenizer, ByT5Tokenizer, PreTrainedTokenizer

from hf_tokenizers_ext import patch_transformers, speed_up
from hf_tokenizers_ext.runtime.text.byte_alphabet import unspell
from hf_tokenizers_ext.speeding.kernel_encoding import KernelEncoding
from tests.kernels.vocabularies import EVERY_CHARACTER, SAMPLE, sample_bpe, texts_of
from tests.runtime.fresh_process import run_fresh
from tests.speeding.parity import TEXTS, as_vllm_caches, saved
from tests.speeding.tiktoken_classes import (
    HAN_APART,
    LETTERS_TOGETHER,
    GlmTokenizer,
    KimiTokenizer,
    QwenTokenizer,
)

pytestmark = pytest.mark.kernels_only

LONG = [*TEXTS, SAMPLE, "a" + " " * 30 + "quick" * 20, "the<|end|> [BOS]<|user|>fox"]


@pytest.fixture(scope="module")
def ranks():
    return {unspell(token): id_ for token, id_ in sorted(sample_bpe().vocab.items(), key=lambda row: row[1])}


@pytest.fixture(scope="module")
def file(ranks, tmp_path_factory):
    file = tmp_path_factory.mktemp("ranks") / "ranks.json"
    file.write_text(json.dumps([token.decode("latin-1") for token in ranks]))
    return str(file)


@pytest.fixture(params=[KimiTokenizer, QwenTokenizer, GlmTokenizer])
def original(request, file):
    return request.param(file)


@contextmanager
def tiktoken_unused():
    refusal = mock.Mock(side_effect=AssertionError("tiktoken encoded"))
    with mock.patch.multiple(tiktoken.Encoding, encode=refusal, encode_ordinary=refusal):
        yield


def answers(tokenizer):
    batch = tokenizer(LONG, padding=True, truncation=True, max_length=60, return_tensors="np")
    return [
        {name: rows.tolist() for name, rows in batch.items()},
        [tokenizer.encode(text) for text in LONG],
        tokenizer.tokenize(SAMPLE),
        dict(tokenizer(SAMPLE, LONG[0])),
        dict(tokenizer(LONG, split_special_tokens=True)),
        tokenizer.batch_decode(batch["input_ids"], skip_special_tokens=True),
    ]


def outcome(method, *arguments, **options):
    try:
        return method(*arguments, **options)
    except (TypeError, ValueError) as error:
        return type(error), error.args


def test_it_gives_the_answers_of_the_class_without_tiktoken(original):
    fast, expected = speed_up(original), answers(original)
    assert isinstance(fast, type(original)) and type(original.model) is tiktoken.Encoding
    with tiktoken_unused():
        for twin in fast, copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)):
            assert (type(twin), twin.engine, answers(twin)) == (type(fast), "kernels", expected)
        assert answers(speed_up(as_vllm_caches(original))) == answers(as_vllm_caches(fast)) == expected
        with pytest.raises(AssertionError, match="tiktoken encoded"):
            answers(original)
    assert saved(fast) == saved(original) and speed_up(fast) is fast
    assert fast("a\ud83d\ude42 \ud800") == original("a\ud83d\ude42 \ud800")
    fast.add_tokens(["quick fox"])
    assert answers(original) == expected and "quick fox" not in original.added_tokens_encoder


@pytest.mark.parametrize("framed", [False, True])
def test_encode_flat_has_the_ids_of_a_call_and_the_other_methods_refuse(original, framed):
    fast = speed_up(original)
    ids, offsets = fast.encode_flat(LONG, add_special_tokens=framed)
    rows = [ids[start:stop].tolist() for start, stop in pairwise(offsets)]
    assert rows == original(LONG, add_special_tokens=framed).input_ids
    assert [each.tolist() for each in fast.encode_flat([])] == [[], [0]]
    assert fast.count_tokens(LONG, framed).tolist() == list(map(len, rows))
    parts = fast.split_text(text := "The quick fox. " * 20, 24)
    assert "".join(parts) == text and max(map(len, original(parts).input_ids)) <= 24
    for refused in fast.to_tokenizer_json, fast.incremental_decoder, lambda: fast.encode_ordinary("a"):
        with pytest.raises(ValueError, match="Python code around tiktoken"):
            refused()


@pytest.mark.parametrize("special", [("<a>", "<b>", "><"), ("<a>", "<a><b>", "<b>"), ()])
def test_an_encoding_gives_tiktokens_ids_and_errors(ranks, special):
    ids = {token: len(ranks) + 2 * place for place, token in enumerate(special)}
    theirs = tiktoken.Encoding("small", pat_str=HAN_APART, mergeable_ranks=ranks, special_tokens=ids)
    ours = KernelEncoding.like(theirs)
    texts = texts_of(*"<>ab 猫はA\n1\ud83d\ude42", "<a>", "<b>", "the", "'S", max_size=8) | st.just(b"a")
    some = st.just("all") | st.sets(st.sampled_from(["<a>", "<b>", "><", "the"]))
    keywords = {"allowed_special": some | st.just(()), "disallowed_special": some | st.just(())}

    @given(st.lists(texts, min_size=1, max_size=2), st.fixed_dictionaries({}, optional=keywords))
    def compare(batch, options):
        for name, text, given_options in (
            ("encode", batch[0], options),
            ("encode_batch", batch, options),
            ("encode_ordinary", batch[0], {}),
            ("encode_ordinary_batch", batch, {}),
        ):
            found, expected = (outcome(getattr(each, name), text, **given_options) for each in (ours, theirs))
            assert found == expected

    compare()


@pytest.mark.slow
@pytest.mark.parametrize("pattern", [HAN_APART, LETTERS_TOGETHER], ids=["Han apart", "letters together"])
def test_every_character_with_a_real_vocabulary(data, pattern, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    ranks = load_tiktoken_bpe(str(data / "vocab/cl100k_base.tiktoken"))
    theirs = tiktoken.Encoding("real", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    known = EVERY_CHARACTER[:0x33000]  # Later planes are almost empty.
    texts = [*LONG, *("'s e".join(known[start : start + 256]) for start in range(0, len(known), 256))]
    expected = list(map(theirs.encode, texts))
    with tiktoken_unused():
        assert KernelEncoding.like(theirs).encode_batch(texts) == expected


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [(r"\w+", "skip a character"), (r"\S*|\s", "match no text"), (r"(.)\1|[\s\S]", "backtracking")],
)
@pytest.mark.filterwarnings("ignore:.*runs on `regex`")
def test_a_pattern_that_the_kernels_would_read_otherwise_is_refused(file, pattern, reason):
    original = type("Odd", (QwenTokenizer,), {"pattern": pattern})(file)
    with pytest.warns(UserWarning, match=reason):
        assert speed_up(original) is original


def test_tables_that_changed_after_tiktoken_read_them_are_refused(file):
    original = KimiTokenizer(file)
    original.model._special_tokens["<late>"] = 999
    with pytest.warns(UserWarning, match="not those that it uses"):
        assert speed_up(original) is original


@pytest.mark.slow
def test_remote_code_is_patched_saved_and_pickled(file, tmp_path, monkeypatch):
    monkeypatch.setattr(KimiTokenizer, "_auto_class", "AutoTokenizer")
    speed_up(KimiTokenizer(file)).save_pretrained(tmp_path / "saved")
    code = """
        import pickle
        from transformers import AutoTokenizer
        from hf_tokenizers_ext import patch_transformers
        with patch_transformers():
            was_imported = "tiktoken" in sys.modules
            fast = AutoTokenizer.from_pretrained("saved", trust_remote_code=True)
        twin = pickle.loads(pickle.dumps(fast))
        report([was_imported, type(twin).__module__.split(".")[0], twin.engine, twin.encode("the fox")])
    """
    expected = [False, "transformers_modules", "kernels", KimiTokenizer(file).encode("the fox")]
    assert run_fresh(code, tmp_path, keep_package=True) == expected


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_patch_leaves_other_slow_tokenizers_alone(original, tmp_path):
    original.save_pretrained(tmp_path / "wrapping")
    ByT5Tokenizer().save_pretrained(tmp_path / "other")
    with patch_transformers():
        fast = type(original).from_pretrained(tmp_path / "wrapping")
        assert type(AutoTokenizer.from_pretrained(tmp_path / "other")) is ByT5Tokenizer
    assert "from_pretrained" not in vars(PreTrainedTokenizer)
    expected = answers(type(original).from_pretrained(tmp_path / "wrapping"))
    with tiktoken_unused():
        assert answers(fast) == expected
