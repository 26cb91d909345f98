"""The features on pipelines that are no preset. What they make gives the same ids on the stock backend."""

import json
import lzma
from dataclasses import replace

import pytest
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from hf_tokenizers_ext import PipelineTokenizer, TokenShards, load
from hf_tokenizers_ext.analysis import evaluate, inspect
from hf_tokenizers_ext.corpus import Source, encode_corpus
from hf_tokenizers_ext.corpus.shards.tokenizer_identity import identify
from hf_tokenizers_ext.formats import export_tokenizer
from hf_tokenizers_ext.runtime.engine.pipeline import Pipeline
from hf_tokenizers_ext.runtime.engine.tokenizer_json import parse_tokenizer_json
from hf_tokenizers_ext.runtime.models.word_level import WordLevel
from hf_tokenizers_ext.runtime.steps.normalizers import Lowercase
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import BertPreTokenizer
from hf_tokenizers_ext.training import cut_bpe, extend, prune
from tests.formats.samples import train_sentencepiece
from tests.training.samples import ENGLISH, JAPANESE, OTHER_ENGLISH, token_count, trained

TEXTS = [*JAPANESE[:5], *OTHER_ENGLISH[:40], "  🙂 <0x41> a</w> ## 2024"]
LOSSLESS = ["llama", "llm-jp", "affixes"]
KINDS = [*LOSSLESS, "nllb", "t5", "words"]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    file = tmp_path_factory.mktemp("models") / "a.model"

    def sentencepiece(**options):
        file.write_bytes(
            train_sentencepiece(normalization_rule_name="identity", remove_extra_whitespaces=False, **options)
        )
        own = load(file)  # These tests are about the pipelines of `tokenizers`, so they take the nearest one.
        return own.with_model(parse_tokenizer_json(json.loads(own.backend_tokenizer.to_str())).pipeline)

    words = WordLevel({"[UNK]": 0, "the": 1}, "[UNK]")
    return {
        "llama": sentencepiece(
            model_type="bpe", vocab_size=700, allow_whitespace_only_pieces=True, split_digits=True
        ),
        "llm-jp": sentencepiece(vocab_size=600, required_chars="<0x41>"),
        "nllb": sentencepiece(model_type="bpe", vocab_size=500, byte_fallback=False),
        "t5": sentencepiece(vocab_size=400, byte_fallback=False),
        "affixes": trained(vocab_size=1200, continuing_subword_prefix="##", end_of_word_suffix="</w>"),
        "words": PipelineTokenizer(model=Pipeline((Lowercase(),), (BertPreTokenizer(),), words)),
    }


def assert_stock_agrees(tokenizer, folder):
    tokenizer.save_pretrained(folder, remote_code=False)
    stock, ids = AutoTokenizer.from_pretrained(folder), tokenizer(TEXTS)["input_ids"]
    assert stock(TEXTS)["input_ids"] == load(folder)(TEXTS)["input_ids"] == ids
    assert stock.get_vocab() == tokenizer.get_vocab()


def round_trips(tokenizer, texts=TEXTS):
    return tokenizer.batch_decode(tokenizer(texts, add_special_tokens=False)["input_ids"]) == texts


def new_tokens(old, extended):
    return extended.convert_ids_to_tokens(range(len(old), len(extended)))


@pytest.mark.parametrize("kind", ["llama", "affixes", "nllb"])
def test_extending_keeps_the_ids_and_learns_the_new_script(tokenizers, kind, tmp_path):
    old = tokenizers[kind]
    extended = extend(old, [*JAPANESE, *["<0x41> a</w> ### 2024\n"] * 99], 120)
    assert old.get_vocab().items() < extended.get_vocab().items() and len(extended) == len(old) + 120
    assert_stock_agrees(extended, tmp_path)
    assert round_trips(extended, [text.strip() for text in JAPANESE])
    if kind in LOSSLESS:
        assert round_trips(extended)
        assert token_count(extended, JAPANESE) < token_count(old, JAPANESE) / 2
        parts = json.loads(extended.attachments["id_map.json"])["old_ids"]
        assert [[part for new in extended.encode(text) for part in parts[new]] for text in TEXTS] == list(
            map(old.encode, TEXTS)
        )


def test_new_characters_become_tokens_in_the_order_of_what_they_save(tokenizers, tmp_path):
    llama = tokenizers["llama"]
    extended = extend(llama, ["猫犬\n2024\n"] * 9 + ["я\n"] * 8 + ["鳥\n"] * 2 + ["魚"], 5)
    assert export_tokenizer(extended, "sentencepiece", tmp_path / "a.model").differing == 0
    assert new_tokens(llama, extended) == ["猫", "犬", "▁猫", "▁猫犬", "я"]
    assert extended.tokenize("猫犬\n魚") == ["▁猫犬", "<0x0A>", "<0xE9>", "<0xAD>", "<0x9A>"]


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_pruning_keeps_the_tokens_in_use_and_makes_no_text_unknown(tokenizers, kind, tmp_path):
    old, texts = tokenizers[kind], ["The value of some objects can change."]
    pruned = prune(old, texts, len(old) - 120)
    assert sorted(pruned.get_vocab().values()) == list(range(len(old) - 120))
    assert pruned.tokenize(texts[0]) == old.tokenize(texts[0])
    assert pruned.batch_decode(pruned(TEXTS)["input_ids"]) == old.batch_decode(old(TEXTS)["input_ids"])
    assert_stock_agrees(pruned, tmp_path)


def test_pruning_keeps_only_the_parts_that_apply_and_leaves_characters_to_the_bytes(tokenizers):
    llama = extend(tokenizers["llama"], JAPANESE, 40)
    alphabet = [token for token in llama.get_vocab() if token == "▁" or (len(token) == 1 and token.isascii())]
    pruned = prune(llama, ["objects"], 3 + 256 + len(alphabet) + len("objects"))
    assert pruned.tokenize("objects") == ["▁objects"]
    assert round_trips(pruned)


@pytest.mark.parametrize("kind", KINDS)
def test_retraining_keeps_the_steps(tokenizers, kind, tmp_path):
    old, size = tokenizers[kind], 1200 if kind == "affixes" else 500
    new = old.train_new_from_iterator([*ENGLISH, *JAPANESE], size, special_tokens_map={"<unk>": "<?>"})
    assert replace(new.pipeline, model=old.pipeline.model) == old.pipeline
    assert (len(new), type(new.model)) == (size, type(old.model))
    assert new.model.unknown_id not in new.encode(JAPANESE[0]) or kind == "words"
    assert new.model.unknown_id not in new.encode("the object")
    assert_stock_agrees(new, tmp_path)
    if kind in LOSSLESS:
        assert round_trips(new)
        assert token_count(new, JAPANESE) < 0.7 * token_count(old, JAPANESE)


@pytest.mark.parametrize("kind", KINDS)
def test_analysis_and_export(tokenizers, kind, tmp_path):
    tokenizer, text = tokenizers[kind], "the objects 猫"
    view = inspect(tokenizer, text, trace=True)
    assert view.trace.rows and "".join(run.text for run in view.runs) == text
    (result,) = evaluate({kind: tokenizer}, TEXTS)
    assert result.total.tokens == token_count(tokenizer, TEXTS)
    assert (result.total.round_trip_failures == 0) == (kind in LOSSLESS)
    if kind in LOSSLESS:
        assert b"".join(token.content for token in view.tokens).lstrip() == text.encode()
    assert export_tokenizer(tokenizer, "tokenizers", tmp_path / "a.json").differing == 0


def test_a_summary_finds_the_one_text_that_a_space_mark_loses(tokenizers):
    assert list(inspect(tokenizers["llama"]).failures) == ["text that looks like a token"]


def test_a_trace_goes_word_by_word_from_the_characters_to_the_tokens(tokenizers):
    rows = inspect(tokenizers["llama"], "the é", trace=True).trace.rows
    assert rows[0] == ['" the"', "", "characters", '"▁" "t" "h" "e"']
    assert [row[-1] for row in rows[3:]] == ['"▁the"', '"▁" "<0xC3>" "<0xA9>"']


def test_the_digest_follows_the_steps_and_the_table_and_survives_a_save(tokenizers, tmp_path):
    llama = tokenizers["llama"]
    steps = replace(llama.pipeline, normalizers=())
    others = [
        *tokenizers.values(),
        PipelineTokenizer(model=steps, added_tokens_decoder=llama.added_tokens_decoder),
        llama.with_model(replace(llama.model, byte_fallback=False)),
    ]
    assert len({identify(each).sha256 for each in others}) == len(others)
    for kind, tokenizer in tokenizers.items():
        tokenizer.save_pretrained(tmp_path / kind, remote_code=False)
        assert identify(load(tmp_path / kind)) == identify(tokenizer)
    assert identify(llama.with_model(replace(llama.model, dropout=0.1))) == identify(llama)


def test_shards_hold_the_ids_and_refuse_another_pipeline(tokenizers, tmp_path):
    llama, lines = tokenizers["llama"], [text.strip() for text in JAPANESE[:9]]
    (corpus := tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    encode_corpus(llama, Source(corpus, unit="line"), tmp_path / "shards", eos=False)
    assert [ids.tolist() for ids in TokenShards(tmp_path / "shards")] == [
        llama.encode(line) for line in lines
    ]
    with pytest.raises(FileExistsError, match="another tokenizer"):
        encode_corpus(
            llama.with_model(replace(llama.model, byte_fallback=False)),
            corpus,
            tmp_path / "shards",
            eos=False,
        )


def test_what_cannot_work_is_refused_by_name(tokenizers, tmp_path):
    llama, out = tokenizers["llama"], tmp_path / "out"
    for call, message in [
        (lambda: extend(tokenizers["words"], ENGLISH, 9), "only a BPE or unigram.*WordLevel"),
        (lambda: prune(tokenizers["words"], ENGLISH, 1), "not WordLevel"),
        (lambda: cut_bpe(tokenizers["affixes"], 1100), "only a plain BPE"),
        (lambda: llama.train_new_from_iterator(ENGLISH, 500, backend="tokenizers"), "does not take backend"),
        (lambda: export_tokenizer(tokenizers["affixes"], "sentencepiece", out), "not byte-level BPE"),
        (lambda: export_tokenizer(llama, "tiktoken", out), "Metaspace, CharacterBpe"),
        (lambda: export_tokenizer(tokenizers["llm-jp"], "plamo", out), "PlamoUnigram.*the model Unigram"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_table_without_bytes_needs_no_room_for_them(tokenizers):
    small = tokenizers["t5"].train_new_from_iterator(ENGLISH, 120, show_progress=False)
    assert len(small) == 120
    assert small.decode(small.encode("the value", add_special_tokens=False)) == "the value"
    with pytest.raises(ValueError, match="the number of special tokens"):
        tokenizers["t5"].train_new_from_iterator(ENGLISH, 1)


@pytest.mark.slow
def test_mistral_extended_on_japanese_and_pruned_on_english(data, tmp_path):
    (file := tmp_path / "mistral.json").write_bytes(
        lzma.decompress(next(data.glob("families/mistral*")).read_bytes())
    )
    lines = (data / "corpora/aozora.txt").read_text(encoding="utf-8").splitlines()
    english = (data / "wikitext-2-raw/test.txt").read_text(encoding="utf-8").splitlines()
    mistral, seen, unseen = load(file), lines[: len(lines) // 2 : 4], lines[len(lines) // 2 :: 20]
    extended, pruned = extend(mistral, seen, 4000), prune(mistral, english, 16_000)
    assert not any("<0x" in token for token in new_tokens(mistral, extended))
    assert token_count(extended, unseen) <= 0.65 * token_count(mistral, unseen)
    assert token_count(extended, english) <= token_count(mistral, english)
    assert token_count(pruned, english) <= 1.01 * token_count(mistral, english)
    texts = unseen[:300] + english[:300]
    for changed in extended, pruned:
        stock = Tokenizer.from_str(json.dumps(changed.to_tokenizer_json()))
        assert changed(texts)["input_ids"] == [each.ids for each in stock.encode_batch(texts)]
