"""Real MPI programs against the checks: every fault is named, and no correct program is accused."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.jobs import ROOT, alarms, check, lockstep, query

HERE = Path(__file__).parent
HASH = ("--payload", "hash")
ENDS_A_HANG = ("--hang-after", "2", "--on-hang", "kill")


@dataclass(frozen=True)
class Fault:
    case: str
    kinds: list
    suspects: list
    site: str
    remarks: list

    def is_named_by(self, finding):
        sites = [group.get("site") for group in finding["groups"]]
        at_the_line = "elsewhere" in self.remarks or self.site in sites
        return finding["kind"] in self.kinds and finding["suspects"] == self.suspects and at_the_line


def marked_faults(name):
    faults = []
    for number, line in enumerate((HERE / name).read_text().splitlines(), 1):
        if function := re.match(r"static void (\w+)", line):
            case = function[1]
        if mark := re.search(r";  // ([\w|]+)((?: \d)+)(.*)", line):
            faults.append(
                Fault(case, mark[1].split("|"), [*map(int, mark[2].split())], f"{name}:{number}", mark[3].split())
            )
    return faults


SILENT = marked_faults("silent_faults.c")
FATAL = marked_faults("fatal_faults.c")


def record(mpi, trace, source, *cases, flags=()):
    program = mpi.compile(HERE / source, f"-I{ROOT}/tracer/interface/include", "-pthread", "-w")
    return mpi.record(trace, 4, program, *cases, flags=flags, cwd=trace.parent)


def summary(findings):
    return [(each["kind"], each["suspects"], each["comm"], each["message"]) for each in findings]


@pytest.mark.parametrize("flags", [(), HASH, ("--guard",)], ids=["plain", "hash", "guard"])
def test_correct_programs_raise_no_alarm(mpi, trace, flags):
    result = record(mpi, trace, "correct.c", flags=flags)
    assert summary(alarms(trace)) == []
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("finished ") == (HERE / "correct.c").read_text().count("CASE(")


@pytest.mark.parametrize("case", ["a_slow_rank_holds_up_a_chain", "a_slow_thread_has_yet_to_call"])
def test_a_slow_job_is_not_killed_as_a_hang(mpi, trace, case):
    result = record(mpi, trace, "correct.c", case, "slowly", flags=ENDS_A_HANG)
    assert (result.returncode, summary(alarms(trace))) == (0, [])
    assert f"finished {case}" in result.stdout


def test_runs_that_differ_only_in_addresses_and_padding_are_alike(mpi, tmp_path):
    traces = [tmp_path / "first.db", tmp_path / "second.db"]
    for trace in traces:
        record(mpi, trace, "correct.c", "absolute_addresses", "long_doubles_with_garbage_in_their_padding", flags=HASH)
        assert [each for each in check(trace)["findings"] if each["kind"] == "payload_mismatch"] == []
    result = lockstep("diff", *traces)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("flags", [(), pytest.param(HASH, marks=pytest.mark.every_mpi)], ids=["plain", "hash"])
def test_independent_faults_are_all_named_once(mpi, trace, flags):
    left_out = {"alone"} if flags == HASH else {"alone", "hash"}
    faults = [fault for fault in SILENT if left_out.isdisjoint(fault.remarks)]
    if mpi.name.startswith("intel"):
        # It applies the operation on one rank only, so all get the same result.
        faults = [fault for fault in faults if fault.case != "an_operation_that_depends_on_the_rank"]
    result = record(mpi, trace, "silent_faults.c", *[fault.case for fault in faults], flags=flags)
    assert result.returncode == 1, result.stdout
    findings = alarms(trace)
    unnamed = [fault.case for fault in faults if not any(map(fault.is_named_by, findings))]
    unexpected = [each for each in findings if not any(fault.is_named_by(each) for fault in faults)]
    assert (unnamed, summary(unexpected)) == ([], [])
    assert len(findings) == len(faults)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [fault for fault in SILENT if "alone" in fault.remarks], ids=lambda fault: fault.case)
def test_a_silent_fault_comes_first(mpi, trace, fault):
    record(mpi, trace, "silent_faults.c", fault.case, flags=HASH if "hash" in fault.remarks else ())
    assert fault.is_named_by(alarms(trace)[0]), summary(alarms(trace))


@pytest.mark.slow
@pytest.mark.parametrize("fault", FATAL, ids=lambda fault: fault.case)
def test_a_fatal_fault_is_the_only_error(mpi, trace, fault):
    assert record(mpi, trace, "fatal_faults.c", fault.case, flags=ENDS_A_HANG).returncode != 0
    errors = [each for each in check(trace)["findings"] if each["severity"] == "error"]
    assert len(errors) == 1, summary(errors)
    assert fault.is_named_by(errors[0]), errors[0]


@pytest.mark.slow
@pytest.mark.parametrize("fault", [fault for fault in FATAL if "guard" in fault.remarks], ids=lambda fault: fault.case)
def test_the_guard_stops_the_job_before_the_faulty_call_runs(mpi, trace, fault):
    result = record(mpi, trace, "fatal_faults.c", fault.case, flags=("--guard",))
    assert "the guard stops the job" in result.stderr
    (finding,) = alarms(trace)
    assert fault.is_named_by(finding), finding
    assert query(trace, "SELECT DISTINCT exit_ns FROM calls WHERE site = ?", fault.site) == [(None,)]
