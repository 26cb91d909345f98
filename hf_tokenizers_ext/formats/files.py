"""Reading vocabulary files, with errors that name the file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..runtime.folder.files import refuse_interrupted

if TYPE_CHECKING:
    from pydantic import BaseModel

Schema = TypeVar("Schema", bound="BaseModel")

MAX_FILE_BYTES = 256 << 20  # The largest published vocabularies take about 35 MB.


class FileFault(ValueError):
    """An error whose message starts with the file, or the line of a file, that is at fault."""


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Put `path` in front of any ValueError that names no file yet."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, FileFault) or str(path) in str(error):
            raise
        raise FileFault(f"{path}: {error}") from error


def within_limit(path: Path) -> Path:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise FileFault(f"{path}: {size >> 20} MiB is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return path


def read_text(path: Path) -> str:
    try:
        return within_limit(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FileFault(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None


def read_json_object(path: Path) -> dict[str, Any]:
    refuse_interrupted(text := read_text(path))
    try:
        content = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise FileFault(f"{path}: not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise FileFault(f"{path}: expected a JSON object, found {type(content).__name__}")
    return content


def validated(schema: type[Schema], content: dict[str, Any], path: Path) -> Schema:
    from pydantic import ValidationError  # Reading a tokenizer.json has to work without it.

    try:
        return schema.model_validate(content, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        raise FileFault(
            f"{path}: {fault['loc'][0]} cannot be {fault['input']!r:.80}: {fault['msg']}"
        ) from None


def json_bytes(content: object) -> bytes:
    return (json.dumps(content, ensure_ascii=False, indent=2) + "\n").encode()
