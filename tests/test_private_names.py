"""The page of private names lists every name that we use and its library does not promise to keep."""

import ast
import inspect
import re
from functools import cache
from pathlib import Path

import transformers
from numba.core.codegen import JITCodeLibrary

import hf_tokenizers_ext

PAGE = Path(__file__).parents[1] / "docs/reference/private-names.md"
PRIVATE = re.compile(r"_[a-zA-Z]\w*")
LIBRARIES = ("transformers", "tokenizers", "numba", "llvmlite")
INNER_MODULE = re.compile(r"numba\.core(\.\w+)+|llvmlite\.binding(\.\w+)+")
SOUGHT_BY_NUMBA = {"_numba_type_", "_nrt"}  # numba looks for these in the objects that we give it.
NAMED_TUPLE_MEMBERS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}


def nodes_in(files):
    return [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


@cache
def our_nodes():
    return nodes_in(Path(hf_tokenizers_ext.__file__).parent.rglob("*.py"))


def members_defined(nodes):
    """The attributes that are assigned, and the names in the bodies of classes."""
    names = {
        node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    bodies = [part for node in nodes if isinstance(node, ast.ClassDef | ast.If) for part in node.body]
    for part in bodies:
        if isinstance(part, ast.FunctionDef):
            names.add(part.name)
        elif isinstance(part, ast.Assign | ast.AnnAssign):
            names |= {ast.unparse(target) for target in getattr(part, "targets", None) or [part.target]}
    return names


def private_names_in(nodes):
    """The private members that we inherit or never define, and what we import from inner modules."""
    bases = (
        transformers.PreTrainedTokenizer,
        transformers.PreTrainedTokenizerFast,
        transformers.BatchEncoding,
    )
    files = {Path(inspect.getfile(base)) for base in bases}
    names = {kind.__name__ for base in bases for kind in base.__mro__}
    classes = [node for node in nodes_in(files) if isinstance(node, ast.ClassDef) and node.name in names]
    theirs = members_defined([node for kind in classes for node in ast.walk(kind)])
    theirs |= {*dir(JITCodeLibrary), *SOUGHT_BY_NUMBA}
    ours = members_defined(nodes)
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    members = (ours | attributes | strings) & theirs | attributes - ours - NAMED_TUPLE_MEMBERS
    imported = {
        alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and not node.level and node.module.split(".")[0] in LIBRARIES
        for alias in node.names
        if "." in node.module or alias.name.startswith("_")
    }
    own_marks = {name for name in members if name.startswith("_hftok")}
    return {
        *filter(PRIVATE.fullmatch, members - own_marks),
        *filter(INNER_MODULE.fullmatch, strings),
        *imported,
    }


def listed():
    """The names in the first column of the page's tables."""
    cells = re.findall(r"^\|([^|]*)\|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    return set(re.findall(r"`([\w.]+)`", "".join(cells)))


def test_each_kind_of_use_is_found():
    code = """
from transformers.utils.generic import inner
class Ours(Theirs):
    def _pad(self):
        self._mine = getattr(self, "_processor_class"), kernel._secret, import_module("numba.core.ir")
"""
    found = private_names_in(list(ast.walk(ast.parse(code))))
    assert found == {"inner", "_pad", "_processor_class", "_secret", "numba.core.ir"}


def test_every_private_name_in_use_is_listed():
    assert sorted(private_names_in(our_nodes()) - listed()) == []


def test_every_listed_name_is_in_use():
    words = {value for node in our_nodes() for _, value in ast.iter_fields(node) if isinstance(value, str)}
    assert sorted(listed() - words) == []
