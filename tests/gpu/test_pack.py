import sys

import pytest
from nccl.gpus import succeeds
from support.jobs import BUILD, ROOT, run


@pytest.mark.slow
@pytest.mark.skipif((BUILD / "spare").exists(), reason="this build is packed already")
def test_a_packed_build_is_small_and_runs_the_tests_elsewhere(tmp_path):
    packed = tmp_path / "packed"
    succeeds(run([ROOT / "tests/gpu/pack", BUILD, packed]))
    assert sum(path.lstat().st_size for path in packed.rglob("*")) < 48 * 2**20
    environment = {"LOCKSTEP_BUILD": packed, "LOCKSTEP_GPU_REHEARSAL": 1, "PYTHON": sys.executable}
    chosen = "test_on_hang_kill or test_the_kernel or test_a_nan or benchmark"
    result = succeeds(run([ROOT / "tests/gpu/run", "-k", chosen], env=environment, timeout=320))
    assert " passed" in result.stdout
