"""The parts of transformers that reach into a fast tokenizer for chats and generation."""

from itertools import compress

import pytest
from transformers import PreTrainedTokenizerFast, ProcessorMixin, StopStringCriteria, TextStreamer

from tests.runtime.tiny_tokenizers import BPE_ROLES, KINDS, LOSSLESS_KINDS, tiny
from tests.versions import needs_transformers_5

TEMPLATE = (
    "{% for m in messages %}<turn>{{ m.role }} "
    "{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<end>{% endgeneration %}"
    "{% else %}{{ m.content }}<end>{% endif %}{% endfor %}"
)
CHAT = [{"role": "user", "content": "say <end> now"}, {"role": "assistant", "content": "the dog"}]


def chatty(kind):
    return tiny(kind, chat_template=TEMPLATE, extra_special_tokens=["<turn>", "<end>"])


@pytest.mark.parametrize("kind", KINDS)
def test_the_assistant_mask_covers_the_answer(kind):
    tokenizer = chatty(kind)
    encoded = tokenizer.apply_chat_template(CHAT, return_dict=True, return_assistant_tokens_mask=True)
    answer = [
        id_ for id_, is_set in zip(encoded.input_ids, encoded["assistant_masks"], strict=True) if is_set
    ]
    assert tokenizer.decode(answer).replace(" ", "") == "thedog<end>"


@needs_transformers_5
@pytest.mark.parametrize("kind", KINDS)
def test_a_quoted_end_of_turn_marker_can_be_kept_as_text(kind):
    tokenizer = chatty(kind)
    end = tokenizer.convert_tokens_to_ids("<end>")
    assert tokenizer.apply_chat_template(CHAT).input_ids.count(end) == 3
    assert tokenizer.apply_chat_template(CHAT, sanitize_control_tokens=True).input_ids.count(end) == 2
    assert end not in tokenizer(CHAT[0]["content"], split_special_tokens=True).input_ids


@needs_transformers_5
@pytest.mark.parametrize("kind", LOSSLESS_KINDS)
def test_sanitizing_keeps_the_text_and_covers_tokens_of_the_table(kind):
    tokenizer = chatty(kind)
    chat = [{"role": "user", "content": "a </s> b"}]
    ids = tokenizer.apply_chat_template(chat, sanitize_control_tokens=True).input_ids
    assert tokenizer.eos_token_id not in ids
    assert tokenizer.decode(ids) == tokenizer.apply_chat_template(chat, tokenize=False)


@needs_transformers_5
def test_sanitized_batches_equal_the_stock_ones():
    ours = chatty("bpe")
    stock = PreTrainedTokenizerFast(
        tokenizer_object=ours.backend_tokenizer, chat_template=TEMPLATE, **BPE_ROLES
    )
    options = {"sanitize_control_tokens": True, "padding": True, "truncation": True, "max_length": 20}
    chats = [CHAT, CHAT[1:]]
    assert dict(ours.apply_chat_template(chats, **options)) == dict(
        stock.apply_chat_template(chats, **options)
    )


@needs_transformers_5
@pytest.mark.parametrize("kind", KINDS)
def test_parse_response_reads_ids(kind):
    tokenizer = chatty(kind)
    tokenizer.response_template = {
        "defaults": {"role": "assistant"},
        "start_anchor": "<turn>",
        "fields": {"content": {"close": "<end>", "content": "text"}},
    }
    answer = "the dog" if kind == "wordpiece" else "the 🙂 dog"
    ids = tokenizer.encode(f"{answer}<end>", add_special_tokens=False)
    assert tokenizer.parse_response(ids, prefix="") == {"role": "assistant", "content": answer}


@pytest.mark.parametrize("kind", KINDS)
def test_text_streamer_prints_the_decoded_text(kind, capsys, torch):
    tokenizer = tiny(kind)
    ids = tokenizer.encode("the dog and a fox 🙂 jump")
    streamer = TextStreamer(tokenizer, skip_special_tokens=True)
    for id_ in ids:
        streamer.put(torch.tensor([id_]))
    streamer.end()
    assert capsys.readouterr().out == tokenizer.decode(ids, skip_special_tokens=True) + "\n"


@needs_transformers_5
@pytest.mark.parametrize(("kind", "stop"), [("bpe", "🙂"), ("unigram", "🙂"), ("wordpiece", "lazy dog")])
def test_a_stop_string_may_span_byte_tokens(kind, stop, torch):
    tokenizer = tiny(kind)
    criteria = StopStringCriteria(tokenizer, [stop])
    ids = tokenizer.encode(f"over the {stop}", add_special_tokens=False, return_tensors="pt")
    assert (criteria(ids, None).item(), criteria(ids[:, :-1], None).item()) == (True, False)


@needs_transformers_5
@pytest.mark.parametrize("kind", KINDS)
def test_a_processor_gives_the_assistant_mask(kind):
    class TextProcessor(ProcessorMixin):
        def __init__(self, tokenizer, chat_template=None):
            super().__init__(tokenizer, chat_template=chat_template)

        def __call__(self, text, **options):
            return self.tokenizer(text, return_offsets_mapping=options["return_offsets_mapping"])

    processor = TextProcessor(tokenizer := chatty(kind), chat_template=TEMPLATE)
    encoded = processor.apply_chat_template(
        [CHAT], tokenize=True, return_dict=True, return_assistant_tokens_mask=True
    )
    answer = compress(encoded["input_ids"][0], encoded["assistant_masks"][0])
    assert tokenizer.decode(list(answer)).replace(" ", "") == "thedog<end>"
