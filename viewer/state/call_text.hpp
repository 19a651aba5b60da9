#pragma once

#include <cstdint>
#include <string>

#include "analysis/call_fields.hpp"
#include "viewer/state/run.hpp"

// How calls and findings read in the viewer's few words.
namespace lockstep::viewer {

// "Iallreduce"
[[nodiscard]] const std::string& operation_name(const Fingerprint& call);
// "float32[100, 1]", or a constructor's settings.
[[nodiscard]] std::string arguments_text(const Fingerprint& call);
// What the user would call it: its module or purpose, its label, or the library's function that made it. May be empty.
[[nodiscard]] std::string caption_of(const Trace& trace, CallRef call);
// A line alone would read as a call's.
inline constexpr std::string_view made_at = "comm of ";
// Its description, its given name, or the line that made it: "mesh_tp", "world", "comm of solver.c:12".
[[nodiscard]] std::string short_comm_name(const Trace& trace, CommId id);
// The argument that a finding of this kind is about: "root 2", "max", "Fortran order".
[[nodiscard]] std::string disputed_argument(const Trace& trace, CallRef call, Kind kind);
// "rank 2 at train.py:88 in step"; empty if the finding suspects no one.
[[nodiscard]] std::string culprit_text(const Run& run, int32_t finding_id);
// "Message from rank 2 to rank 3 on MPI_COMM_WORLD"
[[nodiscard]] std::string exchange_title(const Exchange& exchange);
// "12,345"
[[nodiscard]] std::string grouped(int64_t number);
// "1 rank", "1,024 ranks"
[[nodiscard]] std::string quantity(int64_t number, std::string_view noun);
[[nodiscard]] std::string capitalised(std::string text);

}  // namespace lockstep::viewer
