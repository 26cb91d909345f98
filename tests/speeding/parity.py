"""Compares `speed_up` with its original. It runs in this process, and in one that has transformers 4."""

import copy
import pickle
import queue
import tempfile
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from tokenizers import Tokenizer
from transformers import AutoTokenizer

from hf_tokenizers_ext import speed_up
from hf_tokenizers_ext.speeding.on_kernels import IDS_WORTH_A_CHECK
from hf_tokenizers_ext.speeding.original import Original

MODELS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "answerdotai/ModernBERT-base",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
    "openai/whisper-tiny",
]
TEXTS = [
    "The ferry left at 7:45 , and we'd missed it; THEY'RE sure it won't wait.",
    "Invoice  20481632 comes to $1,234,567.89 (3½ % of 10²).",
    "def area(radius):\n\treturn 3.14159 * radius ** 2  # camelCase\r\n\r\n",
    " one  two    four        eight ",
    "Crème brûlée, cre\u0300me, Straße, İstanbul, ﬁnal, ＡＢＣ",
    "ガスとカスは別の言葉です。오늘은 맑아요. Паром ушёл. नाव चली गई।",
    "🙂 👩‍🔬 \u00a0\u200b\u3000 𠮷",
    "",
]


@contextmanager
def backend_unused(tokenizer, may_decode=False):
    def guarded(name, method):
        def run(backend, *arguments, **options):
            assert backend is not tokenizer._tokenizer, f"the stock backend ran {name}"
            return method(backend, *arguments, **options)

        return run

    with ExitStack() as patches:
        for name in "encode", "encode_batch", "encode_batch_fast", *([] if may_decode else ["decode"]):
            patches.enter_context(mock.patch.object(Tokenizer, name, guarded(name, getattr(Tokenizer, name))))
        refusal = AssertionError("the stock backend ran to make encodings")
        patches.enter_context(mock.patch.object(Original, "encodings", side_effect=refusal))
        yield


def as_vllm_caches(tokenizer):
    class Cached(type(tokenizer)):
        def __reduce__(self):
            return as_vllm_caches, (tokenizer,)

    cached = copy.copy(tokenizer)
    cached.__class__ = Cached
    return cached


def as_vllm_pools(tokenizer):
    """vLLM answers from deep copies, behind a class that it assigns to the tokenizer itself."""
    inner, pool = copy.copy(tokenizer), queue.Queue()
    pool.put(copy.deepcopy(inner))

    class Pooled(type(tokenizer)):
        def borrow(self):
            return pool.queue[0]

        def __call__(self, *arguments, **options):
            return self.borrow()(*arguments, **options)

        def __reduce__(self):
            return as_vllm_pools, (inner,)

    tokenizer.__class__ = Pooled
    return tokenizer


def results(tokenizer, splits=True):
    texts = [*TEXTS, " a ".join(tokenizer.all_special_tokens[:8])]
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token or tokenizer.unk_token
    batch = tokenizer(texts, return_offsets_mapping=True, return_special_tokens_mask=True, return_length=True)
    windows = {"truncation": True, "max_length": 16, "stride": 2, "return_overflowing_tokens": True}
    found = {
        "plain": dict(tokenizer(texts)),
        "one": [dict(tokenizer(texts[0])), tokenizer.encode(texts[1], add_special_tokens=False)],
        "tokens": tokenizer.tokenize("the ferry left"),
        "rich": dict(batch),
        "words": [batch.word_ids(row) for row in range(len(texts))],
        "split": splits and dict(tokenizer(texts, split_special_tokens=True)),
        "target": dict(tokenizer(texts, text_target=texts[::-1])),
        "windows": dict(tokenizer(texts, return_offsets_mapping=True, **windows)),
        "pairs": dict(tokenizer(texts, texts[::-1], return_token_type_ids=True)),
        "padded": tokenizer(texts, padding=True, truncation=True, max_length=20, return_tensors="np")[
            "input_ids"
        ].tolist(),
    }
    long_rows = [row * IDS_WORTH_A_CHECK for row in batch.input_ids if row]  # the backend keeps short ones
    for skips in False, True:
        for cleans in None, True:
            options = {"skip_special_tokens": skips, "clean_up_tokenization_spaces": cleans}
            found[f"decoded {options}"] = [
                tokenizer.batch_decode(long_rows, **options),
                tokenizer.decode(long_rows[0], **options),
            ]
    return found


def saved(tokenizer):
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def differences(name):
    original = AutoTokenizer.from_pretrained(name)
    with warnings.catch_warnings(action="error"):
        fast = speed_up(original)
    assert isinstance(fast, type(original)) and fast is not original
    if "whisper" in name:
        before = original.encode("Bonjour")
        fast.encode("Bonjour")
        fast.set_prefix_tokens(language="french", task="transcribe")
        assert original.encode("Bonjour") == before != fast.encode("Bonjour")
        original.set_prefix_tokens(language="french", task="transcribe")
    expected = results(original) | saved(original)
    with backend_unused(fast):
        found = results(fast) | saved(fast)
    if "xlm" not in name:  # whose table takes seconds to read once more
        twin = pickle.loads(pickle.dumps(fast))
        assert type(twin) is type(fast)
        with backend_unused(twin):
            found["pickled"], expected["pickled"] = dict(twin(TEXTS)), dict(original(TEXTS))
    return [key for key in found.keys() | expected.keys() if found.get(key) != expected.get(key)]
