"""The calls that fine-tuning and serving make, against the stock class. Each meets text that is new to it."""

import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .cells import Cell, Goal
from .engines import transformers_style
from .timing import read_lines, timed

_CHAT_TEMPLATE = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}{{ pad_token }}\n{% endfor %}"
_WINDOWS = {"truncation": "only_second", "max_length": 384, "stride": 128, "return_overflowing_tokens": True}
_WARM_UPS, _COMPARED = 2, 20  # This many calls come before and after those that are timed.


class Texts(NamedTuple):
    """Two parts of the corpus, each read once."""

    shorts: Iterator[str]  # A short text has 60 characters.
    lines: Iterator[str]


class Call(NamedTuple):
    make_input: Callable[[Any, Texts], Any]  # Inputs are made off the clock, with the stock tokenizer.
    run: Callable[[Any, Any], Any]
    at_least: float = 1  # The goal is our speed over the stock class's.
    times: int = 3000


def _read_texts() -> Texts:
    lines = read_lines(Path("English.txt"))
    shorts = (line[at : at + 60] for line in lines[::2] for at in range(0, len(line) - 60, 60))
    return Texts(shorts, iter(lines[1::2]))


def _short(_: Any, texts: Texts) -> str:
    return next(texts.shorts)


def _shorts(count: int) -> Callable[[Any, Texts], list[str]]:
    return lambda stock, texts: [_short(stock, texts) for _ in range(count)]


def _short_ids(stock: Any, texts: Texts) -> list[int]:
    return stock.encode(_short(stock, texts))


def _short_tokens(stock: Any, texts: Texts) -> list[str]:
    return stock.tokenize(_short(stock, texts))


def _sentences(_: Any, texts: Texts) -> list[list[str]]:
    sentences = (sentence.split() for line in texts.lines for sentence in line.split(". "))
    return list(islice((words for words in sentences if len(words) >= 5), 1000))


def _questions(stock: Any, texts: Texts) -> tuple[list[str], list[str]]:
    def context(text: str = "") -> str:
        while len(text) < 3000:
            text += next(texts.lines) + " "
        return text[:3000]

    return _shorts(100)(stock, texts), [context() for _ in range(100)]


def _examples(stock: Any, texts: Texts) -> list[dict[str, list[int]]]:
    return [dict(stock(line, truncation=True, max_length=128)) for line in islice(texts.lines, 32)]


def _chat(stock: Any, texts: Texts) -> list[dict[str, str]]:
    return [{"role": role, "content": _short(stock, texts)} for role in ("system", "user")]


def _tag(tokenizer: Any, sentences: list[list[str]]) -> tuple[Any, list[list[int | None]]]:
    batch = tokenizer(sentences, is_split_into_words=True)
    return batch, list(map(batch.word_ids, range(len(sentences))))


def _answer(tokenizer: Any, pairs: tuple[list[str], list[str]]) -> Any:
    return tokenizer(*pairs, padding="max_length", return_offsets_mapping=True, **_WINDOWS)


CALLS = {
    "short text": Call(_short, lambda tokenizer, text: tokenizer(text), 5),
    "with offsets": Call(_short, lambda tokenizer, text: tokenizer(text, return_offsets_mapping=True), 2),
    "to tensors": Call(_short, lambda tokenizer, text: tokenizer(text, return_tensors="pt"), 3),
    "truncated": Call(_short, lambda tokenizer, text: tokenizer(text, truncation=True, max_length=8), 4),
    "1,000 split sentences, word_ids": Call(_sentences, _tag, 5, times=10),
    "100 questions and contexts": Call(_questions, _answer, 8, times=8),
    "pad 32 rows": Call(_examples, lambda tokenizer, rows: tokenizer.pad(rows, return_tensors="pt"), 3, 200),
    "32 texts to tensors": Call(
        lambda _, texts: list(islice(texts.lines, 32)),
        lambda tokenizer, texts: tokenizer(texts, padding=True, truncation=True, return_tensors="pt"),
        times=100,
    ),
    "two texts": Call(_shorts(2), lambda tokenizer, texts: tokenizer(texts)),
    "two texts, padded": Call(_shorts(2), lambda tokenizer, texts: tokenizer(texts, padding=True)),
    "a pair": Call(_shorts(2), lambda tokenizer, pair: tokenizer(*pair)),
    "a pair, sequence_ids": Call(_shorts(2), lambda tokenizer, pair: tokenizer(*pair).sequence_ids()),
    "a split sentence, word_ids": Call(
        _short, lambda tokenizer, text: tokenizer(text.split(), is_split_into_words=True).word_ids()
    ),
    "char_to_token": Call(_short, lambda tokenizer, text: tokenizer(text).char_to_token(30)),
    "tokenize": Call(_short, lambda tokenizer, text: tokenizer.tokenize(text)),
    "apply_chat_template": Call(_chat, lambda tokenizer, chat: tokenizer.apply_chat_template(chat)),
    "decode": Call(_short_ids, lambda tokenizer, ids: tokenizer.decode(ids)),
    "convert_ids_to_tokens": Call(_short_ids, lambda tokenizer, ids: tokenizer.convert_ids_to_tokens(ids)),
    "convert_tokens_to_ids": Call(_short_tokens, lambda tokenizer, row: tokenizer.convert_tokens_to_ids(row)),
}


def real_calls(engine: str, vocabulary: str) -> dict[str, Any]:
    """A job: the microseconds of each call, and checksums of its results. It needs torch."""
    tokenizer, stock = (transformers_style(name, Path(vocabulary)) for name in (engine, "stock"))
    tokenizer.chat_template, tokenizer.model_input_names = _CHAT_TEMPLATE, stock.model_input_names
    texts, figures, checksums = _read_texts(), {}, []
    for name, call in CALLS.items():
        inputs = [call.make_input(stock, texts) for _ in range(_WARM_UPS + call.times)]
        figures[f"µs, {name}"] = _seconds(tokenizer, call, inputs) / call.times * 1e6
        results = [_plain(call.run(tokenizer, each)) for each in inputs[-_COMPARED:]]
        checksums.append(zlib.crc32(repr(results).encode()))
    return figures | {"ids": checksums}


def _seconds(tokenizer: Any, call: Call, inputs: list[Any]) -> float:
    for each in inputs[:_WARM_UPS]:
        call.run(tokenizer, each)
    return timed(lambda: deque((call.run(tokenizer, each) for each in inputs[_WARM_UPS:]), maxlen=0))[0]


def _plain(result: Any) -> Any:
    if isinstance(result, tuple):
        return list(map(_plain, result))
    if isinstance(result, Mapping):
        return {key: _plain(column) for key, column in result.items()}
    return result.tolist() if hasattr(result, "tolist") else result


CELLS = [
    Cell(
        f"real calls: {vocabulary}",
        {engine: ("real_calls.real_calls", engine, vocabulary) for engine in ("ours", "speed_up", "stock")},
        [
            *(Goal(f"µs, {name}", ["stock"], at_least=call.at_least) for name, call in CALLS.items()),
            *(Goal(f"µs, {name}", ["stock"], 1, contestant="speed_up") for name in CALLS),
        ],
    )
    for vocabulary in ("SmolLM2", "BERT")
]
