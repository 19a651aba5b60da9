#pragma once

#include "capture/nccl/arguments.hpp"

// --payload for NCCL's own calls. Kernels read the buffers on the call's stream, just before and after NCCL's kernel.
// In a group, that is at the group's end.
namespace lockstep::nccl {

void note_buffers(capture::Call call, const NcclComm& comm, const Arguments& given, Stream* stream);
// For the calls that this thread has noted.
void read_inputs();
// `result` is what NCCL returned when asked to launch them. They are forgotten.
void read_outputs(Result result);

}  // namespace lockstep::nccl
