"""mpi4jax, with calls that XLA makes on its own threads, two calls that look alike, and then dtypes that differ."""

from mpi4py import MPI  # isort: skip

import jax
import jax.numpy as jnp
import mpi4jax


@jax.jit
def heavy(x):
    y = mpi4jax.allgather(x @ x)  # gathered
    y = mpi4jax.alltoall(y)  # shuffled
    y = mpi4jax.scatter(y if MPI.COMM_WORLD.rank == 0 else y[0], root=0)  # scattered
    return mpi4jax.bcast(y, root=0)  # broadcast


@jax.jit
def alike(x):
    x = mpi4jax.allreduce(x, op=MPI.MAX)
    return mpi4jax.allreduce(x, op=MPI.MAX)


@jax.jit
def total(x):
    return mpi4jax.allreduce(x, op=MPI.SUM)  # the sum


heavy(jnp.ones((300, 300))).block_until_ready()
alike(jnp.ones((5, 1))).block_until_ready()
total(jnp.ones((4, 3))).block_until_ready()
total(jnp.ones((4, 3), jnp.int32 if MPI.COMM_WORLD.rank else jnp.float32)).block_until_ready()
