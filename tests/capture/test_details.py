"""Annotations, stacks, devices and payloads."""

import json

import pytest
from capture.scenarios import at, build, column, record, verdicts
from support.jobs import BUILD, alarms, lockstep, query, run


def test_annotations_apply_to_the_next_call_only(mpi, trace):
    record(mpi, trace, 2, "details", "annotations")
    assert alarms(trace) == []
    rows = query(trace, "SELECT seq, shape, nullif(label, ''), parent, id FROM calls WHERE rank = 1 ORDER BY id")
    whole = rows[3][-1]
    assert [(seq, shape and json.loads(shape), label, parent) for seq, shape, label, parent, _ in rows] == [
        (0, [6], None, None),
        (1, [2, 3], 'it\'s "100%s"', None),
        (2, [6], None, None),
        (3, [2, 3], "whole", None),
        (3, [3], None, whole),
        (4, [3], None, whole),
        (5, None, None, None),
        (6, None, None, None),
    ]
    events = json.loads(lockstep("export", trace, "--to", "perfetto", "-o", "-").stdout)["traceEvents"]
    assert sum(event.get("cat") == "step" for event in events) == 6


def test_annotations_do_nothing_without_the_tracer(mpi, tmp_path):
    result = run(mpi.command(1, build(mpi, "details"), "annotations"), cwd=tmp_path)
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [])


def test_annotated_strides_reveal_a_transposed_array(mpi, trace):
    record(mpi, trace, 3, "details", "transposed", succeeds=False)
    assert verdicts(trace) == [("layout_mismatch", [1])]


def test_stacks_tell_the_callers_of_a_wrapper_apart(mpi, trace):
    record(mpi, trace, 1, "details", "stacks", flags=["--stacks"])
    site = at("details", "static void wrapper")
    assert column(trace, "SELECT site FROM calls WHERE op = 'barrier'") == [site, site]
    stacks = column(trace, "SELECT body FROM places WHERE site = ?", site)
    assert sorted((b"first_caller" in body, b"second_caller" in body) for body in stacks) == [(0, 1), (1, 0)]


def test_devices_come_from_a_driver_that_the_job_loads_late(mpi, trace):
    record(mpi, trace, 1, "details", "devices", BUILD / "tests/lib/libpointer_query_stand_in.so")
    devices = column(trace, "SELECT device FROM calls WHERE op = 'bcast' ORDER BY seq")
    assert devices == ["cpu", "cuda:3", "cpu", "cuda:1", "cpu"]


@pytest.mark.every_mpi
def test_data_is_read_in_type_map_order(mpi, trace):
    record(mpi, trace, 2, "details", "layouts", flags=["--payload", "full"])
    assert alarms(trace) == []
    # Four sides of two broadcasts hold the same numbers, which are stored once.
    assert column(trace, "SELECT count(DISTINCT key) FROM data WHERE total_bytes = 160000") == [1]


@pytest.mark.parametrize(("value", "seq"), [("infinity", 0), ("nan", 1)])
def test_the_first_input_that_is_not_finite_is_found(mpi, trace, value, seq):
    record(mpi, trace, 2, "details", "non_finite", value, flags=["--payload", "hash"])
    assert [(each["kind"], each["suspects"], each["seq"]) for each in alarms(trace)] == [("non_finite", [1], seq)]


@pytest.mark.every_mpi
def test_an_input_that_changes_in_flight_is_found(mpi, trace):
    record(mpi, trace, 2, "details", "changed_in_flight", flags=["--payload", "hash"], succeeds=False)
    assert verdicts(trace) == [("buffer_modified", [1])]


@pytest.mark.parametrize(
    ("selector", "sizes"),
    [("label=wanted,seq=3-4", [2, 4, 5]), ("site=" + at("details", "MPI_Bcast(text, 7"), [7])],
    ids=["label and range", "site"],
)
def test_a_selector_limits_whose_data_is_kept(mpi, trace, selector, sizes):
    record(mpi, trace, 1, "details", "sized_calls", flags=["--payload", "full", "--payload-only", selector])
    assert column(trace, "SELECT total_bytes FROM data ORDER BY 1") == sizes
    assert column(trace, "SELECT count(*) FROM events WHERE call >= 0") == [7]
