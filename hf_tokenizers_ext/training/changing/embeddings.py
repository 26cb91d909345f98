"""Fitting a model's embeddings to an extended or pruned tokenizer."""

from itertools import accumulate, chain
from typing import Any

from .id_map import IdMap

MAX_PADDING = 1024  # models round their embeddings up by fewer rows than this
TOKEN_ID_SETTINGS = (
    *("bos_token_id", "eos_token_id", "pad_token_id", "sep_token_id", "decoder_start_token_id"),
    *("forced_bos_token_id", "forced_eos_token_id", "suppress_tokens", "begin_suppress_tokens"),
)


def resize_embeddings(model: Any, tokenizer: Any, pad_to_multiple_of: int | None = None) -> None:
    """Change a transformers model, in place, to use `tokenizer`, the result of `extend` or `prune`.

    A token that was kept keeps its rows in the input and output embeddings. A new one gets the mean of the
    rows of the old tokens that it replaces. Token ids in the model's configs follow their tokens.
    """
    import torch

    id_map = IdMap.of(tokenizer)
    rows = len(model.get_input_embeddings().weight)
    if not id_map.old_size <= rows < id_map.old_size + MAX_PADDING:
        raise ValueError(
            f"the model has {rows:,} embeddings, but this tokenizer was made from one with "
            f"{id_map.old_size:,} ids; resize once after each extend or prune"
        )
    new_ids = {old[0]: new for new, old in reversed(list(enumerate(id_map.old_ids))) if len(old) == 1}
    parts = torch.tensor(list(chain.from_iterable(id_map.old_ids)))
    starts = torch.tensor([0, *accumulate(map(len, id_map.old_ids[:-1]))])

    def mean_of_parts(table: Any) -> Any:
        columns = table.reshape(len(table), -1).cpu()
        return torch.nn.functional.embedding_bag(parts, columns, starts, mode="mean").view(
            -1, *table.shape[1:]
        )

    with torch.no_grad():
        new_tables = [mean_of_parts(table) for table in _tables(model)]
        model.resize_token_embeddings(len(id_map.old_ids), pad_to_multiple_of, mean_resizing=False)
        for table, new_table in zip(_tables(model), new_tables, strict=True):
            table[: len(new_table)] = new_table
            table[len(new_table) :] = new_table.mean(0)

    embeddings = model.get_input_embeddings()
    _renumber(embeddings, "padding_idx", new_ids)
    for config in {id(each): each for each in _configs(model)}.values():
        for name in TOKEN_ID_SETTINGS:
            _renumber(config, name, new_ids)


def _tables(model: Any) -> list[Any]:
    """Every parameter that has a row for each token. Tied ones are listed twice, which does no harm."""
    head = model.get_output_embeddings()
    tables = model.get_input_embeddings().weight, getattr(head, "weight", None), getattr(head, "bias", None)
    return [table for table in tables if table is not None]


def _configs(model: Any) -> list[Any]:
    return [model.config, model.config.get_text_config(), getattr(model, "generation_config", None)]


def _renumber(holder: Any, name: str, new_ids: dict[int, int]) -> None:
    value = getattr(holder, name, None)
    if isinstance(value, list):
        setattr(holder, name, [new_ids[old] for old in value if old in new_ids])
    elif isinstance(value, int) and value >= 0:
        setattr(holder, name, new_ids.get(value))
