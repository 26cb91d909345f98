from pathlib import Path

import pytest
from transformers import AutoTokenizer

from hf_tokenizers_ext import TrainingConfig, load, train
from hf_tokenizers_ext.training import cut_bpe, prune, rename_tokens
from tests.training.samples import ALGORITHMS, ENGLISH, trained

TEMPLATE = "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
CHAT = {
    "special_tokens": ["<|start|>", "<|end|>"],
    "unk_token": "<unk>",
    "reserved_tokens": 2,
    "added_tokens": ["<think>", "object", "très bien"],
    "chat_template": TEMPLATE,
}
FIRST = [
    "<|start|>",
    "<|end|>",
    "<unk>",
    "<|reserved_0|>",
    "<|reserved_1|>",
    "<think>",
    "object",
    "très bien",
]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_saved_folder_is_ready_for_chat(algorithm, tmp_path):
    trained(algorithm=algorithm, **CHAT).save_pretrained(tmp_path)
    loaded = [load(tmp_path)]
    if algorithm != "unigram":
        loaded.append(AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=False))
    for tokenizer in loaded:
        assert len(tokenizer) == 600
        assert [tokenizer.encode(token, add_special_tokens=False) for token in FIRST] == [
            [n] for n in range(8)
        ]
        messages = [{"role": "user", "content": "<think>"}]
        ids = tokenizer.apply_chat_template(messages, return_dict=True)["input_ids"]
        assert (ids[0], *ids[-2:]) == (0, 5, 1)
        assert tokenizer.decode([0, 3, 5, 4, 1], skip_special_tokens=True) == "<think>"
    assert loaded[0].decode([7]) == "très bien"


def test_changes_keep_the_template_and_the_given_tokens():
    tokenizer = trained(**CHAT, superwords_after=500)
    for changed in cut_bpe(tokenizer, 400), prune(tokenizer, ENGLISH, 400):
        assert changed.convert_ids_to_tokens(list(range(8))) == FIRST
        assert changed.chat_template == TEMPLATE
    assert rename_tokens(tokenizer, {"<|reserved_1|>": "<tool>"}).encode("<tool>") == [4]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_template_from_a_file_is_written_into_the_recipe(tmp_path, encoding):
    (path := tmp_path / "chat.jinja").write_text(TEMPLATE, encoding=encoding, newline="\r\n")
    assert TrainingConfig(chat_template=path).chat_template == TEMPLATE
    assert TrainingConfig(chat_template=str(path)).to_dict()["chat_template"] == TEMPLATE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("chat.jinja", TEMPLATE.encode("utf-16"), "chat.jinja is not UTF-8"),
        ("chat.jinja", b"", "holds no Jinja"),
        ("chat.jinja", b"\n{% for m in messages %}", "line 2 is not valid Jinja"),
        ("tokenizer_config.json", b'{"chat_template": "{{ 1 }}"}', "is JSON"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"chat_template: .*{message}"):
        TrainingConfig.from_dict({"chat_template": tmp_path / name})


def test_a_saved_recipe_opens_no_file(tmp_path):
    (tmp_path / "private.jinja").write_text(TEMPLATE)
    tokenizer = trained()
    tokenizer.attachments["training_config.yaml"] += f"chat_template: {tmp_path / 'private.jinja'}\n"
    with pytest.raises(ValueError, match="must be the template itself"):
        cut_bpe(tokenizer, 400)


def test_the_multilingual_recipe_writes_a_conversation():
    recipe = Path(__file__).parents[2] / "configs" / "multilingual-chat-bpe-16k.yaml"
    small = {"vocab_size": 600, "superwords_after": 500, "parity": {}, "show_progress": False}
    tokenizer = train(TrainingConfig.from_file(recipe, **small), ENGLISH)
    messages = [{"role": "user", "content": "Hi"}]
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    assert prompt == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"


def test_the_tags_that_transformers_adds_to_jinja_are_known():
    template = "{% generation %}{% for m in messages %}{% break %}{% endfor %}{% endgeneration %}"
    assert TrainingConfig(chat_template=template).chat_template == template


def test_a_marker_that_is_no_token_gets_a_warning():
    with pytest.warns(UserWarning, match=r"writes <\|end\|> as plain text"):
        trained(special_tokens=["<|start|>"], chat_template=TEMPLATE)
