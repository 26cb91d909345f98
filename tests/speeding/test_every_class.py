"""Each fast tokenizer class of transformers, on a small vocabulary, against its own answers."""

import json
import warnings

import pytest
import transformers
from tokenizers import pre_tokenizers
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

from hf_tokenizers_ext import speed_up
from tests.runtime.tiny_tokenizers import bpe_backend, unigram_model, wordpiece_backend
from tests.speeding.parity import TEXTS, backend_unused, results
from tests.versions import needs_transformers_5

# These line boxes or paths up with the backend's own encodings.
NOT_SPED_UP = {f"{name}Tokenizer" for name in ("LayoutLMv2", "LayoutLMv3", "LayoutXLM", "MarkupLM", "Udop")}
# Their own code calls the backend's `decode`, or replaces it.
DECODE_BY_THEMSELVES = {"CLIPTokenizer", "LasrTokenizer", "ParakeetTokenizer"}
NEEDS_RJIEBA = "RoFormerTokenizer"  # Its pre-tokenizer is Python code, which another test covers.
ARGUMENTS = {
    "PegasusTokenizer": {
        "vocab": [("<pad>", 0.0), ("<unk>", 0.0), *((c, -1.0) for c in "▁abcdefghijklmnopqrstuvwxyz")]
    },
    "MarkupLMTokenizer": {"tags_dict": {}},
    "ParakeetTokenizer": {"tokenizer_object": bpe_backend()},
}

pytestmark = [needs_transformers_5, pytest.mark.slow]


def fast_classes():
    listed = {name for name in TOKENIZER_MAPPING_NAMES.values() if isinstance(name, str)}
    names = (listed | {name for name in dir(transformers) if name.endswith("Tokenizer")}) - {NEEDS_RJIEBA}
    found = {getattr(transformers, name, None) for name in names}
    fast = transformers.PreTrainedTokenizerFast
    return sorted(
        (kind for kind in found - {fast} if isinstance(kind, type) and issubclass(kind, fast)),
        key=lambda kind: kind.__name__,
    )


def small(kind):
    """Its table has the class's own defaults, and then tokens in the spellings of every family."""
    if arguments := ARGUMENTS.get(kind.__name__):
        return kind(**arguments, pad_token="<pad>")
    model = json.loads(kind().backend_tokenizer.to_str())["model"]
    words = [piece.replace(" ", "▁") for piece in unigram_model().pieces[5:]]
    if model["type"] == "Unigram":
        rows = {piece: -3.0 - number % 7 for number, piece in enumerate(words)}
        defaults = dict(model["vocab"]) | {"<unk>": 0.0}
        return kind(vocab=[*defaults.items(), *rows.items()])
    source = json.loads((wordpiece_backend() if model["type"] == "WordPiece" else bpe_backend()).to_str())[
        "model"
    ]
    suffixed = [f"{character}</w>" for character in sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokens = dict.fromkeys([*model["vocab"], *source["vocab"], *words, *suffixed])
    merges = {"merges": list(map(tuple, source["merges"]))} if model["type"] == "BPE" else {}
    return kind(vocab={token: id_ for id_, token in enumerate(tokens)}, **merges)


def test_every_class_is_the_original_on_the_kernels():
    faults, refused, classes = {}, set(), fast_classes()
    for kind in classes:
        original = small(kind)
        with warnings.catch_warnings(record=True, action="always"):
            if (fast := speed_up(original)) is original:
                refused.add(kind.__name__)
                continue
            splits = "Luke" not in kind.__name__  # Its own code fails on that option.
            expected = results(original, splits)
            assert len(set(expected["plain"]["input_ids"][0])) > 8, kind
            try:
                with backend_unused(fast, may_decode=kind.__name__ in DECODE_BY_THEMSELVES):
                    found = results(fast, splits)
                found["all tokens"], expected["all tokens"] = (
                    list(map(each.tokenize, TEXTS)) for each in (fast, original)
                )
                if keys := [key for key in expected if found[key] != expected[key]]:
                    faults[kind.__name__] = keys
            except AssertionError as handed_over:
                faults[kind.__name__] = str(handed_over)
    assert (faults, refused) == ({}, NOT_SPED_UP) and len(classes) > 50
