#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "model/fingerprint.hpp"
#include "model/process.hpp"

// How the model reads in reports, tables and the viewer.
namespace lockstep {

// "0-1,3" from ascending ranks. With more than `most_ranges` ranges, the rest are only counted.
[[nodiscard]] std::string rank_ranges(std::span<const int32_t> ranks, size_t most_ranges = 8);
// "rank 2" or "ranks 0-1,3"
[[nodiscard]] std::string ranks_text(std::span<const int32_t> ranks);
// "[100, 1]", which is also JSON.
[[nodiscard]] std::string shape_text(std::span<const int64_t> shape);
// "float32[100, 1]"
[[nodiscard]] std::string buffer_text(const Buffer& buffer);
// "C order", "Fortran order" or "strides [1, 20, 4]"
[[nodiscard]] std::string layout_text(const Tensor& tensor);
// "2", "MPI_ROOT"; empty for no_root.
[[nodiscard]] std::string root_text(int32_t root);
[[nodiscard]] std::string signal_name(int number);
// "exited with status 0", "crashed with SIGSEGV"
[[nodiscard]] std::string ending_text(Ending ending);
// "830 ns", "1.2 ms", "61 s"
[[nodiscard]] std::string duration_text(int64_t nanoseconds);
// "512 B", "1.5 MiB"
[[nodiscard]] std::string bytes_text(int64_t bytes);
// Users' text made safe for a terminal: control characters and bytes that are not UTF-8 become \xNN.
[[nodiscard]] std::string printable(std::string_view text);
// A word that a POSIX shell reads back as this text.
[[nodiscard]] std::string shell_quoted(std::string_view text);

}  // namespace lockstep
