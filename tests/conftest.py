import os
from pathlib import Path

import pytest
from support.background import Background
from support.jobs import ABIS, EVERY_MPI, FULL, JOB_ENVIRONMENT, MPIS, NEWER_MPIS, Hung, kill

# To try all tests on a newer MPI: LOCKSTEP_TEST_MPIS=intel,openmpi5
CHOSEN_MPIS = [name for name in os.environ.get("LOCKSTEP_TEST_MPIS", "").split(",") if name]


@pytest.fixture(params=EVERY_MPI, ids=lambda mpi: mpi.name, scope="session")
def mpi(request):
    """Each MPI of the build in turn, and for a test marked `every_mpi` the newer ones too."""
    mpi = request.param
    if mpi.abi not in ABIS:
        pytest.skip(f"this build has no back end for {mpi.abi}")
    if mpi not in MPIS and not os.path.exists(mpi.mpirun):
        pytest.skip(f"needs {mpi.mpirun}, which ./dev test --full installs")
    return mpi


def pytest_collection_modifyitems(items):
    def is_wanted(item, mpi):
        if CHOSEN_MPIS:
            return mpi is not None and mpi.name in CHOSEN_MPIS
        if mpi not in NEWER_MPIS:
            return True
        marker = item.get_closest_marker("every_mpi")
        if not marker or marker.kwargs.get("abi", mpi.abi) != mpi.abi:
            return False
        # The first is the only one to test the back end for the standard ABI in the quick tests.
        return FULL or mpi is NEWER_MPIS[0]

    items[:] = [
        item
        for item in items
        if is_wanted(item, item.callspec.params.get("mpi") if hasattr(item, "callspec") else None)
    ]


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "job.db"


@pytest.fixture
def background(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Background(tmp_path, arguments, **options))
        return started[-1]

    yield start
    for run in started:
        kill(run.process)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not FULL:
        pytest.skip("slow: runs under ./dev test --full")


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown():
    for leftover in Path("/dev/shm").glob(f"mpich_shm_*.{JOB_ENVIRONMENT['TEST_SHM_TAG']}"):
        leftover.unlink(missing_ok=True)


def pytest_exception_interact(node, call):
    # Failures are told at the end, which a suite with several hangs would not reach within its own limit.
    if call.excinfo.errisinstance(Hung):
        terminal = node.config.pluginmanager.get_plugin("terminalreporter")
        terminal.write(f"\n{node.nodeid} hung: {call.excinfo.value}\n", flush=True)


def pytest_addoption(parser):
    parser.addoption("--skipped-status", type=int, help="exit with this status if every test was skipped")


def pytest_sessionfinish(session, exitstatus):
    status = session.config.getoption("--skipped-status")
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    nothing_failed = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if status and nothing_failed and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = status
