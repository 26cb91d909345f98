"""Does to a tokenizer what a server does, with the server's own modules, and writes the answers as JSON.

Usage: python -m tests.serving.as_server vllm|sglang FILE
"""

import asyncio
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoConfig

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "Invoice  20481632 comes to $1,234,567.89 (3½ % of 10²).",
    "ガスとカスは別の言葉です。 🙂 👩‍🔬 𠮷<|im_end|><|im_start|>cre\u0300me\r\n",
    "The ferry left at 7:45, and we'd missed it. " * 400,
]
CHAT = [{"role": ["user", "assistant"][turn % 2], "content": text} for turn, text in enumerate(PROMPTS)]
THREADS = 4


def stock_backends_unused(tokenizer):
    """If it claims to be on the kernels, then no backend may encode, not even that of a copy in a pool."""
    if getattr(tokenizer, "engine", None) != "kernels":
        return nullcontext()
    refusal = mock.Mock(side_effect=AssertionError("a stock backend encoded"))
    return mock.patch.multiple(Tokenizer, encode=refusal, encode_batch=refusal, encode_batch_fast=refusal)


def as_vllm():
    from vllm.plugins import load_general_plugins
    from vllm.renderers import ChatParams, TokenizeParams, renderer_from_config

    load_general_plugins()
    renderer = renderer_from_config(vllm_config())
    tokenizer = renderer.tokenizer
    chat = ChatParams(chat_template_kwargs={"add_generation_prompt": True})

    def ids_of(prompt, **options):
        (rendered,) = renderer.render_cmpl([{"prompt": prompt}], TokenizeParams(8192, **options))
        return {key: value for key, value in rendered.items() if key != "arrival_time"}

    with stock_backends_unused(tokenizer), ThreadPoolExecutor(2 * THREADS) as threads:
        rows = tokenizer(PROMPTS).input_ids
        return tokenizer, {
            "wrapping": [type(tokenizer).__name__, len(tokenizer), tokenizer.max_token_id],
            "completions": [ids_of(prompt) for prompt in PROMPTS],
            "offsets": ids_of(PROMPTS[1], return_token_offsets=True),
            "truncated": [
                ids_of(PROMPTS[2], truncate_prompt_tokens=9, truncation_side=side)
                for side in ("left", "right")
            ],
            "chat": renderer.render_chat([CHAT], chat)[1][0]["prompt_token_ids"],
            "chat in a thread": asyncio.run(renderer.render_chat_async([CHAT], chat))[1][0][
                "prompt_token_ids"
            ],
            "pool": list(
                threads.map(
                    lambda n: tokenizer.encode(PROMPTS[2], truncation=True, max_length=n), range(1, 33)
                )
            ),
            "pickled": pickle.loads(pickle.dumps(tokenizer))(PROMPTS).input_ids,
            "decoded": [tokenizer.decode(row) for row in rows],
            "streamed": [vllm_stream(tokenizer, rows[0], rows[1], skips) for skips in (True, False)],
        }


def vllm_config():
    """A real `ModelConfig`, or a name in place of a folder, would have vLLM import all its GPU layers."""
    folder = snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer*", "special_tokens_map.json"])
    hf_config = AutoConfig.from_pretrained(folder)
    model = SimpleNamespace(
        **dict.fromkeys(
            ["revision", "code_revision", "tokenizer_revision", "encoder_config", "multimodal_config"]
        ),
        **dict.fromkeys(["skip_tokenizer_init", "trust_remote_code", "enable_prompt_embeds"], False),
        **dict.fromkeys(["is_encoder_decoder", "is_multimodal_model", "supports_multimodal_inputs"], False),
        model=folder,
        tokenizer=folder,
        tokenizer_mode="auto",
        runner_type="generate",
        hf_config=hf_config,
        hf_text_config=hf_config,
        max_model_len=8192,
        renderer_num_workers=THREADS,
    )
    return SimpleNamespace(model_config=model, parallel_config=SimpleNamespace(_api_process_rank=0))


def vllm_stream(tokenizer, prompt, answer, skip_special_tokens):
    from vllm import SamplingParams
    from vllm.v1.engine import EngineCoreRequest
    from vllm.v1.engine.detokenizer import IncrementalDetokenizer

    sampling = SamplingParams(skip_special_tokens=skip_special_tokens)
    request = EngineCoreRequest("request", prompt, None, sampling, None, 0.0, None, None, None)
    stream, deltas = IncrementalDetokenizer.from_new_request(tokenizer, request), []
    for id_ in answer:
        stream.update([id_], stop_terminated=False)
        deltas.append(stream.get_next_output_text(finished=False, delta=True))
    return {"class": type(stream).__name__, "deltas": deltas}


def as_sglang():
    # These describe models and images, and need torchvision.
    configs = [
        f"configs.{name}" for name in ("all_configs", "deepseek_ocr", "inkling2", "internvl", "qwen4_exp")
    ]
    for name in *configs, "hf_transformers.config", "hf_transformers.processor":
        sys.modules[f"sglang.srt.{name}"] = mock.MagicMock()
    with mock.patch.object(AutoConfig, "register"):
        from sglang.srt.hf_transformers.tokenizer import _fix_added_tokens_encoding, get_tokenizer
    from sglang.srt.entrypoints.openai.parallel_prompt_encode import parallel_prompt_encode
    from sglang.srt.plugins import load_plugins

    load_plugins()
    tokenizer = get_tokenizer(MODEL)  # It replaces this model's pre-tokenizer, to split digits.
    with stock_backends_unused(tokenizer):
        _fix_added_tokens_encoding(tokenizer)  # It reads every public attribute.
        rows, long_chat = (
            tokenizer(PROMPTS).input_ids,
            tokenizer.apply_chat_template(CHAT * 9, tokenize=False),
        )
        answers = {
            "wrapping": [type(tokenizer).__name__, len(tokenizer), tokenizer.additional_stop_token_ids],
            "completions": rows,
            "chat": tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False),
            "long chat": parallel_prompt_encode(tokenizer, long_chat, {"add_special_tokens": False}),
            "pickled": pickle.loads(pickle.dumps(tokenizer))(PROMPTS).input_ids,
            "streamed": tokenizer.batch_decode([rows[1][:stop] for stop in range(len(rows[1]) + 1)]),
        }
        tokenizer._tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
        return tokenizer, answers | {"another backend": tokenizer(PROMPTS).input_ids}


if __name__ == "__main__":
    tokenizer, answers = {"vllm": as_vllm, "sglang": as_sglang}[sys.argv[1]]()
    report = {"answers": answers, "engine": getattr(tokenizer, "engine", None), "modules": list(sys.modules)}
    Path(sys.argv[2]).write_text(json.dumps(report))
