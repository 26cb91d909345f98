"""Save the hash of every maze tokenizer, and so check that no two share one."""

from pathlib import Path

import typer

from hf_tokenizers_ext.maze import all_tokenizers
from hf_tokenizers_ext.spaces import save_hashes


def main(out: Path) -> None:
    """Write the sorted hashes to OUT, an .npz file."""
    try:
        hashes = save_hashes(all_tokenizers(), out)
    except (ValueError, OSError) as mistake:
        raise SystemExit(f"error: {mistake}") from None
    print(f"{len(hashes):,} hashes, no collision: {out}")


if __name__ == "__main__":
    typer.run(main)
