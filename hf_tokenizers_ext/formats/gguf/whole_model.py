"""A whole model as GGUF: what its folder says of the vocabulary, and the run of llama.cpp's converter."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from pydantic import BaseModel, PositiveInt

from ...destination import replacing
from ..files import read_json_object, validated
from . import driver
from .rule import Entries

_CONVERTER = "convert_hf_to_gguf.py"
_OUTTYPES = ("auto", "f32", "f16", "bf16", "q8_0", "tq1_0", "tq2_0")


class _Config(BaseModel):
    vocab_size: PositiveInt | None = None
    eos_token_id: int | list[int] | None = None


def read_model_config(folder: Path) -> tuple[int | None, list[int]]:
    """The model's `vocab_size`, and the ids at which its output ends."""
    if not (path := folder / "config.json").is_file():
        raise FileNotFoundError(
            f"{folder} is not a model's folder: it has no config.json; "
            "for a tokenizer alone, use hftok export --format gguf"
        )
    config, generation = _read_config(path), folder / "generation_config.json"
    stops = (_read_config(generation) if generation.is_file() else config).eos_token_id
    return config.vocab_size, [stops] if isinstance(stops, int) else stops or []


def _read_config(path: Path) -> _Config:
    content = read_json_object(path)
    if isinstance(language_model := content.get("text_config"), dict):  # The model also takes images.
        content |= language_model
    return validated(_Config, content, path)


def require_converter(llama_cpp: Path, outtype: str) -> None:
    if not (llama_cpp / _CONVERTER).is_file():
        raise FileNotFoundError(f"{llama_cpp} has no {_CONVERTER}; name a folder with llama.cpp's source")
    if outtype not in _OUTTYPES:
        raise ValueError(f"unknown outtype {outtype!r}; choose from {', '.join(_OUTTYPES)}")
    if not find_spec("torch"):
        raise ValueError("llama.cpp's converter needs torch: pip install torch")


def run_converter(llama_cpp: Path, model: Path, entries: Entries, outtype: str, out: Path) -> None:
    """Run the converter in a process of its own, because it brings its own version of the package `gguf`."""
    with replacing(out) as staged:
        written = staged.with_name("model.gguf")  # The converter takes a name with braces for a template.
        arguments = [llama_cpp, model.resolve(), "--outfile", written, "--outtype", outtype]
        finished = subprocess.run(
            [sys.executable, "-P", "-X", "utf8", driver.__file__, *map(str, arguments)],
            input=json.dumps(entries),
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        if finished.returncode:
            reason = finished.stdout.strip() or f"exit status {finished.returncode}"
            raise ValueError(f"nothing was written: llama.cpp's converter failed: {reason}")
        written.replace(staged)
