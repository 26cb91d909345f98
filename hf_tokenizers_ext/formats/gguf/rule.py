"""What llama.cpp makes of a file's tokenizer entries.

llama.cpp is a C++ program that the user may not have here, so a conversion is checked against this reading
of its rule. It sees only the entries, shares nothing with the kernels, and is tested against the program.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from ...runtime.models.plamo_rule import PlamoRule
from ..comparison import Encode
from .splits import SPLITS, patterns_as_run

Entries = dict[str, Any]  # Each key NAME is written by GGUFWriter's method add_NAME.


class TokenType(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


SOUGHT_TYPES = (TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED)
# llama.cpp takes these names for control tokens whatever their type. It knows more, which no corpus teaches.
CONTROL_LOOKING = frozenset(
    ("</s>", "<eos>", "<EOT>", "[EOT]", "[EOS]", "<PAD>", "[PAD]", "<PRE>", "<SUF>", "<MID>", "<REPO>")
) | {"<|endoftext|>", "<|end_of_text|>", "<|end|>", "<|im_end|>", "<|eot_id|>", "<end_of_turn>"}
# llama.cpp ends the output at a token of one of these names, whatever the file says.
ENDING_BY_NAME = (
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<end_of_turn>",
)
BYTE_ORDER_MARK = "\ufeff"


def llama_cpp_encoder(entries: Entries) -> Encode:
    tokens, types = entries["token_list"], entries["token_types"]
    sought = [i for i, token in enumerate(tokens) if types[i] in SOUGHT_TYPES or token in CONTROL_LOOKING]
    sought.sort(key=lambda i: -len(tokens[i].encode()))
    encode_ordinary = _merging(entries) if entries["tokenizer_model"] == "gpt2" else _segmenting(entries)
    before = [entries["bos_token_id"]] if entries["add_bos_token"] else []
    after = [entries["eos_token_id"]] if entries["add_eos_token"] else []

    def encode(text: str) -> list[int]:
        """The longest added token is cut out first, wherever it stands."""
        fragments: list[str | int] = [text]
        for i in [i for i in sought if tokens[i] in text]:
            fragments = [part for fragment in fragments for part in _cut(fragment, tokens[i], i)]
        return [i for part in fragments for i in ([part] if isinstance(part, int) else encode_ordinary(part))]

    return lambda texts: [[*before, *encode(text), *after] for text in texts]


def _cut(fragment: str | int, token: str, token_id: int) -> list[str | int]:
    if isinstance(fragment, int):
        return [fragment]
    return [part for text in fragment.split(token) for part in (token_id, text)][1:]


def _merging(entries: Entries) -> Callable[[str], list[int]]:
    (split,) = (split for split in SPLITS if split.name == entries["tokenizer_pre"])
    vocab = {token: i for i, token in enumerate(entries["token_list"])}
    for byte in pre_tokenizers.ByteLevel.alphabet():  # A byte without a token is dropped only after merging.
        vocab.setdefault(byte, len(vocab))
    merges = [tuple(merge.split(" ")) for merge in entries["token_merges"] if merge]
    backend = Tokenizer(models.BPE(vocab, merges, ignore_merges=split.ignore_merges))
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns_as_run(split)]
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, spelling])
    return lambda text: [i for i in backend.encode(text).ids if i < len(entries["token_list"])]


def _segmenting(entries: Entries) -> Callable[[str], list[int]]:
    scores = np.array(entries["token_scores"], np.float32).tolist()
    byte_rows = [i for i, kind in enumerate(entries["token_types"]) if kind == TokenType.BYTE]
    segment = PlamoRule(entries["token_list"], scores, byte_rows).ids_of
    return lambda text: segment(text.removeprefix(BYTE_ORDER_MARK))
