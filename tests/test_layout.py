"""Imports point one way, and the runtime can travel alone."""

import ast
import re
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import hf_tokenizers_ext
from hf_tokenizers_ext.training.algorithms import ALGORITHMS

PACKAGE = Path(hf_tokenizers_ext.__file__).parent
PARTS = sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
FOLDERS = ["jit", "text", "steps", "models", "engine", "fallback", "folder", "api"]
RUNTIME_NEEDS = {"numpy", "regex", "transformers", "tokenizers", "huggingface_hub"}
OPTIONAL_IN_THE_RUNTIME = "hf_tokenizers_ext.training.retrain"  # `train_new_from_iterator` uses it.


def imports_of(part):
    """The full name of all that a file or a folder imports. A relative `part` lies in the package."""
    place = PACKAGE / part
    for path in [place] if place.is_file() else place.rglob("*.py"):
        package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def parts_imported_by(part):
    names = set(imports_of(part)) - ({OPTIONAL_IN_THE_RUNTIME} if part == "runtime" else set())
    return {name.split(".")[1] for name in names if name.startswith(PACKAGE.name)} & set(PARTS) - {part}


def test_imports_lead_from_the_command_line_to_the_runtime_without_a_cycle():
    graph = {part: parts_imported_by(part) for part in PARTS}
    # formats lies between the halves of corpus: it reads text to check on, and opens the shards' tokenizer.
    needed = {name for name in imports_of("formats") if name.startswith(f"{PACKAGE.name}.corpus.")}
    assert {name.split(".")[2] for name in needed} == {"reading"}
    assert "formats" not in parts_imported_by("corpus/reading")
    graph["formats"].remove("corpus")
    order = list(TopologicalSorter(graph).static_order())
    assert graph["runtime"] == set()
    assert not any("cli" in imported for imported in graph.values())
    assert sorted(order) == PARTS


def test_the_runtime_needs_only_what_transformers_brings():
    libraries = {name.split(".")[0] for name in imports_of("runtime")}
    assert libraries - sys.stdlib_module_names - {PACKAGE.name} <= RUNTIME_NEEDS


def test_each_folder_of_the_runtime_imports_only_those_before_it():
    assert {path.parent.name for path in PACKAGE.glob("runtime/*/__init__.py")} == set(FOLDERS)
    for place, folder in enumerate(FOLDERS):
        names = set(imports_of(f"runtime/{folder}")) - {OPTIONAL_IN_THE_RUNTIME}
        assert {name.split(".")[2] for name in names if name.startswith(PACKAGE.name)} <= {
            *FOLDERS[: place + 1]
        }
        libraries = {name.split(".")[0] for name in names}
        assert ("transformers" in libraries) == (folder in ("fallback", "folder", "api"))


def test_below_the_api_only_one_module_imports_tokenizers():
    below = [path for folder in FOLDERS[:-1] for path in (PACKAGE / "runtime" / folder).rglob("*.py")]
    assert [path for path in below if "tokenizers" in {name.split(".")[0] for name in imports_of(path)}] == []
    by_call = re.compile(r"""(import_module|_ImportedLater|__import__)\(["']tokenizers""")
    assert [path.name for path in below if by_call.search(path.read_text(encoding="utf-8"))] == [
        "stock_library.py"
    ]


@pytest.mark.parametrize(
    ("lower", "upper"), [("corpus/reading", "corpus.shards"), ("training/learning", "training.changing")]
)
def test_the_halves_of_a_feature_import_one_way(lower, upper):
    assert [name for name in imports_of(lower) if name.startswith(f"{PACKAGE.name}.{upper}.")] == []


def test_no_modules_import_each_other():
    files = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {
        module: {
            name if name in files else name.rpartition(".")[0]
            for name in set(imports_of(path)) - {OPTIONAL_IN_THE_RUNTIME}
        }
        for module, path in files.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= files.keys()  # A cycle raises a CycleError.


def test_no_test_module_is_imported():
    """What two test modules share belongs in a helper module or a conftest.py."""
    names = imports_of(PACKAGE.parent / "tests")
    assert sorted(name for name in names if re.search(r"(^|\.)test_", name)) == []


def test_no_code_tests_the_name_of_a_training_algorithm():
    found = [
        f"{path.relative_to(PACKAGE)}:{node.lineno}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(isinstance(part, ast.Constant) and part.value in ALGORITHMS for part in ast.walk(node))
    ]
    assert found == []
