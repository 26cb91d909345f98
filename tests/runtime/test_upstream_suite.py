"""transformers' own `TokenizerTesterMixin`, from its source distribution, on all three classes."""

import importlib
import sys
import tempfile
import types
import unittest
from pathlib import Path

from hf_tokenizers_ext.runtime.api.tokenizer import PipelineTokenizer
from tests.runtime.fresh_process import folder_from
from tests.runtime.tiny_tokenizers import LINES, tiny

EXCLUDED = {
    "test_tokenizer_store_full_signature": "it expects `model`, which is the table, among the saved settings",
    "test_chat_template_save_loading": "it is written for processors, which hold a `.tokenizer`",
    "test_integration": "it needs a published model's expected tokens; test_stock_parity has the oracle",
    "test_integration_from_extractor": "it needs `vocab` and `merges` constructor arguments",
}


def upstream_module():
    """Its package is called `tests`, like ours, so it is imported under another name."""
    folder = folder_from("HFTOK_TRANSFORMERS_SDIST", "the unpacked sdist of the installed transformers")
    package = sys.modules["upstream_tests"] = types.ModuleType("upstream_tests")
    package.__path__ = [str(Path(folder, "tests"))]
    module = importlib.import_module("upstream_tests.test_tokenization_common")
    # The suite tells fast tokenizers by this class and by `backend`. Ours are held to their rules.
    module.TokenizersBackend = PipelineTokenizer
    return module


class Suite(upstream_module().TokenizerTesterMixin):
    excluded = EXCLUDED

    @classmethod
    def setUpClass(cls):
        """The original reads a fixture that the distribution lacks, and fetches a tokenizer from the Hub."""
        tokenizer = tiny(cls.kind)
        cls.tmpdirname = tempfile.mkdtemp()
        tokenizer.save_pretrained(cls.tmpdirname)
        cls.tokenizer_class = type(tokenizer)
        cls.from_pretrained_id = [cls.tmpdirname]
        cls.tokenizers_list = [(cls.tokenizer_class, cls.tmpdirname, {})]
        cls._data = "\n".join(LINES)

    @classmethod
    def get_tokenizer(cls, pretrained_name=None, **settings):
        return super().get_tokenizer(pretrained_name, backend="tokenizers", **settings)

    def setUp(self):
        if self._testMethodName in self.excluded:
            self.skipTest(self.excluded[self._testMethodName])

    def test_conversion_reversible(self):
        # Marked slow upstream, where vocabularies are large.
        super().test_conversion_reversible.__wrapped__(self)


class TestRegexBPE(Suite, unittest.TestCase):
    kind = "bpe"


class TestWordPiece(Suite, unittest.TestCase):
    kind = "wordpiece"


class TestAhoCorasick(Suite, unittest.TestCase):
    kind = "unigram"
    excluded = EXCLUDED | {
        "test_local_files_only": "it calls AutoTokenizer without trust, and this class has no stock twin",
        "test_pretokenized_inputs": "it expects spaces between words not to count; here they are text",
    }
