import pytest

from tests.training.samples import trained


@pytest.fixture(scope="session")
def chat_bpe():
    """A BPE with a chat template and an added token after the table, as in Llama 3 and Qwen."""
    tokenizer = trained(add_bos_token=True)
    tokenizer.add_special_tokens({"eos_token": "<|end|>"})
    tokenizer.chat_template = "{{ messages[0].content }}<|end|>"
    return tokenizer
