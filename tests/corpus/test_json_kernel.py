"""The kernel for JSON Lines gives what `json.loads` gives, or else gives up."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tokenizers_ext.corpus import read_batches
from hf_tokenizers_ext.corpus.reading.json_kernel import scan_json_lines

pytestmark = pytest.mark.kernels_only

PARTS = ['"', "\\", "/", "\n", "\r\t\b\f", "\0", "\x7f", "é", "語", "🙂", "u0041", "text", "x" * 29, " " * 61]
TEXTS = st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=20).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("text") | TEXTS, inner, max_size=3),
    max_leaves=6,
)
FIELDS = st.dictionaries(TEXTS, VALUES, max_size=2)
RECORDS = st.builds(lambda head, text, tail: head | tail | {"text": text}, FIELDS, TEXTS, FIELDS)
SOUND = [
    rb'{"a": [1, -0.5e+3, 0, 2E7, {"text": null}, [], {}], "text": "x\n\\\"\/\u00E9\ud83d\ude42", "b": true}',
    '{"te\\u0078t":"é語🙂","texts":false,"tex":{"a":[[]]}}\r'.encode(),
    b' \t{ "text" : "' + rb"0123456789\t" * 12 + b'" } ',
]
DAMAGE = [bytes([byte]) for byte in b'"\\{}[],:01-+.eEudDgG@`/ \t\r\n\0\x1f\x80\xc3\xed\xff']
DAMAGE += [b"", b'"text":"a",', rb"\ud83d", rb"\ude42", b"null", b"\xed\xa0\x80", b"\xc0\x80", b"9" * 5000]


def scanned(data, key="text"):
    found = scan_json_lines(data, key)
    return found and (found[0].to_pylist(), found[1])


def parsed(data):
    """What the kernel computes, or `None` if a line is bad."""
    lines = data.splitlines()
    try:
        texts = [json.loads(line.decode())["text"] for line in lines if line.strip(b" \t")]
        return [text.encode().decode() for text in texts], len(lines)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(RECORDS, max_size=3), st.booleans(), st.sampled_from(["\n", "\r\n", "\n \n"]), st.booleans())
def test_what_json_writes_is_read(records, is_ascii, line_end, is_closed):
    lines = line_end.join(json.dumps(record, ensure_ascii=is_ascii) for record in records)
    data = (lines + line_end * is_closed).encode()
    assert scanned(data) == parsed(data) is not None


def test_damaged_lines_are_read_rightly_or_not_at_all():
    chance, read = random.Random(0), 0
    for _ in range(30_000):
        data = bytearray(b"\n".join(chance.choices(SOUND, k=4)))
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(data))
            data[at : at + chance.randint(0, 2)] = chance.choice(DAMAGE)
        if found := scanned(bytes(data)):
            assert found == parsed(data), data
            read += 1
    assert 2000 < read < 27_000


@pytest.mark.parametrize("line", SOUND)
def test_a_line_is_read_whole_and_never_cut_short(line):
    assert scanned(line) == parsed(line) is not None
    assert not any(scanned(line[:end]) for end in range(3, line.rindex(b"}") + 1))


def test_escapes_are_read_at_every_place_in_a_window():
    texts = ["x" * place + tail * 3 for place in range(140) for tail in PARTS]
    assert scanned("\n".join(json.dumps({"é": text}) for text in texts).encode(), "é") == (texts, len(texts))


def test_a_batch_has_the_same_size_from_either_parser(tmp_path, monkeypatch):
    """A shuffle goes by these sizes, and must not depend on whether the kernel is compiled yet."""
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(SOUND * 50))
    [from_the_kernel] = read_batches(tmp_path / "a.jsonl")
    monkeypatch.setenv("HFTOK_ENGINE", "stand-in")
    assert scanned(SOUND[0]) is None
    [from_arrow] = read_batches(tmp_path / "a.jsonl")
    assert (from_the_kernel, from_the_kernel.nbytes) == (from_arrow, from_arrow.nbytes)


def test_the_shortest_rows_and_the_deepest_fit():
    assert scanned(b'{"":""}\n' * 5000, "") == ([""] * 5000, 5000)
    for depth, found in (59, (["a"], 1)), (60, None), (100_000, None):
        assert scanned(b'{"text": "a", "b": ' + b"[" * depth + b"]" * depth + b"}") == found
