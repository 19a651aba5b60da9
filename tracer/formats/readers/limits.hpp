#pragma once

#include <cstddef>
#include <cstdint>

#include "model/error.hpp"

// What an import accepts. docs/import-export.md lists these.
namespace lockstep::formats {

inline constexpr int32_t most_ranks = 1 << 18;
inline constexpr size_t most_group_members = size_t{1} << 22;  // summed over all groups
inline constexpr size_t most_groups_of_a_rank = 4096;
inline constexpr size_t most_dump_bytes = size_t{256} << 20;
inline constexpr size_t most_dump_values = size_t{1} << 24;
inline constexpr size_t most_nesting = 64;
inline constexpr size_t most_dimensions = 64;
inline constexpr size_t most_frames = 256;
inline constexpr size_t most_name_bytes = 4096;
inline constexpr size_t most_line_bytes = size_t{1} << 20;
inline constexpr int64_t most_gzip_ratio = 500;
inline constexpr int64_t gzip_ratio_applies_from = int64_t{32} << 20;
// Leaves room to add and subtract sequence numbers and times.
inline constexpr int64_t largest_number = int64_t{1} << 62;

// Ends the whole import, whereas a plain Error from a reader only leaves that file out.
class LimitExceeded : public Error {
public:
    using Error::Error;
};

// Throws LimitExceeded for a rank that no job has.
[[nodiscard]] int32_t checked_rank(int64_t rank);

}  // namespace lockstep::formats
