"""What a pre-tokeniser says of itself, and the way to run that: by automaton if there is one."""

import warnings
from functools import lru_cache
from typing import NamedTuple

from ...text.chunk import Stage
from ..step import Cut
from .automaton import Automaton
from .backtracking import RegexSplitter, compile_pattern
from .first_format import VERBATIM
from .graph import NoAutomaton
from .parser import parse_pattern
from .scanners import Scanner
from .tree import Tree

_KEPT = 64  # each has a table of a megabyte


class SplitRule(NamedTuple):
    pattern: str | Tree
    behavior: str = "Isolated"
    invert: bool = False


@lru_cache(maxsize=_KEPT)
def automaton_of(rule: SplitRule) -> Automaton | None:
    pattern, behavior, invert = rule
    try:
        if isinstance(pattern, str) and pattern.startswith(VERBATIM):
            raise NoAutomaton("syntax that the stock backend lacks")
        return Automaton(parse_pattern(pattern) if isinstance(pattern, str) else pattern, behavior, invert)
    except NoAutomaton as obstacle:
        assert isinstance(pattern, str)
        compile_pattern(pattern)  # which may refuse it
        message = (
            f"the pattern {pattern!r:.200} has {obstacle}, so it runs on `regex`, many times more slowly"
        )
        warnings.warn(message, stacklevel=1)  # from one place, which Python reports once
        return None


@lru_cache(maxsize=_KEPT)
def rule_splitter(rule: SplitRule, bytewise: bool) -> Stage:
    if automaton := automaton_of(rule):
        return Scanner(automaton, bytewise)
    return RegexSplitter(str(rule.pattern), rule.behavior, rule.invert, bytewise)


def rule_cut(rule: SplitRule, before: str, after: str) -> Cut:
    if automaton := automaton_of(rule):
        return automaton.cut(automaton.class_of(before[-1]), automaton.class_of(after[0]))
    return Cut.UNSAFE
