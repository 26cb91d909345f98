"""A sped-up tokenizer renders the text of transformers, in a sandbox that is no weaker."""

import os
from pathlib import Path

import pytest
from jinja2 import TemplateError
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

from hf_tokenizers_ext import speed_up
from tests.runtime.tiny_tokenizers import BPE_ROLES, bpe_backend

CALL = {"type": "function", "id": "a" * 9, "function": {"name": "add", "arguments": {"items": [1, 2]}}}
TOOL = {
    "type": "function",
    "function": {"name": "add", "description": "Sum.", "parameters": {"type": "object"}},
}
CHATS = [
    [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "<think>hm</think> Hello"}] * 2,
    [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "1 + 2?", "keys": "a key that is also a method"},
        {"role": "assistant", "content": "", "reasoning_content": "Add.", "tool_calls": [CALL]},
        {"role": "tool", "name": "add", "content": "3"},
    ],
]
ORIGINAL = PreTrainedTokenizerFast(tokenizer_object=bpe_backend(), **BPE_ROLES)


def outcomes(tokenizer, template):
    def outcome(chat, tools):
        try:
            return tokenizer.apply_chat_template(chat, tools, chat_template=template, tokenize=False)
        except Exception as error:  # A template may raise anything.
            return type(error), str(error)

    return [outcome(chat, tools) for chat, tools in zip(CHATS, (None, [TOOL]), strict=True)]


def before_and_after(fast, template):
    template += "{# Only this test compiles this text. #}"
    expected, found = outcomes(ORIGINAL, template), outcomes(fast, template)
    assert "getattr" in vars(chat_template_utils._compile_jinja_template(template).environment)
    return expected, found


@pytest.mark.slow
def test_published_templates_give_the_same_text():
    if not (folder := os.environ.get("HFTOK_TRAINERS")):
        pytest.skip("set HFTOK_TRAINERS to a folder that holds TRL")
    files = [file for file in Path(folder).glob("trl/chat_templates/*.jinja") if file.stem.count("_") == 0]
    fast, rendered = speed_up(ORIGINAL), 0
    for file in files:
        expected, found = before_and_after(fast, file.read_text(encoding="utf-8"))
        assert found == expected, file.name
        rendered += isinstance(expected[0], str)
    assert rendered >= 10


@pytest.mark.parametrize(
    "expression",
    [
        "messages.append(1)",
        "messages[0].update(a=1)",
        "messages[0].pop('role')",
        "messages[0].__class__.__name__",
        "messages[0].role.__class__.__mro__",
        "'{0.__class__.__name__}'.format(messages)",
        "messages[0].missing.deeper",
        "raise_exception.__globals__.keys()",
    ],
)
def test_what_the_sandbox_refuses_is_still_refused(expression):
    fast = speed_up(ORIGINAL)
    expected, found = before_and_after(fast, "{{ messages.index(messages[0]) }}{{ " + expression + " }}")
    assert found == expected and issubclass(expected[0][0], TemplateError)


def test_a_method_of_a_dictionary_still_comes_before_a_key_of_that_name():
    expected, found = before_and_after(
        speed_up(ORIGINAL), "{{ messages[1].keys() | list }} {{ messages[1].absent }}"
    )
    assert found == expected and "'keys'" in expected[1]
