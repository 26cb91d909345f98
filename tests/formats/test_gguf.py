"""Vocabulary-only files: what llama-tokenize makes of them, and what is refused."""

import dataclasses
import itertools
import re
import sys

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import AddedToken

from hf_tokenizers_ext import load
from hf_tokenizers_ext.formats import export_tokenizer
from hf_tokenizers_ext.formats.comparison import sample_lines
from hf_tokenizers_ext.formats.gguf.entries import describe
from hf_tokenizers_ext.formats.gguf.rule import CONTROL_LOOKING, ENDING_BY_NAME, TokenType
from hf_tokenizers_ext.formats.gguf.splits import SPLITS
from hf_tokenizers_ext.runtime.steps.patterns.named import PATTERNS
from tests.formats.llama_cpp import entries_of, llama_ids, log_of
from tests.formats.samples import PROSE, TEXTS
from tests.kernels.published_patterns import PUBLISHED

pytest.importorskip("gguf")

END = "<|endoftext|>"
MIXED = [
    *TEXTS,
    "ÉCOLE CAFÉS приветМир नाव चली गई। เรือออกไปแล้ว cre\u0300me",
    "今日は１２３４５円、1234567 円です。It's THEY'RE we'Ll a/b//\r\n\n  x = [1];\n\n",
    "a \u00a0\u3000 b\u2028c\x85d  1  22 \t333 $+<=>^`| ½²",
]
# As tokenizer.json has them: the pre-tokenizers before ByteLevel, and ignore_merges.
PIPELINES = {
    "gpt-2": ([PATTERNS["gpt2"]], False),
    "smollm": ([pre_tokenizers.Digits(individual_digits=True), PATTERNS["gpt2"]], False),
    "dbrx": ([PATTERNS["cl100k"]], False),
    "llama-bpe": ([PATTERNS["cl100k"]], True),
    "qwen2": ([PATTERNS["qwen"]], False),
    "qwen35": ([PUBLISHED["qwen-3.5"]], False),
    "gpt-4o": ([PATTERNS["o200k"]], False),
    "tekken": ([PUBLISHED["tekken"]], True),
    "deepseek-v3": ([PUBLISHED[f"deepseek-{part}"] for part in ("numbers", "cjk", "words")], False),
    "exaone-moe": ([PUBLISHED["k-exaone"]], False),
    "superbpe": ([pre_tokenizers.Digits(), PUBLISHED["superbpe-numbers"]], False),
}
APPROXIMATE = {"gpt-4o": "only ASCII capitals", "tekken": "combining mark", "superbpe": "only ASCII digits"}


def bpe(steps, ignore_merges=False, texts=PROSE):
    """Learned without any split, so that tokens span every cut and a wrong one shows in the ids."""
    backend = Tokenizer(models.BPE())
    spelling = backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    options = {"initial_alphabet": spelling.alphabet(), "special_tokens": [END], "show_progress": False}
    backend.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=900, max_token_length=9, **options))
    splits = [pre_tokenizers.Split(Regex(s), "isolated") if isinstance(s, str) else s for s in steps]
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, spelling])
    backend.model.ignore_merges = ignore_merges
    return load(backend, eos_token=END)


def variant(tokenizer, **changes):
    return tokenizer.with_model(dataclasses.replace(tokenizer.model, **changes))


def with_pieces(unigram, *pieces, score=-1.0):
    model = unigram.model
    scores, kinds = [*model.scores, *[score] * len(pieces)], [*model.kinds, *["NORMAL"] * len(pieces)]
    return variant(unigram, pieces=[*model.pieces, *pieces], scores=scores, kinds=kinds)


@pytest.fixture
def plain(pristine):
    return load(pristine / "bpe")


@pytest.fixture
def unigram(pristine):
    return load(pristine / "plamo", add_bos_token=False)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "vocabulary.gguf"


def assert_llama_cpp_agrees(tokenizer, out, text):
    export_tokenizer(tokenizer, "gguf", out, overwrite=True)
    assert llama_ids(out, text) == tokenizer.encode(text)


def assert_refused_and_rightly(tokenizer, out, cause, text):
    """And with the flag, the check's reading of llama.cpp's rule says what the program does."""
    with pytest.raises(ValueError, match=f"nothing was written.*{cause}.*--allow-different-ids"):
        export_tokenizer(tokenizer, "gguf", out)
    assert not out.exists()
    assert export_tokenizer(tokenizer, "gguf", out, data=[text], allow_different_ids=True).differing == 1
    assert [llama_ids(out, text)] == describe(tokenizer)[1].open()([text]) != [tokenizer.encode(text)]


def test_every_name_is_tested():
    assert PIPELINES.keys() == {split.name for split in SPLITS}


@pytest.mark.parametrize("name", PIPELINES)
def test_each_named_split_gives_our_ids_or_says_where_it_cannot(name, out):
    tokenizer = bpe(*PIPELINES[name], texts=PROSE + MIXED * 30)
    text = END.join([*MIXED, *sample_lines(tokenizer)])
    if name in APPROXIMATE:
        assert_refused_and_rightly(tokenizer, out, APPROXIMATE[name], text)
    else:
        assert_llama_cpp_agrees(tokenizer, out, text)
    assert entries_of(out)["pre"] == name


@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_approximate_pattern_passes_where_it_does_not_matter(name, out):
    tokenizer = bpe(*PIPELINES[name], texts=[line for line in PROSE if line.isascii()])
    assert_llama_cpp_agrees(tokenizer, out, "\n".join(PROSE + MIXED))


def test_the_users_own_text_decides_whether_it_matters(out):
    tokenizer = bpe(*PIPELINES["gpt-4o"], texts=PROSE + MIXED * 30)
    assert export_tokenizer(tokenizer, "gguf", out, data=PROSE).caveats == ()
    assert llama_ids(out, END.join(PROSE)) == tokenizer.encode(END.join(PROSE))


@pytest.mark.parametrize(
    ("changes", "cause", "text"),
    [
        ({"normalizer": "nfkc"}, "no NFKC normalizer", "ｔｈｅ"),
        ({"add_prefix_space": True}, "no prefix space", "the"),
        ({"pattern": r"\S|\s"}, r"no name for the pattern '\\S\|\\s'", "the"),
        ({"pattern": "cl100k", "split_digits": "individual"}, "does not split digits", "a    1"),
    ],
)
def test_a_step_that_llama_cpp_lacks_is_refused_by_name(plain, out, changes, cause, text):
    assert_refused_and_rightly(variant(plain, **changes), out, cause, text)


def test_phrases_survive_an_unnamed_pattern_with_the_flag(out):
    tokenizer = bpe([r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"])
    comparison = export_tokenizer(tokenizer, "gguf", out, allow_different_ids=True)
    assert "its superbpe pattern stands in" in comparison.caveats[0]
    assert llama_ids(out, "of the value of an object") == tokenizer.encode("of the value of an object")


def test_a_token_that_only_ignore_merges_reaches_needs_a_name_that_has_it(plain, out):
    vocab = plain.model.vocab | {"zebra": len(plain)}
    assert_refused_and_rightly(variant(plain, vocab=vocab, ignore_merges=True), out, "ignore_merges", "zebra")
    assert_llama_cpp_agrees(variant(plain, vocab=vocab, ignore_merges=True, pattern="cl100k"), out, "zebra")


@pytest.mark.parametrize("option", ["lstrip", "rstrip", "single_word"])
def test_the_options_of_an_added_token_are_refused(plain, out, option):
    plain.add_tokens([AddedToken("<m>", **{option: True})])
    assert_refused_and_rightly(plain, out, f"{option} of the added token '<m>'", "a <m> b<m>c")


def test_added_tokens_that_overlap_are_refused(plain, out):
    plain.add_tokens(["<a|", "|long>"])
    assert_refused_and_rightly(plain, out, "longest added token first", "<a|long>")


def test_a_template_beyond_bos_and_eos_is_refused(pristine, out):
    backend = Tokenizer.from_file(str(pristine / "bpe/tokenizer.json"))
    backend.post_processor = processors.TemplateProcessing(f"{END} {END} $A", special_tokens=[(END, 0)])
    assert_refused_and_rightly(load(backend, bos_token=END, eos_token=END), out, "one bos_token", "the")


def test_special_ids_flags_types_and_chat_templates(pristine, out):
    roles = {f"{role}_token": f"<{role}>" for role in ("bos", "unk", "sep", "pad", "mask")}
    tokenizer = load(pristine / "bpe", add_bos_token=True, add_eos_token=True, **roles)
    tokenizer.add_tokens(["two words", "漢字"])
    tokenizer.chat_template = {"default": "{{ messages }}", "tool_use": "{{ tools }}"}
    assert_llama_cpp_agrees(tokenizer, out, "<pad>two words, 漢字<mask>")

    entries = entries_of(out)
    keys = ("bos", "eos", "unknown", "seperator", "padding", "mask")
    named = [entries["tokens"][entries[f"{key}_token_id"]] for key in keys]
    assert named == ["<bos>", END, "<unk>", "<sep>", "<pad>", "<mask>"]
    types = dict(zip(entries["tokens"], entries["token_type"], strict=True))
    kinds = [TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.NORMAL]
    assert [types[token] for token in ("<bos>", "two words", "a")] == kinds
    assert (entries["chat_template"], entries["chat_template.tool_use"]) == ("{{ messages }}", "{{ tools }}")


def test_token_types_are_those_of_the_format():
    import gguf

    assert {kind.name: kind.value for kind in TokenType} == {kind.name: kind.value for kind in gguf.TokenType}


def test_gaps_in_the_ids_are_kept(pristine, out):
    tokenizer = load(pristine / "ranks", eos_token="<e>")
    assert_llama_cpp_agrees(tokenizer, out, "The<e> <|unused id 265|>")
    assert entries_of(out)["token_type"][262:] == [TokenType.UNUSED] * 8 + [TokenType.CONTROL]


def test_a_vocabulary_without_merges_or_with_one_twice(plain, out):
    merges = list(plain.model.merges)
    for changed in [], merges + merges[:20]:
        assert_llama_cpp_agrees(variant(plain, merges=changed), out, "\n".join(PROSE))


def test_a_model_needs_an_id_that_ends_its_output(pristine):
    with pytest.raises(ValueError, match="give the tokenizer an eos_token"):
        describe(load(pristine / "ranks"), stop_ids=[])


def test_stop_ids_that_do_not_fit_are_refused(plain):
    with pytest.raises(ValueError, match=r"would not stop at \[102, 103\]"):
        describe(plain, stop_ids=[100, 101, 102, 103])
    plain.add_tokens(["<|im_end|>"], special_tokens=True)
    entries, _ = describe(plain, stop_ids=[len(plain) - 1, 100, 101])
    assert [entries[f"{name}_token_id"] for name in ("eos", "eot", "eom")] == [plain.eos_token_id, 100, 101]


def test_llama_cpp_stops_at_the_names_that_we_leave_to_it(plain, out):
    plain.add_tokens([*ENDING_BY_NAME, "<|other|>"], special_tokens=True)
    plain.add_special_tokens({"eos_token": "<|mine|>"})
    export_tokenizer(plain, "gguf", out)
    log = log_of("llama-tokenize", "--model", out, "--prompt", "a")
    listed = re.findall(r"- \d+ \('(.*)'\)", log.partition("all EOG tokens")[2])
    assert set(listed) == {*ENDING_BY_NAME, "<|mine|>"}


def test_unigram_ties_repeats_bytes_and_added_tokens(unigram, out):
    tokenizer = with_pieces(unigram, "a", "▁", "ab", "b", "ba", score=-2.00005)
    tokenizer.add_tokens(["new one"])
    lines = ["".join(letters) for letters in itertools.product("ab ", repeat=5)]
    assert_llama_cpp_agrees(tokenizer, out, "<|plamo:eos|>".join([*lines, *MIXED, "<0x41>▁new one\0"]))


def test_what_llama_cpp_does_otherwise_with_unigram_is_refused(pristine, unigram, tmp_path):
    cases = [
        (load(pristine / "plamo"), "adds no BOS or EOS", "a"),
        (with_pieces(unigram, "a\0"), "NUL", "a\0"),
        (with_pieces(unigram, "<0x41>"), "namesake", "<0x41>"),
        (with_pieces(unigram, "\ufeff"), "byte-order mark", "\ufeffa"),
    ]
    for number, (tokenizer, cause, text) in enumerate(cases):
        assert_refused_and_rightly(tokenizer, tmp_path / f"{number}.gguf", cause, text)


def test_a_score_that_llama_cpp_takes_for_a_marker_is_refused(unigram, out):
    tokenizer = with_pieces(unigram, "aaa", score=-1000.0)
    with pytest.raises(ValueError, match="scores of -1000"):
        export_tokenizer(tokenizer, "gguf", out)
    export_tokenizer(tokenizer, "gguf", out, allow_different_ids=True)
    assert llama_ids(out, "aaa") != tokenizer.encode("aaa")


def test_ordinary_tokens_that_look_like_control_tokens_are_refused(unigram, out):
    names = sorted(CONTROL_LOOKING - {"[PAD]"})  # which counts only in a vocabulary without "<PAD>"
    tokenizer = with_pieces(unigram, *names, *(f" {name}" for name in names))
    assert_refused_and_rightly(tokenizer, out, "takes '</s>' for a control token", " " + " ".join(names))


def test_what_llama_cpp_cannot_load_is_refused_even_with_the_flag(pristine, unigram, out):
    model = unigram.model
    rotated = {
        name: [*(rows := getattr(model, name))[4:], *rows[:4]] for name in ("pieces", "scores", "kinds")
    }
    cases = {
        "WordPiece": load(pristine / "wordpiece"),
        "id 0 is a byte": type(unigram)(model=dataclasses.replace(model, **rotated)),
    }
    for cause, tokenizer in cases.items():
        with pytest.raises(ValueError, match=cause):
            export_tokenizer(tokenizer, "gguf", out, allow_different_ids=True)


def test_the_command_writes_and_a_missing_extra_is_one_line(hftok, pristine, out, monkeypatch):
    command = "export", pristine / "bpe", "--format", "gguf", "--out", out
    status, result, _ = hftok(*command)
    assert (status, "ids equal" in result, entries_of(out)["model"]) == (0, True, "gpt2")
    monkeypatch.setitem(sys.modules, "gguf", None)
    assert hftok(*command, "--overwrite") == (
        2,
        "",
        "error: writing this format needs gguf: pip install 'hf-tokenizers-ext[gguf]'\n",
    )
