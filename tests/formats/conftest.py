import shutil
import sys

import pytest

from hf_tokenizers_ext import cli
from tests.formats.samples import write_all


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    root = tmp_path_factory.mktemp("vocabularies")
    write_all(root)
    return root


@pytest.fixture
def samples(pristine, tmp_path):
    """A folder of tiny vocabularies that the test may change."""
    return shutil.copytree(pristine, tmp_path / "samples")


@pytest.fixture
def hftok(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hftok", *map(str, arguments)])
        monkeypatch.setattr("warnings.formatwarning", None)  # main() sets its own, which this undoes
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run
