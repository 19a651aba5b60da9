import hashlib
import os


def print_results(tensors):
    """A line that changes with any bit of them."""
    values = [tensor.detach().flatten() for tensor in tensors]
    assert values and all(each.isfinite().all() for each in values)
    digest = hashlib.sha256(b"".join(each.numpy().tobytes() for each in values)).hexdigest()
    os.write(1, f"\nresults of rank {os.environ['RANK']}: {digest}\n".encode())
