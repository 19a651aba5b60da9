#pragma once

#include <unordered_map>

#include "store/data.hpp"

namespace lockstep::store {

// Reads recorded buffers, and with each the small ones that were stored after it. Taking a trace's lock can take
// milliseconds, and a rerun or a replay reads one buffer after the other. A key always stands for the same data.
class DataCache {
public:
    // As read_data, outside any transaction.
    [[nodiscard]] std::optional<std::vector<std::byte>> read(Database& database, Key key);

private:
    std::unordered_map<uint64_t, std::vector<std::byte>> buffers_;
    size_t bytes_ = 0;
};

}  // namespace lockstep::store
