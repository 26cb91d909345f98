"""Published tokenizers of the sentencepiece kind, and CLIP's, against the stock backend."""

import lzma

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from hf_tokenizers_ext import PipelineTokenizer, load
from hf_tokenizers_ext.analysis.summary import AWKWARD_TEXTS

pytestmark = pytest.mark.slow

ON_THE_HUB = {"t5": "google-t5/t5-small", "xlm-r": "FacebookAI/xlm-roberta-base"}
AWKWARD = [
    *AWKWARD_TEXTS.values(),
    "",
    " ",
    "a▁b ▁ c",
    "  <s>x</s> y<unk>",
    "." * 37,
    "1" * 23,
    "𠮷\ue000\ue001",
    "x" * 300,
]


@pytest.fixture(scope="module", params=["clip", "gemma-4", "mistral-v0.3", *ON_THE_HUB])
def family(request, data, tmp_path_factory):
    file = tmp_path_factory.mktemp("family") / f"{request.param}.json"
    if request.param in ON_THE_HUB:
        file = hf_hub_download(ON_THE_HUB[request.param], "tokenizer.json")
        return load(ON_THE_HUB[request.param]), Tokenizer.from_file(file)
    file.write_bytes(lzma.decompress((data / f"families/{file.name}.xz").read_bytes()))
    return load(file), Tokenizer.from_file(str(file))


@pytest.fixture(scope="module")
def lines(data):
    files = [*(data / "corpora").glob("*.txt"), *(data / "ntrex").glob("*.txt")]
    every = (file.read_text(encoding="utf-8").split("\n") for file in sorted(files))
    return AWKWARD + [line for some in every for line in some[:: len(some) // 150]]


def test_ids_offsets_words_and_text_equal_the_stock_backends(family, lines):
    ours, stock = family
    expected, aligned = stock.encode_batch(lines), ours(lines, return_offsets_mapping=True, verbose=False)
    rows = [row.ids for row in expected]
    assert type(ours) is PipelineTokenizer
    assert ours(lines).input_ids == aligned.input_ids == rows
    assert aligned.offset_mapping == [row.offsets for row in expected]
    assert [row.word_ids for row in aligned.encodings] == [row.word_ids for row in expected]
    texts = stock.decode_batch(rows, skip_special_tokens=False)
    assert ours.batch_decode(rows, clean_up_tokenization_spaces=False) == texts
    stream = ours.incremental_decoder()
    assert ["".join([*map(stream.step, row), stream.flush()]) for row in rows[::9]] == texts[::9]


@pytest.mark.parametrize("unit", ["a", " ", "ab漢字 1", "\ue000"])
def test_a_long_stretch_equals_the_stock_backends(family, unit):
    ours, stock = family
    text = unit * (600_000 // len(unit.encode()))
    assert ours.encode_flat([text])[0].tolist() == stock.encode(text, add_special_tokens=False).ids


def test_it_saves_and_loads_with_and_without_its_code(family, tmp_path):
    ours, stock = family
    ours.save_pretrained(tmp_path)
    for trusted in True, False:
        again = AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=trusted)
        assert (type(again).__name__ == "PipelineTokenizer") == trusted
        assert again(AWKWARD).input_ids == [row.ids for row in stock.encode_batch(AWKWARD)]


@pytest.mark.parametrize("family", ["gemma-4"], indirect=True)
def test_gemma_gives_the_ids_that_llama_cpp_expects(family, data):
    texts = (
        (data / "llamacpp/ggml-vocab-gemma-4.gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    )
    rows = (data / "llamacpp/ggml-vocab-gemma-4.gguf.out").read_text().splitlines()
    assert family[0](texts[: len(rows)], add_special_tokens=False).input_ids == [
        [*map(int, row.split())] for row in rows
    ]
