"""The base class: a `PreTrainedTokenizer` that encodes on the engine and behaves like a fast tokenizer."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from tokenizers import AddedToken, Tokenizer
from transformers import PreTrainedTokenizerBase

from .remote_code import RemoteConstructor
from .saved_folder import read_attachments
from .token_decoding import Joiner
from .token_templates import Template
from .token_vocabulary import Vocabulary
from .tokenizer_calling import Calling
from .tokenizer_decoding import Decoding
from .tokenizer_framing import Framing
from .tokenizer_saving import Saving
from .transformers_versions import (
    EitherVersion,
    named_special_tokens,
    native_special_tokens,
    unnamed_special_tokens,
)


class KernelTokenizer(Calling, Framing, Decoding, Saving, EitherVersion):
    """Owns the vocabulary. A subclass supplies a model, a `_template` and the file of its table.

    `attachments` maps file names to texts, such as a model card, that are saved beside the tokenizer.
    """

    # `datasets` fingerprints `__dict__`, so what changes with use stays out of it.
    __slots__ = ("_backend", "deprecation_warnings")

    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012
    _template: Template

    def __init__(
        self, model: Any, added_tokens: Mapping[int, AddedToken], joiner: Joiner, /, **settings: Any
    ) -> None:
        added = {int(id_): _as_added(token, False) for id_, token in added_tokens.items()}
        self._vocabulary = Vocabulary(model, added, joiner)
        self.attachments = {}
        # The class in between only sets up a trie of added tokens, whose job the engine does.
        PreTrainedTokenizerBase.__init__(self, **native_special_tokens({"backend": "custom", **settings}))
        self._add_role_tokens()

    @property
    def model(self) -> Any:
        """The algorithm's table and options, as immutable data."""
        return self._vocabulary.model

    @property
    def is_fast(self) -> bool:
        return True

    @property
    def vocab_size(self) -> int:
        return self._vocabulary.table_size

    def __len__(self) -> int:
        """The highest id plus one, so that an embedding of this size fits even if ids have gaps."""
        return self._vocabulary.size

    def get_vocab(self) -> dict[str, int]:
        return {**self.model.vocab, **self._vocabulary.added_ids}

    def get_added_vocab(self) -> dict[str, int]:
        return dict(self._vocabulary.added_ids)

    @property
    def added_tokens_decoder(self) -> dict[int, AddedToken]:
        return {id_: copy.copy(token) for id_, token in self._vocabulary.added.items()}

    vocab = property(get_vocab)
    added_tokens_encoder = _added_tokens_encoder = property(get_added_vocab)
    _added_tokens_decoder = added_tokens_decoder

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        if isinstance(ids, int):
            return self._vocabulary.token_of(ids)
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        return [self._vocabulary.token_of(id_) for id_ in map(int, ids) if id_ not in skipped]

    def _convert_id_to_token(self, index: int) -> str | None:
        return self._vocabulary.token_of(int(index))

    def _convert_token_to_id(self, token: str) -> int | None:
        id_ = self._vocabulary.id_of(token)
        return self._vocabulary.id_of(self.unk_token) if id_ is None else id_

    _convert_token_to_id_with_added_voc = _convert_token_to_id

    def _add_tokens(self, new_tokens: Sequence[str | AddedToken], special_tokens: bool = False) -> int:
        """Returns how many tokens were new or changed, as the stock backend counts them."""
        vocabulary = self._vocabulary
        added, ids, next_id, count = dict(vocabulary.added), dict(vocabulary.added_ids), vocabulary.size, 0
        for token in (_as_added(token, special_tokens) for token in new_tokens):
            if not self._can_add(token):
                continue
            id_ = ids.get(token.content, self._row_of(token.content))
            if id_ is None:
                id_, next_id = next_id, next_id + 1
            if id_ not in added or added[id_].__getstate__() != token.__getstate__():
                added[id_], ids[token.content] = token, id_
                count += 1
        if count:
            self._vocabulary = Vocabulary(vocabulary.model, added, vocabulary.joiner)
        return count

    def _can_add(self, token: AddedToken) -> bool:
        return True

    def _row_of(self, text: str) -> int | None:
        """The id of the table's own token for this text, which an added token then shares."""
        return self.model.vocab.get(text)

    def _add_role_tokens(self) -> None:
        """Every special token in the settings becomes an added token, and keeps the flags it has."""
        known = {token.content: token for token in self.added_tokens_decoder.values()}
        named = [known.get(str(token), token) for token in named_special_tokens(self).values()]
        unnamed = [token for token in unnamed_special_tokens(self) if str(token) not in known]
        self._add_tokens(named + unnamed, special_tokens=True)

    def with_model(
        self,
        model: Any,
        added_tokens: Mapping[int, AddedToken] | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> Self:
        """A tokenizer with these settings, roles and templates on another model of the same kind.

        Unless `added_tokens` gives them by id, the added tokens come along: each takes its row in the new
        table, or else an id after it. Roles and the template follow `renamed`, from old spelling to new.
        Attachments describe the old model and are left behind.
        """
        if added_tokens is None:
            added_tokens = self._added_tokens_on(model)
        settings = self._settings()
        for key in settings:
            if key.endswith(("_token", "_tokens")):
                settings[key] = _renamed(settings[key], renamed or {})
        constructor: Any = type(self)  # each subclass takes `model` by name
        other = constructor(model=model, added_tokens_decoder=added_tokens, **settings)
        other._adopt(self, renamed or {})
        return other

    def _added_tokens_on(self, model: Any) -> dict[int, AddedToken]:
        if model.vocab == self.model.vocab:
            return self.added_tokens_decoder
        added, next_id = {}, model.id_count
        for token in self.added_tokens_decoder.values():
            id_ = model.vocab.get(token.content)
            if id_ is None:
                id_, next_id = next_id, next_id + 1
            added[id_] = token
        return added

    def _adopt(self, other: Self, renamed: Mapping[str, str]) -> None:
        """Take over from `other` what its constructor arguments do not say, the template above all."""
        raise NotImplementedError

    def train_new_from_iterator(
        self, text_iterator: Iterable[Any], vocab_size: int, *arguments: Any, **options: Any
    ) -> Self:
        """A tokenizer like this one, trained on other texts. Needs the hf-tokenizers-ext package."""
        try:
            from hf_tokenizers_ext.training import retrain
        except ImportError as error:
            raise ImportError(
                "training needs the hf_tokenizers_ext package; run `pip install .` in a checkout of it"
            ) from error
        return retrain(self, text_iterator, vocab_size, *arguments, **options)

    @property
    def backend_tokenizer(self) -> Tokenizer:
        """A copy as a `tokenizers.Tokenizer`, for the parts of transformers that decode through one.

        It takes no part in encoding, and changes to it have no effect here.
        """
        state = (self._vocabulary, self._template)
        cached = getattr(self, "_backend", None)
        if not isinstance(cached, tuple) or cached[0] != state:
            cached = self._backend = (state, self._build_backend())
        return cached[1]

    def _build_backend(self) -> Tokenizer:
        raise NotImplementedError

    def _load_attachments(self, section: Mapping[str, Any], table_file: Any) -> None:
        if table_file is not None:
            self.attachments = read_attachments(section, Path(table_file).parent)

    def __reduce__(self) -> tuple[Any, ...]:
        is_remote = type(self).__module__.startswith("transformers_modules.")
        constructor = RemoteConstructor() if is_remote else object.__new__
        return constructor, (type(self),), (self.__dict__, {"deprecation_warnings": {}})


def _renamed(setting: Any, names: Mapping[str, str]) -> Any:
    if isinstance(setting, dict):
        return {role: _renamed(token, names) for role, token in setting.items()}
    if isinstance(setting, list):
        return [_renamed(token, names) for token in setting]
    return names.get(setting, setting) if isinstance(setting, str) else setting


def _as_added(token: str | AddedToken, special: bool) -> AddedToken:
    if isinstance(token, str):
        return AddedToken(token, special=special, normalized=not special)
    if not isinstance(token, AddedToken):
        raise TypeError(f"a token must be a str or an AddedToken, not {type(token).__name__}")
    if special:
        token.special = True  # on the caller's object, since only that knows whether `normalized` was chosen
    return token
