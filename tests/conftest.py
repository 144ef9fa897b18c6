import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_dir():
    """The licensed images and index files, which the project cannot hold."""
    if "CVGL_REFERENCE_DIR" not in os.environ:
        pytest.skip("CVGL_REFERENCE_DIR is not set")
    return REFERENCE_DIR


# Resolved at import, before any test changes the working directory.
REFERENCE_DIR = Path(os.environ.get("CVGL_REFERENCE_DIR", "")).resolve()
