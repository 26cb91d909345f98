"""The rule by which a pre-tokenizer splits, and the stage that runs it: an automaton if there is one."""

import warnings
from functools import lru_cache
from typing import NamedTuple

from ...text.chunk import Stage
from ..step import Cut
from .automaton import Automaton
from .backtracking import RegexSplitter, compile_pattern
from .folder_format_1 import VERBATIM
from .graph import NoAutomaton
from .parser import parse_pattern
from .scanners import Scanner
from .tree import Tree

_KEPT_AUTOMATA = 64  # Each automaton that is kept has a table of a megabyte.


class SplitRule(NamedTuple):
    pattern: str | Tree
    behavior: str = "Isolated"
    invert: bool = False


@lru_cache(maxsize=_KEPT_AUTOMATA)
def automaton_of(rule: SplitRule) -> Automaton | None:
    pattern, behavior, invert = rule
    try:
        if isinstance(pattern, str) and pattern.startswith(VERBATIM):
            raise NoAutomaton("syntax that the stock backend lacks")
        return Automaton(parse_pattern(pattern) if isinstance(pattern, str) else pattern, behavior, invert)
    except NoAutomaton as obstacle:
        assert isinstance(pattern, str)
        compile_pattern(pattern)  # Compiling refuses a pattern that `regex` cannot run either.
        message = (
            f"the pattern {pattern!r:.200} has {obstacle}, so it runs on `regex`, many times more slowly"
        )
        warnings.warn(message, stacklevel=1)  # Python reports a warning from one place only once.
        return None


@lru_cache(maxsize=_KEPT_AUTOMATA)
def rule_splitter(rule: SplitRule, bytewise: bool) -> Stage:
    if automaton := automaton_of(rule):
        return Scanner(automaton, bytewise)
    return RegexSplitter(str(rule.pattern), rule.behavior, rule.invert, bytewise)


def rule_cut(rule: SplitRule, before: str, after: str) -> Cut:
    if automaton := automaton_of(rule):
        return automaton.cut(automaton.class_of(before[-1]), automaton.class_of(after[0]))
    return Cut.UNSAFE
