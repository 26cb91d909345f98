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
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}
WEB_SILENCE_SECONDS = 300
XZ_READ_BYTES = 1 << 16
# Reading a damaged file raises one of these errors.
READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def locate(url: str) -> tuple[AbstractFileSystem, str]:
    """The file system of a path or URL, and the path within it."""
    try:
        return fsspec.url_to_fs(url)
    except Exception as error:  # A driver is imported and connects here, and drivers share no narrower base.
        raise ValueError(f"{without_credentials(url)}: {error}") from error


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Raise a driver's own errors, such as a lost connection or missing credentials, as `OSError`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ValueError | OSError) or type(error).__module__ == "builtins":
            raise
        raise OSError(f"{without_credentials(url)}: {without_credentials(str(error))}") from error


def is_web(filesystem: AbstractFileSystem) -> bool:
    return "http" in filesystem.protocol


def is_local(filesystem: AbstractFileSystem) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def full_name(filesystem: AbstractFileSystem, path: str) -> str:
    """An absolute path, or a URL as far as fsspec can rebuild it: the host or archive may be missing."""
    return path if is_local(filesystem) else filesystem.unstrip_protocol(path)


def whole_url(path: str, source_url: str) -> str:
    """The name of a file that was listed under `source_url`, with that URL's host and archive."""
    filesystem, listed = locate(source_url)
    return path if is_local(filesystem) else source_url.replace(listed, filesystem._strip_protocol(path), 1)


def version_tag(filesystem: AbstractFileSystem, info: dict[str, Any]) -> str | None:
    """The modification time, ETag or blob id of a file, or `None` if its file system gives none."""
    tag = (
        info["mtime"] if is_local(filesystem) else info.get("ETag") or info.get("etag") or info.get("blob_id")
    )
    return None if tag is None else str(tag)


def open_stored(
    filesystem: AbstractFileSystem, path: str, read_ahead: int | None = None
) -> io.BufferedReader:
    if is_local(filesystem):
        return open(path, "rb")
    filesystem.invalidate_cache(path)
    if is_web(filesystem) and not _serves_ranges(filesystem, path):
        return _Unseekable(_patient(filesystem).open(path, "rb", block_size=0))
    return buffered(filesystem.open(path, "rb", block_size=read_ahead))


def buffered(file: Any) -> io.BufferedReader:
    """fsspec's own files have no `peek`, and no limit to `readline`."""
    return io.BufferedReader(file, 1 << 16)


class _Unseekable(io.BufferedReader):
    def seekable(self) -> bool:
        return False


def _patient(web: AbstractFileSystem) -> AbstractFileSystem:
    """One request for a whole file may outlast aiohttp's five minutes, so only silence is limited."""
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(sock_connect=WEB_SILENCE_SECONDS, sock_read=WEB_SILENCE_SECONDS)
    return type(web)(**web.storage_options | {"client_kwargs": {"timeout": timeout} | web.client_kwargs})


def _serves_ranges(filesystem: AbstractFileSystem, url: str) -> bool:
    try:
        with filesystem.open(url, "rb", cache_type="none") as file:
            file.seek(1)
            file.read(1)
    except ValueError:
        return False
    return True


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
    if not cast(io.BufferedReader, stored).peek(1):  # Even no text takes some bytes to compress.
        raise EOFError(f"the file has no bytes, so it is not {codec}; was its download cut short?")
    return io.BufferedReader(_XzStreams(stored) if codec == "xz" else pa.CompressedInputStream(stored, codec))


class _XzStreams(io.RawIOBase):
    """Every stream of an xz file. Arrow has no xz, and `lzma.open` takes padding or damage for the end."""

    def __init__(self, stored: BinaryIO) -> None:
        self._stored = stored
        self._stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        text = b""
        while not text:
            data = b""
            if self._stream.eof:
                if not (data := self._after_padding(self._stream.unused_data)):
                    return 0
                self._stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)
            elif self._stream.needs_input and not (data := self._stored.read(XZ_READ_BYTES)):
                raise EOFError("the file ends within a compressed stream")
            text = self._stream.decompress(data, len(buffer))
        buffer[: len(text)] = text
        return len(text)

    def _after_padding(self, data: bytes) -> bytes:
        while not (rest := data.lstrip(b"\0")):
            if not (data := self._stored.read(XZ_READ_BYTES)):
                break
        return rest


def transcoded(stream: BinaryIO, encoding: str) -> BinaryIO:
    return io.BufferedReader(pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8"))
