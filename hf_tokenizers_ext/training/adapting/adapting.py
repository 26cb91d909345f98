"""`adapt`: resize a model, train its new rows, measure the result, and save it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from importlib.util import find_spec
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import transformers
from transformers import PreTrainedTokenizerBase

from ...analysis.likelihood import bits_per_byte, context_of, plain_ids, require_causal
from ...analysis.vocabulary import without_sampling
from ...corpus.reading import Corpus
from ...corpus.reading.source import HUB_ID
from ...destination import check_destination, require_writable
from ...formats.opening.door import AnyTokenizer, open_tokenizer
from ..changing.embeddings import resize_embeddings
from ..progress import stage
from .report import Adaptation, Figures, card_of
from .texts import measured_sample, split, training_windows, without

if TYPE_CHECKING:
    from transformers import PreTrainedModel  # This import needs torch.

HELD_OUT = "held out"
WINDOW_TOKENS = 128
MIN_TRAIN_TOKENS, MAX_TRAIN_TOKENS = WINDOW_TOKENS, 100_000_000
MAX_LEARNING_RATE = 100
PROMPTS, PROMPT_CHARACTERS = 3, 40
DIVERGED_ABOVE = 1.1  # Training has diverged if it multiplies the bits per byte by more than this.


def adapt(
    model: "PreTrainedModel | str | Path",
    tokenizer: AnyTokenizer,
    texts: Corpus,
    old: AnyTokenizer | None = None,
    train_tokens: int = 100_000,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    held_out: Corpus | None = None,
    others: Mapping[str, Corpus] | None = None,
    learning_rate: float = 0.06,
    seed: int = 0,
    show_progress: bool = True,
) -> Adaptation:
    """Give a causal language model the vocabulary of `tokenizer`, and train the new rows. This needs torch.

    `model` is a transformers model, a folder or a Hub id. `old` is the tokenizer that it has now, by default
    the one in the place that it was loaded from. The model and `tokenizer` are changed in place as by
    `resize_embeddings`, but only once the training has succeeded. The new tokens' rows of the embeddings, the
    output layer and its bias are trained. Every other weight keeps its bits and its type. If the vocabulary
    was only extended, the new tokens also learn to stay out of text that the model wrote without them.

    `texts` is any corpus. It is read once, and a sample of it gives `train_tokens` tokens, from 128 to 100
    million, in windows of 128 and in at most four passes. `learning_rate` is Adam's highest rate, as a share
    of the standard deviation of a table. The same arguments and `seed` give the same rows on one CPU. A
    copy of the model does the work, on a CUDA GPU if there is one. The copy is in float32, unless a model in
    bfloat16 runs on a GPU.

    A tenth of the sample is held out, unless `held_out` gives other text for that. `others` names more texts
    to measure, such as those of a language that the model must not lose. At most 24 kB of each are measured,
    and what is measured is left out of the training.

    With `out`, the model, the tokenizer and a model card are saved in that folder. It must be empty, unless
    `overwrite` allows replacing the model, tokenizer and card in it. The training is then also saved twice a
    minute in the file `OUT.checkpoint`. After an interruption, the same call goes on from there, to the
    result of an uninterrupted one. The original's license and the settings of its processor are copied.
    Stored tensors that transformers does not load, such as a head for multi-token prediction, are not saved.

    A `ValueError` is raised for another kind of model, one that is quantized or has an adapter, one that
    `resize_embeddings` refuses, a tokenizer that has no new tokens or would not load with the same ids,
    too little text, a loss that diverges, and a checkpoint of another run. The model and `out` are then as
    they were.
    """
    if find_spec("torch") is None:
        raise ValueError("adapting a model needs torch: pip install torch")
    from .checkpoint import Checkpoint, name_of_run  # These imports need torch.
    from .models import load_model, require_same_ids_on_loading, save_folder, working_copy
    from .own_text import OwnText
    from .row_training import Diverged, train_rows

    _check_settings(train_tokens, learning_rate, seed, others or {})
    if out is not None:
        check_destination(out := Path(os.path.abspath(out)), overwrite=overwrite)
        require_writable(out.parent)
    tokenizer = _open(tokenizer)
    model = load_model(str(model)) if isinstance(model, str | Path) else model
    _check_model(model)
    old = _old_tokenizer(model, old)

    # Copies do the work, so that an error or an interruption leaves the caller's objects as they were.
    require_causal(original := working_copy(model))
    resized = working_copy(original)
    weights = dict(resized.named_parameters())
    move = resize_embeddings(resized, deepcopy(tokenizer), old=old)
    new_ids = list(move.parts)
    tables = {name: each for name, each in resized.named_parameters() if each is not weights[name]}
    before, after = (
        _Reader(original, without_sampling(old)),
        _Reader(resized, without_sampling(move.tokenizer)),
    )
    if not new_ids:
        raise ValueError(
            "the model has every token of this tokenizer already, so there is nothing to train; "
            "pass it as it was before `resize_embeddings`, or after `prune` call only `resize_embeddings`"
        )

    passages, held_out = split(texts, held_out, train_tokens, seed)
    measured = {HELD_OUT: held_out}
    for name, corpus in (others or {}).items():
        measured[name] = measured_sample(name, corpus)
        passages = without(passages, measured[name])
    if out is not None:
        require_same_ids_on_loading(resized, after.tokenizer, "".join(held_out))
    windows = training_windows(
        after.tokenizer, passages, train_tokens, min(WINDOW_TOKENS, context_of(model)), seed
    )
    trained_tokens = windows[:, 1:].size
    checkpoint = Checkpoint(
        out and out.with_name(f"{out.name}.checkpoint"), name_of_run(resized, windows, new_ids, learning_rate)
    )
    try:
        with stage(
            f"Training on {resized.device.type}", show_progress, trained_tokens, "{:,} tokens"
        ) as report:
            # After a whole change, the model's own text needs the new tokens too.
            is_extended = len(move.kept) >= min(
                len(before.tokenizer), original.config.get_text_config().vocab_size
            )
            own_text = (
                OwnText(resized, list(move.kept), new_ids, int(windows[0, 0]), seed) if is_extended else None
            )
            rows = train_rows(
                resized, [*tables.values()], new_ids, windows, learning_rate, checkpoint, report, own_text
            )
        with stage("Measuring", show_progress, 3, "{} of 3 models") as report:
            bits_before = before.bits(measured)
            report(1)
            bits_resized = after.bits(measured)
            report(2)
            # Rounding the rows to their stored type makes the figures those of the saved model.
            for (name, table), values in zip(tables.items(), rows, strict=True):
                table[new_ids] = values.to(model.get_parameter(name).dtype).to(table.dtype)
            bits_trained = after.bits(measured)
            if not bits_trained[HELD_OUT] <= DIVERGED_ABOVE * bits_resized[HELD_OUT]:
                raise Diverged
            continuations = [(each, before.writes(each), after.writes(each)) for each in _prompts(measured)]
            report(3)
    except Diverged:
        checkpoint.remove()
        raise ValueError("the loss diverged; lower --learning-rate (in Python, learning_rate)") from None

    resize_embeddings(model, tokenizer, old=old)
    for name, table in tables.items():
        own = model.get_parameter(name).detach()
        own[new_ids] = table[new_ids].to(own)
    figures = {
        name: Figures(
            len("".join(each).encode()),
            *(before.tokens(each), after.tokens(each)),
            *(bits_before[name], bits_resized[name], bits_trained[name]),
        )
        for name, each in measured.items()
    }
    adaptation = Adaptation(model, tokenizer, new_ids, trained_tokens, figures, continuations)
    if out is not None:
        save_folder(model, tokenizer, card_of(adaptation, _hub_id(model)), out)
        checkpoint.remove()
    return adaptation


class _Reader(NamedTuple):
    """A model with its tokenizer."""

    model: "PreTrainedModel"
    tokenizer: PreTrainedTokenizerBase

    def tokens(self, texts: list[str]) -> int:
        return sum(len(plain_ids(self.tokenizer, text)) for text in texts)

    def bits(self, measured: Mapping[str, list[str]]) -> dict[str, float]:
        return {name: bits_per_byte(self.model, self.tokenizer, texts) for name, texts in measured.items()}

    def writes(self, prompt: str) -> str:
        from .models import continuation

        return continuation(self.model, self.tokenizer, prompt)


def _check_settings(train_tokens: int, learning_rate: float, seed: int, others: Mapping[str, Corpus]) -> None:
    if not MIN_TRAIN_TOKENS <= train_tokens <= MAX_TRAIN_TOKENS:
        raise ValueError(
            f"train_tokens must be from {MIN_TRAIN_TOKENS} to {MAX_TRAIN_TOKENS:,}, not {train_tokens:,}"
        )
    if not 0 < learning_rate <= MAX_LEARNING_RATE:
        raise ValueError(
            f"the learning rate must be above 0 and at most {MAX_LEARNING_RATE}, not {learning_rate}"
        )
    if seed < 0:
        raise ValueError(f"the seed must not be negative, as {seed} is")
    if HELD_OUT in others:
        raise ValueError(f"the name {HELD_OUT!r} is taken by the held-out text; give the other text another")


def _check_model(model: "PreTrainedModel") -> None:
    name = type(model).__name__
    if not isinstance(model, transformers.PreTrainedModel) or hasattr(model, "peft_config"):
        raise ValueError(f"{name} is wrapped or has an adapter; pass the plain transformers model")
    if getattr(model, "is_quantized", False) or any(weight.is_meta for weight in model.parameters()):
        raise ValueError(f"{name} is quantized or offloaded; adapt the plain model, and quantize the result")


def _old_tokenizer(model: "PreTrainedModel", old: AnyTokenizer | None) -> PreTrainedTokenizerBase:
    if old is None and not model.name_or_path:
        raise ValueError(
            "the model was not loaded from anywhere, so pass the tokenizer that it has now as `old`"
        )
    return _open(model.name_or_path if old is None else old)


def _open(tokenizer: AnyTokenizer) -> PreTrainedTokenizerBase:
    """A name gives the class that `AutoTokenizer` would, so it has the model's ids and is saved as it was."""
    if isinstance(tokenizer, str | Path):
        with suppress(ValueError):  # A tokenizer that cannot run on the kernels serves too.
            return open_tokenizer(tokenizer, "class")
    return open_tokenizer(tokenizer, "answers")


def _prompts(measured: Mapping[str, list[str]]) -> list[str]:
    """The first words of a few texts, taken from each corpus in turn."""
    texts = [text for text in chain(*zip_longest(*measured.values())) if text and text.strip()]
    starts = (text.strip()[:PROMPT_CHARACTERS] for text in texts[: max(PROMPTS, len(measured))])
    return [start.rsplit(maxsplit=1)[0] for start in starts]


def _hub_id(model: "PreTrainedModel") -> str | None:
    """A card is published, so it names no folder of this machine."""
    name = model.name_or_path
    return name if HUB_ID.fullmatch(name) and not os.path.exists(name) else None
