"""--payload for device memory. tests/gpu runs most of these on a real GPU too."""

import json
import re
import struct
from pathlib import Path

import pytest
from nccl.gpus import LIBRARIES, causes, notes, slow, succeeds
from support.jobs import BUILD, PRELOAD, alarms, check, line_of, lockstep, output_of, run

KERNEL = BUILD / "lib/lockstep/scan.fatbin"
AS_IF_ON_A_GPU = Path(__file__).parent / "as_if_on_a_gpu.py"
HASH = ("--payload", "hash")
# Two ranks, of which the second queues all its steps before it waits.
PERIODS = (1, 8)


def need_kernel():
    if not KERNEL.exists():
        pytest.skip("this build has no CUDA")


def checksummed_calls(trace):
    return json.loads(lockstep("diff", trace, trace, "--json").stdout)["checksummed_calls"]


def test_the_kernel_agrees_with_the_host(gpu):
    if gpu.is_real:
        need_kernel()
    # The stand-in only asks that the file exists.
    result = succeeds(run([BUILD / "tests/bin/device_scans", KERNEL if gpu.is_real else __file__], env=gpu.environment))
    assert "PASSED" in result.stdout


@pytest.mark.parametrize(
    ("scenario", "calls"),
    [("grouped", 32), ("messages", 48), ("nonblocking", 32), ("graph", 16), slow("two_streams", 32)],
)
def test_a_correct_job_has_checksums_outside_graphs_and_no_finding(gpu, trace, scenario, calls):
    need_kernel()
    assert "sum 2" in succeeds(gpu.run(trace, gpu.job("linked", scenario, PERIODS), *HASH)).stdout
    assert alarms(trace) == []
    assert checksummed_calls(trace) == 2 * calls


@pytest.mark.parametrize("scenario", ["nan", "late_nan"])
def test_a_nan_that_is_still_on_its_way_into_the_buffer_is_found(gpu, trace, scenario):
    need_kernel()
    job = gpu.job("linked", scenario, PERIODS)
    gpu.run(trace, job, *HASH)
    (finding,) = alarms(trace)
    assert (finding["kind"], finding["suspects"]) == ("non_finite", [1])
    assert line_of(job.source, "gradients line") in json.dumps(finding)
    assert (finding["values"]["first_index"], finding["values"]["count"]) == ([700], None)


def test_a_result_that_is_overwritten_is_found(gpu, trace):
    need_kernel()
    gpu.run(trace, gpu.job("linked", "overwritten", PERIODS), *HASH)
    assert causes(trace) == [("payload_mismatch", [1])]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["plain", "two_streams"])
def test_pytorch_s_tensors_are_read_on_the_current_stream(gpu, trace, scenario):
    need_kernel()
    job = gpu.job("torch", scenario, PERIODS)
    if not gpu.is_real:
        job.command[1:1] = [AS_IF_ON_A_GPU, "queued"]
        job.environment["LD_PRELOAD"] = f"{LIBRARIES}/stand-ins/libcuda.so.1 {job.environment['LD_PRELOAD']}"
    succeeds(gpu.run(trace, job, *HASH))
    assert check(trace)["findings"] == []
    assert checksummed_calls(trace) == 2 * 32


def test_a_kernel_that_cannot_be_loaded_leaves_the_job_alone(gpu, trace):
    result = succeeds(gpu.run(trace, gpu.job("linked", "nan", PERIODS, STAND_IN_OLD_GPU=1), *HASH))
    assert "sum 2" in result.stdout and alarms(trace) == []
    cause = "no kernel image" if KERNEL.exists() else "built without CUDA"
    assert re.search(f"Data on GPUs has no checksums, because .*{cause}", notes(trace))


def test_the_preload_needs_no_cuda():
    assert "libcuda" not in output_of("ldd", PRELOAD)


def kernel_images(binary):
    """The kinds and architectures in all fat binaries within a file."""
    images, data = set(), binary.read_bytes()
    for header in re.finditer(re.escape(struct.pack("<IHH", 0xBA55ED50, 1, 16)), data):
        at = header.end() + 8
        end = at + struct.unpack_from("<Q", data, header.end())[0]
        while at < end:
            kind, header_bytes, body_bytes, architecture = struct.unpack_from("<HxxIQ12xI", data, at)
            images.add(f"{'compute' if kind == 1 else 'sm'}_{architecture}")
            at += header_bytes + body_bytes
    return images


@pytest.mark.parametrize("binary", [KERNEL, BUILD / "lib/liblockstep_collectives_cuda.so"], ids=lambda path: path.name)
def test_kernels_are_built_for_turing_to_hopper_and_as_ptx(binary):
    need_kernel()
    assert kernel_images(binary) == {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "compute_90"}
