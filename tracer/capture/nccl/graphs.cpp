#include "capture/nccl/graphs.hpp"

#include <dlfcn.h>

#include "capture/front/devices.hpp"
#include "capture/nccl/library.hpp"

namespace lockstep::nccl {

bool is_capturing(Stream* stream) {
    // The default stream cannot be captured.
    if (stream == nullptr || !capture::cuda_driver_loaded()) return false;
    using IsCapturing = int(Stream*, int* status);
    static auto* const ask =
        reinterpret_cast<IsCapturing*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "cuStreamIsCapturing"));
    int status = 0;
    return ask != nullptr && ask(stream, &status) == 0 && status != 0;
}

void note_unseen_replays() {
    recorder().gap({GapKind::untraced,
                    "Some collectives were captured in a CUDA graph, and its replays are not recorded. That takes NCCL "
                    "2.28 or later with Lockstep's profiler plugin, and leaves out all-to-all, gather and scatter."});
}

}  // namespace lockstep::nccl
