"""Keeping the new tokens out of the text that a model wrote before it had them."""

import math
from collections.abc import Mapping, Sequence

import torch
from transformers import PreTrainedModel

from ...analysis.likelihood import context_of

TEXTS, TOKENS = 48, 40
# Where the untrained new tokens are likelier than this, the model is writing the language that they are for.
MAX_CHANCE = 0.05


class OwnText:
    """The hidden states of texts that a resized model writes with its old tokens, each after a random one.

    Thai news has English names with Thai words after them. Rows that see nothing else learn to follow any
    English word, and the model then drifts from English into Thai.
    """

    def __init__(
        self, model: PreTrainedModel, kept_ids: Sequence[int], new_ids: Sequence[int], start: int, seed: int
    ) -> None:
        self._head, chance = model.get_output_embeddings(), torch.Generator().manual_seed(seed)
        first = torch.tensor(kept_ids)[torch.randint(len(kept_ids), (TEXTS,), generator=chance)]
        tokens = torch.stack([torch.full_like(first, start), first], 1)
        states, old_logits, new_logits = [], [], []

        def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            """Sampling here, and not in `generate`, leaves the global random state alone."""
            logits = logits.float().cpu()
            new_logits.append(logits[:, new_ids].logsumexp(1))
            logits[:, new_ids] = -math.inf
            old_logits.append(logits.logsumexp(1))
            chosen = torch.multinomial(logits.softmax(1), 1, generator=chance)
            return torch.zeros_like(logits).scatter(1, chosen, 1).to(model.device)

        model.generation_config = type(model.generation_config)(pad_token_id=start)
        with self._head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0][:, -1].float())):
            model.generate(
                input_ids=tokens.to(model.device),
                attention_mask=torch.ones_like(tokens, device=model.device),
                max_new_tokens=min(TOKENS, context_of(model) - 2),
                logits_processor=[choose],
            )
        old = torch.cat(old_logits)
        is_own = (torch.cat(new_logits) - old).sigmoid() < MAX_CHANCE
        self._states = torch.cat(states)[is_own]
        self._old_logits, self._count = old[is_own].to(self._states.device), len(old)

    def loss(self, rows: Mapping[torch.Tensor, torch.Tensor], gain: float) -> torch.Tensor:
        """The nats that a token of these texts loses to the new rows, whose logits are scaled by `gain`."""
        logits = torch.nn.functional.linear(self._states, rows[self._head.weight], rows.get(self._head.bias))
        return (
            torch.nn.functional.softplus((gain * logits).logsumexp(1) - self._old_logits).sum() / self._count
        )
