"""Proving that a template only copies the texts of a chat, so that its shape need be rendered only once.

The skeleton is rendered in a copy of transformers' sandbox that watches every operation. An operation on
a hole is harmless if it would do the same with any text there, such as joining or trimming. A search is
harmless for the texts that lack what it seeks. Every other operation ends the proof.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.runtime import Macro
from jinja2.visitor import NodeTransformer
from transformers.utils import chat_template_utils

from .control_text import HOLE, HOLE_END
from .skeletons import NUMBERED_HOLE, Message

_TYPE_TESTS = {"defined", "undefined", "none", "string", "mapping", "iterable", "sequence"}
_TYPE_TESTS |= {"boolean", "true", "false", "number", "integer", "float"}
# `map` and `select` are harmless themselves, because the filter or test that they apply is watched too.
_LIST_FILTERS = {"length", "count", "list", "first", "last", "reverse", "items", "map"}
_LIST_FILTERS |= {"select", "reject", "selectattr", "rejectattr"}
_TRIMS = {"trim", "strip", "lstrip", "rstrip"}
_SEARCHES = {"startswith", "endswith", "split", "rsplit", "partition", "rpartition", "replace"}
_EQUALITIES = {"eq", "ne", "equalto", "==", "!="}

_sought: ContextVar[set[str]] = ContextVar("sought")


class _Unproved(Exception):
    pass


class Prover:
    def __init__(self, template: str) -> None:
        sandbox = chat_template_utils._compile_jinja_template(template).environment.overlay()
        sandbox.filters = {
            name: _watched(name, each, _judge_filter) for name, each in sandbox.filters.items()
        }
        sandbox.tests = {name: _watched(name, each, _judge_test) for name, each in sandbox.tests.items()}
        sandbox.filters |= {each.__name__: each for each in (_unread, _container, _printed, _compared, _size)}
        call, harmless = sandbox.call, [sandbox.globals.get(name) for name in ("namespace", "dict")]

        def watched_call(context: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
            if not (isinstance(function, Macro) or (function in harmless and not arguments)):
                _judge_call(function, arguments, {k: v for k, v in options.items() if k[0] != "_"})
            return call(context, function, *arguments, **options)

        sandbox.call = watched_call
        tree = _Watching().visit(sandbox.parse(template))
        self._template = sandbox.from_string(tree.set_environment(sandbox))

    def prove(self, messages: list[Message], rendered: str, variables: dict[str, Any]) -> set[str] | None:
        """The strings that the template seeks in the holes, or `None` if it does more than copy and search.

        For texts that hold none of the strings, filling the holes of `rendered` gives the rendered chat.
        """
        # transformers 5 hands the template a message's reasoning under each of its names.
        messages = getattr(chat_template_utils, "_alias_reasoning_fields", list)(messages)
        _sought.set(sought := set[str]())
        try:
            watched = self._template.render(
                messages=messages, tools=None, documents=None, add_generation_prompt=False, **variables
            )
        except _Unproved:
            return None
        return sought if watched == rendered else None


class _Watching(NodeTransformer):
    """Sends through a filter the operands that Jinja would hand straight to Python."""

    def generic_visit(self, node: nodes.Node, *_: Any, **__: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.Compare(expr=left, ops=[nodes.Operand(op=operator, expr=right)]):
                if isinstance(left, nodes.Filter) and left.name == "length" and right == nodes.Const(0):
                    left.name = _size.__name__
                node.expr = _through(_compared, left, nodes.Const(operator), right)
            case nodes.Compare():
                node.expr = _through(_unread, node.expr)
                for operand in node.ops:
                    operand.expr = _through(_unread, operand.expr)
            case nodes.Getitem():
                node.node = _through(_container, node.node)
                node.arg = node.arg if isinstance(node.arg, nodes.Slice) else _through(_unread, node.arg)
            case nodes.For():
                node.iter = _through(_container, node.iter)
            case nodes.Pair():
                node.key = _through(_unread, node.key)
            case nodes.Mod():
                node.left, node.right = _through(_unread, node.left), _through(_unread, node.right)
            case nodes.Output() | nodes.Concat():
                node.nodes = [_through(_printed, each) for each in node.nodes]
        return node


def _through(watcher: Callable[..., Any], value: nodes.Node, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(value, watcher.__name__, list(arguments), [], None, None, lineno=value.lineno)


def _has_hole(value: Any) -> bool:
    """A value that cannot be looked into, such as a generator, counts as having a hole."""
    if isinstance(value, str):
        return HOLE in value
    if isinstance(value, dict | list | tuple):
        return any(map(_has_hole, value.items() if isinstance(value, dict) else value))
    return not (value is None or isinstance(value, int | float | range | Undefined))


def _unread(value: Any) -> Any:
    """Pass on a value that the template is about to read. If it has a hole, the proof ends."""
    if _has_hole(value):
        raise _Unproved
    return value


def _container(value: Any) -> Any:
    return _unread(value) if isinstance(value, str) else value


def _printed(value: Any) -> Any:
    return value if isinstance(value, str) else _unread(value)


def _size(value: Any) -> int:
    """Replaces `length` where that is compared with zero, which is harmless because no hole is empty."""
    return len(value)


def _compared(left: Any, operator: str, right: Any) -> Any:
    if operator in ("in", "notin") and isinstance(right, str):
        _search(right, left)
    elif operator in ("in", "notin") and isinstance(right, dict):
        _unread(left)
    elif operator in _EQUALITIES and isinstance(left, str) and isinstance(right, str):
        _search(*((left, right) if HOLE in left else (right, left)))
    elif not (operator in _EQUALITIES and (left is None or right is None)):
        _unread([left, right])
    return left


def _search(text: str, sought: Any) -> None:
    if not _unread(sought) or HOLE not in text:
        return
    if not isinstance(sought, str) or sought.isdigit() or HOLE_END + HOLE in text:
        raise _Unproved
    for hole in NUMBERED_HOLE.finditer(text):  # A match could lie partly in a hole.
        before, after = text[: hole.start()][-1:], text[hole.end() :][:1]
        if (before and before in sought[:-1]) or (after and after in sought[1:]):
            raise _Unproved
    _sought.get().add(sought)


def _judge_text_operation(name: str, text: str, arguments: Any, options: dict[str, Any]) -> None:
    _unread([arguments, options])
    if name in _SEARCHES and arguments and arguments[0] and (len(arguments) == 1 or "with" not in name):
        _search(text, arguments[0])
    elif name not in _TRIMS or options or any(str(characters).strip() for characters in arguments):
        _unread(text)


def _judge_filter(name: str, value: Any, arguments: Any, options: dict[str, Any]) -> None:
    if name in ("default", "d"):
        return
    if name in ("string", "safe"):
        _unread(value) if name == "safe" else _printed(value)
    elif isinstance(value, str):
        _judge_text_operation(name, value, arguments, options)
    elif name == "join" and isinstance(value, list) and not options and len(arguments) < 2:
        list(map(_printed, [*value, *arguments]))
    else:
        _unread([arguments, options, name in _LIST_FILTERS or value])


def _judge_test(name: str, value: Any, arguments: Any, options: dict[str, Any]) -> None:
    if name in _EQUALITIES and arguments:
        _compared(value, name, arguments[0])
    elif name not in _TYPE_TESTS:
        _unread([value, arguments, options])


def _judge_call(function: Any, arguments: Any, options: dict[str, Any]) -> None:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, str):
        _judge_text_operation(name, owner, arguments, options)
    elif isinstance(owner, dict) and name in ("get", "items", "keys", "values"):
        _unread(arguments[:1])
    elif name in ("safe_range", "strftime_now"):
        _unread(arguments)
    elif name != "_generation_support":
        raise _Unproved


def _watched(name: str, function: Any, judge: Callable[..., None]) -> Any:
    first = int(hasattr(function, "jinja_pass_arg"))  # Jinja passes some functions a context first.

    @wraps(function)
    def watched(*arguments: Any, **options: Any) -> Any:
        judge(name, arguments[first], arguments[first + 1 :], options)
        return function(*arguments, **options)

    return watched
