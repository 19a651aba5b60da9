import pytest
from support.jobs import FULL, MPIS


@pytest.fixture(params=MPIS, ids=lambda mpi: mpi.name, scope="session")
def mpi(request):
    """Each installed MPI in turn."""
    return request.param


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "job.db"


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not FULL:
        pytest.skip("slow: runs under ./dev test --full")
