"""Training tokenizers, and changing the vocabulary of trained ones."""

from .adapting.adapting import adapt
from .adapting.report import Adaptation, Figures
from .changing.embeddings import Resized, resize_embeddings
from .changing.extending import extend
from .changing.pruning import cut_bpe, prune
from .changing.renaming import rename_tokens
from .changing.retraining import retrain
from .learning.trainer import count_pieces, train, train_from_counts
from .recommendation import recommend
from .training_config import TrainingConfig

__all__ = [
    "Adaptation",
    "Figures",
    "Resized",
    "TrainingConfig",
    "adapt",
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
