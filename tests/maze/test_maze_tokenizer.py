"""MazeTokenizer as transformers sees it."""

import copy
import json
import os
import pickle
import subprocess
import sys

import pytest

from hf_tokenizers_ext.maze import MazeScheme, MazeTokenizer, RowColumn, Steps

SCHEME = MazeScheme(RowColumn(), path=Steps(parts=("relative", "coordinate")))
MAZE = {"connection_list": [[[1, 1], [0, 0]], [[1, 0], [0, 0]]], "solution": [[1, 0], [0, 0], [0, 1]]}

LOAD_AND_SAVE_WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules["hf_tokenizers_ext"] = None
from transformers import AutoTokenizer

folder, again, maze = sys.argv[1:]
AutoTokenizer.from_pretrained(folder, trust_remote_code=True).save_pretrained(again)
tokenizer = AutoTokenizer.from_pretrained(again, trust_remote_code=True)
text = " ".join(tokenizer.maze_to_tokens(json.loads(maze), seed=3)) + " <a> <b>"
ids = tokenizer(text).input_ids
decoded = tokenizer.decode(ids, skip_special_tokens=True)
print(json.dumps([tokenizer.name, ids, decoded, tokenizer.model_max_length]))
"""


def test_a_saved_folder_needs_only_transformers(tmp_path):
    tokenizer = MazeTokenizer(SCHEME, model_max_length=512)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<a>", "<b>"]})
    tokenizer.save_pretrained(tmp_path / "first")
    arguments = [tmp_path / "first", tmp_path / "again", json.dumps(MAZE)]
    printed = subprocess.check_output(
        [sys.executable, "-c", LOAD_AND_SAVE_WITHOUT_THE_PACKAGE, *arguments],
        cwd=tmp_path,
        env=os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")},
    )
    tokens = tokenizer.maze_to_tokens(MAZE, seed=3)
    ids = [*tokenizer.convert_tokens_to_ids(tokens), 4096, 4097]
    assert json.loads(printed) == [SCHEME.name, ids, " ".join(tokens), 512]
    assert MazeTokenizer.from_pretrained(tmp_path / "again").get_vocab() == tokenizer.get_vocab()


def test_a_newer_folder_is_refused(tmp_path):
    MazeTokenizer().save_pretrained(tmp_path)
    config = tmp_path / "tokenizer_config.json"
    config.write_text(config.read_text().replace('"format_version": 2', '"format_version": 3'))
    with pytest.raises(ValueError, match="format version 3"):
        MazeTokenizer.from_pretrained(tmp_path)


def test_a_folder_without_its_scheme_is_not_taken_for_the_default(tmp_path):
    MazeTokenizer(SCHEME).save_pretrained(tmp_path)
    (tmp_path / "maze_scheme.txt").unlink()
    with pytest.raises((ValueError, OSError), match=r"maze_scheme\.txt|Can't load tokenizer"):
        MazeTokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda tokenizer: pickle.loads(pickle.dumps(tokenizer))])
def test_a_copy_keeps_the_scheme(clone):
    tokenizer = MazeTokenizer(SCHEME)
    assert clone(tokenizer).maze_to_tokens(MAZE, seed=1) == tokenizer.maze_to_tokens(MAZE, seed=1)


def test_batches_are_padded_and_unknown_words_marked():
    batch = MazeTokenizer()(["<PATH_START> (0,0)\n(0,1)", "door"], padding=True)
    assert dict(batch) == {
        "input_ids": [[6, 1596, 1597], [19, 10, 10]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
    }


def test_decoding_keeps_every_space_and_skips_ids_past_the_vocabulary():
    tokenizer = MazeTokenizer()
    assert tokenizer.decode([11, 320, 12, 5000, 321, 13]) == "( 0 , 1 )"
    with pytest.raises(ValueError, match="-100"):
        tokenizer.decode([11, -100])
