"""The lines that point a trainer at finished shards."""

import json
import shlex
from collections.abc import Callable

from .token_shards import TokenShards


def trainer_settings(train: TokenShards, validation: TokenShards | None) -> list[str]:
    """Flags for a shell array, or YAML, under a comment that says which. `npy` and Parquet have none."""
    settings = _SETTINGS.get(train.manifest.options.format)
    return settings(train, validation) if settings else []


def _megatron(train: TokenShards, validation: TokenShards | None) -> list[str]:
    def blend(shards: TokenShards) -> list[str]:
        """Each shard with its tokens as its weight. Without weights, Megatron would stop after one epoch."""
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
    named = train.manifest.options.trainer_tokenizer
    assert named is not None
    tokenizer = f"{train.folder}/{named.name.removeprefix('./')}" if named.is_among_the_shards else named.name
    return [
        "# Arguments for Megatron-LM:",
        f"--tokenizer-type HuggingFaceTokenizer --tokenizer-model {shlex.quote(tokenizer)}",
        *["--trust-remote-code"] * named.needs_code,
        *data,
    ]


def _nanotron(train: TokenShards, validation: TokenShards | None) -> list[str]:
    named = train.manifest.options.trainer_tokenizer
    assert named is not None
    notes = []
    if named.is_among_the_shards:
        copy = shlex.quote(f"{train.folder}/{named.name.removeprefix('./')}")
        notes += [
            "# nanotron looks for the tokenizer in the folder where it starts. Run this there:",
            f"#   ln -s {copy}",
        ]
    if named.needs_code:
        notes += ["# This tokenizer loads only with trust_remote_code=True, which nanotron does not give."]
    return [
        *notes,
        "# To merge into nanotron's configuration:",
        "tokenizer:",
        f"  tokenizer_name_or_path: {json.dumps(named.name)}",
        "data_stages:",
        "  - name: pretraining",
        "    start_training_step: 1",
        "    data:",
        "      seed: 42",
        "      dataset:",
        f"        dataset_folder: {json.dumps(train.folder, ensure_ascii=False)}",
    ]


def _llmc(train: TokenShards, validation: TokenShards | None) -> list[str]:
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


_SETTINGS: dict[str, Callable[[TokenShards, TokenShards | None], list[str]]] = {
    "megatron": _megatron,
    "datatrove": _nanotron,
    "llmc": _llmc,
}
