"""What every model checks before a kernel sees its table."""

from collections.abc import Mapping, Sequence

from .perfect_table import HALF_KEY_BITS

MAX_ID = (1 << HALF_KEY_BITS) - 3  # the two above it are sentinels


def check_vocab(vocab: Mapping[str, int]) -> None:
    if not isinstance(vocab, Mapping):
        raise ValueError(f"the vocabulary must map tokens to ids, but is {type(vocab).__name__}")
    ids = vocab.values()
    well_typed = set(map(type, ids)) <= {int} and set(map(type, vocab)) <= {str}
    in_range = well_typed and 0 <= min(ids, default=0) <= max(ids, default=0) <= MAX_ID
    if not in_range or len(set(ids)) < len(ids):  # only then look for the culprit, which is slow
        owners: dict[int, str] = {}
        for token, token_id in vocab.items():
            if not isinstance(token, str) or type(token_id) is not int or not 0 <= token_id <= MAX_ID:
                raise ValueError(
                    f"token {token!r} has id {token_id!r}; ids are integers from 0 to {MAX_ID:,}"
                )
            if owners.setdefault(token_id, token) != token:
                raise ValueError(f"duplicate id {token_id}: both {owners[token_id]!r} and {token!r} have it")
    check_encodable(list(vocab))


def check_encodable(tokens: Sequence[str]) -> None:
    try:
        "".join(tokens).encode()
    except UnicodeEncodeError as error:
        token = next(token for token in tokens if error.object[error.start] in token)
        raise ValueError(f"token {token!r} has a lone surrogate") from None


def check_seed(seed: int) -> None:
    if not isinstance(seed, int) or not 0 <= seed < 1 << 63:
        raise ValueError(f"the seed must be an integer from 0 to 2**63 - 1, not {seed!r}")
