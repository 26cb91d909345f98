"""Small sentencepiece models with random settings, against the library's ids and text."""

import io
import pickle
import random

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from hf_tokenizers_ext import load
from hf_tokenizers_ext.formats import export_tokenizer, import_tokenizer
from hf_tokenizers_ext.formats.vocabularies import sentencepiece_schema as schema
from hf_tokenizers_ext.training import extend, prune
from tests.formats.samples import PROSE, TEXTS, ids_of, with_sentencepieces_ties, write_json

pytestmark = with_sentencepieces_ties

CODE = [f"{'    ' * (n % 4)}if (x{n} == {n * 777:,}) {{\treturn y;  }}\n" for n in range(40)]
TABLES = [f"+{'-' * n}+{'=' * (n % 9)}+ | {'0' * (n % 7)} |{' ' * n}|" for n in range(40)]
USER_PIECES = ["▁▁", "▁▁▁", "\n", "<sep>", "<sep>>", "1", "--", "Ａ", "he", "e▁t", "a  b", "\t"]
PARTS = [
    *"ab -0\t\n\0\x01▁é漢ﬁＡ¨ﷺ\u3000\u0301\u0323ｶﾞ",
    "the",
    "   ",
    "</s>",
    "<unk>",
    "<0x41>",
    *USER_PIECES,
]
LLAMA = {"model_type": "bpe", "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
SWITCHES = (
    "add_dummy_prefix",
    "allow_whitespace_only_pieces",
    "byte_fallback",
    "remove_extra_whitespaces",
    "split_by_whitespace",
    "split_digits",
    "treat_whitespace_as_suffix",
)


def trained(**options):
    model = io.BytesIO()
    defaults = {"vocab_size": 450, "hard_vocab_limit": False, "num_threads": 1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*PROSE[:60], *CODE, *TABLES]), model_writer=model, **defaults | options
    )
    return schema.ModelProto.FromString(model.getvalue())


def opened(proto, folder, **options):
    (file := folder / "tokenizer.model").write_bytes(proto.SerializeToString())
    return load(file, **options), sentencepiece.SentencePieceProcessor(str(file))


def texts_from(rng):
    mixed = ["".join(rng.choices(PARTS, k=rng.randrange(12))) for _ in range(200)]
    return [*TEXTS, *PROSE[:20], *CODE, *TABLES, *mixed, " ".join(TABLES + CODE) * 20, "ﷺ" * 9000]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(rng=st.integers(0, 10**6).map(random.Random))
@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_ids_and_text_under_any_settings(algorithm, rng, tmp_path_factory):
    proto = trained(
        model_type=algorithm,
        normalization_rule_name=rng.choice(["identity", "nfkc", "nmt_nfkc", "nmt_nfkc_cf"]),
        user_defined_symbols=rng.sample(USER_PIECES, rng.choice([0, 2, 6])),
        control_symbols=rng.choice([[], ["漢"]]),
        **{name: rng.random() < 0.5 for name in SWITCHES},
    )
    proto.normalizer_spec.escape_whitespaces = rng.random() < 0.9
    if rng.random() < 0.3:  # Coarse scores make ties.
        for entry in proto.pieces:
            entry.score //= 40 if algorithm == "bpe" else 1
    tokenizer, processor = opened(proto, tmp_path_factory.mktemp("model"))
    texts = texts_from(rng)
    rows = processor.encode(texts)
    for text, ours, theirs in zip(texts, ids_of(tokenizer, texts), rows, strict=True):
        assert ours == theirs, text[:200]
    if tokenizer._needs_code:
        shown = [id_ for id_ in range(len(processor)) if not processor.is_control(id_)]
        rows += [rng.choices(shown, k=6) for _ in range(100)]
    assert tokenizer.batch_decode(rows) == [processor.decode(row) for row in rows]


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_a_save_keeps_the_ids_or_names_the_loader_that_cannot(algorithm, tmp_path):
    proto = trained(model_type=algorithm, byte_fallback=True, user_defined_symbols=["▁▁", "<sep>"])
    tokenizer, processor = opened(proto, tmp_path)
    texts = texts_from(random.Random(0))[:-2]
    rows = processor.encode(texts)
    assert import_tokenizer(tmp_path / "tokenizer.model", tmp_path / "saved").differing == 0
    assert import_tokenizer(tmp_path / "saved", tmp_path / "again").differing == 0
    for copy in load(tmp_path / "again"), load(tokenizer), pickle.loads(pickle.dumps(tokenizer)):
        assert ids_of(copy, texts) == rows
        assert copy.decode(copy.encode("the<sep>end")) == "the<sep>end"
    with pytest.raises(ValueError, match="AutoTokenizer would give other ids"):
        tokenizer.save_pretrained(tmp_path / "bare", remote_code=False)
    with pytest.raises(ValueError, match="tokenizers differs from sentencepiece"):
        export_tokenizer(tokenizer, "tokenizers", tmp_path / "tokenizer.json")
    export_tokenizer(tokenizer, "sentencepiece", tmp_path / "out.model")
    assert sentencepiece.SentencePieceProcessor(str(tmp_path / "out.model")).encode(texts) == rows

    stream = tokenizer.incremental_decoder()
    for row in rows:
        assert "".join(map(stream.step, row)) + stream.flush() == processor.decode(row)
    assert tokenizer.decode_bytes([processor.piece_to_id("<0xE6>")]) == b"\xe6"
    assert tokenizer.backend_tokenizer.encode(PROSE[0]).tokens == tokenizer.tokenize(PROSE[0])
    tokenizer.add_tokens(["zzz"])
    found = tokenizer(texts, return_offsets_mapping=True)
    assert found["input_ids"] == rows
    assert all(
        0 <= a <= b <= len(t) for t, row in zip(texts, found["offset_mapping"], strict=True) for a, b in row
    )
    assert tokenizer.decode(tokenizer.encode("a zzz b")) == "a zzz b"


@pytest.mark.slow
def test_the_code_in_a_saved_folder_keeps_the_ids(tmp_path):
    tokenizer, processor = opened(trained(), tmp_path)
    tokenizer.save_pretrained(tmp_path / "saved")
    saved = AutoTokenizer.from_pretrained(tmp_path / "saved", trust_remote_code=True)
    assert saved(TABLES)["input_ids"] == processor.encode(TABLES)
    with pytest.raises(Exception, match=r"PipelineTokenizer|trust_remote_code|custom code"):
        AutoTokenizer.from_pretrained(tmp_path / "saved", trust_remote_code=False)


@pytest.mark.parametrize(
    "options", [{}, {"user_defined_symbols": ["<sep>"]}, {"normalization_rule_name": "nfkc"}]
)
def test_legacy_false_adds_no_space_after_a_special_token(options, tmp_path):
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False, "legacy": False}
    write_json(tmp_path / "tokenizer_config.json", config)
    proto = trained(**LLAMA | options, byte_fallback=True)
    tokenizer, processor = opened(proto, tmp_path)
    proto.normalizer_spec.add_dummy_prefix = False
    bare = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString()).encode
    assert tokenizer.encode("the</s>the<s> the") == [
        *processor.encode("the"),
        2,
        *bare("the"),
        1,
        *bare(" the"),
    ]
    assert tokenizer.encode("<s>the") == [1, *bare("the")]
    turn = tokenizer.encode("<s>the end</s>the")
    for count in 300, 301:  # A long chat is encoded turn by turn.
        assert tokenizer.encode("the" + "<s>the end</s>the" * count) == processor.encode("the") + turn * count
    assert import_tokenizer(tmp_path, tmp_path / "saved").differing == 0
    assert load(tmp_path / "saved").encode("<s>the") == [1, *bare("the")]
    assert load(tmp_path, legacy=True).encode("<s>the") == [1, *processor.encode("the")]


def test_a_loaded_model_can_be_pruned_extended_and_retrained(tmp_path):
    for algorithm in "unigram", "bpe":
        tokenizer, _ = opened(trained(model_type=algorithm, byte_fallback=True), tmp_path)
        changed = [prune(tokenizer, PROSE, 420), tokenizer.train_new_from_iterator(PROSE, 420)]
        for other in changed + ([extend(tokenizer, PROSE, 5)] if algorithm == "bpe" else []):
            assert other.decode(other.encode(PROSE[0])) == PROSE[0]


def test_what_cannot_be_matched_is_refused_by_name(tmp_path):
    proto = trained(model_type="bpe")
    proto.pieces[3].type = schema.PieceKind.UNUSED
    with pytest.raises(ValueError, match="an unused piece"):
        opened(proto, tmp_path)


def test_rules_of_ones_own_apply_in_both_directions(tmp_path):
    (rules := tmp_path / "rules.tsv").write_text("61\t41\n61 62\t20 20 42 20\n2D 2D 2D\t\n")
    (back := tmp_path / "back.tsv").write_text("41\t61\n74 68 65\t3B8\n")
    proto = trained(normalization_rule_tsv=str(rules), denormalization_rule_tsv=str(back))
    tokenizer, processor = opened(proto, tmp_path)
    rows = processor.encode(texts := texts_from(random.Random(0)))
    assert ids_of(tokenizer, texts) == rows
    assert load(tokenizer).batch_decode(rows) == processor.decode(rows)
    export_tokenizer(tokenizer, "sentencepiece", tmp_path / "out.model")
    assert load(tmp_path / "out.model").decode(tokenizer.encode("the cat")) == "θ cat"
