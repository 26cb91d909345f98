"""BOS and EOS in the template follow their roles."""

import pytest
from tokenizers import processors

from hf_tokenizers_ext import PipelineTokenizer, load
from tests.runtime.tiny_tokenizers import BPE_ROLES, LOSSLESS_KINDS, bpe_backend, tiny


def add_as_role(tokenizer):
    tokenizer.add_special_tokens({"eos_token": "<end>"})


def add_then_assign(tokenizer):
    tokenizer.add_tokens("<end>", special_tokens=True)
    tokenizer.eos_token = "<end>"


def assign_then_add(tokenizer):
    tokenizer.eos_token = "<end>"
    tokenizer.add_tokens("<end>", special_tokens=True)


def assign_the_id(tokenizer):
    tokenizer.add_tokens("<end>", special_tokens=True)
    tokenizer.eos_token_id = len(tokenizer) - 1


def framed_by(post_processor, **roles):
    backend = bpe_backend()
    backend.post_processor = post_processor
    return PipelineTokenizer(tokenizer_object=backend, **BPE_ROLES, **roles)


@pytest.mark.parametrize("kind", LOSSLESS_KINDS)
@pytest.mark.parametrize("change", [add_as_role, add_then_assign, assign_then_add, assign_the_id])
def test_the_new_eos_ends_each_text(kind, change, tmp_path):
    tokenizer = tiny(kind, add_eos_token=True)
    backend = tokenizer.backend_tokenizer
    change(tokenizer)
    tokenizer.save_pretrained(tmp_path)
    for each in tokenizer, load(tmp_path):
        assert each.tokenize("a", "b", True) == ["<s>", "a", "<end>", "<s>", "b", "<end>"]
    assert backend.encode("a").ids == tokenizer.encode("a")


def test_one_token_in_both_roles_moves_on_one_side_only():
    tokenizer = tiny("bpe", bos_token="</s>", add_eos_token=True)
    tokenizer.add_special_tokens({"bos_token": "<go>"})
    assert tokenizer.tokenize("a", "b", True) == ["<go>", "a", "</s>", "<go>", "b", "</s>"]
    tokenizer.bos_token = None
    assert tokenizer.tokenize("a", None, True) == ["a", "</s>"]


def test_a_role_that_the_template_does_not_add_stays_out_of_it():
    tokenizer = tiny("bpe")
    add_as_role(tokenizer)
    assert tokenizer.tokenize("a", None, True) == ["<s>", "a"]


def test_a_layout_like_t5s_keeps_its_type_ids():
    tokenizer = framed_by(processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", 2)]))
    add_as_role(tokenizer)
    result = tokenizer("a", "b", return_token_type_ids=True)
    assert (result.tokens(), result.token_type_ids) == (["a", "<end>", "b", "<end>"], [0] * 4)


def test_robertas_separator_is_not_its_eos():
    tokenizer = framed_by(
        processors.RobertaProcessing(("</s>", 2), ("<s>", 1)), cls_token="<s>", sep_token="</s>"
    )
    add_as_role(tokenizer)
    assert tokenizer.tokenize("a", None, True) == ["<s>", "a", "</s>"]
