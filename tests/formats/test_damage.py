"""However a vocabulary is damaged, loading it gives a clear error or a tokenizer that works."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext import load
from tests.formats.samples import TEXTS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

JSON_FILES = [
    "bpe/tokenizer.json",
    "bpe/tokenizer_config.json",
    "wordpiece/tokenizer.json",
    "merges/vocab.json",
    "merges/tokenizer_config.json",
    "saved/tokenizer_config.json",
    "ranks/tiny.tiktoken.json",
    "plamo/tokenizer.jsonl",
    "plamo/tokenizer_config.json",
]
OTHER_FILES = ["merges/merges.txt", "lines/vocab.txt", "ranks/tiny.tiktoken", "sentencepiece/tokenizer.model"]
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    7,
    2**31,
    10**30,
    0.5,
    1e300,
    float("nan"),
    "",
    "a",
    "\ud800",
    [],
    ["a"],
    [[]],
    {},
    {"a": 1},
]
ODD_BYTES = [b"", b"\0", b"\xff", b"\n", b" ", b"-", b'"', b"9" * 12, b"\xe6\xbc", b"[" * 5000]


def damage_bytes(content, random):
    start = random.randrange(len(content))
    lines = content.splitlines(keepends=True)
    line, other = random.randrange(len(lines)), random.randrange(len(lines))
    return random.choice(
        [
            content[:start],
            content[start:],
            content[:start] + bytes([content[start] ^ 1 << random.randrange(8)]) + content[start + 1 :],
            content[:start] + random.choice(ODD_BYTES) + content[start + random.randrange(4) :],
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join([*lines[:line], lines[other], *lines[line:]]),
        ]
    )


def damage_value(value, random):
    """Replace, remove or rename one part, at any depth."""
    if not isinstance(value, dict | list) or not value or random.random() < 0.1:
        return random.choice(ODD_VALUES)
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.8:
        value[key] = damage_value(value[key], random)
    else:
        removed = value.pop(key)
        if isinstance(value, dict) and random.random() < 0.5:
            value[random.choice(["", " ", "\ud800", "漢"])] = removed
    return value


def damage_json(content, random):
    return json.dumps(damage_value(json.loads(content), random)).encode()


def damage_json_line(content, random):
    lines = content.splitlines()
    line = random.choice([random.randrange(len(lines)), 0, -1])
    lines[line] = damage_json(lines[line], random)
    return b"\n".join(lines)


def works_or_is_refused(pristine, name, damage, random):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree((pristine / name).parent, Path(scratch, "damaged"))
        (folder / Path(name).name).write_bytes(damage((pristine / name).read_bytes(), random))
        try:
            tokenizer = load(folder, allow_different_ids=True)
        except ValueError as error:
            assert str(folder) in str(error)
            return
    known = set(tokenizer.get_vocab().values())
    for ids in tokenizer(TEXTS).input_ids:
        assert known.issuperset(ids)
        assert isinstance(tokenizer.decode(ids), str)


@pytest.mark.parametrize("name", JSON_FILES + OTHER_FILES)
@settings(max_examples=50)
@given(random=st.randoms(use_true_random=True))
def test_damaged_bytes(pristine, name, random):
    works_or_is_refused(pristine, name, damage_bytes, random)


@pytest.mark.parametrize("name", JSON_FILES)
@settings(max_examples=100)
@given(random=st.randoms(use_true_random=True))
def test_damaged_structure(pristine, name, random):
    works_or_is_refused(pristine, name, damage_json_line if name.endswith(".jsonl") else damage_json, random)
