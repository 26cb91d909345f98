"""DeepSeek V3 and Falcon, which split in several steps."""

import lzma

import pytest
from tokenizers import Tokenizer

from hf_tokenizers_ext import load
from tests.formats.samples import TEXTS, ids_of


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    for name in "deepseek-v3", "falcon":
        (folder / f"{name}.json").write_bytes(
            lzma.decompress((data / f"families/{name}.json.xz").read_bytes())
        )
    return folder


@pytest.mark.parametrize("name", ["deepseek-v3", "falcon"])
def test_ids_offsets_and_words_are_the_stock_backends(data, files, name):
    ours, stock = load(files / f"{name}.json"), Tokenizer.from_file(str(files / f"{name}.json"))
    texts = list(TEXTS)
    for file in [*data.glob("ntrex/*.txt"), *data.glob("corpora/*.txt")]:
        with file.open(encoding="utf-8") as lines:
            texts += lines.read(6000).splitlines(keepends=True)
    expected, found = stock.encode_batch(texts), ours(texts, return_offsets_mapping=True).encodings
    assert ours(texts)["input_ids"] == [row.ids for row in expected]
    assert [(row.offsets, row.word_ids) for row in found] == [(row.offsets, row.word_ids) for row in expected]


def test_falcon_gives_the_ids_that_llama_cpp_expects(data, files):
    stem = "llamacpp/ggml-vocab-falcon.gguf"
    texts = (data / f"{stem}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    expected = [list(map(int, line.split())) for line in (data / f"{stem}.out").read_text().splitlines()]
    assert len(texts) == 46
    assert ids_of(load(files / "falcon.json"), texts) == expected
