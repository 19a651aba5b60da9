"""Findings, diff, replay and export tell which elements are bad. bad_values.c has the scenarios."""

import functools
import io
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from python_hooks.pythons import record_mpi
from replay.replaying import first_call, replay
from support.jobs import LOCKSTEP, MPIS, PATIENCE_S, ROOT, check, lockstep, query

# By communicator: the first index, the count, and words of the message.
NON_FINITE = {
    "flat": ([1500], 1, "It is element [1500] of float64[2000]. All others are finite."),
    "peers": ([2, 7], 1, "element [2, 7] of float64[4, 500]"),
    "gaps": ([5], 1, "element [5] of float64[8] (at offset 21 of the buffer)"),
    "complexes": ([300], 2, "The first is element [300] of complex128[1000]. 2 of 1000 elements are not finite."),
    "own_block": ([2], 1, "element [2] of float64[5], its own block of the receive buffer"),
    "structs": ([1, 2], 1, "element [1, 2] of struct[3, 3]"),
    "columns": ([7, 75], 3, "element [7, 75] of float64[20, 100]"),
}
SPOILED = {
    "changed": ("buffer_modified", [1200], "element [1200] of float64[2000]: 21200 against -1."),
    "result": ("payload_mismatch", [1300], "element [1300] of float64[2000]: -1 against 31300."),
    "delivery": ("payload_mismatch", [1, 7], "element [1, 7] of float64[4, 500]: -1 against 11007."),
    "message": ("payload_mismatch", [40], "element [40] of float64[100]: -1 against 10040."),
    "send": ("buffer_modified", [30], "element [30] of float64[50]: 20030 against -1."),
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @functools.cache
    def record(scenario, payload, mpi):
        trace = tmp_path_factory.mktemp("values") / f"{scenario}.db"
        program = mpi.compile(Path(__file__).with_name("bad_values.c"), f"-I{ROOT}/tracer/interface/include")
        result = mpi.record(trace, 4, program, scenario, flags=("--payload", payload, "--messages"))
        assert trace.exists(), result.stderr
        return trace

    return lambda scenario="bad", payload="full", mpi=MPIS[0]: record(scenario, payload, mpi)


def findings_of(trace):
    return {finding["comm"]: finding for finding in check(trace, "--all")["findings"] if finding["comm"]}


def exported(trace, *flags):
    command = [LOCKSTEP, "export", trace, "--to", "npy", *map(str, flags)]
    return np.load(io.BytesIO(subprocess.run(command, stdout=subprocess.PIPE, timeout=PATIENCE_S, check=True).stdout))


@pytest.mark.parametrize(("payload", "which"), [("full", 0), ("hash", -1)])
def test_a_finding_has_the_index_and_count_of_nans_even_without_data(recorded, payload, which):
    findings = findings_of(recorded("bad", payload, MPIS[which]))
    assert findings.keys() == NON_FINITE.keys()
    for comm, (index, count, words) in NON_FINITE.items():
        values = findings[comm]["values"]
        assert (values["rank"], values["first_index"], values["count"]) == (3, index, count), comm
        assert words in findings[comm]["message"]


def test_a_finding_tells_which_elements_changed_while_the_data_is_kept(recorded, tmp_path):
    findings = findings_of(recorded("spoiled"))
    for comm, (kind, index, words) in SPOILED.items():
        values = findings[comm]["values"]
        assert (findings[comm]["kind"], values["rank"], values["first_index"], values["count"]) == (kind, 2, index, 2)
        assert findings[comm]["message"].endswith(f"2 elements differ, first {words}")
    stripped = shutil.copy(recorded("spoiled"), tmp_path / "stripped.db")
    assert lockstep("strip", stripped).returncode == 0
    assert {comm: finding["values"] for comm, finding in findings_of(stripped).items()} == dict.fromkeys(SPOILED)


@pytest.mark.parametrize("payload", ["hash", "full"])
def test_a_corrected_collective_gives_the_index_in_its_array_or_in_its_part(trace, payload):
    record_mpi(MPIS[0], trace, 2, Path(__file__).with_name("transposed_sums.py"), flags=("--payload", payload))
    large, small = check(trace)["findings"]
    assert large["values"]["first_index"] == [3, 2]
    assert "element [20] of float64[30] in Allreduce" in small["message"] and small["values"] is None
    if payload == "full":
        assert np.argwhere(np.isnan(exported(trace))).tolist() == [[3, 2]]
        assert np.argwhere(np.isnan(exported(trace, "--finding", small["id"]))).tolist() == [[20]]


def test_diff_names_the_element(recorded):
    values = json.loads(lockstep("diff", recorded("sound"), recorded(), "--json").stdout)["first"]["values"]
    assert values == {
        "buffer": "input",
        "shape": [2000],
        "first_index": [1500],
        "count": 1,
        "elements": 2000,
        "a": "31500",
        "b": "nan",
    }
    text = lockstep("diff", recorded("sound"), recorded()).stdout
    assert "input: only element [1500] of float64[2000] differs: 31500 against nan" in text
    text = lockstep("diff", recorded("sound"), recorded("bad", "hash", MPIS[-1])).stdout
    assert "element [1500] of float64[2000] is a NaN" in text and "--payload full" in text


def test_replay_shows_a_nan_wherever_it_lies(recorded):
    text = lockstep("replay", recorded()).stdout
    assert "rank 3 passes in nan as element [1500] of float64[2000]" in text
    assert ["1500", "nan", "nan", "nan"] in [line.split() for line in text.splitlines()]
    assert "result is right" not in text
    assert "Finding 1: Rank 3 passed in a NaN" in lockstep("replay", recorded(), "--all").stdout
    call = first_call(replay(recorded(), "--comm", "columns", "--seq", 1), 0)
    assert (call["shape"], call["first_non_finite"], call["non_finite"]) == ([20, 100], [7, 75], 3)
    assert {"index": 1507, "array_index": [7, 75], "replayed": "nan"}.items() <= call["values"][-1].items()


def test_replay_without_the_data_says_so(recorded):
    result = replay(recorded("bad", "hash", MPIS[-1]))
    assert "without the data" in result["verdict"]
    assert any("element [1500]" in note for note in result["notes"])


def test_replay_gives_the_first_wrong_index_in_the_array_s_shape(recorded):
    result = replay(recorded("sound"), "--comm", "peers", "--seq", 0, "--set", "rank=2,dtype=int64")
    call = first_call(result, 0)
    assert (call["shape"], call["first_wrong"], call["wrong"]) == ([4, 500], [2, 0], 500)


def test_export_takes_the_first_finding_s_array_unless_told_otherwise(recorded):
    expected = np.arange(30000.0, 32000)
    expected[1500] = np.nan
    np.testing.assert_array_equal(exported(recorded()), expected, strict=True)
    result = exported(recorded(), "--comm", "flat", "--seq", 0, "--rank", 1, "--buffer", "result")
    np.testing.assert_array_equal(result, 4 * np.arange(2000.0) + 60000)
    findings = findings_of(recorded())
    for comm in ("peers", "gaps", "own_block", "columns"):
        array = exported(recorded(), "--finding", findings[comm]["id"])
        assert np.isnan(array[tuple(findings[comm]["values"]["first_index"])])
    particles = exported(recorded(), "--comm", "structs", "--seq", 0, "--rank", 0)
    assert (particles["f0"].tolist(), particles["f1"].tolist()) == ([-1, 7, 8], [[1, 2], [3, 4], [5, 6]])


def test_export_puts_several_buffers_into_a_folder(recorded, tmp_path):
    result = lockstep("export", recorded(), "--to", "npy", "--finding", 1, "-o", tmp_path / "a/b")
    assert (result.returncode, result.stderr) == (0, "")
    ((comm,),) = query(recorded(), "SELECT comm_id FROM comms WHERE name = 'flat'")
    names = [f"rank{rank}-comm{comm}-seq1-allreduce-{role}.npy" for rank in range(4) for role in ("input", "result")]
    assert sorted(path.name for path in (tmp_path / "a/b").iterdir()) == names
    assert [bool(np.isnan(np.load(tmp_path / "a/b" / name)[1500])) for name in names] == [False, True] * 3 + [True] * 2
    result = lockstep("export", recorded(), "--to", "npy", "-o", tmp_path / "all")
    assert (result.returncode, result.stderr) == (0, "")
    assert len([np.load(path) for path in (tmp_path / "all").iterdir()]) == 3 * 4 * (6 * 2 + 1)


def test_export_takes_messages(recorded):
    trace = recorded("spoiled")
    sent = np.arange(10000.0, 10100)
    np.testing.assert_array_equal(exported(trace, "--tag", 7, "--peer", 2), sent)
    ((number,),) = query(trace, "SELECT id FROM messages WHERE tag = 7 AND rank = 2")
    for choice in (["--id", number], ["--finding", findings_of(trace)["message"]["id"]]):
        assert np.flatnonzero(exported(trace, *choice) != sent).tolist() == [40, 42]


@pytest.mark.parametrize(
    ("payload", "flags", "words"),
    [
        ("hash", [], "Record it with: lockstep run --payload full -- "),
        ("full", ["--seq", 1], "several buffers fit"),
        ("full", ["--seq", 99], "no call with such a buffer fits"),
        ("full", ["--finding", 99], "there is no finding 99"),
        ("full", ["--comm", "absent"], 'no communicator named "absent"'),
        ("full", ["--messages", "--seq", 1], "messages have no sequence numbers"),
        ("full", ["--rank", "two"], "--rank takes a number"),
    ],
)
def test_export_refuses_and_leaves_the_file_alone(recorded, tmp_path, payload, flags, words):
    trace = recorded("bad", payload, MPIS[0 if payload == "full" else -1])
    (tmp_path / "kept.npy").write_text("kept")
    result = lockstep("export", trace, "--to", "npy", *flags, "-o", tmp_path / "kept.npy")
    assert result.returncode == 2 and words in result.stderr, result.stderr
    assert (tmp_path / "kept.npy").read_text() == "kept"
