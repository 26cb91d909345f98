"""UTF-8 inside kernels. Any bytes may arrive: one that starts no character counts as a character alone."""

from ..jit.compiler import inlined, subroutine
from ..jit.intrinsics import load_u64, low_bits, store_u64
from ..jit.structs import Bytes

NOT_A_CHARACTER = 0x110000
FIRST_NON_ASCII = 0x80
FIRST_LEAD = 0xC0  # Bytes from this one on start a character of several bytes.
FIRST_SURROGATE, LAST_SURROGATE = 0xD800, 0xDFFF
LONGEST_CHARACTER = 4

SPACE, LF, CR, TILDE = b" \n\r~"
CAPITAL_A, CAPITAL_Z, SMALL_A, SMALL_Z = b"AZaz"
CASE_BIT = SMALL_A - CAPITAL_A

_CONTINUATION = 0x80
_PAYLOAD_BITS, _PAYLOAD = 6, 0x3F
_LEAD_OF_3, _LEAD_OF_4, _LEAD_OF_5 = 0xE0, 0xF0, 0xF8
_FIRST_OF_3, _FIRST_OF_4 = 0x800, 0x10000
# Characters of three bytes, as in most Asian scripts, have a fast path. A word's first byte is its lowest.
_SHAPE_OF_3, _SHAPE_MASK_OF_3 = 0x8080E0, 0xC0C0F0


@inlined
def _size_of(point: int) -> int:
    return 1 + (point >= FIRST_NON_ASCII) + (point >= _FIRST_OF_3) + (point >= _FIRST_OF_4)


@inlined
def is_continuation(byte: int) -> bool:
    return byte & ~_PAYLOAD == _CONTINUATION


@subroutine
def _read_any(text: Bytes, at: int, end: int) -> tuple[int, int]:
    lead = text[at]
    size = 2 + (lead >= _LEAD_OF_3) + (lead >= _LEAD_OF_4)
    point, sound = lead & low_bits(7 - size), FIRST_LEAD <= lead < _LEAD_OF_5 and at + size <= end
    for position in range(at + 1, at + size):
        sound &= is_continuation(text[position])
        point = point << _PAYLOAD_BITS | text[position] & _PAYLOAD
    is_surrogate = FIRST_SURROGATE <= point <= LAST_SURROGATE
    if sound and _size_of(point) == size and point < NOT_A_CHARACTER and not is_surrogate:
        return point, at + size
    return NOT_A_CHARACTER, at + 1


@inlined
def read_character(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point at `at`, and where the next one starts. Reads up to seven bytes past `end`."""
    word = load_u64(text, at)
    if not word & FIRST_NON_ASCII:
        return word & 0xFF, at + 1
    point = (
        (word & 0x0F) << 2 * _PAYLOAD_BITS | (word >> 8 & _PAYLOAD) << _PAYLOAD_BITS | word >> 16 & _PAYLOAD
    )
    if (
        (word & _SHAPE_MASK_OF_3 == _SHAPE_OF_3)
        & (at + 3 <= end)
        & (point >= _FIRST_OF_3)
        & (point >> 11 != FIRST_SURROGATE >> 11)
    ):
        return point, at + 3
    return _read_any(text, at, end)


@inlined
def read_character_before(text: Bytes, start: int, at: int) -> tuple[int, int]:
    """The code point that ends at `at`, and where it starts."""
    lead = at - 1
    while lead > max(start, at - LONGEST_CHARACTER) and is_continuation(text[lead]):
        lead -= 1
    point, after = read_character(text, lead, at)
    return (point, lead) if after == at else (NOT_A_CHARACTER, at - 1)


@inlined
def write_character(text: Bytes, at: int, point: int) -> int:
    """Write a code point and return its end. Up to seven bytes after it are overwritten."""
    size = _size_of(point)
    if size == 3:
        word = (
            point >> 2 * _PAYLOAD_BITS
            | (point >> _PAYLOAD_BITS & _PAYLOAD) << 8
            | (point & _PAYLOAD) << 16
            | _SHAPE_OF_3
        )
    else:
        word = 0
        for _ in range(size - 1):
            word, point = (word | _CONTINUATION | point & _PAYLOAD) << 8, point >> _PAYLOAD_BITS
        # The lead begins with a one for each byte.
        word |= point | (0xFF00 >> size & 0xFF if size > 1 else 0)
    store_u64(text, at, word)
    return at + size
