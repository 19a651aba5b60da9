#pragma once

#include <string>
#include <string_view>

#include "analysis/listing.hpp"

namespace lockstep::cli {

// From the texts of --comm, --seq ("38", "30-40" or "30-") and --rank ("0,2-3"), which may be empty. Throws Error.
[[nodiscard]] ListingOptions chosen_calls(std::string comm, std::string_view seqs, std::string_view ranks);

}  // namespace lockstep::cli
