"""`add_bos_token` and `add_eos_token`: a template whose first and last token follow their roles."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..steps.templates import Template, bos_eos_template
from .methods import EngineMethods

_ROLES = ("bos_token", "eos_token")
_ROLE_NAMES = frozenset({*_ROLES, *(f"{role}_id" for role in _ROLES)})


class TemplateEdges(EngineMethods):
    """The template is the only record of whether BOS and EOS are added."""

    def _set_template(self, template: Template) -> None:
        raise NotImplementedError

    @property
    def add_bos_token(self) -> bool:
        """Whether the template starts with the BOS token. Changing it makes a new template."""
        return self._edge("bos_token") is not None

    @add_bos_token.setter
    def add_bos_token(self, wanted: bool) -> None:
        # As in the stock backend, a request for a token that is not set is no request.
        if (id_ := self._role_id("bos_token") if wanted else None) != self._edge("bos_token"):
            self._set_edges(id_, self._edge("eos_token"))

    @property
    def add_eos_token(self) -> bool:
        """Whether the template ends with the EOS token."""
        return self._edge("eos_token") is not None

    @add_eos_token.setter
    def add_eos_token(self, wanted: bool) -> None:
        if (id_ := self._role_id("eos_token") if wanted else None) != self._edge("eos_token"):
            self._set_edges(self._edge("bos_token"), id_)

    def add_special_tokens(self, special_tokens_dict: Any, *arguments: Any, **options: Any) -> int:
        with self._following_roles():
            return super().add_special_tokens(special_tokens_dict, *arguments, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ROLE_NAMES:
            with self._following_roles():
                super().__setattr__(name, value)
        else:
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
        moved = {
            old: new for old, new in zip(edges, wanted, strict=True) if new is not None and old not in kept
        }
        self._set_template(template.renumbered(lambda id_: moved.get(id_, id_)))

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
