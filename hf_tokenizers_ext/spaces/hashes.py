"""Save the hash of every configuration of a space."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from ..destination import replacing
from .names import config_hash, config_name
from .space import Space

FORMAT_VERSION = 1
MAX_HASHES = 100_000_000  # That many hashes take 800 MB.


def save_hashes(space: Space[Any], path: str | os.PathLike[str], *, show_progress: bool = True) -> np.ndarray:
    """Save the `config_hash` of every configuration, and return the hashes as a sorted `uint64` array.

    `path` is an `.npz` file, which gets `hashes` and the format's `version`. A space may have up to
    100,000,000 configurations. If two share a hash, a `ValueError` names them and nothing is written.
    """
    if space.size > MAX_HASHES:
        raise ValueError(f"cannot save {space.size:,} hashes: the limit is {MAX_HASHES:,}")
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"{path}: the name of a file of hashes must end in .npz")
    configs = track(space, "Hashing", console=Console(stderr=True), disable=not show_progress)
    with replacing(Path(path)) as staged, staged.open("wb") as file:
        hashes = np.fromiter(map(config_hash, configs), np.uint64)
        hashes.sort()
        if len(repeated := hashes[1:][hashes[1:] == hashes[:-1]]):
            shared = int(repeated[0])
            names = [config_name(config) for config in space if config_hash(config) == shared]
            raise ValueError(f"{' and '.join(names)} share the hash {shared:#018x}")
        np.savez(file, hashes=hashes, version=FORMAT_VERSION)
    return hashes
