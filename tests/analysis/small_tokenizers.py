"""Vocabularies small enough to work every figure out on paper, as ours and as the stock class."""

import tokenizers
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import hf_tokenizers_ext
from hf_tokenizers_ext.runtime.api.presets import BpeModel, UnigramModel, WordPieceModel
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET, spell

MERGES = [
    (b"a", b"b"),  # 256
    (b"ab", b"c"),  # 257
    (b" ", b"ab"),  # 258
    (b"b", b"d"),  # 259
    (b"a", b"bd"),  # 260: never made, because a + b comes first
    (b"a", b"."),  # 261: never made, because the pattern splits before the full stop
    (b"\xc3", b"\xa9"),  # 262: é
    (b"\xe3", b"\x81"),  # 263: the first two bytes of most hiragana
]
END_ID = 264
WORD_PIECES = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "ab", "##b", "##c", ".", "##.", "[unused0]", "A"]
UNIGRAM_SCORES = {"a": -2.0, "b": -2.0, "ab": -3.0, "ba": -5.0, " ": -1.0, "é": -4.0}  # ids from 257

MARKUP = '<img src=x onerror="document.title=1"></p><script>document.title=2</script>'
ESCAPES = "\x1b]0;title\x07\x1b[31m[bold]red[/bold]\u202e"


def bpe_tables(merges):
    pairs = [(spell(left), spell(right)) for left, right in merges]
    tokens = dict.fromkeys([*ALPHABET, *map("".join, pairs)])
    return {token: id for id, token in enumerate(tokens)}, pairs


def our_bpe(merges=MERGES, end="<end>", **settings):
    vocab, pairs = bpe_tables(merges)
    return hf_tokenizers_ext.RegexBPETokenizer(
        model=BpeModel(vocab, pairs, **settings),
        added_tokens_decoder={len(vocab): AddedToken(end, special=True, normalized=False)},
        eos_token=end,
    )


def stock_bpe():
    backend = tokenizers.Tokenizer(models.BPE(*bpe_tables(MERGES)))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", unk_token="<end>")


def our_wordpiece():
    model = WordPieceModel({piece: id for id, piece in enumerate(WORD_PIECES)}, lowercase=True)
    return hf_tokenizers_ext.WordPieceTokenizer(
        model=model, unk_token="[UNK]", cls_token="[CLS]", sep_token="[SEP]"
    )


def stock_wordpiece():
    backend = tokenizers.Tokenizer(models.WordPiece({piece: id for id, piece in enumerate(WORD_PIECES)}))
    backend.normalizer = normalizers.BertNormalizer(strip_accents=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="[UNK]", cls_token="[CLS]", sep_token="[SEP]"
    )


def _unigram_rows():
    return [("<unk>", 0.0), *((f"<0x{byte:02X}>", 0.0) for byte in range(256)), *UNIGRAM_SCORES.items()]


def our_unigram():
    pieces, scores = zip(*_unigram_rows(), strict=True)
    model = UnigramModel(pieces, scores, ["UNKNOWN", *["BYTE"] * 256, *["NORMAL"] * len(UNIGRAM_SCORES)])
    return hf_tokenizers_ext.AhoCorasickTokenizer(
        model=model, unk_token="<unk>", bos_token=None, eos_token=None, pad_token=None
    )


def stock_unigram():
    backend = tokenizers.Tokenizer(models.Unigram(_unigram_rows(), unk_id=0, byte_fallback=True))
    backend.decoder = decoders.ByteFallback()
    return PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")
