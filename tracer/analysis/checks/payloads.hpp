#pragma once

#include <cstdint>
#include <optional>

#include "model/process.hpp"
#include "rules/transfers.hpp"

namespace lockstep {

// One member's share of a sum over a column whose arguments agree, as with agreement_digest. If the sum is zero,
// check_payloads and check_non_finite find nothing there. Nothing if this payload alone is worth a look.
[[nodiscard]] std::optional<uint64_t> payload_digest(const Payload& payload, Op op, const Seat& seat,
                                                     const Transfers& transfers);

}  // namespace lockstep
