#pragma once

#include <cstdint>
#include <optional>

#include "model/fingerprint.hpp"

namespace lockstep::python {

// The sizes of the pickles that a collective of Python objects writes and reads.
class PickleSizes {
public:
    void note_written(int64_t bytes);
    void note_read(int64_t bytes);
    // The call with its buffers filled in; nothing if it handled no pickle.
    [[nodiscard]] std::optional<Fingerprint> applied_to(const Fingerprint& call) const;

private:
    std::optional<int64_t> first_written_;
    std::optional<int64_t> all_written_;
    std::optional<int64_t> last_read_;
    std::optional<int64_t> all_read_;
};

}  // namespace lockstep::python
