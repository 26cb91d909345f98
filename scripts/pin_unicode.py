"""Write runtime/text/unicode_data.py by asking the installed `tokenizers` about every code point.

That library draws on several Unicode versions at once (Oniguruma's, Rust's, and those of three crates),
so no published table matches it. Asking again can change ids, so a group of tables that is pinned already
keeps its code points, unless an argument names it, such as `accent_tables`. Do that only for a new folder
format.
"""

import struct
import sys
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tokenizers
from regex import _regex
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from hf_tokenizers_ext.runtime.text.unicode_data import TABLES
from hf_tokenizers_ext.runtime.text.unicode_tables import character_mapping, code_point_ranges, fully_applied

Members = set[int]
Targets = dict[int, list[int]]
Tables = dict[str, Any]  # A table is a set or a mapping.

TARGET = Path(__file__).parents[1] / "hf_tokenizers_ext" / "runtime/text/unicode_data.py"
CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF]
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co"
MAPPINGS = ("lowercase", "composed_of", "canonical", "compatible", "combining_class", "fold")
MAPPING_BASES = {"canonical": "composed_of", "fold": "lowercase"}
LEAST_SAVING = 5  # Naming another set must save at least this many runs.
HEADER = f'''"""Unicode as `tokenizers` {tokenizers.__version__} sees it. Written by scripts/pin_unicode.py.

Code points are in hexadecimal. A run is `41`, or `41-5a`, or `100-12e/2` for every second one.
A set lists runs and the names of other sets. It holds what an odd number of them hold, so a run after
a name adds what that set lacks, or takes away what it has.
In a mapping, `run:41,300` gives each code point of the run that text, and `41-5a>61` moves the run to
start at 61. A name stands for that mapping, applied until nothing changes. Later entries override earlier
ones, and a code point that maps to itself has no entry.
`split_scripts` names the sets that `UnicodeScripts` keeps together, most of which are scripts.

The facts are those of the Unicode Character Database, © Unicode, Inc.
"""
'''


def members(characters: Iterable[str]) -> Members:
    return set(map(ord, characters))


def mapping(pairs: Iterable[tuple[str, str]]) -> Targets:
    return {ord(source): list(map(ord, target)) for source, target in pairs}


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
    """The characters that keep a `single_word` token from matching beside them."""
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


def basic_tables() -> Tables:
    decompose = normalizers.NFD().normalize_str
    canonical = changes(decompose)
    compatible = changes(normalizers.NFKD().normalize_str)
    cleaned = changes(bert(clean_text=True))
    stripped = changes(bert(strip_accents=True))
    return {name: members(matching(rf"\p{{{name}}}")) for name in CATEGORIES.split()} | {
        "white_space": members(matching(r"\s")),
        "word": members(word_characters()),
        "numeric": members(isolated_by(pre_tokenizers.Digits(individual_digits=True))),
        "bert_punctuation": members(isolated_by(pre_tokenizers.BertPreTokenizer())),
        "bert_removed": members(c for c, result in cleaned.items() if not result),
        "bert_ideograph": members(changes(bert(handle_chinese_chars=True))),
        "bert_accent": members(c for c, result in stripped.items() if not result and c not in canonical),
        "lowercase": mapping(changes(bert(lowercase=True)).items()),
        "canonical": mapping(canonical.items()),
        "compatible": mapping((c, parts) for c, parts in compatible.items() if canonical.get(c) != parts),
        "composed_of": mapping(compositions(canonical).items()),
        "combining_class": mapping(combining_classes(decompose).items()),
    }


def pattern_tables() -> Tables:
    """What only patterns need. A script has its long name, without underscores, as in `script:Olditalic`."""
    assigned = matching(r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Z}\p{Cc}\p{Cf}")
    spellings = defaultdict(list)
    for name, number in _regex.get_properties()["SCRIPT"][1].items():
        spellings[number].append(name.capitalize())
    tables = {name: matching(rf"\p{{{name}}}", assigned) for name in ("Alphabetic", "Uppercase", "Lowercase")}
    for name in sorted(names[0] for names in spellings.values()):
        with suppress(Exception):  # Oniguruma refuses a script that is newer than itself.
            tables[f"script:{name}"] = matching(rf"\p{{{name}}}", assigned)
    cased = matching(r"\p{Cased}", assigned)
    return {name: members(found) for name, found in tables.items() if found} | {
        "fold": mapping((c, folded) for c in cased if (folded := simple_fold(c, cased)) != c)
    }


def simple_fold(character: str, cased: str) -> str:
    """The one character that stands for all that equal this one in `(?i:...)`."""
    splitter = pre_tokenizers.Split(Regex(f"(?i:{character})"), "removed", invert=True)
    equals = [match for match, _ in splitter.pre_tokenize_str(cased) if len(match) == 1]
    lower = normalizers.Lowercase().normalize_str
    return min(equals or character, key=lambda c: (lower(c) != c, c.casefold() != c, c))


def grapheme_tables() -> Tables:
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
        """The characters after which `last` does not open a cluster, and so leaves a following mark alone."""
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
    return {f"grapheme:{name}": members(found) for name, found in classes.items()}


def accent_tables() -> Tables:
    kept = set(normalizers.StripAccents().normalize_str("".join(CHARACTERS)))
    return {"accent": members(c for c in CHARACTERS if c not in kept)}


def split_script_tables() -> Tables:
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
    return {f"split_script:{number}": members(found) for number, found in enumerate(scripts)}


def longest_run(first: int, among: Members, alike: Callable[[int, int], bool]) -> range:
    """The run from `first` of those that are alike it: neighbours, or else at least three alternate ones."""
    step = 1 if first + 1 in among and alike(first, first + 1) else 2
    stop = first + step
    while stop in among and alike(first, stop) and (step == 1 or stop - 1 not in among):
        stop += step
    run = range(first, stop, step)
    return run if step == 1 or len(run) > 2 else run[:1]


def write_run(run: range) -> str:
    return f"{run[0]:x}" if len(run) == 1 else f"{run[0]:x}-{run[-1]:x}" + "/2" * (run.step == 2)


def edges_of(points: Members) -> Members:
    return points ^ {point + 1 for point in points}


def write_set(points: Members, earlier: dict[str, Members]) -> list[str]:
    """Names the earlier sets, given by their edges, that leave the fewest runs to list."""
    entries, edges = [], edges_of(points)
    while earlier:
        best = min(earlier, key=lambda name: len(earlier[name] ^ edges))
        if len(edges) - len(earlier[best] ^ edges) < 2 * LEAST_SAVING:
            break
        entries.append(best)
        edges ^= earlier[best]
    ordered = sorted(edges)
    left: Members = set().union(*map(range, ordered[::2], ordered[1::2]))
    for first in sorted(left):
        if first in left:
            left.difference_update(run := longest_run(first, left, lambda *_: True))
            entries.append(write_run(run))
    return entries


def write_mapping(targets: Targets, base: Targets) -> list[str]:
    wanted = {source: [source] for source in base} | targets
    left = {source for source, target in wanted.items() if base.get(source) != target}

    def is_moved(first: int, other: int) -> bool:
        return wanted[other] == [wanted[first][0] + other - first] and len(wanted[first]) == 1

    entries = []
    for first in sorted(left):
        if first in left:
            same = longest_run(first, left, lambda one, other: wanted[one] == wanted[other])
            run = max(same, longest_run(first, left, is_moved), key=len)
            left.difference_update(run)
            target = ",".join(f"{point:x}" for point in wanted[first])
            entries.append(write_run(run) + (":" if run is same else ">") + target)
    return entries


def write_module(tables: Tables) -> str:
    written, earlier, split_scripts = dict[str, str](), dict[str, Members](), []
    for name, table in tables.items():
        if name.startswith("split_script:"):
            split_scripts.append(next((other for other in earlier if tables[other] == table), name))
            if split_scripts[-1] != name:
                continue
        if name in MAPPING_BASES:
            entries = [MAPPING_BASES[name], *write_mapping(table, fully_applied(tables[MAPPING_BASES[name]]))]
        elif name in MAPPINGS:
            entries = write_mapping(table, {})
        else:
            entries = write_set(table, {} if name in CATEGORIES.split() else earlier)
            earlier[name] = edges_of(table)
        written[name] = " ".join(entries)
    lines = [HEADER, "TABLES = {"]
    for name, text in (written | {"split_scripts": " ".join(split_scripts)}).items():
        if len(name + text) < 98:
            lines.append(f'    "{name}": "{text}",')
        else:
            lines.append(f'    "{name}": """\n{textwrap.fill(text, 110, break_on_hyphens=False)}\n""",')
    return "\n".join([*lines, "}\n"])


def pinned_tables() -> Tables:
    def read(name: str) -> Members | Targets:
        return character_mapping(name) if name in MAPPINGS else set().union(*code_point_ranges(name))

    split_scripts = enumerate(TABLES["split_scripts"].split())
    tables = {name: read(name) for name in TABLES if not name.startswith("split_script")}
    return tables | {f"split_script:{number}": read(name) for number, name in split_scripts}


def main() -> None:
    tables = pinned_tables()
    groups = {
        "Lu": basic_tables,
        "fold": pattern_tables,
        "grapheme:mark": grapheme_tables,
        "accent": accent_tables,
        "split_script:0": split_script_tables,
    }
    for member, pin in groups.items():
        if member not in tables or pin.__name__ in sys.argv[1:]:
            tables |= pin()
    TARGET.write_text(write_module(tables), encoding="utf-8")


if __name__ == "__main__":
    main()
