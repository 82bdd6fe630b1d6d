from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real files from other labs and vendors. They keep their owners' terms, so they lie outside."""
    folder = Path(__file__).absolute().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside test data is not here")
    return folder
