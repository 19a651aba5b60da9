"""JAX on two devices in each process: SCENARIO PORT."""

import os
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

scenario, address = sys.argv[1], f"127.0.0.1:{sys.argv[2]}"
rank, size = int(os.environ["OMPI_COMM_WORLD_RANK"]), int(os.environ["OMPI_COMM_WORLD_SIZE"])
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(address, size, rank, cluster_detection_method="deactivate", coordinator_bind_address=address)
mesh = Mesh(np.array(jax.devices()).reshape(size, 2), ("across", "within"))


def ones(dtype=np.float32):
    sharding = NamedSharding(mesh, P("across"))
    return jax.make_array_from_callback((4 * size, 6), sharding, lambda _: np.ones((4, 6), dtype))


def compiled(function, **options):
    mapped = jax.shard_map(function, mesh=mesh, in_specs=P("across"), out_specs=P("across"), check_vma=False)
    return jax.jit(mapped, **options)


@compiled
def total(x):
    return jax.lax.psum(x, "across")  # the sum


@compiled
def every_kind(x):
    x = jax.lax.psum(x, "within")
    x = jax.lax.all_gather(x, "across", tiled=True)
    x = jax.lax.psum_scatter(x, "across", tiled=True)
    x = jax.lax.all_to_all(x, "across", 0, 0, tiled=True)
    return jax.lax.ppermute(x, "across", [(0, 1)])


def correct():
    every_kind(ones())
    x, step = ones(), compiled(lambda x: jax.lax.pmax(x, "across") + 1, donate_argnums=0)
    for _ in range(4):
        x = step(x)
    ahead_of_time = total.lower(x).compile()
    for _ in range(3):
        x = ahead_of_time(x)
    print("sum", float(jax.jit(jnp.sum)(x)))
    jax.pmap(lambda x: jax.lax.pmin(x, "i"), "i")(jnp.ones((2, 5))).block_until_ready()
    multihost_utils.sync_global_devices("end")


def dtype():
    total(ones())
    total(ones(np.int32 if rank else np.float32)).block_until_ready()  # the launch


def extra():
    total(ones()).block_until_ready()
    if rank == 0:
        total(ones()).block_until_ready()  # only one rank logs


def stall():
    total(ones()).block_until_ready()
    if rank == 1:
        time.sleep(600)  # stuck in the loader
    total(total(ones())).block_until_ready()


globals()[scenario]()
