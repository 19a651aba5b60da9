#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "capture/front/recorder.hpp"
#include "capture/payload/device_scanner.hpp"

namespace lockstep::capture {

// What the blocks of one side of a call come to, in type-map order.
struct Summary {
    std::vector<uint64_t> checksums;
    Scan whole;  // its offsets count as if the blocks lay end to end
    uint64_t bytes = 0;
    // As in Payload.
    int64_t first_non_finite = 0;
    int64_t non_finite_count = 0;

    // The offset of the first NaN, or else of the first infinity; `nowhere` if all is finite.
    [[nodiscard]] uint64_t first_bad_byte() const {
        return whole.first_nan != nowhere ? whole.first_nan : whole.first_infinity;
    }
    void add_block(const Scan& scan, uint64_t block_bytes);
    // Takes only its NaNs and infinities.
    void add_run(const Scan& scan, uint64_t run_bytes);
};

struct Reading : Summary {
    bool too_large_to_keep = false;
    std::span<const std::byte> data;  // where it was asked for: the job's own memory, or `packed`
    std::vector<std::byte> packed;
};

// Counting reads the data once more, if it holds a NaN or an infinity.
enum class Counting : uint8_t { none, non_finite };

// Nothing for device memory, for a layout that is not known, and for arguments that MPI will refuse.
[[nodiscard]] std::optional<Reading> read_region(const Region& region, uint64_t keep_up_to_bytes = 0,
                                                 Counting counting = Counting::none);
// The blocks of a region that a kernel can read. None if they are not dense, or not in such memory.
[[nodiscard]] std::vector<Stretch> device_stretches(const Region& region);

}  // namespace lockstep::capture
