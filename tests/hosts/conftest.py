import pytest
from support.cluster import Cluster, Host


@pytest.fixture
def cluster(tmp_path):
    """A head and two nodes, whose clocks are 17 minutes and 14 hours ahead."""
    with Host("head") as head, Host("node1", clock_skew=1000) as first, Host("node2", clock_skew=50000) as second:
        yield Cluster(tmp_path, head, first, second)
