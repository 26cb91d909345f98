"""Giving a new tokenizer the markers that a model was trained with: added tokens, roles and templates."""

from collections.abc import Mapping
from copy import deepcopy
from tempfile import TemporaryDirectory
from typing import Any

from tokenizers import AddedToken, processors
from transformers import PreTrainedTokenizerBase

from ...analysis.vocabulary import SPACE_MARK, Vocabulary
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.transformers_versions import (
    USUAL_ROLES,
    named_special_tokens,
    setting_of,
    unnamed_special_tokens,
)
from ...runtime.steps.templates import Slot
from .templates import follow_names

_MODEL_SETTINGS = ("model_input_names", "model_max_length", "padding_side", "truncation_side")
_CHAT_SETTINGS = ("chat_template", "response_template", "sanitize_control_tokens", "chat_control_tokens")


class Markers:
    """The markers of `old`, as a tokenizer with the vocabulary `target` will hold them.

    `names` gives the new spelling of each added token that was renamed on the way to `target`.
    """

    def __init__(
        self, old: PreTrainedTokenizerBase, source: Vocabulary, target: Vocabulary, names: Mapping[str, str]
    ) -> None:
        self._old, self._names = old, dict(names)
        self._needs_own_unknown = target.unknown_id is not None
        if source.unknown_id is not None and target.unknown_id is not None:
            self._names[source.pieces[source.unknown_id]] = target.pieces[target.unknown_id]

    def give_to(self, new: PreTrainedTokenizerBase) -> None:
        """Change `new` in place. None of its ids moves."""
        self._add_tokens(new)
        self._assign_roles(new)
        for name in _MODEL_SETTINGS + (_CHAT_SETTINGS if self._old.chat_template else ()):
            if (value := setting_of(self._old, name)) != setting_of(new, name):
                setattr(new, name, deepcopy(value))
                # A stock tokenizer saves only the settings that it was constructed with.
                new.init_kwargs[name] = deepcopy(value)
        follow_names(self._old, new, self._names)
        self._frame_texts(new)

    def _name(self, token: object) -> str:
        return self._names.get(str(token), str(token))

    def _add_tokens(self, new: PreTrainedTokenizerBase) -> None:
        wanted = [
            AddedToken(**token.__getstate__() | {"content": self._name(token)})
            for _, token in sorted(self._old.added_tokens_decoder.items())
            # Gemma and GPT-NeoX list runs of white space as added tokens, but these are text and no markers.
            if token.special or token.content.replace(SPACE_MARK, " ").strip()
        ]
        present = {token.content: token.__getstate__() for token in new.added_tokens_decoder.values()}
        new.add_tokens([token for token in wanted if present.get(token.content) != token.__getstate__()])
        if refused := {token.content for token in wanted} - new.get_added_vocab().keys():
            raise ValueError(f"the added token {min(refused)!r} cannot follow to the new vocabulary")

    def _assign_roles(self, new: PreTrainedTokenizerBase) -> None:
        roles: dict[str, str | None] = {
            role: self._name(token) for role, token in named_special_tokens(self._old).items()
        }
        # The model would be given an untrained BOS or EOS, so these lose their roles unless a template of the
        # new tokenizer may write them.
        if self._old.chat_template or not new.chat_template:
            roles = {"bos_token": None, "eos_token": None} | roles
        if self._needs_own_unknown:
            roles.pop("unk_token", None)
        if own_roles := {role: token for role, token in roles.items() if role not in USUAL_ROLES}:
            new.SPECIAL_TOKENS_ATTRIBUTES = list(dict.fromkeys([*new.SPECIAL_TOKENS_ATTRIBUTES, *own_roles]))
            new._special_tokens_map.update(own_roles)
            if isinstance(new.extra_special_tokens, dict):  # transformers 4 saves such roles from here.
                new.extra_special_tokens = new.extra_special_tokens | own_roles
        listed = list(map(str, unnamed_special_tokens(new)))
        for role, token in roles.items():
            setattr(new, role, token)
        if more := [
            name for name in map(self._name, unnamed_special_tokens(self._old)) if name not in listed
        ]:
            new.add_special_tokens({"additional_special_tokens": listed + more})

    def _frame_texts(self, new: PreTrainedTokenizerBase) -> None:
        """Put the tokens around a text, such as BOS or CLS and SEP, that the model expects there."""
        vocab, layouts = new.get_vocab(), _layouts(self._old)
        tokens = {
            slot.id: self._name(self._old.convert_ids_to_tokens(slot.id))
            for layout in layouts
            for slot in layout
            if slot.sequence is None
        }
        if missing := set(tokens.values()) - vocab.keys():
            raise ValueError(f"the token {min(missing)!r} goes around each text, but is not an added token")
        single, pair = (
            [slot._replace(id=vocab[tokens[slot.id]]) if slot.sequence is None else slot for slot in layout]
            for layout in layouts
        )
        if [single, pair] == _layouts(new):
            return
        # Some classes of transformers 4 build their post-processor from these two settings when they load.
        for name, slot in ("add_bos_token", single[0]), ("add_eos_token", single[-1]):
            if name in new.init_kwargs and hasattr(new, name):
                setattr(new, name, slot.sequence is None)
        specials = [
            {"id": str(vocab[each]), "ids": [vocab[each]], "tokens": [each]} for each in tokens.values()
        ]
        template = processors.TemplateProcessing(_spelled(single), _spelled(pair), specials)
        backend = new.backend_tokenizer
        trims = isinstance(backend.post_processor, processors.ByteLevel)
        backend.post_processor = (
            processors.Sequence([backend.post_processor, template]) if trims else template
        )


def check_reloading(tokenizer: PreTrainedTokenizerBase) -> None:
    """Refuse a model's own class, such as BERT's, that would put its own markers back when it is loaded."""
    if isinstance(tokenizer, PipelineTokenizer):
        return
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        try:
            held, loaded = markers_of(tokenizer), markers_of(type(tokenizer).from_pretrained(folder))
            lost = [part for part in held if held[part] != loaded[part]]
        except Exception:  # A constructor may raise anything.
            lost = ["roles"]
    if lost:
        raise ValueError(
            f"{type(tokenizer).__name__} would not load the model's {' and '.join(lost)} again; "
            "`load` and `hftok import` give the new tokenizer without its class"
        )


def markers_of(tokenizer: PreTrainedTokenizerBase) -> dict[str, Any]:
    """The markers in a form that can be compared, under the names that an error gives them."""
    return {
        "added tokens": tokenizer.get_added_vocab(),
        "roles": {role: str(token) for role, token in named_special_tokens(tokenizer).items()},
        "tokens around a text": _layouts(tokenizer),
    }


def _layouts(tokenizer: PreTrainedTokenizerBase) -> list[list[Slot]]:
    """The rows for one text and for a pair. Encoding shows them, whichever post-processor makes them."""
    layouts = []
    for texts in ["a"], ["a", "a"]:
        row, slots = tokenizer(*texts, return_token_type_ids=True, verbose=False), list[Slot]()
        for id_, type_id, text in zip(
            row["input_ids"], row["token_type_ids"], row.sequence_ids(), strict=True
        ):
            slot = Slot(None, id_, type_id) if text is None else Slot(text, 0, type_id)
            if text is None or slot not in slots:
                slots.append(slot)
        layouts.append(slots)
    return layouts


def _spelled(layout: list[Slot]) -> list[str]:
    """In the syntax of `TemplateProcessing`. Ids name the tokens, whose text may hold a colon or a space."""
    return [
        f"{slot.id if slot.sequence is None else '$' + 'AB'[slot.sequence]}:{slot.type_id}" for slot in layout
    ]
