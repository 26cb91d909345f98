"""Classes that change their own backend during a call must not make the kernels build their tables again."""

from unittest import mock

import pytest
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers

from hf_tokenizers_ext import speed_up
from hf_tokenizers_ext.runtime.api import live
from hf_tokenizers_ext.runtime.engine.pipeline import Plan
from hf_tokenizers_ext.runtime.models.character_bpe import CharacterBpe
from tests.speeding.parity import backend_unused
from tests.versions import ON_TRANSFORMERS_4

TOKENS = ["<s>", "<pad>", "</s>", "<unk>", *"▁abc:()", "▁a", "ab", "▁ab"]
VOCAB, MERGES = {token: id_ for id_, token in enumerate(TOKENS)}, [("▁", "a"), ("▁a", "b"), ("a", "b")]


def small(name, **settings):
    if not ON_TRANSFORMERS_4:
        return getattr(transformers, f"{name}Tokenizer")(vocab=VOCAB, merges=MERGES, **settings)
    backend = Tokenizer(models.BPE(VOCAB, MERGES, unk_token="<unk>"))
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.decoder = decoders.Metaspace()
    return getattr(transformers, f"{name}TokenizerFast")(tokenizer_object=backend, **settings)


def infilling(tokenizer):
    texts = "ab a(<FILL_ME>): ab c", "ab c", "a <FILL_ME> b"
    return [
        *(dict(tokenizer(text, return_offsets_mapping=True)) for text in texts),
        dict(tokenizer(texts[0], suffix_first=True)),
    ]


def translating(tokenizer):
    found = []
    for tokenizer.tgt_lang in "fra_Latn", "deu_Latn":
        found.append(dict(tokenizer(["ab c", "a"], text_target=["c ab", "b"], padding=True)))
    return found


def counted(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.mark.kernels_only
@pytest.mark.parametrize(
    ("name", "settings", "use"),
    [("CodeLlama", {}, infilling), ("Nllb", {"src_lang": "eng_Latn"}, translating)],
)
def test_a_switch_builds_no_table_and_no_plan(name, settings, use):
    original = small(name, **settings)
    fast, expected = speed_up(original), [use(original) for _ in range(3)]
    assert expected[0][0] != expected[0][-1]
    with backend_unused(fast), counted(live, "read_backend") as reads:
        assert use(fast) == expected[0]
        with counted(CharacterBpe, "encoder") as tables, counted(Plan, "__init__") as plans:
            assert [use(fast), use(fast)] == expected[1:]
            assert (reads.call_count, tables.call_count, plans.call_count) == (0, 0, 0)
            speed_up(original)(["ab"])
            assert tables.call_count and plans.call_count
