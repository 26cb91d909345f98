"""Which ids a job puts around a document, and which it keeps out of one."""

import lzma

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from hf_tokenizers_ext import PipelineTokenizer, load
from hf_tokenizers_ext.corpus import encode_corpus
from tests.corpus.samples import rows_of

GPT2 = "openai-community/gpt2"
VOCAB = {token: id_ for id_, token in enumerate(["<unk>", "<s>", "</s>", "[CLS]", "[SEP]", "a"])}
ROLES = {"bos_token": "<s>", "eos_token": "</s>"}
pytestmark = pytest.mark.filterwarnings("ignore:some .* have no token")


def words(template, **roles):
    stock = Tokenizer(models.WordLevel(VOCAB, "<unk>"))
    stock.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    stock.post_processor = processors.TemplateProcessing(template, special_tokens=list(VOCAB.items())[:5])
    return PipelineTokenizer(tokenizer_object=stock, **roles)


@pytest.mark.parametrize(
    ("template", "roles", "options", "framed"),
    [
        ("$A", ROLES, {}, "a </s>"),
        ("$A", ROLES, {"bos": True, "eos": True}, "<s> a </s>"),
        ("<s> $A", ROLES, {}, "<s> a </s>"),
        ("<s> $A", ROLES, {"bos": False}, "a </s>"),
        ("<s> $A", ROLES, {"eos": False}, "<s> a"),
        ("<s> $A", {}, {"bos": True}, "<s> a"),
        ("$A </s>", ROLES, {}, "a </s>"),
        ("$A </s>", ROLES, {"eos": True}, "a </s>"),
        ("$A </s>", ROLES, {"eos": False}, "a"),
        ("$A </s> [SEP]", ROLES, {}, "a </s> [SEP]"),
        ("[CLS] $A [SEP]", {}, {}, "[CLS] a [SEP]"),
        ("<s> [CLS] $A [SEP]", ROLES, {"format": "parquet"}, "<s> [CLS] a [SEP] </s>"),
        ("$A", {}, {"eos": False}, "a"),
        ("$A", {"eos_token": "</s>"}, {"format": "llmc"}, "</s> a"),
        ("$A", {"eos_token": "</s>"}, {"format": "llmc", "eos": True}, "</s> a"),
        ("$A </s>", {"eos_token": "</s>"}, {"format": "llmc"}, "</s> a"),
        ("$A", ROLES, {"format": "llmc"}, "<s> a </s>"),
        ("$A", ROLES, {"format": "llmc", "eos": False}, "<s> a"),
    ],
)
def test_each_document_is_framed(tmp_path, template, roles, options, framed):
    encode_corpus(words(template, **roles), ["a", "", "a a"], tmp_path, **options)
    texts = (framed.replace("a", text) for text in ("a", "", "a a"))
    assert rows_of(tmp_path) == [[VOCAB[token] for token in text.split()] for text in texts]


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "separate the documents.*--no-eos"), ({"eos": True}, "no EOS"), ({"bos": True}, "no BOS")],
)
def test_a_token_that_the_tokenizer_lacks_is_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        encode_corpus(words("$A"), ["a"], tmp_path, **options)


def test_mistral_starts_with_bos_and_t5_ends_with_one_eos(data, tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(
        lzma.decompress((data / "families/mistral-v0.3.json.xz").read_bytes())
    )
    texts = ["The cat sat", "Dogs bark"]
    for name, tokenizer, expected in (
        ("mistral", load(tmp_path / "tokenizer.json", **ROLES), "<s> The cat sat</s><s> Dogs bark</s>"),
        ("t5", load("google-t5/t5-small"), "The cat sat</s> Dogs bark</s>"),
    ):
        encode_corpus(tokenizer, texts, tmp_path / name)
        assert tokenizer.decode([id_ for row in rows_of(tmp_path / name) for id_ in row]) == expected


@pytest.mark.parametrize("name", [GPT2, "FacebookAI/xlm-roberta-base"])
def test_control_text_is_plain_even_where_the_model_has_it_as_a_piece(data, tmp_path, name):
    tokenizer, text = load(name), "Was <s>$20</s> <|endoftext|> <pad> <unk> now"
    encode_corpus(tokenizer, [text], tmp_path / "plain", bos=False, eos=False)
    [ids] = rows_of(tmp_path / "plain")
    assert not {*ids} & {*tokenizer.all_special_ids} and tokenizer.decode(ids) == text
    encode_corpus(tokenizer, [text], tmp_path / "control", eos=False, split_special_tokens=False)
    assert tokenizer.eos_token_id in rows_of(tmp_path / "control")[0]


def test_a_job_does_not_let_the_table_find_a_special_token_in_text(tmp_path):
    stock = Tokenizer(models.Unigram([(token, -1.0) for token in VOCAB], 0))
    stock.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PipelineTokenizer(tokenizer_object=stock, unk_token="<unk>", pad_token="a", **ROLES)
    encode_corpus(tokenizer, ["a </s> a"], tmp_path)
    assert rows_of(tmp_path) == [[VOCAB[token] for token in ("a", "<unk>", "a", "</s>")]]
