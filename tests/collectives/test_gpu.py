"""GPU tensors: against the stand-in everywhere, and on a real GPU where there is one."""

import ctypes
import json

import pytest
from support.devices import gpu_count
from support.jobs import BUILD, FULL, MPIS

CASES = 910 if FULL else 390
AWARE = {"STAND_IN_CUDA_AWARE": 1}
MODULE = BUILD / "lib/liblockstep_collectives_cuda.so"


@pytest.mark.parametrize("library", [{}, AWARE], ids=["staged", "cuda-aware"])
def test_random_calls_on_the_stand_in(programs, mpi, library):
    ranks = 2 + MPIS.index(mpi)
    command = mpi.command(ranks, *programs.python("properties"), CASES, "stand-in")
    assert f"{CASES} cases passed" in programs.output_of(command, stand_in=True, **library)


def test_staging_is_double_buffered_and_only_for_an_mpi_that_needs_it(programs):
    command = MPIS[0].command(2, *programs.python("staging"))
    staged = json.loads(programs.output_of(command, stand_in=True))
    # Two buffers of the smallest size; the next chunk was on the stream while each but the last was sent.
    assert staged["pinned_bytes"] // 2**16 == 2 and staged["overlapped"] >= 15
    assert json.loads(programs.output_of(command, stand_in=True, **AWARE))["pinned_bytes"] == 0


def test_threads_without_a_device_make_no_context_on_another_gpu(programs):
    command = MPIS[0].command(1, *programs.python("fresh_threads"))
    assert json.loads(programs.output_of(command, stand_in=True)) == [1]


def test_a_torch_group_without_a_cpu_backend_gets_gpu_tensors(programs):
    assert json.loads(programs.output_of(programs.python("wire_devices"))) == {
        "undefined on cpu": "cpu",
        "undefined on cuda": "cuda",
        "nccl on cuda": "cuda",
        "gloo on cuda": "cpu",
        "cpu:gloo,cuda:nccl on cuda": "cpu",
        "cuda:nccl on cuda": "cuda",
        "bound": "cuda:3",
    }


def test_the_cuda_module_loads_without_a_driver():
    if not MODULE.exists():
        pytest.skip("this build has no CUDA")
    assert ctypes.CDLL(str(MODULE)).lockstep_collectives_gpu_v1() != 0


def test_random_calls_on_a_real_gpu(programs, mpi):
    if not MODULE.exists() or gpu_count() == 0:
        pytest.skip("there is no GPU here, or the build has no CUDA")
    assert f"{CASES} cases passed" in programs.output_of(mpi.command(2, *programs.python("properties"), CASES, "cuda"))
