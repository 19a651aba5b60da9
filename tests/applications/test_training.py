"""PyTorch's ways to train on several ranks run unchanged and clean, and a fault in a trainer is named."""

import importlib.util
import json
import re
import sys
from pathlib import Path

import pytest
from python_hooks import pythons
from support import jobs

HERE = Path(__file__).parent
TRAINERS = ("lightning", "transformers")

pytestmark = pytest.mark.slow


def command_for(framework):
    if framework in TRAINERS and not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    return [*pythons.torchrun(2), HERE / ("trainers.py" if framework in TRAINERS else "parallelisms.py"), framework]


def results_of(job):
    assert job.returncode == 0, job.stdout + job.stderr
    return sorted(re.findall(r"results of rank \d: \w+", job.stdout))


@pytest.mark.parametrize(
    ("framework", "operations"),
    [
        ("lightning", {"allreduce", "bcast", "barrier"}),
        ("transformers", {"allreduce", "allgather", "bcast"}),
        ("fsdp_with_checkpoints", {"allgather", "reduce_scatter", "gather", "scatter"}),
        ("tensor_parallel", {"allreduce", "allgather", "reduce_scatter"}),
        ("compiled_ddp", {"allreduce", "bcast"}),
    ],
)
def test_training_is_unchanged_and_clean(trace, tmp_path, framework, operations):
    command, elsewhere = command_for(framework), tmp_path / "untraced"
    elsewhere.mkdir()
    limit_s = max(pythons.TORCH_LIMIT_S, jobs.PATIENCE_S)
    untraced = results_of(jobs.run([sys.executable, *command], env=pythons.ENVIRONMENT, cwd=elsewhere, timeout=limit_s))
    assert len(untraced) == 2
    assert results_of(pythons.record(trace, *command, cwd=trace.parent)) == untraced

    report = jobs.check(trace)
    assert [finding for finding in report["findings"] if finding["kind"] != "straggler"] == []
    assert (report["job"], report["ranks"]) == ("succeeded", 2)
    for rank in (0, 1):
        made = pythons.calls(trace, "rank = ?", rank)
        assert operations <= {call["op"].removeprefix("i") for call in made}
        assert [call for call in made if call["exit_ns"] is None] == []
        assert len({call["path"] for call in made}) > 3


@pytest.mark.parametrize(
    ("framework", "words"),
    [
        ("lightning", ["save_checkpoint", jobs.line_of(HERE / "trainers.py", "# the checkpoint")]),
        ("transformers", ["Trainer.evaluate", "Trainer.training_step"]),
    ],
)
def test_what_rank_0_does_alone_stays_the_verdict_after_the_time_out(trace, framework, words):
    assert pythons.record(trace, *command_for(framework), "alone", cwd=trace.parent).returncode != 0
    (finding,) = jobs.alarms(trace)
    assert 0 in finding["suspects"]
    assert [word for word in words if word not in json.dumps(finding)] == [], finding
    assert jobs.check(trace)["job"] == "failed"
