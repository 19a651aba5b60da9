#pragma once

#include <cstdint>
#include <vector>

#include "capture/front/back_end.hpp"
#include "capture/mpi/arguments.hpp"

namespace lockstep::capture {

// A call's arrays of counts, displacements and types, as they were at its start. They must stay so until it is complete
// (MPI-4.1 6.12), and those of a persistent request until that is freed (6.13).
class KeptVectors {
public:
    KeptVectors() = default;
    KeptVectors(const Invocation& invocation, const Arguments& arguments, const Fingerprint& call);

    [[nodiscard]] bool empty() const { return vectors_.empty(); }
    // An array that has been unmapped counts as changed.
    [[nodiscard]] bool changed() const;

private:
    struct Vector {
        Numbers place;
        int32_t first = 0;
        std::vector<int64_t> values;
        bool holds_types = false;
    };

    void keep(Numbers place, int32_t first, int32_t end, bool holds_types = false);

    std::vector<Vector> vectors_;
};

}  // namespace lockstep::capture
