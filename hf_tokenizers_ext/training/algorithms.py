"""What is known of each algorithm before it is trained. `learning.trainer.LEARNERS` says how it learns."""

from typing import NamedTuple


class Algorithm(NamedTuple):
    """The traits of one algorithm."""

    settings: frozenset[str]  # It uses these settings, beside the ones that all algorithms use.
    roles: dict[str, str]  # Its usual special tokens are listed in the order of their ids.
    subword_prefix: str | None = None  # An algorithm that needs a prefix has this default.
    has_bytes: bool = True  # Without tokens for the bytes, it loses text and needs an unk_token.
    is_byte_level: bool = False  # A byte-level algorithm spells bytes as GPT-2 does, and splits by a pattern.
    has_stock_twin: bool = True  # With a stock twin, `tokenizers` can encode to the same ids.
    can_be_cut: bool = False  # It can be cut if a smaller vocabulary is the beginning of a larger one.


_TEMPLATE = frozenset({"add_bos_token", "add_eos_token"})
_MERGING = frozenset({"min_frequency", "continuing_subword_prefix"})
_CHARACTERS = frozenset({"initial_alphabet", "limit_alphabet"})
_BPE = {
    *("pattern", "normalizer", "add_prefix_space", "split_digits"),
    *("end_of_word_suffix", "dropout", "log_merges"),
    *("superwords_after", "phrase_pattern", "max_token_words", "superword_bytes", "parity", "parity_after"),
}
_GPT_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
_BERT_ROLES = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}

ALGORITHMS = {
    "bpe": Algorithm(_TEMPLATE | _MERGING | _BPE, _GPT_ROLES, is_byte_level=True, can_be_cut=True),
    "unigram": Algorithm(_TEMPLATE | _CHARACTERS | {"span_words"}, _GPT_ROLES, has_stock_twin=False),
    "wordpiece": Algorithm(
        _MERGING | _CHARACTERS | {"lowercase", "strip_accents"}, _BERT_ROLES, "##", has_bytes=False
    ),
}
# Each backend has the algorithms that it can learn.
BACKENDS = {"native": tuple(ALGORITHMS), "tokenizers": ("bpe", "wordpiece"), "sentencepiece": ("unigram",)}
# A setting that no algorithm lists applies to all of them.
PARTICULAR_SETTINGS = frozenset[str]().union(*(each.settings for each in ALGORITHMS.values()))


def is_used_by(name: str, algorithm: str) -> bool:
    """Whether the setting `name` applies to the algorithm."""
    return name not in PARTICULAR_SETTINGS or name in ALGORITHMS[algorithm].settings
