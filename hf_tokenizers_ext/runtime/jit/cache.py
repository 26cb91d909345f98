"""Machine code on disk: each kernel is compiled once per machine, and filed under its fingerprint.

numba's own cache lies beside a function's source, depends on its line number, and checks only that one file.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from .staging import locked, replacing

_CHECKSUM_BYTES = sha256().digest_size
_NO_CACHE = (OSError, RuntimeError)  # Nothing is writable, the disk is full, or there is no home folder.


def cache_folder() -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root, "hf_tokenizers_ext")


def cache_is_empty() -> bool:
    with suppress(*_NO_CACHE):
        return not any(cache_folder().glob("*.kernel"))
    return True


def read_code(name: str) -> bytes | None:
    """The stored code, or None if it is missing or damaged. Damaged machine code would abort the process."""
    with suppress(*_NO_CACHE):
        content = (cache_folder() / f"{name}.kernel").read_bytes()
        if sha256(content[_CHECKSUM_BYTES:]).digest() == content[:_CHECKSUM_BYTES]:
            return content[_CHECKSUM_BYTES:]
    return None


def write_code(name: str, code: bytes) -> None:
    with suppress(*_NO_CACHE), replacing(cache_folder() / f"{name}.kernel") as staged:
        staged.write_bytes(sha256(code).digest() + code)


@contextmanager
def cache_lock(purpose: str) -> Iterator[None]:
    """Keep other processes waiting, where the system can. Without the lock they only repeat the work."""
    with ExitStack() as held:
        with suppress(*_NO_CACHE):
            held.enter_context(locked(cache_folder() / "locks", purpose))
        yield
