"""--payload on real DDP models. train.py has the scenarios."""

from pathlib import Path

import pytest
from nccl.gpus import LIBRARIES
from payload.test_devices import AS_IF_ON_A_GPU, need_kernel
from python_hooks.pythons import record, torchrun
from support.jobs import alarms, query

TRAIN = Path(__file__).parent / "train.py"
CORRECT = [
    "overflows",
    "accumulation",
    "buffers_and_ignored",
    "channels_last",
    "zero",
    "local_sgd_hook",
    "own_hook",
    "local_steps",
    "sharpness_aware",
    "empty_extremes",
]
# The kind, the step within the scenario, whether the last rank alone is a suspect among two, and words of the message.
FAULTS = {
    "edited_weight": [("replica_drift", 3, False, "`2.weight` differs")],
    "loaded_on_one_rank": [("replica_drift", 0, False, "`0.weight`")],
    "edited_while_accumulating": [("replica_drift", 2, False, "`0.bias` differs")],
    "nan_in_one_gradient": [("non_finite", step, True, "the gradient of `1.weight`") for step in (2, 6)],
    "nan_in_one_element": [("non_finite", 2, True, "is element [1, 2, 0, 1] of that gradient")],
    "nan_after_overflows": [("non_finite", 12, True, "a NaN")],
    "nan_at_any_scale": [("non_finite", 5, True, "the gradient of `weight`")],
    "skipped_step": [("replica_drift", 2, True, "probably skipped")],
}


def check_scenarios(trace, ranks, scenarios, runner=(), env=None):
    result = record(trace, *torchrun(ranks, *runner, TRAIN, *scenarios), flags=["--payload", "hash"], env=env)
    assert result.returncode == 0, result.stdout + result.stderr
    starts = "SELECT comm, description, min(step) FROM calls JOIN comms USING (comm_id) WHERE rank = 0 GROUP BY 1"
    groups = {comm: (name, first_step) for comm, name, first_step in query(trace, starts)}
    found = {name: [] for name in scenarios}
    for finding in alarms(trace):
        found[groups[finding["comm"]][0]].append({**finding, "step": finding["step"] - groups[finding["comm"]][1]})
    for name in scenarios:
        expected = FAULTS.get(name, [])
        assert [(each["kind"], each["step"], each["suspects"]) for each in found[name]] == [
            (kind, step, [ranks - 1] if alone or ranks > 2 else [0, 1]) for kind, step, alone, _ in expected
        ], (name, found[name])
        for finding, (*_, words) in zip(found[name], expected):
            assert words in finding["message"]


@pytest.mark.parametrize("ranks", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_faults_are_named_and_correct_programs_are_not(trace, ranks):
    # The last two leave the ranks in different steps.
    check_scenarios(trace, ranks, [*CORRECT, *FAULTS, "join"])


@pytest.mark.slow
def test_a_kernel_finds_the_same(trace):
    need_kernel()
    environment = {"LD_PRELOAD": LIBRARIES / "stand-ins/libcuda.so.1"}
    check_scenarios(trace, 2, ["overflows", *FAULTS], [AS_IF_ON_A_GPU, "waited"], environment)
