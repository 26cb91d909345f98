"""Fitting a model to an extended or pruned tokenizer: its tables of tokens, and the ids that it holds."""

import re
import warnings
from itertools import accumulate, chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from transformers import PreTrainedTokenizerBase

from .id_map import IdMap

if TYPE_CHECKING:
    from transformers import PreTrainedModel  # brings torch

MAX_PADDING = 1024  # models round their embeddings up by fewer rows than this
_HOLDS_IDS = re.compile(
    r"(?!t2u_|.*code(c|book)_).+_token_(ids?|index)"  # but not those of a speech model's second vocabulary
    r"|(bos|eos|pad|unk|mask)_index|(begin_)?suppress_tokens|(bad|force)_words_ids|sequence_bias"
    r"|forced_decoder_ids|(lang|task)_to_id"
)


def resize_embeddings(
    model: "PreTrainedModel", tokenizer: PreTrainedTokenizerBase, pad_to_multiple_of: int | None = None
) -> None:
    """Change a transformers model, in place, to use `tokenizer`, the result of `extend` or `prune`.

    A token that was kept keeps its rows in the embeddings and the output biases. A new one gets the mean of
    the rows of the old tokens that it replaces. Token ids in the model and its configs follow their tokens,
    and those whose token is gone are removed, with a warning.
    """
    id_map = IdMap.of(tokenizer)
    rows = len(model.get_input_embeddings().weight)
    if not id_map.old_size <= rows < id_map.old_size + MAX_PADDING:
        raise ValueError(
            f"the model has {rows:,} embeddings, but this tokenizer was made from one with "
            f"{id_map.old_size:,} ids; resize once after each extend or prune"
        )
    old = _tensors(model)
    model.resize_token_embeddings(rows + 1, mean_resizing=False)  # whatever grows is indexed by token
    token_axes = {
        name: tensor.shape.index(rows + 1)
        for name, tensor in _tensors(model).items()
        if name in old and tensor.shape != old[name].shape
    }
    gone = _renumber_ids(model, id_map, token_axes)  # first, because shrinking forgets a high `padding_idx`
    model.resize_token_embeddings(len(id_map.old_ids), pad_to_multiple_of, mean_resizing=False)
    new = _tensors(model)
    for name, axis in token_axes.items():
        _fill(new[name].movedim(axis, 0), old[name].movedim(axis, 0), id_map)

    if gone:
        warnings.warn(f"removed the ids of tokens that are gone from {', '.join(gone)}", stacklevel=2)
    if doubtful := [name for name in old if name not in token_axes and rows in old[name].shape]:
        warnings.warn(
            f"transformers does not resize {', '.join(doubtful)}, of the old vocabulary's size; "
            "what is indexed by token there still has the old ids",
            stacklevel=2,
        )


def _tensors(model: "PreTrainedModel") -> dict[str, Any]:
    """Views of the present values, which a resize leaves alone. Tied ones are listed under each name."""
    named = chain(model.named_parameters(remove_duplicate=False), model.named_buffers(remove_duplicate=False))
    return {name: tensor.detach() for name, tensor in named}


def _fill(new: Any, old: Any, id_map: IdMap) -> None:
    import torch

    parts = torch.tensor(list(chain.from_iterable(id_map.old_ids)))
    starts = torch.tensor([0, *accumulate(map(len, id_map.old_ids[:-1]))])
    means = torch.nn.functional.embedding_bag(parts, old.reshape(len(old), -1).cpu(), starts, mode="mean")
    means = means.view(-1, *old.shape[1:])
    new[: len(means)] = means
    new[len(means) :] = means.mean(0)


def _renumber_ids(model: "PreTrainedModel", id_map: IdMap, tables: dict[str, int]) -> list[str]:
    """Returns the settings that lost an id."""
    new_ids = {old[0]: new for new, old in reversed(list(enumerate(id_map.old_ids))) if len(old) == 1}
    configs = model.config, model.config.get_text_config(), getattr(model, "generation_config", None)
    holders = {id(holder): holder for holder in (*configs, *model.modules()) if holder is not None}.values()
    settings = [(holder, name) for holder in holders for name in vars(holder) if _HOLDS_IDS.fullmatch(name)]
    embeddings = {module for name, module in model.named_modules() if f"{name}.weight" in tables}
    settings += [(module, "padding_idx") for module in embeddings if hasattr(module, "padding_idx")]

    gone = set()
    rebuild: Any
    for holder, name in settings:
        value = getattr(holder, name)
        if isinstance(value, list | tuple | dict):
            entries, rebuild = list(value.items() if isinstance(value, dict) else value), type(value)
        else:
            entries, rebuild = [value], itemgetter(0)
        kept = []
        for entry in entries:
            try:
                if name == "forced_decoder_ids" and entry:  # a position, then an id
                    kept.append([entry[0], _moved(entry[1], new_ids)])
                else:
                    kept.append(_moved(entry, new_ids))
            except KeyError:
                gone.add(name)
        if kept != entries:
            setattr(holder, name, rebuild(kept) if kept else None)
    return sorted(gone)


def _moved(value: Any, new_ids: dict[int, int]) -> Any:
    """`value` with every id in it replaced. Raises `KeyError` if one is gone."""
    if isinstance(value, list | tuple):
        return type(value)(_moved(item, new_ids) for item in value)
    return new_ids[value] if type(value) is int and value >= 0 else value
