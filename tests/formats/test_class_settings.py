"""`load` and `import` beside `AutoTokenizer`, where a folder's class has a say in the ids."""

import json

import pytest
from tokenizers import normalizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from hf_tokenizers_ext import load, speed_up
from hf_tokenizers_ext.formats import import_tokenizer
from tests.formats.samples import write_backend
from tests.runtime.tiny_tokenizers import BERT_ROLES, BPE_ROLES, bpe_backend, tiny, wordpiece_backend

TEXT = "The café 日本語 is  12"


def with_eos():
    backend = bpe_backend()
    backend.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 2)])
    return backend


def with_prefix_space():
    backend = bpe_backend()
    backend.pre_tokenizer.add_prefix_space = True
    return backend


def cased():
    return wordpiece_backend(lowercase=False)


@pytest.mark.parametrize(
    ("make", "name", "config"),
    [
        (with_eos, "GPTNeoXTokenizer", {"add_eos_token": False}),
        (with_eos, "GPTNeoXTokenizer", {}),
        (with_eos, "GPT2Tokenizer", {"add_eos_token": False}),
        (with_eos, "PreTrainedTokenizerFast", {"add_eos_token": False}),
        (bpe_backend, "GPTNeoXTokenizer", {"add_bos_token": True}),
        (bpe_backend, "GPT2Tokenizer", {"add_prefix_space": True}),
        (bpe_backend, "GPT2Tokenizer", {"split_special_tokens": True}),
        (bpe_backend, "LlamaTokenizerFast", {"legacy": True}),  # as DeepSeek's folders have it
        (with_prefix_space, "GPT2Tokenizer", {}),
        (cased, "BertTokenizer", {}),
        (cased, "BertTokenizer", {"do_lower_case": False, "strip_accents": True}),
        (cased, "BertTokenizer", {"do_lower_case": False, "tokenize_chinese_chars": False}),
        (cased, "PreTrainedTokenizerFast", {"do_lower_case": True}),
    ],
)
def test_a_setting_has_the_effect_that_it_has_on_auto_tokenizer(make, name, config, tmp_path):
    write_backend(
        tmp_path, make(), tokenizer_class=name, **config, **(BERT_ROLES if make is cased else BPE_ROLES)
    )
    text = f"{TEXT}<s>"
    assert load(tmp_path).encode(text) == AutoTokenizer.from_pretrained(tmp_path).encode(text)


def test_an_import_saves_the_template_of_the_class(tmp_path):
    write_backend(tmp_path, with_eos(), tokenizer_class="GPTNeoXTokenizer", add_eos_token=False, **BPE_ROLES)
    assert not import_tokenizer(tmp_path, tmp_path / "out").differing
    assert load(tmp_path / "out").encode(TEXT) == bpe_backend().encode(TEXT).ids


@pytest.mark.parametrize(
    "settings", [{"language": "french", "task": "transcribe"}, {"fix_mistral_regex": True}]
)
def test_what_only_the_class_can_do_is_refused(settings, tmp_path):
    write_backend(tmp_path, bpe_backend(), tokenizer_class="WhisperTokenizer", **BPE_ROLES)
    with pytest.raises(ValueError, match=f"{' and '.join(settings)}; use speed_up"):
        load(tmp_path, **settings)


@pytest.mark.slow
def test_an_import_says_where_auto_tokenizer_departs_from_the_file(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    comparison = import_tokenizer(name, tmp_path)
    departs = AutoTokenizer.from_pretrained(name).encode("a  1") != load(name).encode("a  1")
    assert not comparison.differing
    assert ["departs from tokenizer.json" in caveat for caveat in comparison.caveats] == [True] * departs


def test_objects_load_with_the_pipeline_that_they_have_now():
    stock = PreTrainedTokenizerFast(tokenizer_object=with_eos(), padding_side="left", **BPE_ROLES)
    stock.backend_tokenizer.normalizer = normalizers.Lowercase()
    for source in stock, speed_up(stock), tiny("unigram", padding_side="left"):
        ours = load(source, model_max_length=99)
        assert ours is not source and ours.model_max_length == 99
        assert ours([TEXT, "a"], padding=True).input_ids == source([TEXT, "a"], padding=True).input_ids
    assert load(stock.backend_tokenizer).encode(TEXT) == stock.encode(TEXT)


def test_a_setting_that_changes_nothing_is_accepted():
    assert load("FacebookAI/roberta-base", trim_offsets=True).encode("Hi") == [0, 30086, 2]
    assert load("openai-community/gpt2", from_slow=False, use_fast=True).encode("Hi") == [17250]
    with pytest.raises(ValueError, match="from_slow"):
        load("openai-community/gpt2", from_slow=True)


def test_a_setting_about_offsets_leaves_the_steps_of_the_file(tmp_path):
    load("HuggingFaceTB/SmolLM2-135M-Instruct").save_vocabulary(str(tmp_path))
    config = {"tokenizer_class": "GPTNeoXTokenizer", "trim_offsets": False}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert load(tmp_path).encode("a  12") == [81, 256, 33, 34]


def test_a_prefix_space_that_cannot_be_applied_is_refused(data):
    for source in data / "vocab/llm-jp-100k.model", load("google-t5/t5-small").backend_tokenizer:
        with pytest.raises(ValueError, match="add_prefix_space"):
            load(source, add_prefix_space=False)
