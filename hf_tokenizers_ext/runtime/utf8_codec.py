"""UTF-8 inside kernels. Any bytes may arrive: one that starts no character counts as a character alone."""

from .kernel_compiler import inlined
from .kernel_structs import Bytes

NOT_A_CHARACTER = 0x110000
FIRST_NON_ASCII = 0x80
FIRST_LEAD = 0xC0  # bytes from here on start a character of several
FIRST_SURROGATE, LAST_SURROGATE = 0xD800, 0xDFFF
LONGEST_CHARACTER = 4

_CONTINUATION = 0x80
_PAYLOAD_BITS, _PAYLOAD = 6, 0x3F


@inlined
def is_continuation(byte: int) -> bool:
    return byte & ~_PAYLOAD == _CONTINUATION


@inlined
def read_character(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point at `at`, and where the next one starts. Reads up to three bytes past `end`."""
    lead = text[at]
    if lead < FIRST_NON_ASCII:
        return lead, at + 1
    # Only a continuation byte is left within the payload by this.
    second, third = text[at + 1] ^ _CONTINUATION, text[at + 2] ^ _CONTINUATION
    if lead < 0xE0:
        size, lowest, tail = 2, 0x80, second
        point = (lead ^ FIRST_LEAD) << _PAYLOAD_BITS | second
        tail |= (lead ^ FIRST_LEAD) & ~_PAYLOAD
    elif lead < 0xF0:
        size, lowest, tail = 3, 0x800, second | third
        point = ((lead ^ 0xE0) << _PAYLOAD_BITS | second) << _PAYLOAD_BITS | third
    else:
        fourth = text[at + 3] ^ _CONTINUATION
        size, lowest, tail = 4, 0x10000, second | third | fourth
        point = (((lead ^ 0xF0) << _PAYLOAD_BITS | second) << _PAYLOAD_BITS | third) << _PAYLOAD_BITS | fourth
    malformed = (tail > _PAYLOAD) | (at + size > end) | (point < lowest) | (point >= NOT_A_CHARACTER)
    if malformed | ((point >= FIRST_SURROGATE) & (point <= LAST_SURROGATE)):
        return NOT_A_CHARACTER, at + 1
    return point, at + size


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
    if point < FIRST_NON_ASCII:
        text[at] = point
        return at + 1
    size = 2 + (point >= 0x800) + (point >= 0x10000)
    for position in range(at + size - 1, at, -1):
        text[position] = _CONTINUATION | point & _PAYLOAD
        point >>= _PAYLOAD_BITS
    text[at] = 0xFF00 >> size | point  # as many leading ones as the character has bytes
    return at + size
