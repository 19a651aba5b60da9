#pragma once

#include <functional>

#include "lockstep/collectives.h"
#include "lockstep/collectives/grid.hpp"

struct lockstep_group {
    lockstep::collectives::Group group;
};

namespace lockstep::collectives {

// Turns the exception being handled into a status, and keeps its message for lockstep_last_error.
[[nodiscard]] lockstep_status report_current_exception() noexcept;

template <typename Body>
[[nodiscard]] lockstep_status status_of(const Body& body) noexcept {
    try {
        body();
        return LOCKSTEP_OK;
    } catch (...) {
        return report_current_exception();
    }
}

[[nodiscard]] const Group& group_from(const lockstep_group* group);
[[nodiscard]] Options options_from(const lockstep_options* options);
[[nodiscard]] DLManagedTensor* manage(Tensor tensor);

}  // namespace lockstep::collectives
