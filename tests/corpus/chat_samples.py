import json
import os
import re
from pathlib import Path

import pytest
from tokenizers import AddedToken, Tokenizer
from transformers import PreTrainedTokenizerFast

from tests.corpus.samples import DOCUMENTS

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}{% endfor %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CALL = {
    "id": "abcdefghi",
    "type": "function",
    "function": {"name": "get", "arguments": {"city": "Oslo", "n": 2}},
}
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string", "description": "Where."}}}
TOOL = {"type": "function", "function": {"name": "get", "description": "Gets it.", "parameters": PARAMETERS}}


def user(text):
    return {"role": "user", "content": text}


def reply(text, **fields):
    return {"role": "assistant", "content": text, **fields}


CHATS = [
    [(reply if turn % 2 else user)(DOCUMENTS[5 * row + turn]) for turn in range(2 + row % 2 * 2)]
    for row in range(100)
]


def chat_lines(chats):
    return "".join(json.dumps({"messages": chat}) + "\n" for chat in chats)


def trl_template(name):
    if not (folder := os.environ.get("HFTOK_TRAINERS")):
        pytest.skip("set HFTOK_TRAINERS to a folder that holds TRL, as scripts/test.sh does")
    return Path(folder, "trl/chat_templates", f"{name}.jinja").read_text(encoding="utf-8")


def chat_tokenizer(stock, template=TEMPLATE):
    """A stock tokenizer with a token for each tag of the template. As in Qwen, not all are special."""
    tags = {*re.findall(r"<[^<>\s'{}+]+>|\[/?[A-Z_]+\]", template), "<|user|>", "<|assistant|>", "<|end|>"}
    backend = Tokenizer.from_str(stock.to_str())
    backend.add_tokens(
        [AddedToken(tag, special=not re.search("think|tool_", tag), normalized=False) for tag in sorted(tags)]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", pad_token="<pad>", chat_template=template
    )


def learned(tokenizer, row):
    """The text of each run of labels."""
    assert all(label in (-100, id_) for id_, label in zip(row["input_ids"], row["labels"], strict=True))
    runs = " ".join(map(str, row["labels"])).split("-100")
    return [tokenizer.decode(list(map(int, run.split()))) for run in runs if run.strip()]
