#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

namespace lockstep {

// The index of the value in `values`, to which it is added if its key is new.
template <typename Value>
uint32_t intern(std::unordered_map<uint64_t, uint32_t>& ids, uint64_t key, std::vector<Value>& values,
                const Value& value) {
    const auto [entry, added] = ids.try_emplace(key, static_cast<uint32_t>(values.size()));
    if (added) values.push_back(value);
    return entry->second;
}

}  // namespace lockstep
