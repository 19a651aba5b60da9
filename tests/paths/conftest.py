from pathlib import Path

import pytest
from paths.installing import install_library


@pytest.fixture
def library(mpi, tmp_path_factory) -> Path:
    return install_library(mpi, tmp_path_factory.mktemp("prefix"), "conda-meta")
