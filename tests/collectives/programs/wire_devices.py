"""Prints the device that the library's bytes travel on, for groups as a GPU host would have them."""

import json
from unittest import mock

import torch
import torch.distributed as dist
from lockstep.collectives._torch_transport import TorchTransport
from torch.distributed import distributed_c10d as c10d

dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
group = dist.group.WORLD
devices = {}
for backend, accelerator in [("undefined", "cpu"), ("undefined", "cuda"), ("nccl", "cuda"), ("gloo", "cuda"),
                             ("cpu:gloo,cuda:nccl", "cuda"), ("cuda:nccl", "cuda")]:  # fmt: skip
    # PyTorch itself works out what each name means, and the group is given that as its record.
    with mock.patch.object(torch._C, "_get_accelerator", return_value=torch.device(accelerator)):
        c10d._world.pg_backend_config[group] = str(c10d.BackendConfig(c10d.Backend(backend)))
    c10d._world.pg_map[group] = (backend, c10d._world.pg_map[group][1])
    devices[f"{backend} on {accelerator}"] = str(TorchTransport(group, None).device)
group.bound_device_id = torch.device("cuda:3")
devices["bound"] = str(TorchTransport(group, None).device)
print(json.dumps(devices))
