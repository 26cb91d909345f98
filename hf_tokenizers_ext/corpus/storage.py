"""Opening files on any fsspec file system, compressed or not."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}
# What reading a damaged file raises.
READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def locate(url: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path within it."""
    try:
        return fsspec.url_to_fs(url)
    except Exception as error:  # A driver is imported and connects here, and drivers share no narrower base.
        raise ValueError(f"{without_credentials(url)}: {error}") from error


def is_local(filesystem: Any) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def full_name(filesystem: Any, path: str) -> str:
    """An absolute path, or a URL as far as fsspec can rebuild it: the host or archive may be missing."""
    return path if is_local(filesystem) else filesystem.unstrip_protocol(path)


def whole_url(path: str, source_url: str) -> str:
    """The name of a file that was listed under `source_url`, with that URL's host and archive."""
    filesystem, listed = locate(source_url)
    return path if is_local(filesystem) else source_url.replace(listed, filesystem._strip_protocol(path), 1)


@contextmanager
def open_stored(path: str, source_url: str) -> Iterator[BinaryIO]:
    """Open a file that was listed under `source_url`, which alone says how to reach its file system."""
    filesystem, _ = locate(source_url)
    with open(path, "rb") if is_local(filesystem) else filesystem.open(path, "rb") as file:
        yield file  # Not returned: an archive's file system closes its files when it is collected.


def without_credentials(path: str) -> str:
    """A URL without its user, password and query. Any other path stays as it is."""
    path = re.sub(r"(?<=://)[^/]*@", "", path)
    return re.sub(r"(https?://[^?]*)\?.*", r"\1", path)  # Elsewhere `?` belongs to a name or a glob.


def codec_of(path: str) -> str | None:
    return CODECS.get(PurePosixPath(without_credentials(path)).suffix.lower())


def content_suffix(path: str) -> str:
    """`.jsonl` for `a.JSONL.gz`."""
    name = PurePosixPath(without_credentials(path).lower())
    return (name.with_suffix("") if codec_of(path) else name).suffix


def decompressed(stored: BinaryIO, path: str) -> BinaryIO:
    codec = codec_of(path)
    if codec is None:
        return stored
    if codec == "xz":
        return cast(BinaryIO, lzma.open(stored))
    return io.BufferedReader(pa.CompressedInputStream(stored, codec))


def transcoded(stream: BinaryIO, encoding: str) -> BinaryIO:
    return io.BufferedReader(pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8"))
