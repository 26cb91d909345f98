import os
from pathlib import Path

import numpy as np
import pytest
import transformers

from hf_tokenizers_ext import patch_transformers
from hf_tokenizers_ext.speeding import on_kernels
from tests.runtime.fresh_process import folder_from, run_fresh
from tests.speeding.parity import MODELS, backend_unused, differences

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", MODELS)
def test_it_equals_the_original_without_the_stock_backend(name):
    assert differences(name) == []


def test_the_same_on_transformers_4(tmp_path):
    path = [folder_from("HFTOK_TRANSFORMERS_4", "transformers 4.57.6"), str(Path(__file__).parents[2])]
    code = """
        import transformers
        from tests.speeding.parity import *
        found = {name: differences(name) for name in MODELS}
        # The installed datasets needs a newer Hub client than version 4 takes. These are its workers.
        from multiprocess import Pool
        bert = AutoTokenizer.from_pretrained(MODELS[3])
        with Pool(2) as pool:
            rows = pool.map(speed_up(bert).encode, TEXTS, chunksize=4)
        report([transformers.__version__, found, rows == bert(TEXTS).input_ids])
    """
    found = run_fresh(code, tmp_path, keep_package=True, PYTHONPATH=os.pathsep.join(path))
    assert found == ["4.57.6", {name: [] for name in MODELS}, True]


def test_whispers_speech_pipeline(torch, monkeypatch):
    monkeypatch.setattr(on_kernels, "IDS_WORTH_A_CHECK", 0)  # its rows are short
    name = "openai/whisper-tiny"
    stock = transformers.pipeline("automatic-speech-recognition", name)
    with patch_transformers():
        tokenizer = transformers.AutoProcessor.from_pretrained(name).tokenizer
    parts = {"model": stock.model, "feature_extractor": stock.feature_extractor}
    fast = transformers.pipeline("automatic-speech-recognition", tokenizer=tokenizer, **parts)
    sound = np.sin(np.arange(16_000, dtype=np.float32) / 6)
    options = {"language": "french", "max_new_tokens": 6, "num_beams": 1}
    expected = stock(sound, return_timestamps=True, generate_kwargs=options)
    with backend_unused(tokenizer):
        assert fast(sound, return_timestamps=True, generate_kwargs=options) == expected
    assert expected["text"]
