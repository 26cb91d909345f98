"""The lines that point a trainer at finished shards."""

import json
import shlex
from collections.abc import Callable

from .token_shards import TokenShards


def trainer_settings(train: TokenShards, validation: TokenShards | None, tokenizer: str) -> list[str]:
    """Flags for a shell array, or YAML, under a comment that says which. `npy` and Parquet have none."""
    settings = _SETTINGS.get(train.manifest.options.format)
    return settings(train, validation, tokenizer) if settings else []


def _megatron(train: TokenShards, validation: TokenShards | None, tokenizer: str) -> list[str]:
    def blend(shards: TokenShards) -> list[str]:
        """Weighted by tokens: without weights, Megatron would not go on to a second epoch."""
        return [
            f"  {shard.counts.tokens} {shlex.quote(f'{shards.folder}/{shard.stem}')}"
            for shard in shards.manifest.shards
            if shard.counts.tokens
        ]

    data = (
        ["--train-data-path", *blend(train), "--valid-data-path", *blend(validation)]
        if validation
        else ["--split 100,0,0", "--data-path", *blend(train)]
    )
    return [
        "# Arguments for Megatron-LM:",
        f"--tokenizer-type HuggingFaceTokenizer --tokenizer-model {shlex.quote(tokenizer)}",
        *data,
    ]


def _nanotron(train: TokenShards, validation: TokenShards | None, tokenizer: str) -> list[str]:
    return [
        "# To merge into nanotron's configuration:",
        "tokenizer:",
        f"  tokenizer_name_or_path: {json.dumps(tokenizer, ensure_ascii=False)}",
        "data_stages:",
        "  - name: pretraining",
        "    start_training_step: 1",
        "    data:",
        "      seed: 42",
        "      dataset:",
        f"        dataset_folder: {json.dumps(train.folder, ensure_ascii=False)}",
    ]


def _llmc(train: TokenShards, validation: TokenShards | None, tokenizer: str) -> list[str]:
    folders = [train, validation] if validation else [train]
    fewest = min(shard.counts.tokens for each in folders for shard in each.manifest.shards if shard.files)
    if train.manifest.options.dtype == "uint16":
        program, flags = "train_gpt2cu", ["-i", "-j"]
    else:
        program, flags = "train_llama3.py", ["--input_bin", "--input_val_bin"]
    return [
        f"# Arguments for llm.c's {program}. The smallest shard allows a batch of {fewest - 1:,} tokens:",
        *(
            f"{flag} {shlex.quote(f'{each.folder}/*.bin')}"
            for flag, each in zip(flags, folders, strict=False)
        ),
    ]


_SETTINGS: dict[str, Callable[[TokenShards, TokenShards | None, str], list[str]]] = {
    "megatron": _megatron,
    "datatrove": _nanotron,
    "llmc": _llmc,
}
