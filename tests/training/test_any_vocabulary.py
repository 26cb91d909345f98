"""Moving a model to a vocabulary that does not descend from its own."""

import json
import lzma
import re
from copy import deepcopy
from functools import cache
from itertools import permutations

import pytest
import transformers
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from hf_tokenizers_ext import load
from hf_tokenizers_ext.training import extend, prune, rename_tokens, resize_embeddings
from tests.training.samples import ENGLISH, JAPANESE, OTHER_ENGLISH, trained

CHAT = [{"role": "user", "content": "the value"}]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }} {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|turn|><think>{% endif %}"
)


def llama_style(texts):
    """A stock tokenizer with space marks, a mark before each text, and byte fallback."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=700, special_tokens=specials, show_progress=False)
    learner.train_from_iterator([text.strip() for text in texts], trainer)
    table = json.loads(learner.to_str())["model"]
    merges = list(map(tuple, table["merges"]))
    backend = Tokenizer(models.BPE(table["vocab"], merges, unk_token="<unk>", byte_fallback=True))
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="<unk>", bos_token="<s>", eos_token="</s>"
    )


KINDS = {
    "bytes": trained,
    "superwords": lambda texts: trained(texts, vocab_size=700, superwords_after=500),
    "marks": llama_style,
    "wordpiece": lambda texts: trained(texts, algorithm="wordpiece"),
    "plamo": lambda texts: trained(texts, algorithm="unigram"),
}


@cache
def _built(kind, is_new):
    return KINDS[kind](OTHER_ENGLISH + JAPANESE if is_new else ENGLISH)


def new_tokenizer(kind="bytes"):
    return deepcopy(_built(kind, True))


def old_tokenizer(kind="bytes"):
    """It has markers that no new tokenizer has."""
    tokenizer = deepcopy(_built(kind, False))
    roles = {"bos_token": "<|go|>", "eos_token": "<|stop|>", "additional_special_tokens": ["<|turn|>"]}
    tokenizer.add_special_tokens(roles)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    tokenizer.chat_template, tokenizer.model_max_length = TEMPLATE, 77
    return tokenizer


@pytest.fixture
def model_for(torch):
    def build(tokenizer, **settings):
        """Phi has an output table of its own, with a bias."""
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
        config = transformers.PhiConfig(**{"vocab_size": len(tokenizer)} | sizes | ids | settings)
        torch.manual_seed(0)
        model = transformers.PhiForCausalLM(config).eval().requires_grad_(False)
        model.lm_head.bias.normal_()
        return model

    return build


def tables(model):
    return [
        each.clone() for each in (model.model.embed_tokens.weight, model.lm_head.weight, model.lm_head.bias)
    ]


def last_id(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)[-1]


def markers(tokenizer):
    """The added tokens of a chat, and those that go around a text."""
    added = tokenizer.added_tokens_decoder
    chat = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=True)["input_ids"]
    rows = chat, tokenizer.encode("a"), tokenizer.encode("a", "a")
    return [[added[id_].content for id_ in row if id_ in added] for row in rows]


@pytest.mark.parametrize(("source", "target"), list(permutations(KINDS, 2)))
def test_rows_and_markers_follow_between_all_kinds(source, target, model_for):
    old, new = old_tokenizer(source), new_tokenizer(target)
    model, vocab = model_for(old), new.get_vocab()
    before = tables(model)
    resized = resize_embeddings(model, new, old=old)

    assert resized.tokenizer is new and vocab.items() <= new.get_vocab().items()
    assert sorted([*resized.kept, *resized.parts]) == list(range(len(new)))
    assert len(set(resized.kept.values())) == len(resized.kept)
    for was, now in zip(before, tables(model), strict=True):
        assert now[list(resized.kept)].equal(was[list(resized.kept.values())])
        for id_, parts in resized.parts.items():
            assert now[id_].allclose((was[parts] if parts else was).mean(0))
    for text in "0 of", "0(", "<|turn|>", "<think>":
        if len(old.tokenize(text)) <= len(old.tokenize("0")) + 1 >= len(new.tokenize(text)):
            assert resized.kept[last_id(new, text)] == last_id(old, text), text

    assert markers(new) == markers(old) and markers(new)[0][-3:] == ["<|stop|>", "<|turn|>", "<think>"]
    assert (new.bos_token, new.eos_token, new.model_max_length) == ("<|go|>", "<|stop|>", 77)
    assert model.config.eos_token_id == model.generation_config.eos_token_id == new.eos_token_id


@pytest.mark.parametrize("source", ["bytes", "superwords", "marks", "plamo"])
@pytest.mark.parametrize("target", ["superwords", "marks", "plamo"])
def test_the_parts_of_the_tokens_of_a_text_spell_that_text(source, target, model_for):
    old, new = old_tokenizer(source), new_tokenizer(target)
    resized = resize_embeddings(model_for(old), new, old=old)
    text = f"One of the 1234 statements,\n    in an expression: {JAPANESE[7]} 🙂"
    ids = new.encode(text, add_special_tokens=False)
    old_ids = [part for id_ in ids for part in resized.parts.get(id_) or [resized.kept[id_]]]
    assert len(set(ids) & resized.parts.keys()) >= 3
    assert old.decode(old_ids) == " " * (target == "marks") + text


def test_wordpiece_tokens_keep_their_place_in_a_word(model_for):
    old, new = old_tokenizer("bytes"), new_tokenizer("wordpiece")
    resized = resize_embeddings(model_for(old), new, old=old)
    for piece, spelled in {"the": "Ġthe", "##ing": "ing", ".": "."}.items():
        assert resized.kept[new.convert_tokens_to_ids(piece)] == old.convert_tokens_to_ids(spelled)

    old, new = old_tokenizer("wordpiece"), new_tokenizer("bytes")
    resized = resize_embeddings(model_for(old), new, old=old)
    pieces = {new.decode([id_]): old.convert_ids_to_tokens(ids) for id_, ids in resized.parts.items()}
    words = {text: parts for text, parts in pieces.items() if re.fullmatch(" ?[a-z]+", text)}
    assert len(words) > 20
    for text, parts in words.items():
        assert parts[0].startswith("##") != text.startswith(" "), (text, parts)
        assert "".join(parts).replace("##", "").lower() == text.strip().lower()


def test_no_new_row_competes_with_the_token_that_ends_a_reply_or_with_a_letter(model_for):
    old, new = old_tokenizer("wordpiece"), new_tokenizer("marks")
    resized = resize_embeddings(model_for(old), new, old=old)
    assert [resized.parts[id_] for id_ in new.convert_tokens_to_ids(["</s>", "<0x65>"])] == [[], []]
    assert resized.kept[new.unk_token_id] == old.unk_token_id and new.unk_token == "<unk>"


@pytest.mark.parametrize("kind", KINDS)
def test_the_markers_are_saved(kind, model_for, tmp_path):
    old, new = old_tokenizer(), new_tokenizer(kind)
    old.add_bos_token, old.padding_side = True, "left"
    old.save_pretrained(tmp_path / "old")
    old = load(tmp_path / "old", extra_special_tokens={"image_token": "<image>"})
    resize_embeddings(model_for(old), new, old=old)
    new.save_pretrained(tmp_path / "new")
    loaded = transformers.AutoTokenizer.from_pretrained(tmp_path / "new", trust_remote_code=kind == "plamo")
    assert markers(loaded) == markers(old) and markers(old)[1] == ["<|go|>"]
    assert loaded.get_vocab() == new.get_vocab()
    assert (loaded.image_token, loaded.padding_side, loaded.model_max_length) == ("<image>", "left", 77)
    assert "token_type_ids" not in loaded("a")


def test_a_model_without_a_bos_is_not_given_one(model_for):
    old, new = old_tokenizer(), new_tokenizer()
    old.bos_token, new.add_bos_token = None, True
    resize_embeddings(model_for(old), new, old=old)
    assert new.bos_token is None and new.encode("a") == new.encode("a", add_special_tokens=False)


def test_a_second_call_changes_nothing_and_a_later_extension_follows(model_for, tmp_path):
    old = old_tokenizer()
    model = model_for(old)
    new_tokenizer().save_pretrained(tmp_path)
    new = resize_embeddings(model, tmp_path, 64, old=old).tokenizer
    model.lm_head.weight.normal_()  # Training would change it too.
    learned = tables(model)
    for again in new, tmp_path:
        assert resize_embeddings(model, again, old=old).parts == {}
        assert all(was.equal(now) for was, now in zip(learned, tables(model), strict=True))
    assert list(resize_embeddings(model, extend(new, ENGLISH, 5)).parts) == [*range(len(new), len(new) + 5)]


def test_tokenizers_that_differ_only_in_added_tokens_are_told_apart(model_for):
    old, new = old_tokenizer(), deepcopy(_built("bytes", False))
    new.add_tokens(["<first>"])
    model = model_for(old)
    resize_embeddings(model, old, old=old)
    before = tables(model)[0]
    for _ in range(2):
        resize_embeddings(model, new, old=old)
        assert tables(model)[0][new.eos_token_id].equal(before[old.eos_token_id])
    assert new.eos_token_id != old.eos_token_id


def test_old_gives_what_the_map_of_extend_and_prune_gives(model_for):
    old = old_tokenizer()
    new = rename_tokens(extend(prune(old, ENGLISH[:99], 500), OTHER_ENGLISH, 1), {"<|stop|>": "<|end|>"})
    vocab, by_map, by_text = new.get_vocab(), *(model_for(old) for _ in range(2))
    kept = resize_embeddings(by_map, new).kept
    assert kept.items() <= resize_embeddings(by_text, new, old=old).kept.items()
    assert new.get_vocab() == vocab and new.eos_token == "<|end|>"
    assert by_text.config.eos_token_id == new.eos_token_id


def test_a_model_or_tokenizer_that_cannot_follow_leaves_both_as_they_were(model_for):
    old, new = old_tokenizer(), new_tokenizer()
    gone = min(id_ for token, id_ in old.get_vocab().items() if token not in new.get_vocab())
    moved = model_for(old)
    resize_embeddings(moved, new_tokenizer("marks"), old=old)
    for model, reason in [
        (model_for(old, decoder_start_token_id=gone), f"decoder_start_token_id holds the id {gone}"),
        (model_for(old, vocab_size=500), "604 ids for 500 embeddings"),
        (model_for(old, vocab_size=9000), "604 ids for 9,000 embeddings"),
        (moved, "`old` is not the model's tokenizer: its config"),
    ]:
        before = tables(model)[0], model.config.to_dict()
        with pytest.raises(ValueError, match=reason):
            resize_embeddings(model, new, old=old)
        assert tables(model)[0].equal(before[0]) and model.config.to_dict() == before[1]
        assert (len(new), new.eos_token, new.chat_template) == (600, "</s>", None)


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "google-t5/t5-small"])
def test_a_stock_class_either_reloads_with_the_markers_or_is_refused(name, model_for, tmp_path):
    old, new = old_tokenizer(), transformers.AutoTokenizer.from_pretrained(name)
    old.add_bos_token, size = True, len(new)
    try:
        resize_embeddings(model_for(old), new, old=old)
    except ValueError as refusal:
        assert "hftok import" in str(refusal) and len(new) == size
        new = resize_embeddings(model_for(old), load(name), old=old).tokenizer
    new.save_pretrained(tmp_path)
    assert markers(transformers.AutoTokenizer.from_pretrained(tmp_path)) == markers(old)


def test_smollm_keeps_its_chat_with_a_freshly_trained_vocabulary(model_for, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    old = transformers.AutoTokenizer.from_pretrained(name)
    model = model_for(old, pad_token_id=old.pad_token_id)
    new_tokenizer().save_pretrained(tmp_path / "trained")
    resized = resize_embeddings(model, tmp_path / "trained", old=name)
    resized.tokenizer.save_pretrained(tmp_path / "moved")
    new = transformers.AutoTokenizer.from_pretrained(tmp_path / "moved", trust_remote_code=False)
    ids = new.apply_chat_template(CHAT, return_dict=True)["input_ids"]
    assert new.decode(ids) == old.apply_chat_template(CHAT, tokenize=False) and markers(new) == markers(old)
    assert model.config.pad_token_id == model.generation_config.eos_token_id == new.eos_token_id == 602
    assert resized.kept[602] == old.eos_token_id


def test_published_families_share_a_word_however_they_spell_it(data, model_for, tmp_path):
    for family in "clip", "mistral-v0.3":
        file = tmp_path / "tokenizer.json"
        file.write_bytes(lzma.decompress((data / f"families/{family}.json.xz").read_bytes()))
        old, new = load(file), new_tokenizer()
        resized = resize_embeddings(model_for(old), new, old=old)
        assert resized.kept[last_id(new, "a the")] == last_id(old, "a the")
        assert new.convert_ids_to_tokens(new.encode("")) == old.convert_ids_to_tokens(old.encode(""))
