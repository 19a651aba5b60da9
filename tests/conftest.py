import pytest
from support.background import Background
from support.jobs import FULL, MPIS, Hung, kill


@pytest.fixture(params=MPIS, ids=lambda mpi: mpi.name, scope="session")
def mpi(request):
    """Each installed MPI in turn."""
    return request.param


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
