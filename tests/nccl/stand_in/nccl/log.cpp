#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "nccl/comm.hpp"

namespace stand_in {

CUdevice device_of(const ncclComm& comm) {
    const OnDevice on_device{comm.context};
    CUdevice device = 0;
    cuCtxGetDevice(&device);
    return device;
}

void log(const ncclComm& comm, const char* subsystem, const char* format, ...) {
    const char* const level = std::getenv("NCCL_DEBUG");
    const char* const wanted = std::getenv("NCCL_DEBUG_SUBSYS");
    if (!level || std::strcmp(level, "INFO") != 0 || !std::strstr(wanted ? wanted : "INIT", subsystem)) return;
    char host[64] = {}, text[512];
    gethostname(host, sizeof host - 1);
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(STDOUT_FILENO, "%s:%d:%d [%d] NCCL INFO %s\n", host, getpid(), gettid(), device_of(comm), text);
}

}  // namespace stand_in
