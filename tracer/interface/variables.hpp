#pragma once

// The environment variables that the tracer reads. An empty value counts as unset.
namespace lockstep::variable {

inline constexpr const char* trace = "LOCKSTEP_TRACE";
inline constexpr const char* payload = "LOCKSTEP_PAYLOAD";  // "hash" or "full"
// Which calls keep their data under "full": "site=FILE:LINE", "label=TEXT" and "seq=FIRST-LAST", joined by commas.
// With "rank=FIRST-LAST" among them, only those of these ranks.
inline constexpr const char* payload_only = "LOCKSTEP_PAYLOAD_ONLY";
inline constexpr const char* stacks = "LOCKSTEP_STACKS";          // "1"
inline constexpr const char* messages = "LOCKSTEP_MESSAGES";      // "1"
inline constexpr const char* guard = "LOCKSTEP_GUARD";            // "1"
inline constexpr const char* repair = "LOCKSTEP_REPAIR";          // "1", or names joined by commas
inline constexpr const char* max_size = "LOCKSTEP_MAX_SIZE";      // bytes, or with K, M, G or T
inline constexpr const char* hang_after = "LOCKSTEP_HANG_AFTER";  // seconds
inline constexpr const char* own = "LOCKSTEP_OWN";                // paths, joined by colons
inline constexpr const char* suppress = "LOCKSTEP_SUPPRESS";      // files, joined by colons; only the tools read it
inline constexpr const char* run_id = "LOCKSTEP_RUN_ID";
// "1": `lockstep run` folds and reports, so the tracer neither names the trace nor starts the lockstep program.
inline constexpr const char* supervised = "LOCKSTEP_SUPERVISED";
// Set by `lockstep debug`: the folder of the socket that feeds the program from a trace.
inline constexpr const char* feed = "LOCKSTEP_FEED";
inline constexpr const char* debugger = "LOCKSTEP_DEBUGGER";  // likewise: "pdb"

inline constexpr const char* all[] = {trace,    payload,    payload_only, stacks, messages,   guard, repair,
                                      max_size, hang_after, own,          run_id, supervised, feed,  debugger};

}  // namespace lockstep::variable
