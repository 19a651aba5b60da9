"""mpi4py's and Heat's sends and receives."""

import pytest
from python_hooks.pythons import MPI4PY_SETUPS, OPEN_MPI, PROGRAMS, record_mpi
from support.jobs import alarms, line_of, query

MESSAGES = PROGRAMS / "mpi4py_messages.py"


@pytest.fixture(scope="module", params=MPI4PY_SETUPS)
def correct(request, tmp_path_factory):
    mpi, python = MPI4PY_SETUPS[request.param]
    trace = tmp_path_factory.mktemp("mpi4py") / "job.db"
    result = record_mpi(mpi, trace, 2, MESSAGES, python=python, flags=["--messages", "--payload", "hash"])
    assert result.returncode == 0, result.stdout + result.stderr
    return trace


def test_arrays_and_objects_raise_no_alarm_and_have_the_users_lines(correct):
    assert alarms(correct) == []
    assert query(correct, "SELECT DISTINCT state, site LIKE 'mpi4py_messages.py:%' FROM messages") == [("done", 1)]


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("blocking", [("send", "[2, 3]", 24), ("recv", "[2, 3]", 24)]),
        ("keywords", [("ssend", "[1, 3]", 12), ("recv", "[2, 3]", 12)]),
        ("nonblocking", [("issend", "[2, 3]", 16), ("irecv", "[2, 3]", 16)]),
        ("exchange", 4 * [("sendrecv", "[1, 4]", 8)]),
        ("replace", 4 * [("sendrecv_replace", "[3, 1]", 24)]),
        ("persistent", 2 * [("send_init", "[2, 3]", 24)] + 2 * [("recv_init", "[2, 3]", 24)]),
        ("matched", [("mrecv", "[2, 3]", 24)]),
    ],
)
def test_a_message_has_the_shape_of_its_array(correct, marker, expected):
    sql = "SELECT op, shape, bytes FROM messages WHERE site = ? ORDER BY rank, id"
    assert query(correct, sql, line_of(MESSAGES, f"# {marker}")) == expected


@pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")
def test_another_shape_is_a_warning_and_another_type_an_error(trace):
    record_mpi(OPEN_MPI, trace, 2, MESSAGES, "faults")
    assert {(finding["kind"], finding["severity"], finding["site"]) for finding in alarms(trace)} == {
        ("message_mismatch", "warning", line_of(MESSAGES, "# other shape")),
        ("message_mismatch", "error", line_of(MESSAGES, "# other type")),
    }


@pytest.mark.slow
@pytest.mark.skipif(not OPEN_MPI, reason="needs Open MPI")
def test_heats_messages_raise_no_alarm(trace):
    program = PROGRAMS / "heat_messages.py"
    result = record_mpi(OPEN_MPI, trace, 3, program, flags=["--messages"])
    assert result.returncode == 0, result.stdout + result.stderr
    assert alarms(trace) == []
    halos = query(trace, "SELECT DISTINCT shape FROM messages WHERE site = ?", line_of(program, "get_halo"))
    assert {("[1, 6]",), ("[7, 1]",)} <= set(halos)
