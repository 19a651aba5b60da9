#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "spool/records.hpp"
#include "store/database.hpp"

// The buffers that --payload full recorded.
namespace lockstep::store {

void write_data(Database& database, const spool::DataPiece& piece);
// Nothing if any piece is missing. Throws Damage, and Error for data that memory cannot hold.
[[nodiscard]] std::optional<std::vector<std::byte>> read_data(Database& database, Key key);

}  // namespace lockstep::store
