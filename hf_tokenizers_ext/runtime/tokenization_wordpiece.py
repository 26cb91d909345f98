"""WordPiece behind BERT's normaliser and splitter."""

from dataclasses import replace
from typing import Any

from .token_decoding import WordJoiner
from .token_templates import Template, bert_template
from .twinned_tokenizer import TwinnedTokenizer
from .wordpiece_model import WordPieceModel


class WordPieceTokenizer(TwinnedTokenizer):
    """Splits text into words, then covers each word with the longest tokens from its start.

    Give it one of `model=WordPieceModel(...)`, `tokenizer_file` and `tokenizer_object`, and transformers'
    usual arguments. With a model, `cls_token` and `sep_token` give BERT's template.
    """

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012
    _model_class = WordPieceModel

    def _configure(
        self, model: WordPieceModel, template: Template, settings: dict[str, Any], section: dict[str, Any]
    ) -> tuple[WordPieceModel, Template]:
        settings.setdefault("unk_token", model.unk_token)
        lowercase, strip_accents = settings.pop("do_lower_case", None), settings.pop("strip_accents", None)
        if strip_accents is None and lowercase != model.lowercase:
            strip_accents = lowercase  # as in BERT's own class
        wanted = {
            "lowercase": lowercase,
            "strip_accents": strip_accents,
            "handle_chinese_chars": settings.pop("tokenize_chinese_chars", None),
        }
        changes = {key: value for key, value in wanted.items() if value not in (None, getattr(model, key))}
        return replace(model, **changes) if changes else model, template

    @property
    def do_lower_case(self) -> bool:
        return self.model.lowercase

    def _default_joiner(self, model: WordPieceModel) -> WordJoiner:
        return WordJoiner(model.continuing_subword_prefix.encode())

    def _default_template(self) -> Template:
        if self.cls_token is None or self.sep_token is None:
            return Template()
        return bert_template(self.cls_token_id, self.sep_token_id)
