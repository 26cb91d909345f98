"""A vocabulary and its merges, which grow as a learner yields pairs of ids."""

import json
import sys
from collections.abc import Iterable, Iterator

from ..progress import stage
from ..training_config import TrainingConfig
from .merge_learner import Merge

Merges = list[tuple[str, str]]

TOKENS_PER_UPDATE = 100  # The progress bar moves after this many tokens.


class MergeTable:
    """`spellings` follows the learner, which numbers every merge. `vocab` numbers each spelling only once."""

    def __init__(self, config: TrainingConfig, first_tokens: Iterable[str]) -> None:
        self._config = config
        self.spellings = list(dict.fromkeys(first_tokens))
        self.vocab = {token: id_ for id_, token in enumerate(self.spellings)}
        self.merges: Merges = []

    def add(self, title: str, wanted: int, merges: Iterator[Merge]) -> None:
        """Take `merges` until they have made `wanted` new tokens, or run out. `title` names the stage."""
        if wanted <= 0:
            return
        config, spellings, vocab, before = self._config, self.spellings, self.vocab, len(self.vocab)
        prefix = config.continuing_subword_prefix or ""
        with stage(title, config.show_progress and not config.log_merges, wanted) as advance:
            for left_id, right_id, count in merges:
                left, right = spellings[left_id], spellings[right_id]
                self.merges.append((left, right))
                spellings.append(left + right.removeprefix(prefix))
                id_ = vocab.setdefault(spellings[-1], len(vocab))
                if config.log_merges:
                    entry = {"id": id_, "left": left, "right": right, "count": count}
                    print(json.dumps(entry, ensure_ascii=False), file=sys.stderr)
                if len(vocab) - before == wanted:
                    break
                if len(vocab) % TOKENS_PER_UPDATE == 0:
                    advance(len(vocab) - before)
            advance(len(vocab) - before)
