#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "replay/plan/layout.hpp"

namespace lockstep::replay {

// Fills all memory that a call must not read, or has yet to write.
inline constexpr std::byte untouched{0xa5};

// One rank's input to a collective, packed. It is the recorded data as far as that goes, and seeded from there on. Any
// rank can work out any other's.
class Input {
public:
    // `arguments` are those that the rank passes, or those that it should pass.
    Input(const Plan& plan, uint32_t collective, uint32_t call, const Fingerprint& arguments);

    [[nodiscard]] const Layout& layout() const { return layout_; }
    [[nodiscard]] int64_t bytes() const { return bytes_; }
    // As much as there is of `bytes` bytes from `offset`.
    [[nodiscard]] std::vector<std::byte> read(int64_t offset, int64_t bytes) const;

private:
    void seed(Dtype dtype, int64_t index, std::byte* element) const;

    Layout layout_;
    std::vector<ElementRun> elements_;
    int64_t bytes_ = 0;
    std::span<const std::byte> recorded_;
    uint64_t seed_ = 0;
    ReduceOp reduce_op_ = ReduceOp::none;
    uint64_t member_ = 0;
    uint64_t members_ = 1;
};

}  // namespace lockstep::replay
