#include "store/roster.hpp"

#include <algorithm>

#include "model/hash.hpp"

namespace lockstep::store {
namespace {

std::optional<int64_t> find(const std::unordered_map<uint64_t, int64_t>& values, uint64_t key) {
    const auto found = values.find(key);
    return found == values.end() ? std::nullopt : std::optional{found->second};
}

uint64_t launch_of(const ProcessRow& process) { return hash_of(hash_text(process.launch), process.facts.world_size); }

}  // namespace

Roster::Roster(Database& database) {
    for (Rows rows = database.query(LOCKSTEP_SELECT_PROCESSES "ORDER BY id"); rows.next();) {
        const ProcessRow process = read_process(rows);
        if (process.id != size()) throw Damage{"a process is missing"};
        add(process);
    }
}

void Roster::note_call_site(const ProcessRow& process) {
    const int32_t world = process.facts.world;
    by_file_[process.file.value] = process.id;
    by_rank_[hash_of(world, process.facts.rank)] = process.id;
    clock_offsets_[process.facts.clock] = process.clock_offset_ns;
    if (world >= world_count_) worlds_by_launch_[launch_of(process)].push_back(world);
    world_count_ = std::max(world_count_, world + 1);
}

void Roster::add(const ProcessRow& process) {
    note_call_site(process);
    unfinished_.push_back(!process.bookmark.empty());
}

std::vector<ProcessRow> Roster::admit(std::vector<ProcessRow> newcomers) {
    std::vector<ProcessRow> admitted;
    for (ProcessRow& process : newcomers) {
        if (process_with_file(process.file)) continue;
        // Each rank fills the worlds of its launch in order.
        const std::vector<int32_t>& worlds = worlds_by_launch_[launch_of(process)];
        const auto lacking = std::ranges::partition_point(
            worlds, [&](int32_t world) { return process_with_rank(world, process.facts.rank).has_value(); });
        process.facts.world = lacking != worlds.end() ? *lacking : world_count_;
        process.clock_offset_ns = find(clock_offsets_, process.facts.clock).value_or(process.clock_offset_ns);
        note_call_site(process);
        admitted.push_back(std::move(process));
    }
    std::ranges::sort(admitted, {}, [](const ProcessRow& row) { return std::pair{row.facts.world, row.facts.rank}; });
    for (ProcessRow& process : admitted) {
        process.id = size();
        add(process);
    }
    return admitted;
}

std::optional<int64_t> Roster::process_with_file(Key file) const { return find(by_file_, file.value); }

std::optional<int64_t> Roster::process_with_rank(int32_t world, int64_t rank) const {
    return find(by_rank_, hash_of(world, rank));
}

}  // namespace lockstep::store
