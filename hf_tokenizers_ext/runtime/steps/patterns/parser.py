"""Reading a pattern of any dialect into a tree, by recursive descent."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple, NoReturn

from .character_sets import (
    EVERYTHING,
    Points,
    complement,
    holds,
    in_any_case,
    intersection,
    long_folds,
    loosely,
    points_of,
    property_name,
    property_set,
    union,
)
from .dialects import ASCII_CLASSES, FOLDER_FORMAT_1, LATIN_WORD_MEMBERS, ONIGURUMA, OURS, TIKTOKEN, Dialect
from .tree import (
    ATOMIC,
    Alternation,
    Characters,
    Concatenation,
    Flagged,
    Group,
    Opaque,
    Repeat,
    Shorthand,
    Tree,
)

MAX_PATTERN_LENGTH = 100_000
MAX_NESTING = 50
MAX_COUNT = 100_000  # Oniguruma has this limit.

_CONTROLS = dict(zip("aefnrtv", "\a\x1b\f\n\r\t\v", strict=True))
_SHORT_COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_DOTTED = ("iİ", "İi", "Iı", "ıI")
_LITERAL_IN_ONIGURUMA = "EFIJLPQTUVijlmpq"  # After a backslash, these letters stand for themselves.
_OPAQUE_ESCAPES = {"X": "a grapheme cluster", "K": "a reset of the match", "G": "the start of the search"}
_REFERENCE = re.compile(r"\\[1-9]|\(\?(?:P=|\()")
_FUZZY = r"\{(?:(?:\d+<=?)?[eids](?:<=?\d+)?|\d*[ids](?:\+\d*[ids])*<=?\d+)[,:}]"
_UNPINNED = "a property that is not pinned"
_ASCII_WORD = f"[{ASCII_CLASSES['word']}]"


class _Member(NamedTuple):
    """A part of a character class."""

    points: Points
    spelling: str  # The spelling is for use inside brackets, in terms that the dialects are likely to share.
    character: str = ""  # A member that is a single character has it here.


@lru_cache(maxsize=1024)
def parse_pattern(source: str, dialect: Dialect = OURS, flags: frozenset[str] | None = None) -> Tree:
    if len(source) > MAX_PATTERN_LENGTH:
        raise ValueError(f"the pattern goes on at position {MAX_PATTERN_LENGTH}, which is the limit")
    return _Parser(source, dialect, default_flags(dialect) if flags is None else flags).pattern()


def default_flags(dialect: Dialect) -> frozenset[str]:
    return frozenset("m" * dialect.multiline)


def switched(flags: frozenset[str], letters: str) -> frozenset[str]:
    on, _, off = letters.partition("-")
    return flags.union(on).difference(off, "a" * ("u" in on))


def escaped(character: str, special: str = r"\.^$|?*+()[]{}") -> str:
    """A character as all dialects read it. One beyond U+FFFF stays bare, since no escape for it is shared."""
    if character in special:
        return "\\" + character
    if "!" <= character <= "~" or character > "\uffff" or character.isalpha():
        return character
    return rf"\x{ord(character):02x}" if character.isascii() else rf"\u{ord(character):04x}"


escaped_member = partial(escaped, special=r"\[]^-&")


class _Parser:
    def __init__(self, source: str, dialect: Dialect, flags: frozenset[str]) -> None:
        self.source, self.dialect, self.flags = source, dialect, flags
        self.at = self.depth = 0
        self.unpinned = False  # The flag is set while a class names a property that only the engines know.

    def pattern(self) -> Tree:
        if lone := re.search("[\ud800-\udfff]", self.source):
            self.fail("a lone surrogate", lone.start())
        tree = self.alternation()
        if self.at < len(self.source):
            self.fail("a `)` that closes nothing")
        return tree

    def fail(self, what: str, at: int | None = None) -> NoReturn:
        place = self.at if at is None else at
        raise ValueError(f"the pattern {self.source!r:.200} has {what} at position {place}")

    def peek(self, expression: str) -> re.Match[str] | None:
        return re.compile(expression, re.DOTALL | re.ASCII).match(self.source, self.at)

    def take(self, expression: str) -> re.Match[str] | None:
        if found := self.peek(expression):
            self.at = found.end()
        return found

    def deepen(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"more than {MAX_NESTING} levels of nesting")

    def skip_comments(self) -> None:
        self.take(r"(?:\(\?#[^)]*\)|[ \t\n\r\f]|#[^\n]*)*" if "x" in self.flags else r"(?:\(\?#[^)]*\))*")

    def alternation(self) -> Tree:
        options = [self.concatenation()]
        while self.take(r"\|"):
            options.append(self.concatenation())
        return options[0] if len(options) == 1 else Alternation(tuple(options))

    def concatenation(self) -> Tree:
        items: list[Tree] = []
        self.skip_comments()
        while self.peek("[^|)]"):
            items.append(self.repeats(self.atom(opens_option=not items)))
        if self.dialect.folding == "full":
            items = _with_long_folds(items)
        return items[0] if len(items) == 1 else Concatenation(tuple(items))

    # Repeats

    def repeats(self, item: Tree) -> Tree:
        depth, may_repeat = self.depth, not (isinstance(item, Flagged) and item.item is None)
        self.skip_comments()
        while may_repeat and (repeat := self.count(item)):
            self.deepen()
            counted, fixed = repeat.spelling[0] == "{", "," not in repeat.spelling
            modes = "[?+]"
            if counted and self.dialect.stacks_counts:
                modes = "(?!)" if fixed else r"\?"
            elif counted and self.dialect is FOLDER_FORMAT_1:
                modes = r"\?"
            item = replace(repeat, mode=mode[0]) if (mode := self.take(modes)) else repeat
            if self.dialect is TIKTOKEN and item.mode == "?" and self.take(r"\+"):
                item = Group(item, ATOMIC)
            may_repeat = self.dialect.stacks_counts or self.dialect is FOLDER_FORMAT_1
            self.skip_comments()
        self.depth = depth
        return item

    def count(self, item: Tree) -> Repeat | None:
        if short := self.take("[?*+]"):
            return Repeat(item, *_SHORT_COUNTS[short[0]], spelling=short[0])
        if self.dialect is ONIGURUMA and self.peek(r"\{,\}"):
            return None
        if not (count := self.take(r"\{(?!\})(\d*)(,?)(\d*)\}")):
            return None
        if any(len(digits) > 9 or int(digits or 0) > MAX_COUNT for digits in (count[1], count[3])):
            self.fail(f"a count over {MAX_COUNT:,}", count.start())
        least = int(count[1] or 0)
        most = least if not count[2] else int(count[3]) if count[3] else None
        if most is not None and most < least:
            self.fail("a count that runs backwards", count.start())
        return Repeat(item, least, most, spelling="{0,}" if count[0] == "{,}" else count[0])

    # Atoms

    def atom(self, opens_option: bool) -> Tree:
        start = self.at
        if self.count(Concatenation(())):
            self.fail("a repeat of nothing", start)
        if self.dialect.name == "regex" and self.peek(_FUZZY):
            self.fail("fuzzy matching, which the stock backend lacks,")
        if named := self.take(r"\(\?P=(\w+)\)|\\k<(\w+)>" if self.dialect is ONIGURUMA else r"\(\?P=(\w+)\)"):
            return Opaque(f"(?P={named[1] or named[2]})", "a back-reference", "i" in self.flags)
        if self.take(r"\("):
            return self.group(start, opens_option)
        if self.take(r"\."):
            return Characters(EVERYTHING if "s" in self.flags else complement(points_of("\n")), (".",))
        return self.shorthand() or self.opaque_escape() or self.characters()

    def group(self, start: int, opens_option: bool) -> Tree:
        outer_flags, closed = self.flags, True
        make: Callable[[Tree], Tree]
        names = r"\?(?:<(\w+)>|'(\w+)')" if self.dialect is ONIGURUMA else r"\?P?<((?u:\w+))>()"
        if named := self.take(names):
            make = partial(Group, opening=f"(?<{named[1] or named[2]}>")
        elif kind := self.take(r"\?(?:[:>=!]|<[=!]|\(\d+\))|(?![?*])"):
            make = partial(Group, opening=f"({kind[0]}")
        elif self.dialect.name == "regex" and not _REFERENCE.search(self.source) and self.take(r"\?\|"):
            make = partial(Group, opening="(?:")  # `(?|` differs from `(?:` only in how groups are numbered.
        elif switches := self.take(r"\?((?:V0)?)([a-z]*(?:-[a-z]+)?)([:)])"):
            if unknown := set(switches[2]) - {"-", *self.dialect.flags}:
                self.fail(f"the flag {min(unknown)}, which is not supported,", start)
            letters = switches[2].translate(str.maketrans(dict(self.dialect.flags)))
            self.flags, closed = switched(self.flags, letters), switches[3] == ":"
            # In Oniguruma, `a(?i)b|c` is `a(?i:b|c)`.
            if not closed and (opens_option or self.dialect is not ONIGURUMA):
                return Flagged(None, letters)
            make = partial(Flagged, letters=letters)
        else:
            self.fail(f"`{self.source[start : start + 4]}`, a kind of group that is not supported,", start)
        self.deepen()
        item = self.alternation()
        if closed and not self.take(r"\)"):
            self.fail("a `(` that is never closed", start)
        self.flags, self.depth = outer_flags, self.depth - 1
        return make(item)

    def shorthand(self) -> Tree | None:
        if not (found := self.peek(r"[$^]|\\(?!N\{).")):
            return None
        key = "m" + found[0] if found[0] in "$^" and "m" in self.flags else found[0]
        if (meaning := self.dialect.shorthands.get(key)) is None:
            return None
        self.at = found.end()
        if "a" in self.flags:
            meaning = re.sub(r"(?<=[\[^])[^][^]*\\p\{Pc\}", _ASCII_WORD[1:-1], meaning)
        if isinstance(item := parse_pattern(meaning), Characters):
            return Characters(item.points, (found[0], meaning))
        return Shorthand(item, meaning)

    def opaque_escape(self) -> Opaque | None:
        if not (found := self.take(r"\\(?:[XKG]|(?![1-3][0-7]{2})[1-9]\d?)")):
            return None
        return Opaque(found[0], _OPAQUE_ESCAPES.get(found[0][1], "a back-reference"), "i" in self.flags)

    # Characters

    def characters(self) -> Tree:
        start, self.unpinned, any_case = self.at, False, "i" in self.flags
        if bracketed := self.peek(r"\[(\^?)"):
            member = self.bracket()
            spellings = (self.source[start : self.at], member.spelling)
        else:
            member = self.member(in_brackets=False)
            portable = escaped(member.character) if member.character else f"[{member.spelling}]"
            alone = member.spelling if re.fullmatch(r"\\[pP]\{\w+\}", member.spelling) else portable
            spellings = (self.source[start : self.at], alone)
        if self.unpinned:
            return Opaque(spellings[1], _UNPINNED, any_case)
        if member.character:
            folded = member.character.casefold() * any_case
            leaf = Characters(self.folded(member.points), spellings, folded)
        else:
            leaf = Characters(member.points, spellings)
        if (
            any_case
            and self.dialect.folding == "full"
            and (member.character or (bracketed and not bracketed[1]))
        ):
            longer = [text for text, points in long_folds().items() if holds(leaf.points, chr(points[0]))]
            if longer:
                return Group(Alternation((leaf, *map(_in_any_case, longer))), "(?:")
        return leaf

    def folded(self, points: Points) -> Points:
        if "i" not in self.flags:
            return points
        dotted = [pair[1] for pair in _DOTTED if self.dialect.folding == "dotted" and holds(points, pair[0])]
        return union(points, self.narrowed(union(in_any_case(points), points_of(dotted))))

    def narrowed(self, points: Points) -> Points:
        return intersection(points, property_set("ASCII")) if "a" in self.flags else points

    def bracket(self, nested: bool = False) -> _Member:
        start, opening = self.at, self.take(r"\[\^?")
        assert opening
        self.deepen()
        operands: list[list[_Member]] = [[]]
        while self.at == opening.end() or not self.take(r"\]"):
            if self.at == len(self.source):
                self.fail("a `[` that is never closed", start)
            if self.dialect is TIKTOKEN and self.peek("--|~~"):
                self.fail("a difference of classes, which is not supported,")
            if self.dialect.nests_classes and self.take("&&"):
                operands.append([])
            elif self.dialect.intersects and self.take(r"&&(?=\[)"):
                operands.append([self.bracket(nested=True)])
            else:
                operands[-1].append(self.span())
        self.depth -= 1
        sets = [union(*(member.points for member in members)) for members in operands]
        points = sets[0] if len(sets) == 1 else intersection(*sets)
        points = points if nested else self.folded(points)
        inside = "&&".join("".join(member.spelling for member in members) for members in operands)
        if opening[0] == "[^":
            return _Member(complement(points), f"[^{inside}]")
        return _Member(points, inside if nested and len(sets) == 1 else f"[{inside}]")

    def span(self) -> _Member:
        start, first = self.at, self.member(in_brackets=True)
        if not self.peek(r"-[^]]") or (self.dialect.nests_classes and self.peek(r"-(?:&&|\[)")):
            return first
        after_first, strict = self.at, self.dialect.nests_classes
        self.at += 1
        last = self.member(in_brackets=True)
        if first.character and last.character:
            if first.character > last.character:
                self.fail("a range that runs backwards", start)
            return _Member((first.points[0], last.points[1]), f"{first.spelling}-{last.spelling}")
        if strict:
            self.fail("a range that does not lie between two characters", start)
        self.at = after_first
        return first

    def member(self, in_brackets: bool) -> _Member:
        start = self.at
        name_form = r"[\w &.=/-]+(?::[\w &./-]+)?" if self.dialect.name == "regex" else "[a-z]+"
        if in_brackets and (posix := self.take(rf"\[:(\^?)({name_form}):\]")):
            return self.named_class(posix[2], bool(posix[1]), start)
        if in_brackets and self.dialect.nests_classes and self.peek(r"\["):
            return self.bracket(nested=True)
        if short := self.take(r"\\([dswhDSW])" if self.dialect.name == "regex" else r"\\([dswhDSWH])"):
            member = self.named_class(short[1].lower(), short[1].isupper(), start)
            return (
                member._replace(spelling=short[0]) if short[1] in "dsDS" and "a" not in self.flags else member
            )
        braced = r"\\([pP])\{(\^?)([^}]*)\}"
        if found := self.take(braced) or (self.dialect is not ONIGURUMA and self.take(r"\\([pP])()([A-Z])")):
            return self.unicode_property(found[3], (found[1] == "P") != bool(found[2]), in_brackets)
        character = self.escape(in_brackets) if self.take(r"\\") else self.source[start]
        self.at = max(self.at, start + 1)
        written = self.source[start : self.at]
        is_shared = re.fullmatch(r"[^][&^]|\\[^a-zA-Z0-9<>]|\\[fnrtv]|\\u\w{4}", written)
        return _Member(points_of(character), written if is_shared else escaped_member(character), character)

    def named_class(self, name: str, negated: bool, start: int) -> _Member:
        classes = self.dialect.classes
        if "a" in self.flags:
            classes, name = (
                ASCII_CLASSES,
                {"d": "digit", "s": "space", "w": "word", "h": "blank"}.get(name, name),
            )
        if name not in classes:
            self.fail(f"the unknown class {name}", start)
        return _class_of_members(classes[name], negated)

    def unicode_property(self, spelling: str, negated: bool, in_brackets: bool) -> _Member:
        if self.dialect is not ONIGURUMA:
            spelling = re.sub(r"(?i)^(?:sc|script|gc|general.?category) *[=:]|^Is", "", spelling)
        if members := self.dialect.properties.get(name_as_class := loosely(spelling)):
            if self.dialect is ONIGURUMA and name_as_class == "word" and not in_brackets:
                members += LATIN_WORD_MEMBERS
            return _class_of_members(ASCII_CLASSES[name_as_class] if "a" in self.flags else members, negated)
        name, letter = property_name(spelling), "P" if negated else "p"
        if name is None:
            self.unpinned = True
            return _Member((), rf"\{letter}{{{spelling}}}")
        if "i" in self.flags and self.dialect.folding == "dotted" and name in ("Lu", "Ll", "Lt"):
            name = "LC"
        points = self.narrowed(property_set(name))
        points = self.folded(points) if self.dialect is TIKTOKEN else points
        return _Member(complement(points) if negated else points, rf"\{letter}{{{name}}}")

    def escape(self, in_brackets: bool) -> str:
        start = self.at - 1
        if coded := self.take(self.dialect.escapes):
            try:
                return _coded_character(coded[0], self.dialect is ONIGURUMA)
            except (KeyError, ValueError, OverflowError):
                self.fail(f"`\\{coded[0]}`, which is no character,", start)
        if not (found := self.take(".")):
            self.fail("a backslash before nothing", start)
        letter = found[0]
        if letter in self.dialect.controls:
            return _CONTROLS[letter]
        if letter == "b" and in_brackets:
            return "\b"
        is_literal = self.dialect is ONIGURUMA and letter in _LITERAL_IN_ONIGURUMA
        if letter.isascii() and letter.isalnum() and not is_literal:
            self.fail(f"the escape `\\{letter}`, which is not supported,", start)
        return letter


def _class_of_members(members: str, negated: bool) -> _Member:
    whole = f"[{'^' * negated}{members}]"
    leaf = parse_pattern(whole)
    assert isinstance(leaf, Characters)
    return _Member(leaf.points, whole if negated or "&&" in whole else members)


def _coded_character(code: str, in_bytes: bool) -> str:
    if code[0] == "N":
        character = unicodedata.lookup(code[2:-1])
    elif in_bytes and code[0] not in "uU" and "{" not in code:
        numbers = [int(code, 8)] if code.isdigit() else [int(byte, 16) for byte in code[1:].split("\\x")]
        character = bytes(numbers).decode()
    else:
        character = chr(int(code, 8) if code.isdigit() else int(code[1:].strip("{}"), 16))
    if len(character) != 1:
        raise ValueError(code)
    return character


def _in_any_case(text: str) -> Tree:
    return Concatenation(tuple(Characters(in_any_case(points_of(character))) for character in text))


def _with_long_folds(items: list[Tree]) -> list[Tree]:
    """Let a single character stand for the literals that it folds to, as `ß` does in `(?i:ss)`."""
    letters = [item.folded if isinstance(item, Characters) and item.folded else "?" for item in items]
    result, at = list[Tree](), 0
    while at < len(items):
        texts = ("".join(letters[at : at + length]) for length in (3, 2) if letters[at] != "?")
        if text := next((text for text in texts if text in long_folds()), None):
            literals = Concatenation(tuple(items[at : at + len(text)]))
            result.append(Group(Alternation((literals, Characters(long_folds()[text]))), "(?:"))
        else:
            result.append(items[at])
        at += len(text or "?")
    return result
