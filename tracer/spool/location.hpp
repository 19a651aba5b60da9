#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Where a run's trace and spool go, and whose they are. None of this needs SQLite.
namespace lockstep::spool {

inline constexpr uint64_t default_max_bytes = uint64_t{1} << 30;
inline constexpr uint64_t smallest_max_bytes = uint64_t{64} << 10;

// Reads "4096", "64K", "1.5G" or "2GiB". Throws Error for anything else, and for less than smallest_max_bytes.
[[nodiscard]] uint64_t parse_max_size(std::string_view text);

// "job.db.spool" for "job.db".
[[nodiscard]] std::string folder_of(const std::string& trace);
// "lockstep-PROGRAM-ID.db", from the program's base name.
[[nodiscard]] std::string default_trace_name(std::string_view program, std::string_view run_id);

enum class Owner : uint8_t {
    nobody,
    this_run,
    other_run,
    other_program,  // the file is not a Lockstep trace
};
// Looks at the trace and at its spool.
[[nodiscard]] Owner owner_of(const std::string& trace, std::string_view run_id);

// Makes the spool folder for this run, unless the name is taken. Returns whether the name is now this run's. Any
// number of processes may do so at once. Throws Error if the folder cannot be made.
[[nodiscard]] bool claim(const std::string& trace, std::string_view run_id);
// Claims the trace, or else the same name with the run's id added ("job-ID.db"), and returns the name claimed.
[[nodiscard]] std::string claim_or_rename(const std::string& trace, std::string_view run_id);

// Whether this rank is the one to tell the user of trouble with the spool, which usually strikes all ranks alike.
[[nodiscard]] bool first_to_warn(const std::string& trace, int32_t rank);

// The run that has claimed a spool folder.
[[nodiscard]] std::optional<std::string> run_of_folder(const std::string& folder);
// Whether a file starts as a Lockstep trace does.
[[nodiscard]] bool has_trace_header(const std::string& path);
// What a trace holds near its start, so that a job can tell whose it is.
[[nodiscard]] std::string owner_mark(std::string_view run_id);

inline constexpr const char* claim_file_name = "run-id";
inline constexpr const char* warned_file_name = "warned";
inline constexpr const char* request_file_name = "take-stacks";  // each change of it asks for samples
inline constexpr std::string_view guard_stop_suffix = ".stop";   // of the file that says who reports a guard stop
inline constexpr std::string_view file_suffix = ".calls";
inline constexpr uint32_t trace_application_id = 0x4c4b5354;  // "LKST"

}  // namespace lockstep::spool
