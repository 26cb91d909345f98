"""Files as blocks of whole lines: UTF-8 without a byte-order mark, each line ended by one line feed."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa

from ...runtime.jit.lazy_attributes import lazy
from ...runtime.text.utf8 import LONGEST_CHARACTER
from .rows import BATCH_BYTES, TEXT, Extent, Tally

MAX_DOCUMENT_BYTES = 256 << 20
ENCODING_ADVICE = "name the file's encoding with --encoding, such as utf-16 or cp1252"
LINE_FEED = ord("\n")
_JOINS_THE_BYTE_BEFORE = re.compile(rb"[\x80-\xbf\n]")
# Files that begin with these bytes are often mistaken for text. Each entry says what to do instead.
NOT_TEXT = {
    rb"PK\x03\x04|.{257}ustar *\0": "a zip or tar archive; unpack it",
    rb"\x1f\x8b": "compressed with gzip; end its name with .gz",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; end its name with .zst",
    rb"\xfd7zXZ": "compressed with xz; end its name with .xz",
    rb"BZh\d1AY&SY": "compressed with bzip2; end its name with .bz2",
    rb"PAR1\x15": "Parquet; read it with --data-format parquet",
}


@dataclass
class LineBlock:
    """Whole lines of a file. They are parsed only on demand, because the JSON kernel needs just `stored`."""

    extent: Extent
    stored: bytes
    lines_before: int  # This counts from the start of the extent.
    keeps_returns: bool
    line_count: int | None = None  # A reader that has counted the lines notes it here.

    @property
    def ends_open(self) -> bool:
        """Whether the last line has no line end, and is given one."""
        return not self.stored.endswith(b"\n" if self.keeps_returns else (b"\n", b"\r"))

    @lazy
    def data(self) -> bytes:
        data = self.stored
        if not self.keeps_returns and b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return data + b"\n" if self.ends_open else data

    @lazy
    def ends(self) -> np.ndarray:
        return np.flatnonzero(np.frombuffer(self.data, np.uint8) == LINE_FEED) + 1

    @property
    def first_row(self) -> int:
        """The index of the first line in its file, if the extent is traced."""
        return self.extent.lines_before + self.lines_before

    def raw_lines(self) -> pa.Array:
        """The lines with their line feeds, as bytes that may not be valid UTF-8."""
        buffers = [None, pa.py_buffer(np.append(0, self.ends)), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.ends), buffers)

    def lines(self, tally: Tally) -> pa.Array:
        """The lines with their line feeds, as text. A skipped line is null."""
        try:
            return self.raw_lines().cast(TEXT)
        except pa.ArrowInvalid:
            raw_lines = self.raw_lines().to_pylist()
            return pa.array([self.decode(index, line, tally) for index, line in enumerate(raw_lines)], TEXT)

    def text(self, tally: Tally) -> bytes:
        """The lines that are not skipped, as valid UTF-8, without the line end that was given to the last."""
        lines = self.lines(tally)
        data = "".join(lines.drop_null().to_pylist()).encode() if lines.null_count else self.data
        return data[:-1] if self.ends_open and lines[-1].is_valid else data

    def strict_lines(self) -> pa.Array:
        """The lines with their line feeds, as text, for a format in which no bad line can be skipped."""
        try:
            return self.raw_lines().cast(TEXT)
        except pa.ArrowInvalid:
            line = self.lines_before + _first_undecodable_line(self.data)
            raise ValueError(f"{self.extent.path}, line {line}: not UTF-8; {ENCODING_ADVICE}") from None

    def decode(self, index: int, line: bytes, tally: Tally) -> str | None:
        try:
            return line.decode()
        except UnicodeDecodeError as error:
            self.reject(index, f"byte 0x{line[error.start]:02X} is not UTF-8; {ENCODING_ADVICE}", tally)
            return None

    def reject(self, index: int, reason: str, tally: Tally) -> None:
        def describe() -> str:
            line = _lines_before(self.extent) + self.lines_before + index + 1
            return f"{self.extent.path}, line {line}: {reason}"

        tally.reject(self.extent.source, describe)


def _first_undecodable_line(data: bytes) -> int:
    lines = enumerate(data.split(b"\n"), 1)
    return next(number for number, line in lines if line.decode(errors="ignore").encode() != line)


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def read_line_blocks(stream: BinaryIO, extent: Extent) -> Iterator[LineBlock]:
    """The lines that begin within the extent, so that adjacent extents share out a file exactly."""
    return _blocks(_whole_lines(stream, extent), extent, keeps_returns=False)


def read_stretches(stream: BinaryIO, extent: Extent, tally: Tally, keeps_returns: bool) -> Iterator[bytes]:
    """A whole file in stretches of a bounded size, however long its lines are."""
    blocks = _blocks(_whole_characters(cast(io.BufferedReader, stream)), extent, keeps_returns)
    return (block.text(tally) for block in blocks)


def _blocks(stretches: Iterator[bytes], extent: Extent, keeps_returns: bool) -> Iterator[LineBlock]:
    lines_before = 0
    try:
        for number, data in enumerate(stretches):
            if number == extent.start == 0:
                data = data.removeprefix(codecs.BOM_UTF8)
                refuse_binary(data, extent.path)
            yield (block := LineBlock(extent, data, lines_before, keeps_returns))
            lines_before += (block.line_count or len(block.ends)) - block.ends_open
    except UnicodeError as error:
        raise ValueError(
            f"{extent.path}, at or after line {lines_before + 1}: {error}; {ENCODING_ADVICE}"
        ) from None


def _whole_characters(stream: io.BufferedReader) -> Iterator[bytes]:
    """Each stretch ends with a line if one ends soon, and never within a character or a CRLF."""
    while data := stream.read(BATCH_BYTES):
        data += stream.readline(BATCH_BYTES)
        for _ in range(LONGEST_CHARACTER):
            if not data.endswith(b"\n") and _JOINS_THE_BYTE_BEFORE.match(stream.peek(1)):
                data += stream.read(1)
        yield data


def _whole_lines(stream: BinaryIO, extent: Extent) -> Iterator[bytes]:
    position = _skip_to_a_line(stream, extent) if extent.start else 0
    while extent.stop is None or position < extent.stop:
        data = stream.read(BATCH_BYTES if extent.stop is None else min(BATCH_BYTES, extent.stop - position))
        if not data:
            return
        if not data.endswith(b"\n"):
            data = b"".join((data, stream.readline(BATCH_BYTES)))  # Unlike `+`, `join` releases the GIL.
        if data.endswith(b"\n"):
            position += len(data)
        else:
            data = _with_its_last_line(data, stream, extent)
            position = position if extent.stop is None else stream.tell()
        yield data


def _skip_to_a_line(stream: BinaryIO, extent: Extent) -> int:
    """Move to the extent's first line. A long line can span many extents, so the search stops at `stop`."""
    position = extent.start - 1
    stream.seek(position)
    while (extent.stop is None or position < extent.stop) and (skipped := stream.readline(BATCH_BYTES)):
        position += len(skipped)
        if skipped.endswith(b"\n"):
            break
    return position


def _with_its_last_line(data: bytes, stream: BinaryIO, extent: Extent) -> bytes:
    """Complete the last line of `data`, which is either very long or the last of the file."""
    start = data.rfind(b"\n") + 1
    if extent.shorten_line:
        line = extent.shorten_line(chain([data[start:]], _rest_of_line(stream)))
    else:
        line = data[start:] + stream.readline(MAX_DOCUMENT_BYTES + 1)
    refuse_oversized(len(line), "line", extent)
    return data[:start] + line


def _rest_of_line(stream: BinaryIO) -> Iterator[bytes]:
    while stretch := stream.readline(BATCH_BYTES):
        yield stretch
        if stretch.endswith(b"\n"):
            return


def refuse_oversized(size: int, unit: str, extent: Extent) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"{extent.path}: a {unit} is longer than {MAX_DOCUMENT_BYTES >> 20} MiB; cut it up")


def refuse_binary(start: bytes, place: str) -> None:
    """Judge a file by its start. Skipping its bad rows instead would pass the others off as text."""
    head = start[:4096]
    for signature, advice in NOT_TEXT.items():
        if re.match(signature, head, re.DOTALL):
            raise ValueError(f"{place} is {advice}")
    # UTF-16 without a byte-order mark can be valid UTF-8, with a zero in every other byte.
    if head.count(0) > max(1, len(head) // 10) or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError(f"{place}, line 1: this is not UTF-8 text; {ENCODING_ADVICE}")


def _lines_before(extent: Extent) -> int:
    if not extent.start:
        return 0
    head = replace(extent, start=0, stop=extent.start)
    with extent.open() as stream:
        return sum(len(block.ends) for block in read_line_blocks(stream, head))
