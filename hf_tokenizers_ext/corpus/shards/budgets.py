"""From shares of a budget of tokens to the weights that give them."""

import math
from collections.abc import Sequence

from ..reading.source import MAX_WEIGHT, Source
from ..storage import without_credentials
from .manifest import Budget, SourceCounts


def budget_of(shares: Sequence[float] | None, tokens: int | None, sources: list[Source]) -> Budget | None:
    if shares is None and tokens is None:
        return None
    if shares is None or tokens is None or len(shares) != len(sources):
        raise ValueError("a budget needs a total of tokens, and a share for every source")
    if any(source.weight != 1 for source in sources):
        raise ValueError("the shares decide the weights; give the sources either weights or shares")
    if not all(0 < share < math.inf for share in shares) or not 1 <= tokens < 2**63:
        raise ValueError(f"the shares and the total of tokens must be positive, not {shares} of {tokens}")
    return Budget(tokens=round(tokens), shares=tuple(shares))


def weights_for(budget: Budget, sources: list[Source], counts: list[SourceCounts]) -> list[float]:
    """The weight that gives each source its share. `counts` has what each source holds without a weight."""
    weights = []
    for source, share, held in zip(sources, budget.shares, counts, strict=True):
        wanted = budget.tokens * share / sum(budget.shares)
        if wanted > held.tokens * MAX_WEIGHT:
            raise ValueError(
                f"{without_credentials(source.path)} has {held.tokens:,} tokens, "
                f"too few for its share of {wanted:,.0f}"
            )
        weights.append(wanted / held.tokens)
    return weights
