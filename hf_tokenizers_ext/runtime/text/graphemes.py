"""Grapheme clusters by the rules of Unicode's annex 29, as an automaton over pinned classes.

Flags are left out: they pair up characters of four bytes, which `Precompiled` takes one by one anyway.
"""

from functools import cache

from ..jit.compiler import inlined
from ..jit.structs import Bytes, Struct
from .unicode_tables import class_table
from .utf8 import CR, LF, NOT_A_CHARACTER, read_character

# The first seven classes are the loners. A cluster always ends between two loners.
_OTHER, _CONTROL, _LINE_FEED, _CONSONANT, _PICTOGRAPH, _OPEN_SYLLABLE, _CLOSED_SYLLABLE = range(7)
LAST_LONER = _CLOSED_SYLLABLE
_RETURN, _PREFIX, _LEADING, _VOWEL, _TRAILING = range(7, 12)
_EXTEND, _LINKER, _NON_JOINER, _JOINER, _SPACING_MARK = _MARKS = range(12, 17)
# A state is the class of the cluster's last character that is not a mark, or one of three more states.
_LINKED, _JOINED, _BOUNDARY = range(17, 20)

_SYLLABLES, _SYLLABLE_ENDINGS = slice(0xAC00, 0xD7A4), 28
_FOLLOWERS = {
    _LEADING: (_LEADING, _VOWEL, _OPEN_SYLLABLE, _CLOSED_SYLLABLE),
    _OPEN_SYLLABLE: (_VOWEL, _TRAILING),
    _VOWEL: (_VOWEL, _TRAILING),
    _CLOSED_SYLLABLE: (_TRAILING,),
    _TRAILING: (_TRAILING,),
    _LINKED: (_CONSONANT,),
    _JOINED: (_PICTOGRAPH,),
}


class Graphemes(Struct):
    classes: Bytes  # The index is a code point.
    next_states: Bytes  # The index is state * _BOUNDARY + class.


@cache
def grapheme_rules() -> Graphemes:
    named = {
        "control": _CONTROL,
        "consonant": _CONSONANT,
        "pictograph": _PICTOGRAPH,
        "prefix": _PREFIX,
        "leading": _LEADING,
        "vowel": _VOWEL,
        "trailing": _TRAILING,
        "mark": _EXTEND,
        "linker": _LINKER,
        "non_joiner": _NON_JOINER,
        "spacing_mark": _SPACING_MARK,
    }
    classes = class_table({f"grapheme:{name}": number for name, number in named.items()})
    classes[[CR, LF, ord("\N{ZERO WIDTH JOINER}"), NOT_A_CHARACTER]] = _RETURN, _LINE_FEED, _JOINER, _CONTROL
    classes[_SYLLABLES] = _CLOSED_SYLLABLE
    classes[_SYLLABLES][::_SYLLABLE_ENDINGS] = _OPEN_SYLLABLE
    states = [_next_state(state, kind) for state in range(_BOUNDARY) for kind in range(_BOUNDARY)]
    return Graphemes(classes=classes, next_states=states)


def _next_state(state: int, kind: int) -> int:
    if {state, kind} & {_CONTROL, _LINE_FEED, _RETURN}:
        return kind if (state, kind) == (_RETURN, _LINE_FEED) else _BOUNDARY
    if kind not in _MARKS:
        return kind if state == _PREFIX or kind in _FOLLOWERS.get(state, ()) else _BOUNDARY
    if state == _PICTOGRAPH and kind != _SPACING_MARK:
        return _JOINED if kind == _JOINER else state
    if state in (_CONSONANT, _LINKED) and kind in (_EXTEND, _LINKER, _JOINER):
        return _LINKED if kind == _LINKER else state
    return _OTHER


@inlined
def grapheme_end(graphemes: Graphemes, text: Bytes, at: int, end: int) -> int:
    """The end of the cluster that starts at `at`."""
    point, at = read_character(text, at, end)
    state = graphemes.classes[point]
    while at < end:
        point, after = read_character(text, at, end)
        state = graphemes.next_states[state * _BOUNDARY + graphemes.classes[point]]
        if state == _BOUNDARY:
            break
        at = after
    return at
