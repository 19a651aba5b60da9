#pragma once

#include <cstdint>
#include <optional>

#include "rules/meeting.hpp"

// The rules that need the arrays behind the buffers.
namespace lockstep {

// The order in which the library reads the axes of the call's main array. 0 for C order, and where it is not known.
[[nodiscard]] uint64_t layout_key(const Fingerprint& call);
// Whether the input and the output have matching shapes but their axes lie in memory in different orders.
[[nodiscard]] bool scrambles_own_result(const Fingerprint& call);

// Whether PyTorch's gloo is given an array with gaps, which it reads as if it had none.
[[nodiscard]] bool reads_through_gaps(const Fingerprint& call);

// Whether two arrays of one size have one shape, but that either may be flatter.
[[nodiscard]] bool shapes_fit(const Tensor& one, const Tensor& other);

// If it is equal for all calls of a collective, the checks below find nothing.
[[nodiscard]] uint64_t array_key(const Fingerprint& call);

// These take calls that share an operation, and whose amounts agree.
[[nodiscard]] std::optional<Fault> check_layouts(const Meeting& meeting);
[[nodiscard]] std::optional<Fault> check_array_dtypes(const Meeting& meeting);
[[nodiscard]] std::optional<Fault> check_shapes(const Meeting& meeting);
[[nodiscard]] std::optional<Fault> check_devices(const Meeting& meeting);
// For back ends that work out amounts themselves, from arrays that must be alike.
[[nodiscard]] std::optional<Fault> check_whole_arrays(const Meeting& meeting);

}  // namespace lockstep
