"""Hypothesis strategies for the components of tokenizer.json, as their JSON."""

import struct
from base64 import b64encode

from hypothesis import strategies as st
from tokenizers import AddedToken

from tests.kernels.vocabularies import texts_of

# One of each class that matters to a grapheme cluster, in every length that the class has.
GRAPHEME_PARTS = [
    *"ae\r\n\x01\xad\u200b\u0600\u0d4e©❤🙂🇯\u200d\u200c\u0301\u0323\u3099\u0903\U0001d165",
    *"क\u094d\u1100\u1161\u11a8가각\U00016d63",
]
NORMALIZER_PARTS = [*GRAPHEME_PARTS, *"bAÉİΣﬁ㌔ｶﾞか▁\t\x00\x85\xa0\u3000\ufeff", " ", " ", "  ", "ab", "``"]
normalizer_texts = texts_of(*NORMALIZER_PARTS, max_size=14)


def component(kind, **fields):
    return st.fixed_dictionaries({"type": st.just(kind), **fields})


def one_of(*values):
    return st.sampled_from(values)


def tokens_of(*contents):
    flags = dict.fromkeys(("lstrip", "rstrip", "single_word", "normalized", "special"), st.booleans())
    return st.builds(AddedToken, one_of(*contents), **flags)


def chains(members, key, max_size=3):
    """One component, or a Sequence of them."""
    return members | component("Sequence", **{key: st.lists(members, max_size=max_size)})


def charsmap(rules):
    """sentencepiece's compiled form of these rules. Every node gets a block of 256 units for its children."""
    units, blocks, strings = {}, {b"": 256}, b""
    for key, replacement in rules.items():
        key = key.encode()
        for length in range(1, len(key) + 1):
            node = blocks[key[: length - 1]] ^ key[length - 1]
            block = blocks.setdefault(key[:length], 256 * (len(blocks) + 1))
            units[node] = (
                units.get(node, 0) | (node ^ block) << 10 | (length == len(key)) << 8 | key[length - 1]
            )
        units[blocks[key]] = 1 << 31 | len(strings)
        strings += replacement.encode() + b"\0"
    array = [256 << 10, *(units.get(node, 0) for node in range(1, 256 * (len(blocks) + 1)))]
    return b64encode(struct.pack(f"<{len(array) + 1}I", 4 * len(array), *array) + strings).decode()


def guarded(normalizer):
    """With a zero before the text while `Precompiled` runs, where the stock offsets are then right."""
    if normalizer and normalizer["type"] == "Sequence":
        return normalizer | {"normalizers": list(map(guarded, normalizer["normalizers"]))}
    if not normalizer or normalizer["type"] != "Precompiled":
        return normalizer
    removal = {"type": "Replace", "pattern": {"Regex": r"\A\x00"}, "content": ""}
    return {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "\0"}, normalizer, removal]}


charsmaps = st.dictionaries(
    texts_of(*(part for part in NORMALIZER_PARTS if part != "\x00"), max_size=2).filter(bool),
    one_of("", "", " ", "a", "é", "xy", "株式会社"),
    min_size=1,
    max_size=20,
).map(charsmap)

_strings = one_of(" ", "▁", "``", "a", "aa", "ab", "e\u0301", ".")
# None matches emptily at the start of a text, after which the stock backend's later steps garble it.
_regexes = one_of(
    " +", " {2,}", r"\s+", r"\s{2,}", "▁", r"\p{M}+|b", "^ ", r"\A +", "a(?=b)", "(?<=a)", r"(.)\1"
)
patterns = st.fixed_dictionaries({"String": _strings}) | st.fixed_dictionaries({"Regex": _regexes})
_replacing = component("Replace", pattern=patterns, content=one_of("", " ", " ", "▁", "ab", '"'))
_switch = st.booleans()

NORMALIZER_COMPONENTS = {
    **{
        kind: component(kind)
        for kind in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel")
    },
    "BertNormalizer": component(
        "BertNormalizer",
        clean_text=_switch,
        handle_chinese_chars=_switch,
        strip_accents=_switch | st.none(),
        lowercase=_switch,
    ),
    "Precompiled": component("Precompiled", precompiled_charsmap=charsmaps),
    "Prepend": component("Prepend", prepend=one_of("▁", " ", "ab")),
    "Replace": _replacing,
    "Strip": component("Strip", strip_left=_switch, strip_right=_switch),
}
normalizers = chains(st.one_of(*NORMALIZER_COMPONENTS.values()), "normalizers")

# The stock Strip panics if `stop` reaches past the start of a token, so chains strip only at the front.
DECODER_COMPONENTS = {
    "BPEDecoder": component("BPEDecoder", suffix=one_of("</w>", "a")),
    "ByteFallback": component("ByteFallback"),
    "ByteLevel": component("ByteLevel", add_prefix_space=_switch, trim_offsets=_switch, use_regex=_switch),
    "CTC": component(
        "CTC", pad_token=one_of("<pad>", "a"), word_delimiter_token=one_of("|", "▁"), cleanup=_switch
    ),
    "Fuse": component("Fuse"),
    "Metaspace": component(
        "Metaspace",
        replacement=one_of("▁", "a"),
        prepend_scheme=one_of("always", "first", "never"),
        split=_switch,
    ),
    "Replace": _replacing,
    "Strip": component("Strip", content=one_of(" ", "▁", "a"), start=st.integers(0, 2), stop=st.just(0)),
    "WordPiece": component("WordPiece", prefix=one_of("##", "▁", ""), cleanup=_switch),
}
decoders = st.none() | chains(st.one_of(*DECODER_COMPONENTS.values()), "decoders", max_size=4)


def _text_piece(name):
    return st.integers(0, 2).map(lambda type_id: {"Sequence": {"id": name, "type_id": type_id}})


def post_processors(special_tokens):
    """Those that amount to one template. `special_tokens` maps some tokens of the vocabulary to their ids."""
    listed = sorted(special_tokens.items())
    runs = {token: {"id": token, "ids": [id_], "tokens": [token]} for token, id_ in listed}
    runs["all"] = {"id": "all", "ids": [id_ for _, id_ in listed], "tokens": [token for token, _ in listed]}
    special = st.fixed_dictionaries(
        {"SpecialToken": st.fixed_dictionaries({"id": one_of(*runs), "type_id": st.integers(0, 2)})}
    )

    def pieces(*names):
        parts = st.tuples(st.tuples(*map(_text_piece, names)), st.lists(special, max_size=3))
        return parts.flatmap(lambda drawn: st.permutations([*drawn[0], *drawn[1]]))

    def template(single, pair):
        return component("TemplateProcessing", single=single, pair=pair, special_tokens=st.just(runs))

    def byte_level(trims):
        return component("ByteLevel", add_prefix_space=_switch, trim_offsets=trims, use_regex=_switch)

    edges = dict.fromkeys(("cls", "sep"), one_of(*map(list, listed)))
    untrimmed = template(pieces("A"), pieces("A", "B")) | component("BertProcessing", **edges)
    roberta = component("RobertaProcessing", **edges, trim_offsets=_switch, add_prefix_space=_switch)
    retyping = template(*(st.tuples(*map(_text_piece, names)).map(list) for names in ("A", "AB")))
    members = st.one_of(
        st.tuples(byte_level(_switch), untrimmed),
        st.tuples(retyping, byte_level(st.just(False)), untrimmed | roberta),
        st.tuples(),
    )
    sequence = component("Sequence", processors=members.map(list))
    return st.one_of(st.none(), untrimmed, roberta, byte_level(_switch), sequence)


_behaviors = one_of("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous")
_splitting_patterns = patterns | st.fixed_dictionaries(
    {"Regex": one_of(r"\s+", r" ?\p{L}+", r"\d|Ġ", r"a*b|c")}
)
PRE_TOKENIZER_COMPONENTS = {
    **{
        kind: component(kind)
        for kind in ("BertPreTokenizer", "UnicodeScripts", "Whitespace", "WhitespaceSplit")
    },
    "ByteLevel": component("ByteLevel", add_prefix_space=_switch, trim_offsets=_switch, use_regex=_switch),
    "CharDelimiterSplit": component("CharDelimiterSplit", delimiter=one_of(" ", "a", "▁")),
    "Digits": component("Digits", individual_digits=_switch),
    "FixedLength": component("FixedLength", length=st.integers(1, 5)),
    "Metaspace": component(
        "Metaspace",
        replacement=one_of("▁", "▁", "a", " "),
        prepend_scheme=one_of("always", "first", "never"),
        split=_switch,
    ),
    "Punctuation": component("Punctuation", behavior=_behaviors),
    "Split": component("Split", pattern=_splitting_patterns, behavior=_behaviors, invert=_switch),
}
pre_tokenizers = chains(st.one_of(*PRE_TOKENIZER_COMPONENTS.values()), "pretokenizers")
