"""Sets of characters, over the pinned Unicode data.

A set is the sorted code points at which membership changes: (48, 58, 97, 98) holds `0` to `9` and `a`.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, starmap

from ...text.unicode_data import TABLES
from ...text.unicode_tables import CATEGORIES, TABLE_LENGTH, character_mapping, code_point_ranges

Points = tuple[int, ...]

EVERYTHING: Points = (0, TABLE_LENGTH)  # A byte that is not UTF-8 counts as a character too, of no category.

_LONG_NAMES = """
    L:Letter LC:CasedLetter Lu:UppercaseLetter Ll:LowercaseLetter Lt:TitlecaseLetter Lm:ModifierLetter
    Lo:OtherLetter M:Mark Mn:NonspacingMark Mc:SpacingMark Me:EnclosingMark N:Number Nd:DecimalNumber
    Nd:Digit Nl:LetterNumber No:OtherNumber P:Punctuation P:Punct Pc:ConnectorPunctuation Pd:DashPunctuation
    Ps:OpenPunctuation Pe:ClosePunctuation Pi:InitialPunctuation Pf:FinalPunctuation Po:OtherPunctuation
    S:Symbol Sm:MathSymbol Sc:CurrencySymbol Sk:ModifierSymbol So:OtherSymbol Z:Separator Zs:SpaceSeparator
    Zl:LineSeparator Zp:ParagraphSeparator C:Other Cc:Control Cc:Cntrl Cf:Format Co:PrivateUse Cs:Surrogate
    Cn:Unassigned Alphabetic:Alpha Uppercase:Upper Lowercase:Lower White_Space:Space Any:Any ASCII:ASCII
"""


def spans_of(points: Points) -> Iterator[tuple[int, int]]:
    return zip(points[::2], points[1::2], strict=True)


def from_spans(spans: Iterable[tuple[int, int]]) -> Points:
    edges: list[int] = []
    for start, stop in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += start, stop
    return tuple(edges)


def points_of(characters: Iterable[str]) -> Points:
    return from_spans((ord(character), ord(character) + 1) for character in characters)


@lru_cache(maxsize=256)
def union(*sets: Points) -> Points:
    return sets[0] if len(sets) == 1 else from_spans(chain.from_iterable(map(spans_of, sets)))


def complement(points: Points) -> Points:
    flipped = points[1:] if points[:1] == (0,) else (0, *points)
    return flipped[:-1] if flipped[-1:] == (TABLE_LENGTH,) else (*flipped, TABLE_LENGTH)


def intersection(*sets: Points) -> Points:
    return complement(union(*map(complement, sets)))


def holds(points: Points, character: str) -> bool:
    return bisect_right(points, ord(character)) % 2 == 1


@cache
def pinned_set(name: str) -> Points:
    return from_spans((span.start, span.stop) for span in code_point_ranges(name))


def property_name(spelling: str) -> str | None:
    r"""The name in `\p{...}` that every engine knows, if the property is pinned."""
    return _property_names().get(loosely(spelling))


@cache
def property_set(name: str) -> Points:
    match name:
        case "Any":
            return EVERYTHING
        case "ASCII":
            return (0, 0x80)
        case "Cs":
            return (0xD800, 0xE000)
        case "Cn":
            return complement(union(*map(property_set, (*CATEGORIES, "Cs"))))
        case "LC":
            return union(*map(pinned_set, ("Lu", "Ll", "Lt")))
        case "White_Space":
            return pinned_set("white_space")
        case _ if len(name) == 1:
            return union(*(property_set(each) for each in (*CATEGORIES, "Cs", "Cn") if each[0] == name))
    return pinned_set(name if name in TABLES else f"script:{name}")


@lru_cache(maxsize=1024)
def in_any_case(points: Points) -> Points:
    """The set with the other cases of its members, by simple case folding."""
    cased, groups = _case_groups()
    inside = (
        groups[bisect_left(cased, start) : bisect_left(cased, stop)] for start, stop in spans_of(points)
    )
    return union(points, points_of(set("".join(chain.from_iterable(inside)))))


@cache
def long_folds() -> dict[str, Points]:
    """The strings that single characters fold to, as `ß` does to `ss`. Unicode never changes these."""
    sources = defaultdict(list)
    for character in map(chr, chain.from_iterable(starmap(range, spans_of(property_set("LC"))))):
        if len(folded := character.casefold()) > 1:
            sources[folded].append(character)
    return {folded: points_of(characters) for folded, characters in sources.items()}


@cache
def _case_groups() -> tuple[list[int], list[str]]:
    """The characters that have other cases, in order, and all the cases of each."""
    groups: dict[int, str] = {}
    for point, (folded,) in character_mapping("fold").items():
        groups[folded] = groups.get(folded, chr(folded)) + chr(point)
    by_point = {ord(member): group for group in groups.values() for member in group}
    return sorted(by_point), [by_point[point] for point in sorted(by_point)]


def loosely(name: str) -> str:
    return re.sub("[ _-]", "", name).lower()


@cache
def _property_names() -> dict[str, str]:
    pairs = [entry.split(":") for entry in _LONG_NAMES.split()]
    pairs += [[name.removeprefix("script:")] for name in TABLES if name.startswith("script:")]
    return {loosely(spelling): pair[0] for pair in pairs for spelling in pair}
