"""The printable stand-ins for bytes in which byte-level vocabularies are written: a space is `Ġ`."""

import codecs
from itertools import count

_PRINTABLE = {*range(ord("!"), ord("~") + 1), *range(ord("¡"), ord("¬") + 1), *range(ord("®"), ord("ÿ") + 1)}
_spare_code_points = count(256)

ALPHABET = "".join(chr(byte if byte in _PRINTABLE else next(_spare_code_points)) for byte in range(256))
_BYTE_OF = {ord(character): byte for byte, character in enumerate(ALPHABET)}


def spell(data: bytes) -> str:
    return codecs.charmap_decode(data, "strict", ALPHABET)[0]


def unspell(token: str) -> bytes:
    """The bytes of a token. One with a character outside the alphabet stands for its own UTF-8."""
    try:
        return codecs.charmap_encode(token, "strict", _BYTE_OF)[0]
    except UnicodeEncodeError:
        return token.encode()
