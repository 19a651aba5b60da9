// What NCCL does with graph nodes and a stream of its own, which the stand-in's linear graphs cannot express.
#pragma once

#include "gpu_api.h"

#pragma GCC visibility push(default)
extern "C" {

// Adds a host function that depends on no kernel to the graph that the stream captures. It runs when a replay starts.
void stand_in_add_graph_root(CUstream stream, CUhostFn function, void* argument);

// Sets the event to happen once the roots of the latest replay have run.
void stand_in_record_graph_roots(CUevent event);
}
#pragma GCC visibility pop
