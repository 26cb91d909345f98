"""`add_bos_token` and `add_eos_token`: a template whose first and last token follow their roles."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from ..steps.templates import Template, bos_eos_template
from .methods import EngineMethods

_ROLES = ("bos_token", "eos_token")
_ROLE_NAMES = frozenset({*_ROLES, *(f"{role}_id" for role in _ROLES)})


def _edge_switch(role: str, description: str) -> property:
    def switch(tokenizer: "TemplateEdges", wanted: bool) -> None:
        # As in the stock backend, a request for a token that is not set is no request.
        if (id_ := tokenizer._role_id(role) if wanted else None) != tokenizer._edge(role):
            tokenizer._set_edges(*(id_ if each == role else tokenizer._edge(each) for each in _ROLES))

    return property(lambda tokenizer: tokenizer._edge(role) is not None, switch, doc=description)


class TemplateEdges(EngineMethods):
    """The template is the only record of whether BOS and EOS are added."""

    add_bos_token = _edge_switch("bos_token", "Whether each text starts with `bos_token`. You can set it.")
    add_eos_token = _edge_switch("eos_token", "Whether each text ends with `eos_token`. You can set it.")

    def _set_template(self, template: Template) -> None:
        raise NotImplementedError

    def add_special_tokens(self, special_tokens_dict: Any, *arguments: Any, **options: Any) -> int:
        with self._following_roles():
            return super().add_special_tokens(special_tokens_dict, *arguments, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        with self._following_roles() if name in _ROLE_NAMES else nullcontext():
            super().__setattr__(name, value)

    @contextmanager
    def _following_roles(self) -> Iterator[None]:
        """If the block gives BOS or EOS to another token, that token takes its place in the template."""
        edges, ids = list(map(self._edge, _ROLES)), list(map(self._role_id, _ROLES))
        yield
        wanted = edges.copy()
        for side, role in enumerate(_ROLES):
            # A role that is set before its token is added has no id for a while.
            if self._role_id(role) not in (None, ids[side]) or getattr(self, role) is None:
                wanted[side] = None if edges[side] is None else self._role_id(role)
        if wanted == edges:
            return
        if (template := self._codec().template).is_bos_eos:
            self._set_edges(*wanted)
            return
        # RoBERTa's template holds CLS and SEP, which only happen to be its BOS and EOS too.
        kept = (self._role_id("cls_token"), self._role_id("sep_token"))
        moved = {old: new for old, new in zip(edges, wanted, strict=True) if new is not None}
        self._set_template(template.renumbered(lambda id_: id_ if id_ in kept else moved.get(id_, id_)))

    def _role_id(self, role: str) -> int | None:
        token = getattr(self, role)
        return None if token is None else self._codec().id_of(token)

    def _edge(self, role: str) -> int | None:
        """The id that the template adds in this role, which a folder's settings may give to another token."""
        template = self._codec().template
        edge = template.before[:1] if role == "bos_token" else template.after[-1:]
        is_role = edge == (self._role_id(role),) or (template.is_bos_eos and getattr(self, role) is not None)
        return edge[0] if edge and is_role else None

    def _set_edges(self, bos: int | None, eos: int | None) -> None:
        layout = bos_eos_template(bos, eos)
        self._set_template(replace(self._codec().template, single=layout.single, pair=layout.pair))
