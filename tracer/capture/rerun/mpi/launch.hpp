#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lockstep::capture {

// What MPI knows from its launcher.
struct Launch {
    int rank = 0;
    int size = 1;
    int application = -1;  // MPI_APPNUM, if it is set
    std::string processor;

    [[nodiscard]] std::vector<int64_t> numbers() const {
        std::vector<int64_t> all{rank, size, application};
        all.insert(all.end(), processor.begin(), processor.end());
        return all;
    }
    [[nodiscard]] static std::optional<Launch> from(std::span<const int64_t> numbers) {
        constexpr int64_t most_ranks = 1 << 20;
        if (numbers.size() < 3 || numbers[0] < 0 || numbers[0] >= numbers[1] || numbers[1] > most_ranks) return {};
        const auto at = [&](size_t place) { return static_cast<int>(numbers[place]); };
        return Launch{at(0), at(1), at(2), {numbers.begin() + 3, numbers.end()}};
    }
};

}  // namespace lockstep::capture
