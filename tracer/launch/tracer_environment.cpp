#include "launch/tracer_environment.hpp"

#include <fmt/core.h>

#include "launch/command_line.hpp"
#include "launch/nccl_profiler.hpp"
#include "launch/own_files.hpp"

namespace lockstep {

std::vector<ListEntry> tracer_list_entries() {
    const std::string library = own_file("lib/liblockstep.so");
    if (library.find_first_of(":;") != std::string::npos) {
        throw Error{
            fmt::format("cannot preload {}, since its path holds ':' or ';'. Move Lockstep elsewhere", library)};
    }
    const ListEntry python{"PYTHONPATH", fmt::format("{0}/site:{0}", own_python_folder())};
    // AddressSanitizer refuses to start after another preloaded library, which might define malloc. The tracer does
    // not.
    const ListEntry sanitizer{"ASAN_OPTIONS", "verify_asan_link_order=0"};
    // The loader splits LD_PRELOAD at spaces too, but not its search path.
    if (library.find(' ') == std::string::npos) return {{"LD_PRELOAD", library}, python, sanitizer};
    return {{"LD_PRELOAD", "liblockstep.so"}, {"LD_LIBRARY_PATH", own_path("lib"), false}, python, sanitizer};
}

EnvironmentChanges tracer_environment() {
    EnvironmentChanges changes;
    for (const auto& [variable, entry, first] : tracer_list_entries()) {
        const std::string list = inherited(variable);
        if (list.empty()) {
            changes[variable] = entry;
        } else if ((":" + list + ":").find(":" + entry + ":") != std::string::npos) {
            changes[variable] = list;
        } else {
            changes[variable] = fmt::format("{}:{}", first ? entry : list, first ? list : entry);
        }
    }
    if (!other_nccl_profiler()) changes[nccl_profiler_variable] = preloaded_nccl_profiler;
    return changes;
}

}  // namespace lockstep
