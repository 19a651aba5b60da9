#pragma once

#include <optional>
#include <span>

#include "rules/poll.hpp"

// Whether the calls of one collective are for the same part of a model.
namespace lockstep {

// By member; null for one with no call. Names are compared only between members that name their whole models alike.
[[nodiscard]] Poll poll_of_subjects(std::span<const Fingerprint* const> calls);

[[nodiscard]] std::optional<Fault> check_subjects(const Meeting& meeting);

}  // namespace lockstep
