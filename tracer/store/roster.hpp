#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "store/rows.hpp"

namespace lockstep::store {

// The processes of a trace. It gives newcomers their numbers, worlds and clock offsets.
class Roster {
public:
    explicit Roster(Database& database);

    // Takes newcomers in the order of their starts, and returns them with ids that ascend by world and rank. Processes
    // on one clock get one clock offset.
    // Each launch is a world. Where the launcher does not tell launches apart, a rank that comes again starts the next.
    [[nodiscard]] std::vector<ProcessRow> admit(std::vector<ProcessRow> newcomers);

    [[nodiscard]] int64_t size() const { return static_cast<int64_t>(unfinished_.size()); }
    [[nodiscard]] std::optional<int64_t> process_with_file(Key file) const;
    [[nodiscard]] std::optional<int64_t> process_with_rank(int32_t world, int64_t rank) const;
    // Whether the process had more to fold when the roster was read.
    [[nodiscard]] bool unfinished(int64_t id) const { return unfinished_[id]; }

private:
    void note_call_site(const ProcessRow& process);
    void add(const ProcessRow& process);

    std::vector<bool> unfinished_;
    int32_t world_count_ = 0;
    std::unordered_map<uint64_t, int64_t> by_file_, by_rank_, clock_offsets_;
    std::unordered_map<uint64_t, std::vector<int32_t>> worlds_by_launch_;
};

}  // namespace lockstep::store
