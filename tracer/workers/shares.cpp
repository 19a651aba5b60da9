#include "workers/shares.hpp"

#include <algorithm>
#include <cstdlib>
#include <queue>

namespace lockstep::workers {
namespace {

// Writing a helper's rows takes about this much of the time that the helper took to make them.
constexpr double cost_of_writing = 0.3;
constexpr size_t longest_batch = 32;
constexpr size_t least_batches_per_reader = 8;

}  // namespace

std::vector<std::vector<std::string>> share_out(std::vector<std::string> names, std::span<const int> readers,
                                                int writer, int workers) {
    // A file's name begins with its rank.
    std::vector<std::pair<int64_t, std::string>> files;
    files.reserve(names.size());
    for (std::string& name : names) {
        const int64_t rank = std::strtoll(name.c_str(), nullptr, 10);
        files.emplace_back(rank, std::move(name));
    }
    std::ranges::sort(files);

    const double writers_pace = readers.size() == 1 ? 1 : 1 - cost_of_writing * (workers - 1);
    using Turn = std::pair<double, int>;  // when it would be done with another batch
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
    const auto line_up = [&](double busy_until, int worker) {
        const double pace = worker == writer ? writers_pace : 1;
        if (pace > 0) turns.emplace(busy_until + 1 / pace, worker);
    };
    for (const int worker : readers) line_up(0, worker);

    const size_t batch =
        std::clamp<size_t>(files.size() / (readers.size() * least_batches_per_reader), 1, longest_batch);
    std::vector<std::vector<std::string>> shares(workers);
    for (size_t first = 0; first < files.size(); first += batch) {
        const auto [busy_until, worker] = turns.top();
        turns.pop();
        for (size_t file = first; file < std::min(first + batch, files.size()); ++file)
            shares[worker].push_back(std::move(files[file].second));
        line_up(busy_until, worker);
    }
    return shares;
}

}  // namespace lockstep::workers
