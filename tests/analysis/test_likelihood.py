import math

import pytest
import transformers

from hf_tokenizers_ext.analysis import bits_per_byte
from tests.training.samples import ENGLISH, JAPANESE, trained

SHORT, LONG = ["a cat\n", "", "猫 </s>"], "".join(ENGLISH[:2] + JAPANESE[:3])
CONTEXT = 32


@pytest.fixture(scope="module")
def tokenizer():
    return trained(vocab_size=300)


@pytest.fixture
def model(torch, tokenizer):
    """GPT-2 has dropout, and fails on a position past its context."""
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": CONTEXT, "initializer_range": 0.5}
    config = transformers.GPT2Config(vocab_size=len(tokenizer), bos_token_id=1, eos_token_id=2, **sizes)
    return transformers.GPT2LMHeadModel(config)


def token_by_token(torch, model, tokenizer, texts, context):
    """One call of the model for each token. The window moves by half its width when the token is past it."""
    bits = 0
    for text in texts:
        ids, end = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True), context
        for place, id_ in enumerate(ids):
            if place == end:
                end = min(len(ids), end + math.ceil(context / 2))
            row = torch.tensor([[tokenizer.bos_token_id, *ids[end - context : place]]])
            bits -= math.log2(model.eval()(row).logits[0, -1].double().softmax(0)[id_].item())
    return bits / sum(len(text.encode()) for text in texts)


@pytest.mark.parametrize("context", [None, 1, 7])
def test_it_equals_a_plain_computation_within_the_context_and_past_it(torch, model, tokenizer, context):
    assert len(tokenizer.encode(LONG)) > 3 * CONTEXT
    found = bits_per_byte(model, tokenizer, [*SHORT, LONG], context=context)
    assert model.training
    assert found == pytest.approx(token_by_token(torch, model, tokenizer, [*SHORT, LONG], context or CONTEXT))


def test_a_model_that_guesses_pays_for_each_token_once(model, tokenizer):
    model.lm_head.weight.data.zero_()
    bits = len(tokenizer.encode(LONG)) * math.log2(len(tokenizer))
    assert bits_per_byte(model, tokenizer, [LONG]) == pytest.approx(bits / len(LONG.encode()))


def test_the_lines_of_a_file_keep_their_ends(model, tokenizer, tmp_path):
    (tmp_path / "text.txt").write_bytes(b"one\r\ntwo\r\n")
    found = bits_per_byte(model, tokenizer, tmp_path / "text.txt")
    assert found == bits_per_byte(model, tokenizer, ["one\n", "two\n"])


def test_mistakes_are_named(model, tokenizer):
    with pytest.raises(ValueError, match="no text"):
        bits_per_byte(model, tokenizer, [""])
    with pytest.raises(ValueError, match="from 1 to 32 tokens"):
        bits_per_byte(model, tokenizer, SHORT, context=33)
    with pytest.raises(ValueError, match="the model has 300 rows"):
        bits_per_byte(model, trained(vocab_size=600), [LONG])


@pytest.mark.parametrize("kind", ["BertForMaskedLM", "BertLMHeadModel", "BertModel"])
def test_a_model_that_looks_ahead_is_refused(torch, tokenizer, kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = getattr(transformers, kind)(
        transformers.BertConfig(vocab_size=300, initializer_range=0.1, **sizes)
    )
    with pytest.raises(ValueError, match=f"{kind} is not a causal language model"):
        bits_per_byte(model, tokenizer, SHORT)
