"""Text that every Python has, and plain ways to train on it."""

import json
from pydoc_data.topics import topics

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from hf_tokenizers_ext import TrainingConfig, train
from tests.corpus.samples import files_of

LINES = [line for topic in sorted(topics) for line in topics[topic].splitlines(keepends=True)]
ENGLISH, OTHER_ENGLISH = LINES[:1500], LINES[4000:4400]
JAPANESE = [
    f"{who}は{when}、{where}で{what}。\n"
    for who in ("私", "先生", "その猫", "山田さん")
    for when in ("今朝", "昨日の夜", "毎週日曜日")
    for where in ("図書館", "駅の近く", "ガス会社", "海辺の町")
    for what in ("本を読んだ", "手紙を書きました", "ゆっくり休んでいる")
]
AWKWARD = ["漢\t🙂\r", "  two  spaces ", "a▁b ▅ \x1f\0", "left</s>right", "<0x41> <0x", "ﬁ e\u0301\r\n\n"]
ALGORITHMS = ["bpe", "unigram", "wordpiece"]


def trained(texts=ENGLISH, **settings):
    return train(TrainingConfig(**{"vocab_size": 600, "show_progress": False} | settings), texts)


def merges_of(tokenizer):
    return [tuple(merge) for merge in tokenizer.model.merges]


def stock_bpe(texts, vocab_size, **settings):
    """The vocabulary and merges of the `tokenizers` library on its own, from raw text to the end."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    specials = ["<unk>", "<s>", "</s>", "<pad>"]
    tokenizer.add_special_tokens(specials)
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=specials,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
        **{"min_frequency": 2} | settings,
    )
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def saved_files(tokenizer, folder):
    tokenizer.save_pretrained(folder)
    return files_of(folder)


def old_ids(tokenizer):
    return json.loads(tokenizer.attachments["id_map.json"])["old_ids"]


def token_count(tokenizer, texts):
    return len(tokenizer.encode_flat(texts)[0])
