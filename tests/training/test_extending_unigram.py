"""Adding pieces under each unigram rule: the stock backend's, sentencepiece's and PLaMo's."""

import json
from itertools import product

import pytest
import sentencepiece
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer

from hf_tokenizers_ext import load
from hf_tokenizers_ext.formats import export_tokenizer
from hf_tokenizers_ext.training import extend, resize_embeddings
from tests.formats.samples import train_sentencepiece, with_sentencepieces_ties
from tests.training.samples import ENGLISH, JAPANESE, OTHER_ENGLISH, old_ids, token_count, trained

KINDS = ["stock", "stock with bytes", "sentencepiece", "sentencepiece with bytes", "plamo"]
ADDED = 70
TEXTS = [*JAPANESE[:9], *OTHER_ENGLISH[:40], "a<|end|>b<tag> <0x41> 🙂 <|end"]
# Many splits of a run have the same pieces in another order, so only rounding chooses among them.
RUNS = [before + char * length for before, char, length in product(("", "☃"), ".-=_*0la", range(2, 24))]


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def old(kind, tmp_path_factory):
    """A tokenizer of English with two added tokens after its table."""
    if kind == "plamo":
        tokenizer = trained(algorithm="unigram")
    else:
        file = tmp_path_factory.mktemp("old") / "a.model"
        file.write_bytes(train_sentencepiece(vocab_size=420, byte_fallback=kind.endswith("bytes")))
        tokenizer = load(file)
        if kind.startswith("stock"):
            backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
            backend.normalizer = normalizers.Sequence([normalizers.Nmt(), normalizers.NFKC()])
            backend.pre_tokenizer = pre_tokenizers.Metaspace()
            tokenizer = load(backend)
            tokenizer.add_tokens(["<|end|>", "<tag>"])  # The stock rule can keep only ordinary tokens apart.
            return tokenizer
    tokenizer.add_special_tokens({"eos_token": "<|end|>"})
    tokenizer.add_tokens([AddedToken("<tag>", normalized=False)])
    return tokenizer


@pytest.fixture(scope="module")
def extended(old):
    return extend(old, JAPANESE, ADDED)


def ids_of(tokenizer, texts, **options):
    return tokenizer(texts, add_special_tokens=False, **options)["input_ids"]


def test_old_ids_stay_and_the_new_text_takes_fewer_tokens(old, extended):
    assert old.get_vocab().items() < extended.get_vocab().items() and len(extended) == len(old) + ADDED
    assert (type(extended), type(extended.model)) == (type(old), type(old.model))
    assert extended.added_tokens_decoder == old.added_tokens_decoder
    assert token_count(extended, JAPANESE) < len("".join(JAPANESE)) / 2
    lines = [text.strip() for text in JAPANESE]
    assert extended.batch_decode(ids_of(extended, lines)) == lines
    assert extended.encode_ordinary("<|end|>") == old.encode_ordinary("<|end|>")


@settings(max_examples=30)
@given(
    st.lists(st.sampled_from([*"the .=é☃\n", "<|end|>", "<tag>", "<0x41>", *RUNS]), max_size=12).map("".join)
)
def test_text_without_a_new_piece_is_encoded_as_before(old, extended, text):
    assert extended.encode(text) == old.encode(text)


def test_added_tokens_match_no_more_text_than_before(old, extended):
    text = "a <|end|> ＜tag＞ x<tag>y"
    for splits in False, True:
        before, after = (ids_of(each, text, split_special_tokens=splits) for each in (old, extended))
        assert after == before


@pytest.mark.parametrize(
    "token",
    [
        AddedToken("<x>", special=True),
        AddedToken("<x>", single_word=True),
        AddedToken("<x>", normalized=False),
        AddedToken("▁x"),
        AddedToken("prefixed"),
    ],
    ids=["special", "single_word", "not normalized", "marked", "prefixed"],
)
def test_a_stock_table_refuses_an_added_token_that_would_match_more_as_a_piece(token):
    backend = Tokenizer(models.Unigram([("<unk>", 0.0), ("▁", -1.0), ("a", -1.0)], 0))
    backend.normalizer, backend.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    if token.content == "prefixed":
        backend.normalizer = normalizers.Prepend("▁")
    backend.add_tokens([token])
    with pytest.raises(ValueError, match=f"{token.content!r} could keep its id only as a piece"):
        extend(load(backend), ["aa aa"], 1)


def test_a_rare_new_piece_does_not_lower_the_score_of_the_unknown_one():
    """The unknown piece has the lowest score less 10, so here an unknown `x` and `yz` just beat `xy`, `z`."""
    backend = Tokenizer(
        models.Unigram([("<unk>", 0.0), ("xy", -2.0), ("z", -2.0), ("yz", 9.0), ("a", -1.0)], 0)
    )
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    old = load(backend)
    extended = extend(old, ["a " * 999 + "b b"], 1)
    assert extended.encode("b") == [5]
    assert extended.encode("xyz") == backend.encode("xyz").ids == [0, 3]


def test_the_folder_reloads_with_the_same_ids(kind, extended, tmp_path):
    extended.save_pretrained(tmp_path)
    loaded = [load(tmp_path), AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=True)]
    if kind.startswith("stock"):
        loaded.append(AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False))
    for each in loaded:
        assert each.get_vocab() == extended.get_vocab()
        assert ids_of(each, TEXTS + RUNS) == ids_of(extended, TEXTS + RUNS)
        added = each.convert_tokens_to_ids(["<|end|>", "<tag>"])
        shown = "<|end|><tag>" if kind.startswith("stock") else "<tag>"
        assert each.decode(added, skip_special_tokens=True) == shown


@pytest.mark.parametrize("model_type", [pytest.param("unigram", marks=with_sentencepieces_ties), "bpe"])
def test_sentencepiece_itself_gives_the_ids_of_an_extended_model(model_type, tmp_path):
    (tmp_path / "old.model").write_bytes(
        train_sentencepiece(model_type=model_type, user_defined_symbols=["図書館"])
    )
    extended = extend(tmp_path / "old.model", JAPANESE, ADDED)
    assert [token for token in extended.get_vocab() if "図書館" in token] == ["図書館"]
    export_tokenizer(extended, "sentencepiece", tmp_path / "new.model")
    oracle = sentencepiece.SentencePieceProcessor(str(tmp_path / "new.model"))
    assert oracle.encode(TEXTS + RUNS) == ids_of(extended, TEXTS + RUNS)


def test_a_new_piece_starts_from_the_mean_of_the_old_ones_that_spell_it(kind, old, torch):
    extended = extend(old, ["zyzzyva quokka"] * 9, 8)
    sizes = {"n_embd": 4, "n_layer": 1, "n_head": 1, "bos_token_id": 1, "eos_token_id": 2}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(old), **sizes))
    before = model.get_input_embeddings().weight.detach().clone()
    resize_embeddings(model, extended)
    after = model.get_input_embeddings().weight
    (new,), parts = ids_of(extended, "zyzzyva"), ids_of(old, "zyzzyva")
    assert old_ids(extended)[new] == parts
    assert torch.equal(after[: len(old)], before) and torch.allclose(after[new], before[parts].mean(0))


@pytest.mark.filterwarnings("ignore:the text fills only")
@pytest.mark.parametrize("span_words", [False, True])
def test_new_pieces_span_words_only_if_old_ones_do(span_words):
    old = trained(ENGLISH[:400], algorithm="unigram", span_words=span_words)
    assert (len(extend(old, ["zyx wvu"] * 9, 20).tokenize("zyx wvu")) == 1) == span_words


def test_a_text_with_nothing_new_adds_nothing(old):
    with pytest.warns(UserWarning, match="only 0 of the 5"):
        assert extend(old, ["a"], 5).get_vocab() == old.get_vocab()


def test_a_gap_before_an_added_token_is_refused():
    old = trained(algorithm="unigram")
    added = old.added_tokens_decoder | {len(old) + 5: AddedToken("<far>")}
    with pytest.raises(ValueError, match="have gaps"):
        extend(old.with_model(old.model, added), JAPANESE, 5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "FacebookAI/xlm-roberta-base"])
def test_a_published_model_keeps_its_class_and_its_ids(name, data, tmp_path):
    news = (data / "ntrex" / "jpn.txt").read_text(encoding="utf-8").splitlines()
    old = AutoTokenizer.from_pretrained(name)
    old.add_tokens(["<tag>"])
    extend(old, news[:1500], 2000).save_pretrained(tmp_path)
    new = AutoTokenizer.from_pretrained(tmp_path)
    assert type(new) is type(old) and len(new) == len(old) + 2000
    assert old.get_vocab().items() < new.get_vocab().items()
    rows, new_rows = (json.loads(each.backend_tokenizer.to_str())["model"]["vocab"] for each in (old, new))
    assert new_rows[: len(rows)] == rows
    pieces = [piece.replace("▁", " ").strip() for piece, _ in new_rows[len(old) :]]
    texts = [text for text in OTHER_ENGLISH + RUNS if not any(piece in text for piece in pieces)]
    assert len(texts) > 300 and ids_of(new, texts) == ids_of(old, texts)
    before, after = ([id_ for ids in ids_of(each, news[1500:]) for id_ in ids] for each in (old, new))
    assert (
        len(after) < 0.95 * len(before) or after.count(new.unk_token_id) < before.count(new.unk_token_id) / 3
    )
