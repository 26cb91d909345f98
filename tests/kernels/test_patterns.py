"""Any pattern means the same to us, to the engine that it was written for, and to those it is saved for."""

import re
import warnings
from itertools import pairwise

import numpy as np
import pytest
import regex
import tiktoken
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tokenizers import Regex

from hf_tokenizers_ext.runtime.steps.normalizers import NORMALIZERS
from hf_tokenizers_ext.runtime.steps.patterns import backtracking
from hf_tokenizers_ext.runtime.steps.patterns.automaton import BEHAVIORS, STARTS, Automaton
from hf_tokenizers_ext.runtime.steps.patterns.backtracking import find_matches
from hf_tokenizers_ext.runtime.steps.patterns.character_sets import holds, property_set, spans_of
from hf_tokenizers_ext.runtime.steps.patterns.dialects import FOLDER_FORMAT_1, ONIGURUMA, OURS, TIKTOKEN
from hf_tokenizers_ext.runtime.steps.patterns.parser import parse_pattern
from hf_tokenizers_ext.runtime.steps.patterns.printer import translate_pattern
from hf_tokenizers_ext.runtime.steps.patterns.rule import automaton_of
from hf_tokenizers_ext.runtime.steps.patterns.tree import essence
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import PRE_TOKENIZERS, Split
from hf_tokenizers_ext.runtime.steps.step import Cut
from tests.kernels.published_patterns import PUBLISHED
from tests.kernels.splitting import assert_read_as_stock, our_pre_tokens, split_on, stock_pre_tokens

pytestmark = pytest.mark.filterwarnings("ignore:.*runs on `regex`")

LETTERS = "aaabbbABk 12\n.é漢"
ATOMS = [*"aaabbA1 .é", r"\n", r"\s", r"\S", r"\d", r"\w", r"\W", r"\p{L}", r"\P{Ll}", r"\p{Han}"]
ATOMS += ["[ab]", "[^a]", r"[^\s\d]", "[a-z1]", r"[\p{L}&&[^a]]"]
ANCHORS = ["^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", "(?<=a)", r"(?<![b\s])"]
COUNTS = [
    "",
    "",
    "",
    "?",
    "*",
    "+",
    "??",
    "*?",
    "+?",
    "?+",
    "*+",
    "++",
    "{2}",
    "{1,3}",
    "{,2}",
    "{2,}",
    "{1,2}?",
]


def patterns_of(atoms):
    repeated = st.builds(str.__add__, atoms, st.sampled_from(COUNTS))
    options = st.lists(repeated | repeated | repeated | st.sampled_from(ANCHORS), min_size=1, max_size=3)
    return st.lists(options.map("".join), min_size=1, max_size=3).map("|".join)


def groups_of(inner):
    grouped = st.builds("{}{})".format, st.sampled_from(["(", "(?:", "(?>", "(?i:"]), patterns_of(inner))
    looking = st.builds("{}{}){}".format, st.sampled_from(["(?=", "(?!"]), patterns_of(inner), inner)
    return grouped | looking


patterns = patterns_of(st.recursive(st.sampled_from(ATOMS), groups_of, max_leaves=6))
_random = np.random.default_rng(0)
TEXTS = ["".join(_random.choice([*letters], size)) for letters in (LETTERS, "ab") for size in range(1, 16)]
AWKWARD = [
    "می\u200cخواهم 👩\u200d💻 m² 1½ a_b-c ٣3\te\u0301 \\w it's\r\n",
    "f(x)[0]{a,}&&b||c 😀à 漢字かな 12345 678 face\xa0\u2028Ⓐ$ pL {,} a{,}",
    "Straße STRASSE ſtop ﬆ office oﬃce İi Iı K\u212ak ĸ aB aC C\nend\n",
]


def stock_can_read(source):
    try:
        return bool(Regex(source))
    except Exception:
        return False


def split_by_regex_module(pattern, texts):
    compiled = regex.compile(pattern, regex.MULTILINE)
    edges = ((text, sorted({0, len(text)}.union(*find_matches(compiled, text)))) for text in texts)
    return [text[start:end] for text, places in edges for start, end in pairwise(places)]


@settings(max_examples=100)
@given(patterns, st.sampled_from(list(BEHAVIORS)), st.booleans())
def test_a_drawn_pattern_splits_as_in_the_stock_backend(source, behavior, invert):
    assume(stock_can_read(source))
    (step,) = PRE_TOKENIZERS.read(split_on(source, behavior, invert))
    assume(automaton_of(step.rule()))
    assert_read_as_stock(split_on(source, behavior, invert), TEXTS)


@settings(max_examples=40)
@given(patterns, st.sampled_from(list(BEHAVIORS)), st.booleans())
def test_a_text_is_cut_only_where_that_changes_nothing(source, behavior, invert):
    assume(stock_can_read(source))
    (step,) = PRE_TOKENIZERS.read(split_on(source, behavior, invert))
    for text in TEXTS[8:15]:
        for left, right in ((text[:at], text[at:]) for at in range(1, len(text))):
            if (answer := step.cut(left, right)) is not Cut.UNSAFE:
                whole, before, after = (our_pre_tokens([step], [part]) for part in (text, left, right))
                glued = [*before[:-1], "".join(before[-1:] + after[:1]), *after[1:]]
                assert whole == before + after or (answer is Cut.HARMLESS and whole == glued)


@settings(max_examples=20)
@given(patterns)
def test_the_kernel_computes_what_the_automaton_states(source):
    assume(stock_can_read(source))
    (step,) = PRE_TOKENIZERS.read(split_on(source))
    assume(automaton := automaton_of(step.rule()))
    for text in TEXTS[::5]:
        starts = [at for at, mark in enumerate(automaton.marks_of(text)) if mark & STARTS]
        assert our_pre_tokens([step], [text]) == [text[a:b] for a, b in pairwise([*starts, len(text)])]


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"\h*\p{L}+", r"[()[\]{}]+", "[&&|]+", r"[\U0001F600-\U0001F64F]", r"\pL", r"\d{3}?", r" ?\d{,3}"),
        *(r"\p{Script=Han}", r"(?u)\w", r"[\xe0-\xff]", r"\d{,2}|\D+", r"\N{DIGIT ONE}|\x41|\101", "a{,}"),
        *(r"\w+", r"\W{1,2}+", r"[\w'-]+", r"[^\w\s]+", r"[\W_]+", r"[^\W\d_]+", r"\b.", r".\B", r"[\\w]"),
        *(r"(?<=[\W_]).", r"(?<![^\W\d]).", r"(?i:\w+)", r"\m.|.\M", r"(?a)\w+|\s", r"(?a:\b.)", r"[\d-z]+"),
        *("(?i)ss|st|ffi", "(?i)ß", "(?i)[a-z]+", "(?i:i|k)", "(?i)[^a-z]+", r"(?i)\p{Lu}", "a(?i)b|c"),
        *(r"(?P<word>\w+)$|^\w|(?s:\..)|\n\Z", r"(?-m:^.|.$)", "(?x) [ a] b # c\n | \\d +", r"(?#x)\R"),
        *(r"\p{Hiragana}+|\p{Uppercase_Letter}|\P{gc=L}{2}", r"\p{C}+|\p{LC}", r"{a|\{,}", r"[]a-]+|[^]]{9}"),
        *(f"[[:{name}:]]+" for name in OURS.classes if len(name) > 1),
        *(
            r"(?P<c>.)(?P=c)",
            r"(.)\1",
            r"(?<=ab|c).",
            r"\X",
            r"[\p{Emoji}a]+",
            r"(f)?(?(1)a|c)",
            "(?:a?)+c",
        ),
    ],
)
def test_a_pattern_means_the_same_before_a_save_after_it_and_to_the_stock_backend(pattern):
    if pattern.startswith("(?a:") and regex.match(r"(?a:\b.)", "é"):
        pytest.skip("this version of regex ignores the flag `a` on a group")
    expected = split_by_regex_module(pattern, AWKWARD)
    assert our_pre_tokens([Split(pattern)], AWKWARD) == expected
    written = PRE_TOKENIZERS.write([Split(pattern)])
    assert stock_pre_tokens(written, AWKWARD) == expected
    assert_read_as_stock(written, AWKWARD)


@pytest.mark.parametrize(
    "source",
    [
        *(
            r"\x{4e00}|\x{6f22}+",
            r"\d{,2}|\D+",
            r"\p{N}{1,3}+",
            r"\d{3}?",
            r"\d{1,2}?+",
            "a{,}",
            r"\pL",
            "a**",
        ),
        *(
            r"\w+\Z|(?m:\..)",
            r"\h+|\n\z",
            r"[\H]+",
            r"\N+|\O",
            r"\xe6\xbc\xa2|\x9",
            "a(?i)b|c",
            "gpt2",
            "a",
            "",
        ),
        *(
            "[a-z&&[^b]]+",
            r"[a[^\w]]+",
            "[a-z&&c-f]+",
            r"\p{^L}+",
            r"\w+",
            r"[\w]+",
            r"\W",
            r"\b.",
            r"(?'n'a)",
        ),
        *(
            "(?i)ss|st",
            "(?i)office",
            "(?i)ß",
            "(?i)[ßx]",
            "(?i)[a-z]+",
            r"(?i)\p{Lu}",
            r"(?i)[\p{Lu}]+",
            r"\n^",
        ),
        *(f"[[:{name}:]]+" for name in ONIGURUMA.classes if len(name) > 1),
        *(r"(?<c>.)\k<c>", r"(.)\1|\n^", r"\p{Emoji}|[a-z&&[^b]]+", r"(?<=[a-z]{2})\d*|\s"),
    ],
)
@pytest.mark.parametrize("behavior", ["Isolated", "Removed"])
def test_a_pattern_is_read_as_the_stock_backend_reads_it(source, behavior):
    assert_read_as_stock(split_on(source, behavior), AWKWARD)


@pytest.mark.parametrize(
    "source",
    [
        *(r"\p{N}{1,3}+", r"\w+$|^\w|(?m:.$)", r"\h+", r"[[:alpha:]]+", r"[\p{L}&&[^\p{Han}]]+", r"\u{6f22}"),
        *("(?i)[a-z]+", r"(?i)\p{Lu}", r"\<.|.\>", r"\pL", "a(?i)b|c", r"[a[^\w]]+", PUBLISHED["kimi"]),
    ],
)
def test_a_pattern_is_read_and_written_as_tiktoken_reads_it(source):
    def matched_by_tiktoken(pattern):
        ranks = {bytes([byte]): byte for byte in range(256)}
        encoding = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
        return "".join(encoding.decode(encoding.encode(text)) for text in AWKWARD)

    ours = translate_pattern(source, TIKTOKEN, OURS)
    assert "".join(our_pre_tokens([Split(ours, "Removed", invert=True)], AWKWARD)) == matched_by_tiktoken(
        source
    )
    assert matched_by_tiktoken(translate_pattern(ours, OURS, TIKTOKEN)) == matched_by_tiktoken(source)


SCRAPS = [
    *"()[]{}|*+?^$.\\-&,:<>=!#'aipxuPN019 \né\ud800",
    "(?",
    "(?i)",
    "(?x)",
    r"\p{",
    "[:",
    ":]",
    "&&",
    "ss",
]


@settings(max_examples=600)
@given(
    st.lists(st.sampled_from(SCRAPS), max_size=10).map("".join) | st.text(max_size=10),
    st.sampled_from([OURS, ONIGURUMA, TIKTOKEN, FOLDER_FORMAT_1]),
    st.sampled_from([OURS, ONIGURUMA, TIKTOKEN]),
)
def test_any_string_is_a_pattern_that_translates_or_is_refused_at_a_place(source, origin, target):
    try:
        tree = parse_pattern(source, origin)
    except ValueError as error:
        assert int(re.search(r"at position (\d+)$", str(error))[1]) <= len(source)
    else:
        assert essence(parse_pattern(translate_pattern(source, origin, target), target)) == essence(tree)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("ab(c", "`\\(` that is never closed at position 2"),
        ("a[b", "`\\[` that is never closed at position 1"),
        ("a**", "a repeat of nothing at position 2"),
        ("(?:ab){e<=1}", "fuzzy matching"),
        ("(?:ab){2i+d<3}", "fuzzy matching"),
        ("[[:Han:]]", "the unknown class Han"),
        ("(?R)", "`\\(\\?R\\)`, a kind of group"),
        ("(?r)a+", "the flag r"),
        (r"(?i)(.)\1", "a back-reference that ignores case"),
        (r"\p{Nonsense}", "could not be saved.*Nonsense"),
        ("(" * 99 + ")" * 99, "more than 50 levels"),
        ("a{999999}", "a count over 100,000"),
        pytest.param("a|" * 60_000, "the limit", id="too long"),
        ("cl100", "no pattern is called 'cl100'"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused_at_the_start(pattern, message):
    with pytest.raises(ValueError, match=message):
        Split(pattern)


@pytest.mark.parametrize(
    ("pattern", "construct"),
    [
        (r"(\d)\1", r"a back-reference, `\\1`"),
        ("(?<=ab)c", "a look-behind"),
        (r"\p{Emoji}", "a property that is not pinned"),
        ("(?:a*)*b", "a repeat of what can match no text"),
        ("[ab]{30}a", "more than [0-9,]+ states"),
        ("(?:a{900}){900}", "more than 10,000 nodes"),
        ("|".join(map(chr, range(0x4E00, 0x5000))), "more than 255 classes"),
    ],
    ids=range(7),
)
def test_a_pattern_without_an_automaton_runs_anyway_with_one_warning(pattern, construct):
    automaton_of.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert_read_as_stock(split_on(pattern), ["ab11abc" + "ab" * 20 + "😀一丁"])
    assert len(caught) == 1 and re.search(construct, str(caught[0].message))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", BEHAVIORS)
def test_every_behavior_works_without_an_automaton(behavior, invert):
    assert_read_as_stock(split_on(r"([ab])\1|\d|(?=é)", behavior, invert), TEXTS)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_pattern_has_an_automaton(name):
    assert Automaton(parse_pattern(PUBLISHED[name], ONIGURUMA)).size < 4000


@pytest.mark.parametrize(
    ("pattern", "length"), [("a*b|a", 1), ("(?:a+)+b|aa", 2), ("a{1,3}(?=(?:aaa)*$)", 3)]
)
def test_a_run_that_would_take_a_backtracking_engine_hours_is_split(pattern, length):
    step = Split(pattern)
    assert automaton_of(step.rule())
    assert set(our_pre_tokens([step], ["a" * 600_000])) == {"a" * length}


def test_letters_are_those_of_the_stock_backend_whatever_is_installed():
    assert sum(stop - start for start, stop in spans_of(property_set("L"))) == 141_028


def test_nested_counts_past_the_limit_are_refused():
    with pytest.raises(ValueError, match="multiply to over"):
        Split("(?:a{10000}){10000}")


POSIX_PROPERTIES = ["Alnum", "Blank", "Graph", "Print", "Word", "XDigit"]
# Joiners, Latin-1's fractions, other scripts' digits and full-width letters are where the engines part.
DISPUTED = "".join(
    map(chr, [*range(0x400), *range(0x660, 0x670), *range(0x2000, 0x2070), *range(0xFF00, 0xFF60)])
)


@pytest.mark.parametrize("name", POSIX_PROPERTIES)
@pytest.mark.parametrize(
    "form", [r"\p{%s}", r"[\p{%s}]", r"\P{%s}", r"[^!\P{%s}]", r"(?i)\p{%s}", r"(\p{%s})\1?"]
)
def test_a_posix_property_has_the_characters_of_the_dialect_that_names_it(name, form):
    assert_read_as_stock(split_on(form % name, "Removed"), [DISPUTED])
    written = Split(form % name, "Removed")
    assigned = "".join(character for character in DISPUTED if not holds(property_set("Cn"), character))
    kept = our_pre_tokens([written], [assigned])
    assert kept == stock_pre_tokens(PRE_TOKENIZERS.write([written]), [assigned])
    assert "".join(kept) == regex.sub(form % name, "", assigned)


@pytest.mark.parametrize("source", [r"a(?>\K)b|", r"a(?:\K)++b|", r"(?=a\K)", r"(?<=\Ka)"])
def test_a_reset_that_backtracking_would_not_undo_is_refused(source):
    for kind, component in (PRE_TOKENIZERS, split_on(source)), (NORMALIZERS, replacing(source)):
        with pytest.raises(ValueError, match=r"has `\\K` in|could not be saved"):
            kind.read(component)
    assert_read_as_stock(split_on(r"a\Kb|"), ["-a", "-ab"])


def replacing(source):
    return {"type": "Replace", "pattern": {"Regex": source}, "content": ""}


@pytest.mark.parametrize("source", ["a?" * 10_000 + "b", r"(a|aa)+\1b"], ids=["long", "short"])
def test_a_search_that_would_never_end_is_an_error(source, monkeypatch):
    monkeypatch.setattr(backtracking, "_SECONDS_FOR_A_SEARCH", 0.1)
    with pytest.raises(ValueError, match="backtracks too long"):
        our_pre_tokens([Split(source)], ["a" * 60 + "cb"])
