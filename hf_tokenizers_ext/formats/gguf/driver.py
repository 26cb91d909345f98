"""Runs llama.cpp's converter with our tokenizer entries in place of those that it would derive.

    python driver.py LLAMA_CPP ARGUMENTS... < entries.json

The converter knows a BPE vocabulary by a hash of some ids, so it rejects a new one. This script imports
nothing from the package. It says why it failed on standard output, and leaves standard error to progress.
"""

import json
import logging
import re
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

# If a model's name mentions Phi-3 or ModernBERT, llama.cpp changes its added tokens, and may abort.
_TELLING_NAME = re.compile(r"(phi(?=-?3)|modern(?=-bert))-?", re.IGNORECASE)


def add_entries(writer: object, entries: Mapping[str, Any]) -> None:
    for name, value in entries.items():
        getattr(writer, f"add_{name}")(value)


def _set_vocab(model: Any, entries: Mapping[str, Any]) -> None:
    """Write our entries, and what an architecture's own `set_vocab` adds. The tensors are known by now."""
    writer, count = model.gguf_writer, len(entries["token_list"])
    tensors = {name: tensor for shard in writer.tensors for name, tensor in shard.items()}
    if (embeddings := tensors.get("token_embd.weight")) and (rows := embeddings.shape[0]) != count:
        raise ValueError(
            f"the model has {rows:,} embeddings, but its config and tokenizer have {count:,} ids"
        )
    add_entries(writer, entries)
    if any(base.__name__ == "BertModel" for base in type(model).__mro__):
        writer.add_token_type_count(model.hparams.get("type_vocab_size", 1))
    if name := writer.kv_data[0].get("general.name"):
        name.value = _TELLING_NAME.sub(r"\1 ", name.value)


def _convert(llama_cpp: str, entries: Mapping[str, Any]) -> None:
    sys.path.insert(0, llama_cpp)
    converter = import_module("convert_hf_to_gguf")
    write = converter.ModelBase.write

    def write_with_our_entries(model: Any) -> None:
        if not model.model_tensors:  # The converter would write a file without weights.
            raise FileNotFoundError(f"{model.dir_model} has no model*.safetensors or pytorch_model*.bin")
        # The method is set on the instance, because many architectures have a `set_vocab` of their own.
        model.set_vocab = lambda: _set_vocab(model, entries)
        write(model)

    converter.ModelBase.write = write_with_our_entries
    converter.main()


def _main() -> None:
    reasons, notes = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
    reasons.setLevel(logging.ERROR)
    notes.addFilter(lambda record: record.levelno < logging.ERROR)
    # Only the first call of `basicConfig` counts, so the converter's own has no effect.
    logging.basicConfig(format="%(message)s", handlers=[reasons, notes])
    try:
        _convert(sys.argv.pop(1), json.load(sys.stdin))
    except Exception as error:  # The converter raises many kinds.
        print(f"{type(error).__name__}: {error}")
        sys.exit(1)


if __name__ == "__main__":
    _main()
