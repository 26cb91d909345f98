"""A model's options: those that are refused, and the seed."""

import random
from dataclasses import replace

import pytest

from hf_tokenizers_ext.runtime.engine.engine import Engine
from hf_tokenizers_ext.runtime.engine.pipeline import Pipeline
from hf_tokenizers_ext.runtime.models.bpe import Bpe
from hf_tokenizers_ext.runtime.models.by_type import read_model
from hf_tokenizers_ext.runtime.models.plamo import PlamoUnigram
from hf_tokenizers_ext.runtime.steps.pre_tokenizers import PRE_TOKENIZERS
from tests.kernels.vocabularies import BYTE_VOCAB, SAMPLE, sample_bpe, sample_unigram

BPE = {"type": "BPE", "vocab": BYTE_VOCAB, "merges": []}
UNIGRAM = {"type": "Unigram", "vocab": [["a", -1.0]], "unk_id": 0}
WORDPIECE = {
    "type": "WordPiece",
    "vocab": {"a": 0},
    "unk_token": "a",
    "continuing_subword_prefix": "##",
    "max_input_chars_per_word": 9,
}


@pytest.mark.parametrize(
    ("table", "option", "value"),
    [
        *(
            (BPE, switch, value)
            for switch in ("ignore_merges", "fuse_unk", "byte_fallback")
            for value in ("false", 0)
        ),
        (BPE, "dropout", True),
        (BPE, "dropout", ""),
        (BPE, "unk_token", 3),
        (BPE, "continuing_subword_prefix", False),
        (BPE, "end_of_word_suffix", []),
        (UNIGRAM, "byte_fallback", "false"),
        (UNIGRAM, "unk_id", False),
        (WORDPIECE, "max_input_chars_per_word", True),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else repr(value),
)
def test_an_option_of_the_wrong_type_is_refused_by_name(table, option, value):
    model = read_model(table, is_byte_level=True)
    with pytest.raises(ValueError, match=f"{option} must be"):
        read_model(table | {option: value}, is_byte_level=True)
    if option in vars(model):
        with pytest.raises(ValueError, match=f"{option} must be"):
            replace(model, **{option: value})


@pytest.mark.parametrize(
    "step",
    [
        {"type": "FixedLength", "length": True},
        {"type": "Metaspace", "replacement": "▁", "add_prefix_space": "false"},
    ],
)
def test_a_setting_of_the_wrong_type_is_refused_in_a_step_too(step):
    with pytest.raises(ValueError, match="cannot be"):
        PRE_TOKENIZERS.read(step)


@pytest.mark.parametrize("right", ["b", "猫xb", "xyb"], ids=["too short", "cut in a character", "another"])
def test_a_prefix_that_does_not_fit_the_merges_is_refused(right):
    vocab = {token: id_ for id_, token in enumerate(["a", right, "ab"])}
    table = {"type": "BPE", "vocab": vocab, "merges": [["a", right]], "continuing_subword_prefix": "##"}
    with pytest.raises(ValueError, match="does not fit the continuing_subword_prefix"):
        read_model(table, is_byte_level=False)


def random_pipeline(kind, **seed):
    if kind == "dropout":
        bpe = sample_bpe()
        return replace(bpe.pipeline, model=Bpe(bpe.vocab, bpe.merges, dropout=0.3, **seed))
    unigram = sample_unigram()
    return Pipeline((), (), PlamoUnigram(unigram.pieces, unigram.scores, unigram.kinds, alpha=0.2, **seed))


@pytest.mark.kernels_only
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("kind", ["dropout", "sampling"])
def test_workers_cut_anew_in_every_epoch_unless_there_is_a_seed(kind, torch):
    def epochs(**seed):
        engine = Engine(random_pipeline(kind, **seed), {})
        engine.encode_one(SAMPLE)  # After this call, no worker loads the kernels for itself.
        loader = torch.utils.data.DataLoader(
            [SAMPLE] * 2, None, num_workers=2, collate_fn=engine.encode_one, multiprocessing_context="fork"
        )
        return [tuple(ids) for _ in range(2) for ids in loader]

    assert len(set(epochs())) == 4
    seeded = epochs(seed=0)
    assert seeded[:2] == seeded[2:]


@pytest.mark.kernels_only
@pytest.mark.parametrize("kind", ["dropout", "sampling"])
def test_without_a_seed_of_its_own_a_model_follows_that_of_the_program(kind):
    def run(seed):
        random.seed(seed)
        return Engine(random_pipeline(kind), {}).encode_lists([SAMPLE] * 2)

    assert run(1) == run(1) != run(2)
