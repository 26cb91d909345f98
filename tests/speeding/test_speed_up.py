import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from datasets import Dataset
from datasets.fingerprint import Hasher
from tokenizers import Tokenizer, models, normalizers, processors
from transformers import AutoTokenizer, ByT5Tokenizer, PreTrainedTokenizerFast

from hf_tokenizers_ext import patch_transformers, speed_up
from hf_tokenizers_ext.speeding.on_kernels import IDS_WORTH_A_CHECK
from tests.runtime.fresh_process import run_fresh
from tests.runtime.tiny_tokenizers import BERT_ROLES, BPE_ROLES, LINES, bpe_backend, tiny, wordpiece_backend
from tests.speeding.parity import TEXTS, as_vllm_caches, backend_unused, results, saved


def stock(kind=PreTrainedTokenizerFast):
    return kind(tokenizer_object=bpe_backend(), **BPE_ROLES)


class Translating(PreTrainedTokenizerFast):
    """Like NLLB's class, it gives targets another template. It overrides the usual methods too."""

    def _switch_to_input_mode(self):
        self._use("<s> $A", "<s> $A $B")

    def _switch_to_target_mode(self):
        self._use("$A <s>", "$A $B <s>")

    def _use(self, single, pair):
        self._tokenizer.post_processor = processors.TemplateProcessing(single, pair, [("<s>", 1)])

    def __call__(self, *arguments, **options):
        result = super().__call__(*arguments, **options)
        result["called"] = True
        return result

    def _encode_plus(self, text, *arguments, **options):
        return super()._encode_plus(text.upper() if isinstance(text, str) else text, *arguments, **options)

    def _decode(self, *arguments, **options):
        return super()._decode(*arguments, **options)[::-1]


class WithBoxes(PreTrainedTokenizerFast):
    def _encode_plus(self, text, **options):
        return self._tokenizer.encode_batch([text])


def test_the_overrides_of_a_class_run_around_the_kernels():
    original = stock(Translating)
    fast = speed_up(original)
    with backend_unused(fast):
        assert results(fast) == results(original)
    assert saved(fast) == saved(original)


def test_a_further_subclass_is_not_bypassed_by_the_direct_call():
    fast = speed_up(stock())

    class Shouting(type(fast)):
        def _encode_plus(self, text, *arguments, **options):
            return super()._encode_plus(text.upper(), *arguments, **options)

    fast.__class__ = Shouting
    assert fast("the dog") == stock()("THE DOG")


def test_the_check_that_the_backend_is_unused_can_fail():
    with backend_unused(original := stock()), pytest.raises(AssertionError, match="stock backend ran"):
        original("the dog")


def test_the_original_and_the_copy_change_apart():
    original = stock()
    files, fast = saved(original), speed_up(original)
    fast.add_special_tokens({"cls_token": "<cls>"})
    fast.backend_tokenizer.model.ignore_merges = True
    assert fast("<cls>", truncation=True, max_length=3).input_ids == [len(original)]
    assert saved(original) == files and not hasattr(original, "encode_flat")


def test_a_new_backend_is_followed():
    fast = speed_up(stock())
    fast._tokenizer = wordpiece_backend()
    with backend_unused(fast):
        assert fast.encode(LINES[0]) == wordpiece_backend().encode(LINES[0]).ids


def test_scores_stay_exact():
    # The library's JSON reader rounds the first score to the second.
    exact = next(score for score in (-n / 7919 for n in range(9000, 9999)) if reread(score) < score)
    rows = [("a", reread(exact)), ("b", 0.0), ("ab", reread(exact)), ("aa", -99.0)]
    for rows[0] in ("a", exact), ("a", reread(exact)):
        original = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel()))
        original._tokenizer.model = models.Unigram(rows, 3)
        fast = speed_up(original)
        assert fast.encode("ab") == original.encode("ab") == ([0, 1] if rows[0][1] == exact else [2])
        assert saved(fast) == saved(original)


def reread(score):
    backend = copy.copy(Tokenizer(models.Unigram([("a", score)], 0)))
    return json.loads(backend.to_str())["model"]["vocab"][0][1]


def test_odd_input_gets_the_originals_answer():
    original = PreTrainedTokenizerFast(tokenizer_object=wordpiece_backend(), **BERT_ROLES)
    original.add_tokens(["Déjà"])
    fast = speed_up(original)
    assert fast(["a", ("a", "b")]) == original(["a", ("a", "b")])
    ids = original.encode("Déjà vu") * IDS_WORTH_A_CHECK
    assert fast.decode(ids) == original.decode(ids)
    assert fast.batch_decode([ids] * 9) == original.batch_decode([ids] * 9)
    with pytest.raises(OverflowError):
        speed_up(stock()).decode([-100] * IDS_WORTH_A_CHECK)


def with_python_normalizer():
    tokenizer = stock()
    tokenizer.backend_tokenizer.normalizer = normalizers.Normalizer.custom(Lowering())
    return tokenizer


def with_dropout():
    tokenizer = stock()
    tokenizer.backend_tokenizer.model.dropout = 0.5
    return tokenizer


class Lowering:
    def normalize(self, text):
        text.lowercase()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (ByT5Tokenizer, "not a fast tokenizer"),
        (with_python_normalizer, "Python code"),
        (with_dropout, "random"),
        (lambda: stock(WithBoxes), "_encode_plus works on the stock backend"),
    ],
)
def test_what_cannot_run_comes_back_with_a_reason(make, reason):
    original = make()
    with pytest.warns(UserWarning, match=reason):
        assert speed_up(original) is original


def test_what_cannot_run_later_goes_to_the_stock_backend_for_that_long():
    fast = speed_up(stock())
    fast.backend_tokenizer.normalizer = normalizers.Normalizer.custom(Lowering())
    with pytest.warns(UserWarning, match="now runs on the stock backend") as caught:
        assert fast.encode("The") == fast.encode("THE") == stock().encode("the")
    assert len(caught) == 1
    fast.backend_tokenizer.normalizer = None
    with backend_unused(fast):
        assert fast.encode("The") == stock().encode("The")


def test_what_is_fast_already_comes_back_and_other_things_are_refused():
    for tokenizer in tiny("bpe"), speed_up(stock()):
        assert speed_up(tokenizer) is tokenizer
    with pytest.raises(TypeError, match="not a str"):
        speed_up("openai-community/gpt2")


def test_threads_with_different_options():
    original = stock()
    fast, lengths = speed_up(original), list(range(2, 12)) * 20
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda length: fast(LINES, truncation=True, max_length=length), lengths))
    assert found == [original(LINES, truncation=True, max_length=length) for length in lengths]


def test_workers_and_vllms_copies():
    fast, expected = speed_up(stock()), stock()(TEXTS).input_ids
    rows = Dataset.from_dict({"text": TEXTS}).map(fast, input_columns="text", batched=True, num_proc=2)
    assert list(rows["input_ids"]) == expected
    cached = copy.deepcopy(pickle.loads(pickle.dumps(as_vllm_caches(fast))))
    with backend_unused(cached):
        assert cached(TEXTS).input_ids == expected


def test_another_process_loads_the_pickle_and_gives_the_same_fingerprint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stock().save_pretrained("saved")
    fast = speed_up(PreTrainedTokenizerFast.from_pretrained("saved"))
    fingerprint = Hasher.hash(fast)
    fast.decode(fast(LINES).input_ids[0])
    (tmp_path / "pickled").write_bytes(pickle.dumps(fast))
    assert Hasher.hash(fast) == fingerprint
    code = """
        import pickle
        from transformers import PreTrainedTokenizerFast
        fast = pickle.load(open("pickled", "rb"))
        del sys.modules["torch"]  # datasets takes the entry for the module
        from datasets.fingerprint import Hasher
        from hf_tokenizers_ext import patch_transformers, speed_up
        anew = speed_up(PreTrainedTokenizerFast.from_pretrained("saved"))
        is_patched = "from_pretrained" in vars(PreTrainedTokenizerFast)
        report([fast.encode_flat(["the dog"])[0].tolist(), Hasher.hash(anew), is_patched])
    """
    assert run_fresh(code, tmp_path, keep_package=True) == [fast.encode("the dog"), fingerprint, False]


def test_a_patch_lasts_until_every_one_is_undone(tmp_path):
    stock().save_pretrained(tmp_path)
    with patch_transformers() as outer:
        patch_transformers().undo()
        fast = AutoTokenizer.from_pretrained(tmp_path)
    outer.undo()
    assert not hasattr(AutoTokenizer.from_pretrained(tmp_path), "encode_flat")
    for tokenizer in fast, type(fast).from_pretrained(tmp_path):
        with backend_unused(tokenizer):
            assert tokenizer(LINES) == stock()(LINES)
