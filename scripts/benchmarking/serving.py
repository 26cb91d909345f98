"""The calls that a server makes, through `patch_transformers`, against fastokens through its own patch."""

import os
import sys
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from .cells import Cell, Goal
from .timing import read_lines, timed

_PROMPTS = {60: 3000, 2000: 500, 400_000: 40}  # This says how many prompts there are of each length.
_CHATS = {40: 8, 200: 3}  # This says how many chats grow to each number of turns.
_TURN, _TIMED_TURNS = 2000, 10
_THREADS, _PROMPTS_PER_THREAD = 8, 200
_MARKERS = ["<|im_start|>", "<|im_end|>", "<think>", "</think>"]


def _patched(engine: str) -> Any:
    """Qwen's pattern on `cl100k_base`'s table, with Qwen 3's chat template."""
    transformers, folder = import_module("transformers"), Path("chat")
    if not folder.exists():
        plain = transformers.PreTrainedTokenizerFast(tokenizer_file="Qwen 3.5/tokenizer.json")
        plain.add_tokens(_MARKERS, special_tokens=True)
        plain.chat_template = Path(os.environ["HFTOK_QWEN3_TEMPLATE"]).read_text(encoding="utf-8")
        plain.model_max_length = 262_144
        plain.save_pretrained(folder)
    os.environ["FASTOKENS_SEGMENT_CACHE"] = "256"
    if engine != "stock":
        with redirect_stdout(sys.stderr):
            import_module("hf_tokenizers_ext" if engine == "ours" else engine).patch_transformers()
    return transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def _cutter() -> Callable[[int], str]:
    """A function that gives the next stretch of the corpus, so that no text comes twice."""
    text, start = "\n".join(read_lines(Path("English.txt"))), 0

    def cut(length: int) -> str:
        nonlocal start
        start += length
        return text[start - length : start]

    return cut


def _growing_chat(cut: Callable[[int], str], turns: int) -> Iterator[list[dict[str, str]]]:
    """Each request has the reply to the last one, and a new question."""
    chat = [{"role": ("assistant", "user")[turn % 2], "content": cut(_TURN)} for turn in range(turns)]
    chat[0]["role"] = "system"
    return (chat[:length] for length in range(2, turns + 1, 2))


def serve(engine: str) -> dict[str, Any]:
    """A job: the microseconds of each call, and checksums of its ids."""
    tokenizer, cut = _patched(engine), _cutter()
    figures: dict[str, float] = {}
    checksums = []

    def encode(prompt: str) -> list[int]:
        return tokenizer(prompt, truncation=True)["input_ids"]

    def render(chat: list[dict[str, str]]) -> list[int]:
        return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)

    def measure(call: Callable[[Any], Any], inputs: list[Any]) -> float:
        """Each result but the last is dropped at once, as in a server."""
        seconds, last = timed(lambda: next(islice(map(call, inputs), len(inputs) - 1, None)))
        checksums.append(zlib.crc32(repr(last).encode()))
        return seconds / len(inputs) * 1e6

    for length, count in _PROMPTS.items():
        encode(cut(length))
        figures[f"µs, a prompt of {length:,} characters"] = measure(
            encode, [cut(length) for _ in range(count)]
        )
    for turns, count in _CHATS.items():
        times = []
        for _ in range(count):
            requests = list(_growing_chat(cut, turns))
            render(requests[-_TIMED_TURNS // 2 - 1])
            times.append(measure(render, requests[-_TIMED_TURNS // 2 :]))
        figures[f"µs, a chat of {turns} turns"] = sum(times) / count
    shares = [[cut(_TURN) for _ in range(_PROMPTS_PER_THREAD)] for _ in range(_THREADS)]
    with ThreadPoolExecutor(_THREADS) as pool:
        seconds, rows = timed(lambda: list(pool.map(lambda share: sum(map(len, map(encode, share))), shares)))
    figures["µs, eight threads"] = seconds / _THREADS / _PROMPTS_PER_THREAD * 1e6
    return figures | {"ids": [*checksums, *rows]}


_UNITS = [
    *(f"µs, a prompt of {length:,} characters" for length in _PROMPTS),
    *(f"µs, a chat of {turns} turns" for turns in _CHATS),
    "µs, eight threads",
]
CELLS = [
    Cell(
        "serving",
        {engine: ("serving.serve", engine) for engine in ("ours", "fastokens", "stock")},
        [Goal(unit, ["fastokens"], at_least=1.25) for unit in _UNITS],
    )
]
