"""`label` and `step` inside functions that torch.compile compiles."""

import json
import sys

import pytest
from python_hooks.pythons import ENVIRONMENT, PACKAGE_PATH, PROGRAMS, TORCH_LIMIT_S, calls, record
from support.jobs import alarms, lockstep, run

PROGRAM = PROGRAMS / "torch_annotated.py"
UNHOOKED = {**ENVIRONMENT, "PYTHONPATH": PACKAGE_PATH}


def assert_unchanged(result):
    assert (result.returncode, result.stdout) == (0, "the same graphs and results\n"), result.stderr


def assert_annotated(trace):
    events = json.loads(lockstep("export", trace, "--to", "perfetto", "-o", "-").stdout)["traceEvents"]
    timed = sorted((event for event in events if event["ph"] in "Xi"), key=lambda event: event["ts"])
    annotated = [*3 * ["Barrier"], *6 * ["step", "Barrier"], "step", "Allreduce"]
    assert [event["name"] for event in timed] == [*annotated, "Allreduce", "Barrier"]
    assert [call["label"] for call in calls(trace)] == [
        *3 * [None],
        *6 * ["checkpointed"],
        "outside a graph",
        None,
        None,
    ]
    assert alarms(trace) == []


@pytest.mark.parametrize("first", ["lockstep", pytest.param("torch._dynamo", marks=pytest.mark.slow)])
def test_an_unrecorded_program_compiles_as_if_they_were_not_there(first):
    assert_unchanged(run([sys.executable, PROGRAM, first], env=UNHOOKED, timeout=TORCH_LIMIT_S))


def test_a_recorded_program_keeps_its_graphs_and_its_steps(trace):
    assert_unchanged(record(trace, PROGRAM))
    assert_annotated(trace)


def test_the_hooks_may_come_after_the_compiler(trace):
    command = [sys.executable, PROGRAM, "torch._dynamo", "lockstep.hooks"]
    assert_unchanged(run(command, env={**UNHOOKED, "LOCKSTEP_TRACE": trace}, timeout=TORCH_LIMIT_S))
    assert_annotated(trace)
