"""Write runtime/text/unicode_data.py by asking the installed `tokenizers` about every code point.

That library draws on several Unicode versions at once (Oniguruma's, Rust's, and those of three crates),
so no published table matches it. Asking again can change ids, so a group of tables that is pinned already
stays as it is. Delete one only for a new folder format.
"""

import runpy
import struct
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import tokenizers
from regex import _regex
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

TARGET = Path(__file__).parents[1] / "hf_tokenizers_ext" / "runtime/text/unicode_data.py"
CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF]
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co"


def ranges(characters: Iterable[str]) -> str:
    runs = groupby(enumerate(map(ord, characters)), key=lambda item: item[1] - item[0])
    spans = [[point for _, point in run] for _, run in runs]
    return " ".join(f"{span[0]:x}" + (f"-{span[-1]:x}" if len(span) > 1 else "") for span in spans)


def mapping(pairs: Iterable[tuple[str, str]]) -> str:
    return " ".join(f"{ord(source):x}:" + ",".join(f"{ord(c):x}" for c in target) for source, target in pairs)


def matching(pattern: str, among: Iterable[str] = CHARACTERS) -> str:
    return normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str("".join(among))


def changes(normalize: Callable[[str], str]) -> dict[str, str]:
    results = ((c, normalize(c)) for c in CHARACTERS if ord(c) not in HANGUL_SYLLABLES)
    return {c: result for c, result in results if result != c}


def bert(**steps: bool) -> Callable[[str], str]:
    off = {"clean_text": False, "handle_chinese_chars": False, "strip_accents": False, "lowercase": False}
    return normalizers.BertNormalizer(**off | steps).normalize_str


def isolated_by(splitter: pre_tokenizers.PreTokenizer) -> list[str]:
    return [c for c in CHARACTERS if len(splitter.pre_tokenize_str(f"a{c}a")) == 3]


def word_characters() -> list[str]:
    """Those that keep a `single_word` token from matching beside them."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.add_tokens([AddedToken("<x>", single_word=True)])
    return [c for c in CHARACTERS if 1 not in tokenizer.encode(f"<x>{c}").ids]


def combining_classes(decompose: Callable[[str], str]) -> dict[str, str]:
    """A class never changes once assigned, so only which marks the library reorders is asked."""
    lowest, highest = "\u0334", "\u0345"
    probes = (
        (c, f"a{highest}{c}{lowest}") for c in CHARACTERS if unicodedata.combining(c) and decompose(c) == c
    )
    return {c: chr(unicodedata.combining(c)) for c, probe in probes if decompose(probe)[1] != highest}


def compositions(decomposed: dict[str, str]) -> dict[str, str]:
    compose = normalizers.NFC().normalize_str
    composites = (c for c, parts in decomposed.items() if compose(parts) == c)
    return {
        c: "".join(chr(int(part, 16)) for part in unicodedata.decomposition(c).split()) for c in composites
    }


def basic_tables() -> dict[str, str]:
    decompose = normalizers.NFD().normalize_str
    canonical = changes(decompose)
    compatible = changes(normalizers.NFKD().normalize_str)
    cleaned = changes(bert(clean_text=True))
    stripped = changes(bert(strip_accents=True))
    return {name: ranges(matching(rf"\p{{{name}}}")) for name in CATEGORIES.split()} | {
        "white_space": ranges(matching(r"\s")),
        "word": ranges(word_characters()),
        "numeric": ranges(isolated_by(pre_tokenizers.Digits(individual_digits=True))),
        "bert_punctuation": ranges(isolated_by(pre_tokenizers.BertPreTokenizer())),
        "bert_removed": ranges(c for c, result in cleaned.items() if not result),
        "bert_ideograph": ranges(changes(bert(handle_chinese_chars=True))),
        "bert_accent": ranges(c for c, result in stripped.items() if not result and c not in canonical),
        "lowercase": mapping(changes(bert(lowercase=True)).items()),
        "canonical": mapping(canonical.items()),
        "compatible": mapping((c, parts) for c, parts in compatible.items() if canonical.get(c) != parts),
        "composed_of": mapping(compositions(canonical).items()),
        "combining_class": mapping(combining_classes(decompose).items()),
    }


def pattern_tables() -> dict[str, str]:
    """What only patterns need. A script has its long name, without underscores, as in `script:Olditalic`."""
    assigned = matching(r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Z}\p{Cc}\p{Cf}")
    spellings = defaultdict(list)
    for name, number in _regex.get_properties()["SCRIPT"][1].items():
        spellings[number].append(name.capitalize())
    tables = {name: matching(rf"\p{{{name}}}", assigned) for name in ("Alphabetic", "Uppercase", "Lowercase")}
    for name in sorted(names[0] for names in spellings.values()):
        with suppress(Exception):  # a script that is newer than Oniguruma
            tables[f"script:{name}"] = matching(rf"\p{{{name}}}", assigned)
    cased = matching(r"\p{Cased}", assigned)
    return {name: ranges(members) for name, members in tables.items() if members} | {
        "fold": mapping((c, folded) for c in cased if (folded := simple_fold(c, cased)) != c)
    }


def simple_fold(character: str, cased: str) -> str:
    """The one character that stands for all that equal this one in `(?i:...)`."""
    splitter = pre_tokenizers.Split(Regex(f"(?i:{character})"), "removed", invert=True)
    equals = [match for match, _ in splitter.pre_tokenize_str(cased) if len(match) == 1]
    lower = normalizers.Lowercase().normalize_str
    return min(equals or character, key=lambda c: (lower(c) != c, c.casefold() != c, c))


def grapheme_tables() -> dict[str, str]:
    """The classes that decide where a grapheme cluster ends, as far as `Precompiled` shows them.

    It replaces a cluster of under six bytes whole, and any other character by character. So with a table
    that replaces everything by one letter, the length of the result tells where the clusters end.
    """
    units = [0] * 1024
    units[0] = 256 << 10
    for byte in set(range(1, 256)) - {ord("\n")}:
        units[256 ^ byte] = (256 ^ byte ^ 512) << 10 | 1 << 8 | byte
    units[512] = 1 << 31
    normalizer = normalizers.Precompiled(struct.pack("<1025I", 4096, *units) + b"x\0")
    everything = [c for c in CHARACTERS if c not in "\0\r\n"]

    def giving(length: int, probe: str, among: list[str] = everything) -> list[str]:
        results = normalizer.normalize_str("\n".join(map(probe.format, among))).split("\n")
        return [c for c, result in zip(among, results, strict=True) if len(result) == length]

    def joining(before: str, last: str, among: list[str]) -> list[str]:
        """Those with which `last` does not open a cluster, and so leaves a mark after it alone."""
        return giving(len(before.format("x")) + 2, f"{before}{last}\u0301", among)

    marks, prefixes = giving(1, "a{}"), giving(1, "{}a")
    controls = giving(2, "{}\u0301\u0301")
    others = sorted(set(everything) - {*marks, *prefixes, *controls, *map(chr, HANGUL_SYLLABLES)})
    leading = joining("{}", "\u1100", others)
    vowels = sorted(set(joining("{}", "\u1161", others)) - set(leading))
    extending = set(joining("©{}\u200d", "©", marks))
    classes = {
        "control": sorted([*controls, *"\0\r\n"]),
        "prefix": prefixes,
        "mark": marks,
        "spacing_mark": sorted(set(marks) - extending - {"\u200d"}),
        "pictograph": joining("{}\u200d", "©", others),
        "consonant": joining("{}\u094d", "क", others),
        "linker": joining("क{}", "क", marks),
        "non_joiner": sorted(extending - set(joining("क\u094d{}", "क", marks))),
        "leading": leading,
        "vowel": vowels,
        "trailing": sorted(set(joining("{}", "\u11a8", others)) - set(vowels)),
    }
    return {f"grapheme:{name}": ranges(members) for name, members in classes.items()}


def accent_tables() -> dict[str, str]:
    kept = set(normalizers.StripAccents().normalize_str("".join(CHARACTERS)))
    return {"accent": ranges(c for c in CHARACTERS if c not in kept)}


def split_script_tables() -> dict[str, str]:
    """What `UnicodeScripts` keeps together. It has an older table of its own, and shows no names."""
    split = pre_tokenizers.UnicodeScripts().pre_tokenize_str
    scripts: list[str] = []
    for run, _ in split("".join(c for c in CHARACTERS if split(c))):
        same = next(
            (number for number, known in enumerate(scripts) if len(split(known[0] + run[0])) == 1), None
        )
        if same is None:
            scripts.append(run)
        else:
            scripts[same] += run
    return {f"split_script:{number}": ranges(members) for number, members in enumerate(scripts)}


def main() -> None:
    tables = {name: " ".join(table.split()) for name, table in runpy.run_path(str(TARGET))["TABLES"].items()}
    groups = {
        "Lu": basic_tables,
        "fold": pattern_tables,
        "grapheme:mark": grapheme_tables,
        "accent": accent_tables,
        "split_script:0": split_script_tables,
    }
    for member, pin in groups.items():
        if member not in tables:
            tables |= pin()
    entries = "".join(
        f'    "{name}": "{table}",\n'
        if len(name + table) < 98
        else f'    "{name}": """\n{textwrap.fill(table, 110, break_on_hyphens=False)}\n""",\n'
        for name, table in tables.items()
    )
    TARGET.write_text(
        f'"""Unicode as `tokenizers` {tokenizers.__version__} sees it. Written by scripts/pin_unicode.py.\n\n'
        "In hexadecimal, `first-last` is a range of code points and `source:target,...` a mapping.\n"
        'The facts are those of the Unicode Character Database, © Unicode, Inc.\n"""\n\n'
        f"TABLES = {{\n{entries}}}\n",
        encoding="utf-8",
    )


if __name__ == "__main__":
    main()
