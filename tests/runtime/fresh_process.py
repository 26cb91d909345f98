"""Runs code in a new interpreter, as someone who has transformers but not this package."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

# A None entry makes the import fail. Leaving out torch saves seconds in each process.
_PRELUDE = """
import json, sys
sys.modules.update(dict.fromkeys({hidden!r}))
def report(value): print(json.dumps(value))
"""


def run_fresh(code, folder, keep_package=False, keep_torch=False, **environment):
    """What the code passed to `report`, run in `folder`, which also holds its module cache."""
    hidden = [name for name, keep in (("hf_tokenizers_ext", keep_package), ("torch", keep_torch)) if not keep]
    script = _PRELUDE.format(hidden=hidden) + textwrap.dedent(code)
    environment = {**os.environ, "HF_MODULES_CACHE": str(folder / "modules"), **environment}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def folder_from(variable, content):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to a folder that holds {content}", allow_module_level=True)
    return os.path.abspath(os.environ[variable])
