"""`train_new_from_iterator`: a new vocabulary for an existing tokenizer's pipeline and special tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from tokenizers import AddedToken

from ...corpus.reading import Corpus
from ...formats.opening.door import AnyTokenizer, Opened, in_class_of, open_tokenizer
from ...runtime.text.byte_alphabet import ALPHABET
from ..learning.trainer import count_with, frequent, warn_if_short
from ..training_config import MAX_VOCAB_SIZE, TrainingConfig
from .relearning import RELEARNERS
from .renaming import with_renamed
from .superwords import superwords_of
from .templates import spelled_by_templates

# The settings that shape only the vocabulary. The tokenizer itself decides the others.
OPTIONS = frozenset(
    {"backend", "min_frequency", "max_token_length", "limit_alphabet", "initial_alphabet", "span_words"}
    | {"min_piece_frequency", "max_pieces", "sample_bytes", "seed", "show_progress", "log_merges"}
)
SUPERWORD_OPTIONS = ("superwords_after", "max_token_words", "superword_bytes")


def retrain(
    tokenizer: AnyTokenizer,
    texts: Corpus,
    vocab_size: int,
    length: int | None = None,
    new_special_tokens: Sequence[str | AddedToken] | None = None,
    special_tokens_map: Mapping[str, str] | None = None,
    **options: Any,
) -> Opened:
    """A tokenizer like `tokenizer`, with a new vocabulary of `vocab_size` tokens learned from `texts`.

    `train_new_from_iterator` calls this function. `tokenizer` is a fast tokenizer, a Hub id, a folder or a
    file, and `texts` is any corpus that `train` takes, or an iterable of lists of texts. The result keeps the
    class, steps, kind of model, special tokens, roles and templates, and the added tokens that a chat
    template writes. It keeps none of the old ids: for that, see `extend`.

    `new_special_tokens` are added, and `special_tokens_map` renames tokens, in the templates too. `length` is
    accepted because transformers has it for a progress bar, and ours needs none.

    `options` are these settings of a recipe, where they apply to the kind of model: `backend`,
    `min_frequency` (by default 0, as in transformers), `max_token_length`, `limit_alphabet`,
    `initial_alphabet`, `span_words`, `min_piece_frequency`, `max_pieces`, `sample_bytes`, `seed`,
    `show_progress` and `log_merges`. A tokenizer with superwords is trained in both stages, with as large a
    share for words as before, and also takes `superwords_after`, `max_token_words` and `superword_bytes`.

    Raises `ValueError` for any other option, for a `vocab_size` without room for the alphabet and the special
    tokens, and for a class that cannot carry the change. If `texts` fill fewer tokens, there is a warning.
    """
    given, tokenizer = tokenizer, open_tokenizer(tokenizer, "class")
    pipeline = tokenizer.pipeline
    old, learner = pipeline.model, RELEARNERS[type(pipeline.model)]
    superwords = superwords_of(tokenizer)
    taken = OPTIONS.difference(learner.refused).union(SUPERWORD_OPTIONS if superwords else ())
    if refused := sorted(options.keys() - taken):
        raise ValueError(
            f"train_new_from_iterator does not take {', '.join(refused)}; `train` has more settings"
        )
    names = special_tokens_map or {}
    specials, markers = _kept_tokens(tokenizer, new_special_tokens or ())
    unknown = tokenizer.unk_token if old.unknown_id is None else old.tokens[old.unknown_id]
    if old.unknown_id is not None:
        specials.setdefault(unknown, AddedToken(unknown, special=True, normalized=False))
        markers.pop(unknown, None)
    added = dict(enumerate([*specials.values(), *markers.values()]))

    # A recipe insists on room for the 256 bytes, which not every kind of table holds.
    spare = 0 if learner.has_bytes(old) else len(ALPHABET)
    if spare and vocab_size <= len(added):
        raise ValueError(f"vocab_size must be above {len(added)}, the number of special tokens")
    settings = {
        "vocab_size": min(vocab_size + spare, max(vocab_size, MAX_VOCAB_SIZE)),
        "special_tokens": [names.get(token, token) for token in specials],
        "added_tokens": [names.get(token, token) for token in markers],
        "unk_token": names.get(unknown, unknown),
    }
    if superwords and vocab_size > (least := len(added) + len(ALPHABET)):
        transition = min(max(round(superwords.word_share * vocab_size), least), vocab_size - 1)
        settings |= {"superwords_after": transition, "max_token_words": superwords.max_words}
    config = TrainingConfig.from_dict(learner.settings_of(old) | settings | options)
    config = config.model_copy(update={"vocab_size": vocab_size})

    if superwords:
        counts = count_with(superwords.word_steps, config, texts, phrase_steps=pipeline.preparation)
    else:
        counts = count_with(learner.steps(pipeline, config), config, texts)
    model = learner.learn(pipeline, old, config, frequent(config, counts))
    retrained = with_renamed(tokenizer, model, added, names)
    if new_special_tokens:
        listed = [*tokenizer.all_special_tokens, *map(str, new_special_tokens)]
        unnamed = [
            names.get(token, token) for token in listed if token not in tokenizer.special_tokens_map.values()
        ]
        retrained.add_special_tokens({"additional_special_tokens": unnamed})
    warn_if_short(retrained, vocab_size)
    return in_class_of(given, retrained)


def _kept_tokens(
    tokenizer: Opened, new_special_tokens: Sequence[str | AddedToken]
) -> tuple[dict[str, AddedToken], dict[str, AddedToken]]:
    """The special tokens, and the ordinary added ones, such as `<think>`, that a chat template writes."""
    added = {token.content: token for token in tokenizer.added_tokens_decoder.values()}
    specials = {content: token for content, token in added.items() if token.special}
    for token in new_special_tokens:
        flags = (
            token.__getstate__() if isinstance(token, AddedToken) else {"content": token, "normalized": False}
        )
        specials.setdefault(str(token), AddedToken(**flags | {"special": True}))
    spelled = spelled_by_templates(tokenizer) - specials.keys()
    # Gemma's runs of line ends are added tokens, but stand for text and are not markers.
    markers = {text: token for text, token in added.items() if text in spelled and len(text.strip()) > 1}
    return specials, markers
