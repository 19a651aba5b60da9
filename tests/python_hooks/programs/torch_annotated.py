"""Compiles functions that label and step. The arguments are the modules to import first, in that order."""

import importlib
import sys
import types

for name in sys.argv[1:]:
    importlib.import_module(name)


def main():
    import lockstep
    import torch
    import torch.distributed as dist
    from torch.utils.checkpoint import checkpoint

    def inner(values):
        lockstep.label("checkpointed")
        return values.sin()

    def begin_step():
        lockstep.step()

    def annotated(values):
        begin_step()
        lockstep.label("compiled")
        return checkpoint(inner, values * 2, use_reentrant=False).sum()

    def bare(values):
        return checkpoint(torch.sin, values * 2, use_reentrant=False).sum()

    def graphs_and_results(function, fullgraph):
        graphs, results = [], []

        def backend(graph, inputs):
            graphs.append([node.op for node in graph.graph.nodes])
            return graph

        torch.compiler.reset()
        compiled = torch.compile(function, backend=backend, fullgraph=fullgraph)
        for number in range(3):
            # A new module is no reason to compile again.
            sys.modules[f"new_{len(sys.modules)}"] = types.ModuleType("new")
            results.append(compiled(torch.full((2,), float(number))).item())
            dist.barrier()
        return graphs, results

    @torch.compiler.disable(recursive=False)
    def left_to_python(values):
        lockstep.step()
        lockstep.label("outside a graph")
        dist.all_reduce(values)

    def with_a_collective(values):
        lockstep.label("meant for the graph's own")
        dist.all_reduce(values)
        return values

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    expected = graphs_and_results(bare, fullgraph=True)
    assert len(expected[0]) == 1
    for fullgraph in (True, False):
        found = graphs_and_results(annotated, fullgraph)
        assert found == expected, (found, expected)
    torch.compile(lambda values: left_to_python(values + 1), backend="eager")(torch.ones(2))
    torch.compile(with_a_collective, backend="eager", fullgraph=True)(torch.ones(2))
    dist.barrier()
    dist.destroy_process_group()
    print("the same graphs and results")


main()
