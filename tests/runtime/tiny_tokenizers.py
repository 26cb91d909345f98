"""Small tokenizers of each kind, made on the spot, and their counterparts in the stock backend."""

import re
from collections import Counter
from functools import cache

from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from hf_tokenizers_ext import AhoCorasickTokenizer, RegexBPETokenizer, WordPieceTokenizer
from hf_tokenizers_ext.runtime.api.presets import UnigramModel

KINDS = ("bpe", "wordpiece", "unigram")
LOSSLESS_KINDS = ("bpe", "unigram")
LINES = [
    "The quick brown fox jumps over the lazy dog, and the dog does not mind.",
    "This is a test: hello world! It's lower, newer and wider than 1,024 others.",
    "She said that the café was naïve about tokenizers and their vocabularies.",
    "日本語の文章も少しあります。 ガス and カス differ.",
    "A sequence of words, left and right,   with  spaces\tand\nlines.",
] * 2
BPE_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
BERT_ROLES = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}


@cache
def _trained_bpe():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=420,
        special_tokens=[*BPE_ROLES.values(), AddedToken("<mask>", lstrip=True, special=True)],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(LINES, trainer)
    return backend.to_str()


def bpe_backend():
    return Tokenizer.from_str(_trained_bpe())


def wordpiece_backend(lowercase=True):
    text = " ".join(LINES)
    characters = sorted(set(text + text.lower() + "?'") - set(" \t\n"))
    words = re.findall("[a-z]{2,5}", text)
    tokens = dict.fromkeys(
        [*BERT_ROLES.values(), *characters, *(f"##{c}" for c in characters), *words, "##er"]
    )
    backend = Tokenizer(models.WordPiece({token: id_ for id_, token in enumerate(tokens)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    backend.decoder = decoders.WordPiece()
    backend.add_special_tokens(list(BERT_ROLES.values()))
    return backend


def unigram_model():
    text = " ".join(LINES)
    counts = Counter(re.findall(" ?[A-Za-z]{2,5}|日本語", text)) + Counter(text)
    rows = [
        (token, 0.0, "UNKNOWN" if token == "<unk>" else "CONTROL")
        for token in [*BPE_ROLES.values(), "<mask>"]
    ]
    rows += [(f"<0x{byte:02X}>", 0.0, "BYTE") for byte in range(256)]
    rows += [(piece, -8 + min(count, 40) / 10, "NORMAL") for piece, count in counts.items()]
    return UnigramModel(*map(list, zip(*rows, strict=True)))


def tiny(kind, **settings):
    """A new tokenizer of this kind. Each has pad and mask tokens, and one token before every text."""
    if kind == "wordpiece":
        return WordPieceTokenizer(tokenizer_object=wordpiece_backend(), **{**BERT_ROLES, **settings})
    settings = {**BPE_ROLES, "mask_token": "<mask>", "add_bos_token": True, **settings}
    if kind == "bpe":
        return RegexBPETokenizer(tokenizer_object=bpe_backend(), **settings)
    return AhoCorasickTokenizer(model=unigram_model(), **settings)


def bare(tokenizer, text, **options):
    return tokenizer.encode(text, add_special_tokens=False, **options)
