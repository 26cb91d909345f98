"""Training tokenizers, and changing the vocabulary of trained ones."""

from .embeddings import resize_embeddings
from .extending import extend
from .pruning import cut_bpe, prune
from .recommendation import recommend
from .renaming import rename_tokens
from .retraining import retrain
from .trainer import count_pieces, train, train_from_counts
from .training_config import TrainingConfig

__all__ = [
    "TrainingConfig",
    "count_pieces",
    "cut_bpe",
    "extend",
    "prune",
    "recommend",
    "rename_tokens",
    "resize_embeddings",
    "retrain",
    "train",
    "train_from_counts",
]
