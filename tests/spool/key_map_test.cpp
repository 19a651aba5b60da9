#include "spool/key_map.hpp"

#include <gtest/gtest.h>

#include <random>
#include <unordered_map>

namespace lockstep::spool {
namespace {

TEST(KeyMap, AgreesWithTheStandardMap) {
    std::mt19937_64 random{1};
    KeyMap map;
    std::unordered_map<uint64_t, uint64_t> expected;
    for (uint64_t number = 0; number < 20'000; ++number) {
        // Keys repeat, include 0, and share their low bits.
        const uint64_t key = random() % 40 << 32 | random() % 100 * 15;
        const auto [known, added] = expected.try_emplace(key, number);
        ASSERT_EQ(map.try_emplace(key, number), std::pair(known->second, added));
        if (number % 7'000 != 0) continue;
        map.clear();
        expected.clear();
    }
}

}  // namespace
}  // namespace lockstep::spool
