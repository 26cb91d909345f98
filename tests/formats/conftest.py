import shutil

import pytest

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
