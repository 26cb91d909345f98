"""Noticing a class that does more than its files say, which `load` would replace with one of ours."""

import inspect
from typing import Any

import transformers

from ...runtime.api.preset_tokenizers import AhoCorasickTokenizer, RegexBPETokenizer, WordPieceTokenizer
from ...runtime.api.tokenizer import PipelineTokenizer
from ...runtime.folder.bundler import PACKAGE
from ...runtime.folder.files import SECTION, read_section, recorded
from ..vocabularies.settings import SettingsFolder

_INSTALLED: dict[str, type[PipelineTokenizer]] = {
    kind.__name__: kind
    for kind in (PipelineTokenizer, RegexBPETokenizer, WordPieceTokenizer, AhoCorasickTokenizer)
}
_OUR_CLASSES = (*_INSTALLED, "MazeTokenizer")
# A class of transformers that has one of these acts while it is called: Code Llama fills in, Whisper reads
# timestamps, NLLB switches languages, LayoutLM takes boxes, and RoFormer restores a splitter in Python.
_ACTING_METHODS = ("__call__", "encode_plus", "tokenize", "_decode", "_switch_to_target_mode", "__setstate__")


def installed_class(kind: type) -> type[PipelineTokenizer] | None:
    """The class of ours from which `kind` descends. Remote code, of any release, has its own copy of it."""
    return next((_INSTALLED[base.__name__] for base in kind.__mro__ if base.__name__ in _INSTALLED), None)


def is_subclass_of_ours(kind: type) -> bool:
    """Whether `kind` is a user's subclass of one of our classes. It may have the name of its base."""
    names = [base.__name__ for base in kind.__mro__]
    return bool(installed_class(kind)) and (names[0] not in _INSTALLED or names[0] in names[1:])


def lost_subclass(folder: SettingsFolder) -> list[str]:
    """A caveat if a subclass of one of our classes was saved in the folder."""
    section = read_section(folder.saved.get(SECTION))
    has_module = any(name.startswith("hftok_custom_") for name in recorded(section, ["files"]))
    names = [reference.rpartition(".")[2] for reference in folder.remote_classes] if section else []
    return [_needs_trust(name) for name in names if has_module or name not in _OUR_CLASSES][:1]


def lost_class(folder: SettingsFolder) -> list[str]:
    """A caveat if `AutoTokenizer` gives the folder any class that has code of its own."""
    if folder.remote_classes:
        name = folder.remote_classes[-1].rpartition(".")[2]
        return lost_subclass(folder) if name in _OUR_CLASSES else [_needs_trust(name)]
    if folder.stock_class:
        return lost_methods(folder.stock_class)
    declared = folder.class_name or ""
    is_models_own = declared.endswith("Tokenizer") and declared != "PreTrainedTokenizer"
    if is_models_own and hasattr(transformers, declared):
        return [f"{declared} has rules of its own, which only AutoTokenizer follows"]
    return []


def lost_methods(kind: type, only_foreign: bool = False) -> list[str]:
    """A caveat if the class of a tokenizer in memory, or of transformers, has code of its own.

    `only_foreign` passes over transformers' own classes, whose code never changes the ids of a plain text.
    """
    if installed_class(kind):
        return [f"the subclass {kind.__name__} would become one of our classes"] * is_subclass_of_ours(kind)
    if not issubclass(kind, transformers.PreTrainedTokenizerFast):
        return []  # Only the files that it saves can tell.
    bases = kind.__mro__[: kind.__mro__.index(transformers.PreTrainedTokenizerFast)]
    is_lost = any(_acts(name, member, only_foreign) for base in bases for name, member in vars(base).items())
    advice = "use speed_up(AutoTokenizer.from_pretrained(...)), which keeps that class"
    return [f"{kind.__name__} has code of its own ({advice})"] * is_lost


def _acts(name: str, member: Any, only_foreign: bool) -> bool:
    if not inspect.isfunction(member):
        return False
    if member.__module__.startswith("transformers.models."):
        return name in _ACTING_METHODS and not only_foreign
    return member.__module__.partition(".")[0] not in ("transformers", PACKAGE)


def _needs_trust(name: str) -> str:
    return (
        f"{name} has code of its own (use AutoTokenizer with trust_remote_code=True, which keeps that class)"
    )
