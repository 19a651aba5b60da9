#include "store/present_fold.hpp"

#include <algorithm>

#include "store/snapshot_fold.hpp"

namespace lockstep::store {

void fold_ending(spool::Reader& reader, const Bookmark& mark, Process& facts) {
    facts.ending = reader.ending();
    facts.busy_threads = reader.busy_threads();
    if (facts.ending.kind == EndKind::running && reader.liveness() != spool::Liveness::alive) {
        facts.ending = {EndKind::killed, 0};
    }
    facts.last_seen_ns = std::max({facts.last_seen_ns, reader.last_seen_ns(), mark.last_enter_ns});
    if (reader.failure() != 0) {
        add_gap(facts, {GapKind::cut_short, "Recording stopped early, because the spool could not be written: " +
                                                spool::failure_text(reader.failure()) + "."});
    } else if (reader.may_lack_end()) {
        add_gap(facts, copier_lost_gap());
    }
}

bool fold_new_snapshot(const FoldTables& tables, spool::Reader& reader, int64_t process, Bookmark& mark) {
    const uint64_t stamp = reader.snapshot_stamp();
    if (stamp == mark.snapshot.value) return false;
    const spool::SnapshotArea::Content content = reader.snapshot();
    // The next fold finds what is being written now.
    if (!content.whole && reader.liveness() == spool::Liveness::alive) return false;
    fold_snapshot(tables.database, tables.symbols, reader.identity().paths, process, content);
    mark.snapshot = {content.whole ? stamp : 0};
    return true;
}

void fold_waits(const FoldTables& tables, spool::Reader& reader, const Bookmark& mark, CallWriter& calls,
                const std::function<int64_t(uint64_t ticks)>& time_of, ProcessRow& process) {
    // A wait that comes after calls which are missing would be misread.
    if (reader.failure() != 0 || mark.problem || reader.may_lack_end()) return;
    for (const spool::RawWait& raw : reader.waits()) {
        StoredWait wait{raw.function, raw.thread, raw.call_site, time_of(raw.since_ticks), raw.any, raw.incomplete};
        for (const auto& [kind, peer, tag, comm_end, entry] : raw.targets) {
            StoredTarget& target = wait.targets.emplace_back(
                StoredTarget{kind, peer > -spool::most_ranks && peer < spool::most_ranks ? peer : unknown_rank, tag});
            if (const auto comm = comm_end ? tables.comms.joined(process, *comm_end) : std::nullopt)
                target.comm = comm->id;
            target.call = calls.open_call(entry);
            // A collective that has completed is no longer waited for.
            if (kind == WaitKind::collective && !target.call && entry != spool::no_position) wait.targets.pop_back();
        }
        process.facts.last_seen_ns = std::max(process.facts.last_seen_ns, wait.since_ns);
        process.waits.push_back(std::move(wait));
    }
}

void add_gap(Process& facts, const Gap& gap) {
    constexpr size_t most_gaps = 256;
    if (facts.gaps.size() < most_gaps && std::ranges::count(facts.gaps, gap) == 0) facts.gaps.push_back(gap);
}

Gap copier_lost_gap() {
    return {GapKind::cut_short,
            "The process was lost together with the copier of its spool, as when its host fails or a scheduler kills "
            "everything at once. The calls of its last second may be missing."};
}

}  // namespace lockstep::store
