#pragma once

#include <utility>
#include <vector>

#include "model/number_set.hpp"
#include "spool/codec.hpp"
#include "store/chunk.hpp"

namespace lockstep::spool {

template <typename First, typename Second>
struct Layout<std::pair<First, Second>> {
    static void fields(auto& coder, auto& x) { coder(x.first, x.second); }
};

// Each run as its distance from the one before, and its length.
template <>
struct Layout<NumberSet> {
    using Steps = std::vector<std::pair<uint64_t, uint64_t>>;

    static void fields(Encoder& encoder, const NumberSet& numbers) {
        Steps steps;
        int64_t last_end = 0;
        for (const auto [first, end] : numbers.runs())
            steps.emplace_back(first - std::exchange(last_end, end), end - first);
        encoder(steps);
    }
    static void fields(Decoder& decoder, NumberSet& numbers) {
        Steps steps;
        decoder(steps);
        // A value with added fields is decoded twice.
        numbers = {};
        for (const auto& [distance, length] : steps) {
            const auto room = static_cast<uint64_t>(store::largest_number - numbers.end());
            if (distance > room || length > room - distance) throw Damage{"a call has an impossible number"};
            const auto first = static_cast<int64_t>(numbers.end() + distance);
            numbers.add(first, first + static_cast<int64_t>(length));
        }
    }
};

}  // namespace lockstep::spool
