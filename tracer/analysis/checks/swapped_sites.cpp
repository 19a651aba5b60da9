#include <algorithm>
#include <array>
#include <unordered_map>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/parting.hpp"
#include "analysis/checks/reordering.hpp"
#include "analysis/thresholds.hpp"
#include "model/hash.hpp"

namespace lockstep {

namespace {

// Two helpers may be swapped by a branch in their caller, so the paths are also compared without their outer frames.
constexpr size_t callers_compared[] = {0, 1, SIZE_MAX};
using Tokens = std::array<uint64_t, std::size(callers_compared)>;

class SwapFinder {
public:
    SwapFinder(const Evidence& evidence, CommId comm)
        : evidence_{evidence},
          comm_{comm},
          size_{evidence.trace.comms[comm].size()},
          reorderings_(std::size(callers_compared), Reordering{static_cast<size_t>(size_)}) {}

    void add(const ColumnReader& reader, Casebook& book) {
        const uint32_t column = reader.column();
        const uint32_t oldest = column - std::min(column, threshold::aftermath_columns(size_));
        const bool together = std::ranges::all_of(
            reader.calls(), [&](CallRef call) { return evidence_.look_alike(call, reader.calls().front()); });
        for (size_t level = 0; level < reorderings_.size() && !together; ++level) {
            reorderings_[level].add(reader, [&](CallRef call) { return tokens_of(call)[level]; });
            const auto [suspects, since] = reorderings_[level].settle(oldest);
            if (!suspects.empty() && since >= end_of_last_swap_) open(book, suspects, since, column + 1);
        }
    }

private:
    const Tokens& tokens_of(CallRef call) {
        const Likeness& likeness = evidence_.likenesses.of(call);
        const bool mixes_data = moves_data(evidence_.trace.fingerprint(call));
        const auto [entry, added] = tokens_.try_emplace(hash_of(likeness.place, likeness.gist, mixes_data));
        for (size_t level = 0; added && mixes_data && level < reorderings_.size(); ++level) {
            Path path = path_of(evidence_.trace, call);
            path.callers.resize(std::min(path.callers.size(), callers_compared[level]));
            entry->second[level] = hash_of(place_of(path), likeness.gist);
        }
        return entry->second;
    }

    void open(Casebook& book, const Members& suspects, uint32_t first, uint32_t end) {
        const CallRef call = first_call_of(evidence_, comm_, first, suspects);
        if (!call) return;
        end_of_last_swap_ = end;
        const Charge charge{Kind::site_mismatch, 2 * std::ssize(suspects) < size_ ? Severity::warning : Severity::note};
        Case* const found = book.open(charge, call, world_ranks(evidence_.trace.comms[comm_], suspects), end - first);
        if (!found) return;
        add_column(evidence_, *found, suspects);
        found->particulars = SwappedSites{};
    }

    const Evidence& evidence_;
    CommId comm_;
    int32_t size_;
    std::vector<Reordering> reorderings_;  // one for each of callers_compared
    std::unordered_map<uint64_t, Tokens> tokens_;
    uint32_t end_of_last_swap_ = 0;
};

}  // namespace

// Ranks may rightly call by different paths, so only the same paths in another order count, and only where data can be
// mixed. The root is part of the gist, so ranks that take turns at being it have swapped nothing. Halves that take
// turns cannot be told from a swap.
void check_swapped_sites(const Evidence& evidence, Casebook& book) {
    for (CommId id = 0; id < evidence.trace.comms.size(); ++id) {
        const Comm& comm = evidence.trace.comms[id];
        const Matching& matching = evidence.matchings[id];
        const NumberSet columns = (matching.irregular & NumberSet{0, matching.clean_columns}) - matching.unsure;
        if (!comm.matchable || comm.first_group_size > 0 || columns.empty()) continue;
        SwapFinder finder{evidence, id};
        for (ColumnReader reader{comm, evidence.analysis.alignments[id], columns}; reader.next();)
            finder.add(reader, book);
    }
}

}  // namespace lockstep
