#pragma once

#include <optional>
#include <string>

// NCCL has room for one profiler plugin. The tracer's takes it unless the user or the site has another.
namespace lockstep {

inline constexpr const char* nccl_profiler_variable = "NCCL_PROFILER_PLUGIN";
// Makes NCCL look for the plugin in the libraries that are loaded already.
inline constexpr const char* preloaded_nccl_profiler = "STATIC_PLUGIN";

// The setting or the file that keeps the tracer's plugin out, if there is one.
[[nodiscard]] std::optional<std::string> other_nccl_profiler();

}  // namespace lockstep
