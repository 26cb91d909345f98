"""Making a vocabulary smaller."""

import pytest

from hf_tokenizers_ext import load
from hf_tokenizers_ext.training import cut_bpe, prune
from tests.training.samples import (
    ENGLISH,
    JAPANESE,
    OTHER_ENGLISH,
    merges_of,
    old_ids,
    token_count,
    trained,
)


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_pruning_keeps_the_useful_tokens_and_loses_no_text(algorithm, tmp_path):
    both = trained(ENGLISH + JAPANESE * 3, algorithm=algorithm, vocab_size=700)
    both.add_special_tokens({"eos_token": "<|end|>"})
    texts = JAPANESE[:9]
    prune(both, texts, 450).save_pretrained(tmp_path)
    pruned = load(tmp_path)
    assert sorted(pruned.get_vocab().values()) == list(range(450))
    assert [pruned.tokenize(text) for text in texts] == [both.tokenize(text) for text in texts]
    assert pruned.batch_decode(pruned(OTHER_ENGLISH)["input_ids"]) == OTHER_ENGLISH
    assert pruned.eos_token_id == len(pruned) - 1
    assert both.convert_ids_to_tokens([old for (old,) in old_ids(pruned)]) == pruned.convert_ids_to_tokens(
        range(len(pruned))
    )
    assert len(prune(both, texts, 261).encode(texts[0])) == len(texts[0].encode())


def test_pruned_bpe_has_no_token_out_of_reach_and_beats_cutting():
    both = trained(ENGLISH + JAPANESE * 3, vocab_size=700)
    pruned = prune(both, ENGLISH, 450)
    assert len(merges_of(pruned)) == 450 - 260
    assert token_count(pruned, OTHER_ENGLISH) < 0.95 * token_count(cut_bpe(both, 450), OTHER_ENGLISH)


def test_what_cannot_be_pruned_or_cut_is_refused(chat_bpe):
    for call, message in [
        (lambda: prune(trained(algorithm="wordpiece"), ENGLISH, 300), "only a BPE or unigram"),
        (lambda: prune(chat_bpe, ENGLISH, 260), "at least 261"),
        (lambda: prune(chat_bpe, ENGLISH, 601), "below the present 601"),
        (lambda: cut_bpe(chat_bpe, 300), "would lose"),
        (lambda: cut_bpe(trained(algorithm="wordpiece"), 300), "only a BPE"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
