"""The CUDA kernels of the corrected collectives. A rehearsal runs the same programs on host memory."""

import sys
from pathlib import Path

import pytest
from nccl.gpus import LIMIT_S, succeeds
from python_hooks.pythons import ENVIRONMENT, torchrun
from support.jobs import BUILD, ROOT, run

CASES = 130


def output_of(gpu, folder, *arguments):
    environment = {
        **ENVIRONMENT,
        "PYTHONPATH": f"{BUILD}/python:{ROOT}/tests",
        **(gpu.environment if gpu.is_real else {}),
    }
    return succeeds(run([sys.executable, *arguments], env=environment, cwd=folder, timeout=LIMIT_S)).stdout


def test_random_calls(gpu, tmp_path):
    program = [ROOT / "tests/collectives/programs/properties.py", CASES, "cuda" if gpu.is_real else "host", "torch"]
    assert f"{CASES} cases passed" in output_of(gpu, tmp_path, *torchrun(2), *program)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_benchmark_gets_pytorch_s_results(gpu, tmp_path, capsys, ranks):
    program = Path(__file__).with_name("collectives_on_a_gpu.py")
    figures = output_of(gpu, tmp_path, program, "cuda" if gpu.is_real else "cpu", ranks)
    assert figures.count(" x\n") == 3
    with capsys.disabled():
        print(f"\nall_reduce of int64 on {ranks} rank(s), medians of 5:\n{figures}")
