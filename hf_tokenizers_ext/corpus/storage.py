"""Opening files on any fsspec file system, compressed or not."""

import io
import lzma
import re
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}


def locate(url: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path within it."""
    try:
        return fsspec.url_to_fs(url)
    except ImportError as error:
        raise ValueError(f"{url}: {error}") from None


def is_local(filesystem: Any) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def full_name(filesystem: Any, path: str) -> str:
    """A name under which another process, with another working folder, finds the same file."""
    return path if is_local(filesystem) else filesystem.unstrip_protocol(path)


def open_stored(url: str) -> BinaryIO:
    filesystem, path = locate(url)
    return open(path, "rb") if is_local(filesystem) else filesystem.open(path, "rb")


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
