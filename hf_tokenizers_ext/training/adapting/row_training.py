"""Training the new rows of a resized model to predict the next token, while all else is frozen.

Three things make this quicker than plain Adam from the means of the parts:

- Each output row first moves so that its token is predicted as often as the text has it.
- A model's last hidden states lie mostly along a few directions, in which a small step of an output row
  changes its logit wildly. Steps are damped in those directions, which allows long steps in all others.
- The new rows share one more row, which is added to each. It learns what they have in common, such as
  being whole characters, from every token of the text.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from transformers import PreTrainedModel

from .checkpoint import Checkpoint
from .new_rows import ReplacedRows
from .own_text import OwnText

STEPS = 1000  # A long run takes more windows at a step, to stay near this number of steps.
MAX_WINDOWS_IN_A_STEP = 16
WARM_UP = 0.05  # The learning rate rises during this share of the steps.
SURVEYED_WINDOWS = 8
# A direction is damped if the hidden states' power in it exceeds this share of the mean over directions.
DAMPED_ABOVE = 0.05
UNSEEN_COUNT = 0.1  # A token that the text lacks is taken to occur this often.


class Diverged(Exception):
    """The training made the model worse, or its loss is not a number."""


@torch.enable_grad()
def train_rows(
    model: PreTrainedModel,
    tables: Sequence[torch.Tensor],
    new_ids: Sequence[int],
    windows: np.ndarray,
    learning_rate: float,
    checkpoint: Checkpoint,
    report: Callable[[int], None],
    own_text: OwnText | None,
) -> list[torch.Tensor]:
    """The trained rows `new_ids` of each table. `model` is only read, and `report` gets the tokens done."""
    ids, text = torch.tensor(new_ids, device=model.device), torch.from_numpy(windows).to(model.device)
    rows = _Rows(model, tables, ids, text)
    optimizer = torch.optim.Adam(rows.changes)
    batches = text.split(min(MAX_WINDOWS_IN_A_STEP, math.ceil(len(text) / STEPS)))
    for step in range(checkpoint.restore(optimizer), len(batches)):
        # The rate rises and falls in straight lines, and depends on nothing but the step.
        share = min(1, (step + 1) / (WARM_UP * len(batches))) * (1 - step / len(batches))
        optimizer.param_groups[0]["lr"] = learning_rate * share
        values = dict(zip(tables, rows.values(), strict=True))
        with ReplacedRows(ids, values):
            logits = model(input_ids=batches[step][:, :-1], use_cache=False).logits
        targets = _targets(batches[step]).to(logits.device)
        total = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), ignore_index=-1, reduction="sum"
        )
        if not total.isfinite():
            raise Diverged
        (total / targets.numel() + (own_text.loss(values, rows.gain) if own_text else 0)).backward()
        optimizer.step()
        optimizer.zero_grad()
        checkpoint.save_if_due(optimizer, step + 1)
        report(min(len(text), (step + 1) * len(batches[0])) * targets.shape[1])
    return [each.detach() for each in rows.values()]


def _targets(windows: torch.Tensor) -> torch.Tensor:
    """The token to predict at each place, or -1 for a start token and for the token after it.

    To learn how texts begin would teach the model to begin every text in the new language.
    """
    is_start = windows == windows[:, :1]
    return windows[:, 1:].masked_fill(is_start[:, 1:] | is_start[:, :-1], -1)


class _Rows:
    """The new rows of each table, as a function of the `changes` that the optimizer holds."""

    def __init__(
        self, model: PreTrainedModel, tables: Sequence[torch.Tensor], ids: torch.Tensor, text: torch.Tensor
    ) -> None:
        self._starts = [table[ids.to(table.device)].float() for table in tables]
        # A change is measured in the size of its table's numbers, so one learning rate suits every model.
        self._units = [table.std().item() if table.dim() > 1 else 1.0 for table in tables]
        self.changes = [
            start.new_zeros(len(ids) + 1, *start.shape[1:], requires_grad=True) for start in self._starts
        ]
        head = model.get_output_embeddings().weight
        self._output = next(place for place, table in enumerate(tables) if table is head)

        states, log_chances, self.gain = _survey(model, ids, text[:: math.ceil(len(text) / SURVEYED_WINDOWS)])
        powers, directions = torch.linalg.eigh(states.T @ states / len(states))
        powers += (floor := DAMPED_ABOVE * powers.mean())
        self._damping = (directions * (floor / powers).sqrt() @ directions.T).to(head.device)
        # Most heads have no bias. This vector serves as one: its product with a hidden state is near 1.
        as_bias = directions / powers @ directions.T @ states.mean(0)
        shifts = _shifts_to_frequencies(log_chances, ids.cpu(), text[:, 1:].cpu())
        self._starts[self._output] += torch.outer(shifts / self.gain, as_bias).to(head.device)

    def values(self) -> list[torch.Tensor]:
        moves = [change[:-1] + change[-1] for change in self.changes]
        moves[self._output] = moves[self._output] @ self._damping
        return [
            start + unit * move for start, unit, move in zip(self._starts, self._units, moves, strict=True)
        ]


def _survey(
    model: PreTrainedModel, ids: torch.Tensor, windows: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, float]:
    """What the output layer reads and predicts in some windows, with a row for each place.

    The results are the hidden states, the log-probabilities of each new token and last of all old tokens
    together, and the factor by which the model scales its logits, as Cohere's and Granite's do.
    """
    seen: list[torch.Tensor] = []
    head = model.get_output_embeddings()
    ids = ids.cpu()  # The head may be on another GPU than the embeddings, and these ids can index on either.
    with head.register_forward_hook(lambda _, inputs, output: seen.extend([inputs[0], output[..., ids]])):
        logits = model(input_ids=windows[:, :-1], use_cache=False).logits
    states, unscaled, logits = (each[:, 1:].flatten(0, 1).float().cpu() for each in (*seen, logits))
    new, old = logits[:, ids], logits.index_fill_(1, ids, -math.inf).logsumexp(1, keepdim=True)
    if not new.isfinite().all():
        raise ValueError("the model gives logits that are not finite numbers, even before it is trained")
    gain = (new * unscaled).sum() / unscaled.square().sum()
    return states, torch.cat([new, old], 1).log_softmax(1), gain.item()


def _shifts_to_frequencies(log_chances: torch.Tensor, ids: torch.Tensor, text: torch.Tensor) -> torch.Tensor:
    """What to add to each new token's logit so that its mean probability is its frequency in `text`."""
    counts = torch.bincount(text.flatten(), minlength=int(ids[-1]) + 1)[ids]
    counts = torch.cat([counts, text.numel() - counts.sum(0, keepdim=True)]) + UNSEEN_COUNT
    wanted, shifts = (counts / counts.sum() * len(log_chances)).log(), torch.zeros(len(counts))
    for _ in range(20):  # This is iterative proportional fitting.
        shifts += wanted - (log_chances + shifts).log_softmax(1).logsumexp(0)
    return shifts[:-1] - shifts[-1]
