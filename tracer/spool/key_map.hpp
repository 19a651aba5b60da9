#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace lockstep::spool {

// A map from hashes to numbers. A job whose arguments keep changing adds to it at every call, which here costs one
// cache miss, and in std::unordered_map several and an allocation.
class KeyMap {
public:
    // The key's number, which is below 2^63, and whether it has just been given it.
    std::pair<uint64_t, bool> try_emplace(uint64_t key, uint64_t number = 0) {
        if (2 * used_ >= entries_.size()) grow();
        Entry& entry = place_of(key);
        if (entry.used) return {uint64_t{entry.number}, false};
        entry = {key, number, true};
        ++used_;
        return {number, true};
    }

    void clear() {
        std::ranges::fill(entries_, Entry{});
        used_ = 0;
    }

private:
    struct Entry {
        uint64_t key = 0;
        uint64_t number : 63 = 0;
        bool used : 1 = false;
    };

    Entry& place_of(uint64_t key) {
        const size_t mask = entries_.size() - 1;
        size_t index = key & mask;
        while (entries_[index].used && entries_[index].key != key) index = (index + 1) & mask;
        return entries_[index];
    }

    void grow() {
        const size_t size = std::max<size_t>(16, 2 * entries_.size());
        for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(size))) {
            if (entry.used) place_of(entry.key) = entry;
        }
    }

    std::vector<Entry> entries_;  // a power of two, at most half of them used
    size_t used_ = 0;
};

}  // namespace lockstep::spool
