"""The stages of tokenizer.json that make up a byte-level BPE model."""

from typing import Any

from .bpe_model import BpeModel
from .byte_alphabet import ALPHABET
from .pattern_dialects import from_oniguruma, to_oniguruma
from .split_patterns import pattern_name, pattern_source
from .token_decoding import Joiner

_WHOLE_TEXT = r"[\s\S]+"


def read_bpe(table: dict[str, Any], stages: dict[str, list[dict[str, Any]]]) -> tuple[BpeModel, Joiner]:
    splitting = _read_splitting(stages["pre_tokenizer"])
    normalizers = [step["type"] for step in stages["normalizer"]]
    if normalizers not in ([], ["NFC"], ["NFKC"]):
        raise ValueError(
            f"the normalizer {' + '.join(normalizers)} is not supported with BPE, only NFC or NFKC"
        )
    decoders = [step["type"] for step in stages["decoder"]]
    if decoders not in ([], ["ByteLevel"]):
        raise ValueError(f"the decoder {' + '.join(decoders)} is not supported with BPE, only ByteLevel")

    unsupported = ["continuing_subword_prefix", "end_of_word_suffix"]
    if not all(byte in table["vocab"] for byte in ALPHABET):  # otherwise these two never come into play
        unsupported += ["unk_token", "byte_fallback"]
    for option in unsupported:
        if table.get(option):
            raise ValueError(f"the BPE option {option}={table[option]!r} is not supported")

    if not isinstance(table["merges"], list):
        raise ValueError("the merges are not a list")
    # Tuples of strings, unlike lists, cost the garbage collector nothing for as long as the model lives.
    merges = [tuple(merge.split(" ") if isinstance(merge, str) else merge) for merge in table["merges"]]
    model = BpeModel(
        table["vocab"],
        merges,
        normalizer=normalizers[0].lower() if normalizers else None,
        ignore_merges=bool(table.get("ignore_merges")),
        dropout=table.get("dropout") or 0.0,
        **splitting,
    )
    return model, Joiner()


def _read_splitting(steps: list[dict[str, Any]]) -> dict[str, Any]:
    kinds = [step["type"] for step in steps]
    options: dict[str, Any] = {}
    if kinds[:1] == ["Digits"]:
        options["split_digits"] = "individual" if steps[0]["individual_digits"] else "contiguous"
    rest = kinds[len(options) :]
    if rest not in (["ByteLevel"], ["Split", "ByteLevel"]):
        raise ValueError(f"the pre-tokenizer {' + '.join(kinds) or 'null'} is not supported with BPE")

    byte_level = steps[-1]
    if byte_level.get("use_regex", True):
        if "Split" in rest:
            raise ValueError("the pre-tokenizer Split + ByteLevel(use_regex=true) is not supported")
        return {**options, "pattern": "gpt2", "add_prefix_space": byte_level["add_prefix_space"]}
    if byte_level["add_prefix_space"]:
        raise ValueError(
            "the pre-tokenizer ByteLevel(use_regex=false, add_prefix_space=true) is not supported"
        )
    return {**options, "pattern": _read_split(steps[-2]) if "Split" in rest else _WHOLE_TEXT}


def _read_split(split: dict[str, Any]) -> str:
    if "Regex" not in split["pattern"]:
        raise ValueError("the pre-tokenizer Split on a String is not supported, only on a Regex")
    source = split["pattern"]["Regex"]
    name = pattern_name(source)
    # A named pattern matches every character, so keeping only its matches drops nothing.
    keeps_matches = name is not None and split["behavior"] == "Removed" and split["invert"]
    if split["behavior"] != "Isolated" and not keeps_matches:
        raise ValueError(f"the pre-tokenizer Split(behavior={split['behavior']}) is not supported")
    return name or from_oniguruma(source)


def write_bpe(model: BpeModel) -> dict[str, Any]:
    is_gpt2 = pattern_name(model.pattern) == "gpt2"
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": model.add_prefix_space,
        "trim_offsets": True,
        "use_regex": is_gpt2,
    }
    steps: list[dict[str, Any]] = []
    if model.split_digits:
        steps.append({"type": "Digits", "individual_digits": model.split_digits == "individual"})
    if not is_gpt2:
        pattern = {"Regex": to_oniguruma(pattern_source(model.pattern))}
        steps.append({"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False})
    return {
        "normalizer": model.normalizer and {"type": model.normalizer.upper()},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*steps, byte_level]} if steps else byte_level,
        "decoder": dict(byte_level),
        "model": {
            "type": "BPE",
            "dropout": model.dropout or None,
            "unk_token": None,
            "continuing_subword_prefix": None,
            "end_of_word_suffix": None,
            "fuse_unk": False,
            "byte_fallback": False,
            "ignore_merges": model.ignore_merges,
            "vocab": None,  # filled in by the caller, and here to keep its usual place
            "merges": [list(merge) for merge in model.merges],
        },
    }
