"""sentencepiece's and Mistral's files, against the libraries that own them."""

import base64
import os
import shutil
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor
from transformers import AutoTokenizer

from hf_tokenizers_ext import PipelineTokenizer, load
from hf_tokenizers_ext.formats import export_tokenizer, import_tokenizer
from tests.formats.samples import (
    PROSE,
    TEXTS,
    ids_of,
    ranks_with,
    train_sentencepiece,
    with_sentencepieces_ties,
    write_json,
)

AWKWARD = [*TEXTS, " ", "a▁b ▁", "\tﬁne Ａ\u3000b \n", "\x01", "x" + " " * 40 + "y", "\x01 a \x01"]
NO_BYTES = {"byte_fallback": False, "vocab_size": 200}
PLAIN = {"normalization_rule_name": "identity"}
LLAMA = PLAIN | {"remove_extra_whitespaces": False, "allow_whitespace_only_pieces": True}


@pytest.fixture(scope="module")
def news(data):
    files = sorted(data.glob("ntrex/???.txt"))
    return [line for file in files for line in file.read_text("utf-8").splitlines()[:200]]


@pytest.fixture
def mistral_files(monkeypatch):
    if not (folder := os.environ.get("HFTOK_MISTRAL_COMMON")):
        pytest.skip("set HFTOK_MISTRAL_COMMON to a folder that holds mistral-common, as scripts/test.sh does")
    monkeypatch.syspath_prepend(folder)
    return Path(folder, "mistral_common/data")


@pytest.mark.parametrize(
    "options", [LLAMA, LLAMA | {"add_dummy_prefix": False, "user_defined_symbols": ["1"]}]
)
def test_a_model_of_llamas_kind_gives_its_ids_with_and_without_our_code(options, tmp_path):
    (file := tmp_path / "mine.bin").write_bytes(train_sentencepiece(model_type="bpe", **options))
    tokenizer, processor = load(file), SentencePieceProcessor(str(file))
    assert (type(tokenizer), len(tokenizer), tokenizer.eos_token_id) == (PipelineTokenizer, len(processor), 2)
    rows = processor.encode(texts := [*AWKWARD, *PROSE, "a<sep>b 11"])
    assert ids_of(tokenizer, texts) == rows
    assert tokenizer.batch_decode(rows) == processor.decode(rows)

    tokenizer.save_pretrained(tmp_path / "saved", remote_code=False)
    assert AutoTokenizer.from_pretrained(tmp_path / "saved")(texts)["input_ids"] == rows
    export_tokenizer(tokenizer, "sentencepiece", tmp_path / "a.model")
    assert SentencePieceProcessor(str(tmp_path / "a.model")).encode(texts) == rows


def test_special_tokens_are_text_unless_there_are_settings_of_transformers(tmp_path):
    (file := tmp_path / "tokenizer.model").write_bytes(train_sentencepiece(model_type="bpe", **LLAMA))
    processor = SentencePieceProcessor(str(file))
    assert load(file).encode("the</s>") == processor.encode("the</s>")
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    write_json(tmp_path / "tokenizer_config.json", config)
    assert load(tmp_path).encode("the</s>") == processor.encode("the", add_bos=True, add_eos=True)
    assert import_tokenizer(tmp_path, tmp_path / "out").differing == 0

    write_json(tmp_path / "tokenizer_config.json", {"tokenizer_class": "XLMRobertaTokenizer"})
    with pytest.raises(ValueError, match="XLMRobertaTokenizer has rules of its own"):
        load(tmp_path)


def test_only_a_model_with_byte_fallback_becomes_a_plamo_table(tmp_path):
    (tmp_path / "a.model").write_bytes(train_sentencepiece(**NO_BYTES))
    with pytest.raises(ValueError, match="only a unigram model with byte fallback"):
        load(tmp_path / "a.model", as_plamo=True, allow_different_ids=True)


@pytest.mark.slow
@with_sentencepieces_ties
@pytest.mark.parametrize(
    "source",
    [
        ("google-t5/t5-small", "spiece.model"),
        ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
        None,
    ],
)
def test_published_unigram_models(source, news, data):
    file = hf_hub_download(*source) if source else data / "vocab/llm-jp-100k.model"
    tokenizer = load("hf://{}/{}".format(*source) if source else file)
    texts = [*news, *AWKWARD, "77,000", *(f"+{'-' * n}+" for n in range(70))]
    assert ids_of(tokenizer, texts) == SentencePieceProcessor(str(file)).encode(texts)


@pytest.mark.slow
def test_mistrals_sentencepiece_model(mistral_files, news, tmp_path):
    file = shutil.copy(mistral_files / "tokenizer.model.v1", tmp_path)
    texts = [*news, *AWKWARD, "<s><0x41>", *(" " * n + "a" + " " * n for n in range(70))]
    assert ids_of(load(tmp_path), texts) == SentencePieceProcessor(file).encode(texts)
    assert import_tokenizer(file, tmp_path / "out", remote_code=False).differing == 0


@pytest.mark.slow
def test_mistrals_tekken(mistral_files, news):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    file = mistral_files / "tekken_240718.json"
    tokenizer, theirs, texts = load(file), Tekkenizer.from_file(file), [*news, *AWKWARD, "<s>[INST]"]
    assert ids_of(tokenizer, texts) == [theirs.encode(text, bos=False, eos=False) for text in texts]
    assert tokenizer.convert_ids_to_tokens(range(1000)) == theirs.vocab()[:1000]
    assert (len(tokenizer), tokenizer.pad_token_id) == (theirs.n_words, theirs.pad_id)


def test_a_tekken_file_lists_its_special_tokens_and_uses_part_of_its_ranks(tmp_path):
    ranks = ranks_with(b"ab", b"abc")
    document = {
        "config": {"pattern": r"\S+|\s", "default_vocab_size": 260, "default_num_special_tokens": 3},
        "vocab": [{"rank": i, "token_bytes": base64.b64encode(token).decode()} for token, i in ranks.items()],
        "special_tokens": [{"rank": 0, "token_str": "<s>"}, {"rank": 1, "token_str": "[THINK]"}],
    }
    write_json(tmp_path / "tekken.json", document)
    assert import_tokenizer(tmp_path, tmp_path / "out").differing == 0
    for loader in load, AutoTokenizer.from_pretrained:
        tokenizer = loader(tmp_path / "out", trust_remote_code=False, split_special_tokens=False)
        assert tokenizer.encode("abc[THINK]<SPECIAL_2>") == [259, 3 + ord("c"), 1, 2]
    for change, message in (
        ({"vocab": document["vocab"][1:]}, "order of their ranks"),
        ({"vocab": 1}, "wrong type"),
    ):
        with pytest.raises(ValueError, match=f"tekken.json.*{message}"):
            load(write_json(tmp_path / "tekken.json", document | change))
