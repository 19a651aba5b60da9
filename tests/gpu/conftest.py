import importlib.util
import os

import pytest
from nccl.gpus import STAND_IN, Gpu
from support.devices import gpu_count

# Ranks that claim hosts of their own may share a GPU. They then talk through sockets.
ONE_GPU = {
    "NCCL_NET": "Socket",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": 1,
    "NCCL_RAS_ENABLE": 0,
    "NCCL_MAX_CTAS": 2,
}


def library_path():
    """The programs in C get the NCCL that came with PyTorch, or else the system's."""
    wheel = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.nccl")
    folders = [f"{folder}/lib" for folder in wheel.submodule_search_locations] if wheel else []
    return ":".join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")]))


@pytest.fixture(scope="session")
def gpu():
    if os.environ.get("LOCKSTEP_GPU_REHEARSAL"):
        return STAND_IN
    if not (count := gpu_count()):
        pytest.skip("there is no GPU here")
    return Gpu(True, min(count, 4), {**ONE_GPU, "LD_LIBRARY_PATH": library_path()})
