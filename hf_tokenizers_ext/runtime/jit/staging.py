"""Writing a file or a folder so that nobody ever sees half of it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STAGING_PREFIX = ".hftok-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write a file or a new folder, which takes the name `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=STAGING_PREFIX) as staging:
        yield (staged := Path(staging, path.name))
        staged.replace(path)
