"""Servers keep pools of deep copies, and put other backends into a tokenizer after loading it."""

import copy

import pytest
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from hf_tokenizers_ext import speed_up
from tests.speeding.parity import TEXTS, as_vllm_caches, backend_unused

pytestmark = pytest.mark.kernels_only


@pytest.fixture
def original():
    return AutoTokenizer.from_pretrained("openai-community/gpt2")


def test_deep_copies_share_one_engine_and_change_apart(original):
    fast = speed_up(original)
    for each in original, fast:
        each.backend_tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        each.add_tokens(["<turn>"])
    first, second = (copy.deepcopy(as_vllm_caches(fast)) for _ in range(2))
    assert first._codec().engine is second._codec().engine is fast._codec().engine
    first.add_tokens(["<first>"])
    second.add_tokens(["<second>"])
    texts = [*TEXTS, "<first><turn><second>"]
    for each, added in (first, ["<first>"]), (second, ["<second>"]), (fast, []):
        (oracle := copy.deepcopy(original)).add_tokens(added)
        with backend_unused(each):
            assert each(texts).input_ids == oracle(texts).input_ids


def test_copies_that_forget_a_special_token_do_so_as_the_originals_do_and_share_an_engine(original):
    original.backend_tokenizer.add_tokens([AddedToken("<x>", special=True), AddedToken("<x>", special=False)])
    fast, ids = speed_up(original), [50257, 64] * 32
    first, second = copy.deepcopy(fast), copy.deepcopy(fast)
    assert first._codec().engine is second._codec().engine
    for each, oracle in (fast, original), (first, copy.deepcopy(original)):
        assert each.decode(ids, skip_special_tokens=True) == oracle.decode(ids, skip_special_tokens=True)


def test_copies_that_round_a_score_do_not_take_the_exact_table():
    def backend_with(score):
        return Tokenizer(models.Unigram([("<unk>", 0.0), ("a", score)], unk_id=0))

    backends = (backend_with(-1 - n / 997) for n in range(997))
    backend = next((each for each in backends if copy.deepcopy(each).to_str() != each.to_str()), None)
    if backend is None:
        pytest.skip("this version of tokenizers copies scores exactly")
    original = PreTrainedTokenizerFast(tokenizer_object=backend)
    original._tokenizer = backend
    fast = speed_up(original)
    first, second = copy.deepcopy(fast), copy.deepcopy(fast)
    assert first._codec() is second._codec() is not fast._codec()


def test_a_backend_of_another_library_answers_for_itself(original):
    class Shim:
        """SGLang and vLLM put one in place when they are told to use fastokens too."""

        def __getattr__(self, name):
            if name not in ("encode_batch", "truncation", "padding", "no_truncation", "no_padding"):
                raise AttributeError(name)
            return getattr(original.backend_tokenizer, name)

        encode_special_tokens = False

    fast = speed_up(original)
    fast._tokenizer = Shim()
    with pytest.warns(UserWarning, match="now runs on the stock backend"):
        assert fast(TEXTS).input_ids == original(TEXTS).input_ids
