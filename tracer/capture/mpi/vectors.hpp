#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "capture/front/back_end.hpp"
#include "capture/mpi/arguments.hpp"

namespace lockstep::capture {

// Where a call's arrays lie: the counts, displacements and types of the send side, and then those of the other.
using VectorPlaces = std::array<const void*, 6>;

[[nodiscard]] inline VectorPlaces vector_places(const Arguments& arguments) {
    const auto& [send, recv, op, root, comm] = arguments;
    return {send.counts.data(), send.displacements.data(), send.types,
            recv.counts.data(), recv.displacements.data(), recv.types};
}

// A copy of the significant parts of those arrays.
class KeptVectors {
public:
    KeptVectors(const Arguments& arguments, const Fingerprint& call);

    [[nodiscard]] size_t bytes() const { return values_.size(); }
    // These two are for a call whose other arguments are the same.
    [[nodiscard]] bool equal(const VectorPlaces& places) const;
    [[nodiscard]] uint64_t hash_of_counts(const VectorPlaces& places) const;
    // The arrays must stay as they are until the call is complete (MPI-4.1 6.12), and those of a persistent request
    // until that is freed (6.13). One that has been unmapped counts as changed, and a null place is passed over.
    [[nodiscard]] bool changed(const VectorPlaces& places) const;

private:
    struct Vector {
        size_t place = 0;
        size_t offset = 0;  // in the program's array
        size_t bytes = 0;
        size_t kept_at = 0;
    };

    void keep(size_t place, Numbers array, int32_t first, int32_t end);

    std::vector<Vector> vectors_;
    std::vector<std::byte> values_;
};

// Those of the places that the program itself may change. Bindings pass copies, and may free them early: mpi4py of all
// arrays, and Fortran of the types.
[[nodiscard]] VectorPlaces own_places(VectorPlaces places, const Invocation& invocation);

}  // namespace lockstep::capture
