"""Splitting by our steps and by the stock backend's, in a form that can be compared."""

import json

from tokenizers import Tokenizer, models

from hf_tokenizers_ext.runtime.engine.kernel_engine import split_texts
from hf_tokenizers_ext.runtime.engine.pipeline import Preparation, SplitPlan
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import PRE_TOKENIZERS
from hf_tokenizers_ext.runtime.text.byte_alphabet import spell


def split_on(source, behavior="Isolated", invert=False, kind="Regex"):
    return {"type": "Split", "pattern": {kind: source}, "behavior": behavior, "invert": invert}


def in_sequence(*components):
    return {"type": "Sequence", "pretokenizers": list(components)}


def our_pre_tokens(steps, texts):
    show = spell if any(step.spells_bytes for step in steps) else bytes.decode
    return [
        show(text[start:end].tobytes())
        for text, starts, ends in split_texts(SplitPlan(Preparation((), tuple(steps)), {}), texts)
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    ]


def stock_pre_tokens(component, texts):
    document = json.loads(Tokenizer(models.BPE()).to_str()) | {"pre_tokenizer": component}
    stock = Tokenizer.from_str(json.dumps(document)).pre_tokenizer
    return [pre_token for text in texts if text for pre_token, _ in stock.pre_tokenize_str(text)]


def assert_read_as_stock(component, texts):
    """It splits as in the stock backend, and so does what we write back."""
    steps, expected = PRE_TOKENIZERS.read(component), stock_pre_tokens(component, texts)
    assert our_pre_tokens(steps, texts) == expected
    assert stock_pre_tokens(PRE_TOKENIZERS.write(steps), texts) == expected
    return steps
