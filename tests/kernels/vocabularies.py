"""Small vocabularies, and the stock pipelines to compare with."""

import json
from functools import cache
from itertools import pairwise

from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from hf_tokenizers_ext.runtime.api.backend_reading import as_added
from hf_tokenizers_ext.runtime.api.presets import BpeModel, UnigramModel, WordPieceModel
from hf_tokenizers_ext.runtime.engine.engine import Engine
from hf_tokenizers_ext.runtime.models.model import BYTE_TOKENS
from hf_tokenizers_ext.runtime.steps.patterns.named import pattern_source
from hf_tokenizers_ext.runtime.text.byte_alphabet import ALPHABET, spell

EVERY_CHARACTER = [chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF]
BYTE_VOCAB = {character: byte for byte, character in enumerate(ALPHABET)}
BYTE_ROWS = [(piece, 0.0, "BYTE") for piece in BYTE_TOKENS]
SAMPLE = (
    "The quick brown fox doesn't jump over 12345 lazy dogs; it's naïve.\n\n    def f(x):\n\treturn x\n"
    "吾輩は猫である。名前はまだ無い、と猫は言った。Привет, мир! नमस्ते दुनिया 🙂🙂 한국어 "
)


def engine_for(preset, added):
    return Engine(preset.pipeline, {id_: as_added(token) for id_, token in added.items()})


def rows_of(ids, offsets):
    return [ids[start:stop].tolist() for start, stop in pairwise(offsets)]


def texts_of(*fragments, max_size=40):
    return st.lists(st.sampled_from(fragments), max_size=max_size).map("".join)


def bpe_from(merges, **settings):
    """A model from merges given as pairs of bytes."""
    spelled = [(spell(left), spell(right)) for left, right in merges]
    tokens = dict.fromkeys([*ALPHABET, *(left + right for left, right in spelled)])
    return BpeModel({token: i for i, token in enumerate(tokens)}, spelled, **settings)


@cache
def sample_bpe(**settings):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.train_from_iterator(
        [SAMPLE], trainers.BpeTrainer(vocab_size=380, initial_alphabet=list(ALPHABET))
    )
    trained = json.loads(tokenizer.to_str())["model"]
    return BpeModel(trained["vocab"], trained["merges"], **settings)


@cache
def sample_wordpiece(**settings):
    characters = sorted(set(SAMPLE + SAMPLE.lower()) - set(" \n\t"))
    tokens = ["[UNK]", "the", "qui", "##ck", "dog", *characters, *("##" + c for c in characters)]
    return WordPieceModel({token: i for i, token in enumerate(tokens)}, **settings)


def unigram_from(rows, **settings):
    return UnigramModel(*map(list, zip(*rows, strict=True)), **settings)


@cache
def sample_unigram(**settings):
    pieces = sorted({SAMPLE[at : at + length] for at in range(0, len(SAMPLE), 3) for length in (1, 2, 4)})
    return unigram_from(
        BYTE_ROWS + [(piece, -1.0 - i % 3, "NORMAL") for i, piece in enumerate(pieces)], **settings
    )


def stock_splitter(pattern):
    return pre_tokenizers.Split(Regex(pattern_source(pattern)), "isolated")


def stock_bpe(model):
    merges = list(map(tuple, model.merges))
    tokenizer = Tokenizer(models.BPE(model.vocab, merges, ignore_merges=model.ignore_merges))
    if model.normalizer:
        tokenizer.normalizer = getattr(normalizers, model.normalizer.upper())()
    steps = [pre_tokenizers.Digits(model.split_digits == "individual")] if model.split_digits else []
    if model.pattern != "gpt2":
        steps.append(stock_splitter(model.pattern))
    steps.append(
        pre_tokenizers.ByteLevel(add_prefix_space=model.add_prefix_space, use_regex=model.pattern == "gpt2")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    return tokenizer


def stock_wordpiece(model):
    tokenizer = Tokenizer(
        models.WordPiece(
            model.vocab,
            unk_token=model.unk_token,
            continuing_subword_prefix=model.continuing_subword_prefix,
            max_input_chars_per_word=model.max_input_chars_per_word,
        )
    )
    tokenizer.normalizer = normalizers.BertNormalizer(
        model.clean_text, model.handle_chinese_chars, model.strip_accents, model.lowercase
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def assert_same_as_stock(engine, stock, texts, **options):
    ours, theirs = engine.encode_aligned(texts, **options), stock.encode_batch(texts)
    assert engine.encode_lists(texts, **options) == [encoding.ids for encoding in theirs]
    assert ours.ids.tolist() == [i for encoding in theirs for i in encoding.ids]
    assert ours.spans.tolist() == [list(span) for encoding in theirs for span in encoding.offsets]
    assert ours.words.tolist() == [word for encoding in theirs for word in encoding.word_ids]
