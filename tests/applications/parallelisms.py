"""A few steps of a small model, spread over the ranks in the way that the argument names."""

import sys

import torch
import torch.distributed as dist
from results import print_results
from torch import nn
from torch.distributed.device_mesh import init_device_mesh

WIDTH, BLOCKS, STEPS = 256, 3, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


def train(model, optimizer, after_step=lambda step: None):
    batches = torch.Generator().manual_seed(dist.get_rank())
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = model(torch.rand(2, 4, WIDTH, generator=batches)).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        dist.all_reduce(loss.detach())
        after_step(step)


def fsdp_with_checkpoints(model):
    """Each checkpoint's collectives run on another thread, beside the next step's."""
    import torch.distributed.checkpoint as checkpoint
    from torch.distributed.checkpoint.state_dict import get_state_dict
    from torch.distributed.fsdp import fully_shard

    mesh, for_saving = init_device_mesh("cpu", (2,), mesh_dim_names=("dp",)), dist.new_group()
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    optimizer, saving = torch.optim.AdamW(model.parameters()), []

    def state():
        return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer)))

    def save(step):
        if saving:
            saving.pop().result()
        saving.append(checkpoint.async_save(state(), checkpoint_id=f"step_{step}", process_group=for_saving))

    train(model, optimizer, save)
    saving.pop().result()
    restored = state()
    checkpoint.load(restored, checkpoint_id="step_2")
    return [weights.full_tensor() for weights in restored["model"].values()]


def tensor_parallel(model):
    from torch.distributed.tensor import Shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, SequenceParallel, parallelize_module

    mesh = init_device_mesh("cpu", (2,), mesh_dim_names=("tp",))
    for block in model:
        plan = {
            "norm": SequenceParallel(),
            "up": ColwiseParallel(input_layouts=Shard(1)),
            "down": RowwiseParallel(output_layouts=Shard(1)),
        }
        parallelize_module(block, mesh, plan)
    train(model, torch.optim.SGD(model.parameters(), 0.1))
    return [weights.full_tensor() for weights in model.parameters()]


def compiled_ddp(model):
    """Each block fills a bucket, so the compiler splits the graph between them."""
    replicated = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    train(torch.compile(replicated, backend="aot_eager"), torch.optim.SGD(model.parameters(), 0.1))
    return model.parameters()


dist.init_process_group("gloo")
torch.manual_seed(0)
print_results(globals()[sys.argv[1]](nn.Sequential(*(Block() for _ in range(BLOCKS)))))
dist.destroy_process_group()
