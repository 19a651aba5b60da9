import pytest
from nccl.gpus import STAND_IN


@pytest.fixture
def gpu():
    return STAND_IN
