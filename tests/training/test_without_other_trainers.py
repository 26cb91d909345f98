"""The project's recipes train on our kernels alone."""

from pathlib import Path

from tests.runtime.fresh_process import run_fresh
from tests.training.samples import ENGLISH

CONFIGS = Path(__file__).parents[2] / "configs"

TRAIN_ALL = """
import os, pathlib, tokenizers
from transformers import PreTrainedTokenizerFast  # It imports the trainers, and so must come before they go.
del tokenizers.trainers
sys.modules.update(dict.fromkeys(["tokenizers.trainers", "sentencepiece"]))

from hf_tokenizers_ext import train
from hf_tokenizers_ext.spaces.sweep import read_sweep

def local(config):
    data = [{"path": "data.txt", "language": source.language} for source in config.data]
    parity = {"parity": dict.fromkeys(config.parity, "data.txt")} if config.parity else {}
    return config.replace(data=data, held_out=[], show_progress=False, **parity)

trained = {}
for path in pathlib.Path(os.environ["CONFIGS"]).glob("*.yaml"):
    for config in {run.config.algorithm: run.config for run in read_sweep(path)}.values():
        tokenizer = train(local(config))
        retrained = tokenizer.train_new_from_iterator(["the object"] * 9, 500, show_progress=False)
        lengths = [len(each.tokenize("the")) for each in (tokenizer, retrained)]
        trained.setdefault(path.name, []).extend(lengths)
report(trained)
"""


def test_every_recipe_trains_and_retrains_without_sentencepiece_and_the_trainers_of_tokenizers(tmp_path):
    """Of a sweep, one run of each algorithm is trained."""
    (tmp_path / "data.txt").write_text("".join(ENGLISH[:200]) + "the\n" * 99, encoding="utf-8")
    trained = run_fresh(TRAIN_ALL, tmp_path, keep_package=True, CONFIGS=str(CONFIGS))
    assert {name: set(lengths) for name, lengths in trained.items()} == {
        path.name: {1} for path in CONFIGS.glob("*.yaml")
    }
