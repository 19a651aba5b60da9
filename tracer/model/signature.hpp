#pragma once

#include <cstdint>

#include "model/dtype.hpp"

namespace lockstep {

// The flattened sequence of basic types that MPI matches by (MPI-4.1 6.1), as a hash that composes: four int32 equal
// one contiguous(4, int32), and all empty sequences are equal.
struct Signature {
    uint64_t hash = 0;
    int64_t elements = 0;
    int64_t bytes = 0;
    Dtype dtype = Dtype::unknown;  // the one type of all elements, or mixed

    [[nodiscard]] static Signature of(Dtype dtype);
    // A count below one gives the empty signature.
    [[nodiscard]] Signature times(int64_t count) const;
    [[nodiscard]] Signature followed_by(const Signature& next) const;

    bool operator==(const Signature&) const = default;
};

}  // namespace lockstep
