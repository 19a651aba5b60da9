"""Heat's operations that are made of sends and receives."""

import warnings

import heat as ht

warnings.simplefilter("ignore")
ht.random.seed(1)
for split in (0, 1):
    matrix = ht.random.rand(7, 6, split=split)
    square = ht.random.rand(6, 6, split=split)
    matrix.get_halo(1)
    ht.roll(matrix, 2, split)
    ht.flip(matrix, split)
    ht.diff(matrix, axis=split)
    ht.concatenate([matrix, matrix], axis=split)
    matrix[1:, 2:].balance_()
    matrix.T[2:].balance_()
    ht.linalg.qr(ht.random.rand(18, 6, split=split))
    ht.linalg.inv(square + 6 * ht.eye(6, split=split))
    ht.resplit(matrix, 1 - split)
    ht.tile(matrix, (2, 2))
    ht.pad(matrix, 1)
    ht.percentile(matrix, 30, axis=split)
    ht.topk(matrix, 2, dim=split)
points = ht.random.rand(8, 3, split=0)
ht.spatial.cdist(points)
ht.spatial.cdist(points, ht.random.rand(7, 3, split=0))
ht.convolve(ht.arange(12.0, split=0), ht.ones(3))
ht.linalg.hsvd_rank(ht.random.rand(8, 12, split=1), 2, silent=True)
ht.array(points.larray, is_split=0)
ht.diag(ht.arange(5, split=0), 1)
