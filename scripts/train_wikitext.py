"""Train the reference WikiText-103 BPE: `hftok train` with its recipe filled in, and the same flags.

With `--backend tokenizers`, that library's trainer learns the merges, which come out the same.
"""

import sys
from pathlib import Path

from hf_tokenizers_ext.cli import main

RECIPE = Path(__file__).resolve().parents[1] / "configs" / "wikitext-103-bpe-32k.yaml"

if __name__ == "__main__":
    # A later --out wins over this one.
    sys.argv[1:] = ["train", str(RECIPE), "--out", RECIPE.stem, *sys.argv[1:]]
    main()
