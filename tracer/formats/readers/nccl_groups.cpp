// Turns the handles in an NCCL log into communicators. The lines of collectives hold no rank and no true number.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "formats/readers/limits.hpp"
#include "formats/readers/nccl_log.hpp"
#include "model/hash.hpp"

namespace lockstep::formats {
namespace {

constexpr const char* remedy = "Run with NCCL_DEBUG_SUBSYS=INIT,COLL, and import the whole log.";

// What a handle's opCount values are good for. NCCL advances them once per launch, or not at all.
struct Counting {
    int64_t calls = 0;
    int64_t first = 0;
    int64_t last = 0;
    bool rises = true;

    // Returns the value, or the likely one where a cut line lacks it.
    int64_t add(int64_t op_count) {
        if (op_count == no_seq) op_count = calls == 0 ? 0 : last + 1;
        if (calls++ == 0) {
            first = op_count;
        } else {
            rises &= op_count > last;
        }
        return last = op_count;
    }
    [[nodiscard]] bool rises_by_one() const { return rises && (calls == 0 || last - first == calls - 1); }
};

class Matcher {
public:
    explicit Matcher(NcclRecords records)
        : records_{std::move(records)}, countings_(records_.handles.size()), places_(records_.handles.size()) {
        run_.source = "NCCL log";
        run_.kind = CommKind::nccl;
        run_.descriptions = std::move(records_.descriptions);
        run_.notes.emplace_back("An NCCL log does not show shapes, source lines, times or whether a call completed.");
        for (NcclCall& call : records_.calls) call.op_count = countings_[call.handle].add(call.op_count);
    }

    LoggedRun match() && {
        find_actors();
        number_actors();
        find_communicators();
        for (const std::vector<uint32_t>& handles : communicators_) add_communicator(handles);
        for (const std::vector<uint32_t>& handles : communicators_) admit_messages(handles);
        add_calls();
        describe_messages();
        return std::move(run_);
    }

private:
    // What acts as one rank: a process, or one of the devices that it drives.
    struct Actor {
        uint32_t process = 0;
        int32_t device = 0;
        std::vector<uint32_t> handles;
        int32_t rank = unknown_rank;
    };

    struct Membership {
        uint32_t actor = 0;
        uint32_t group = no_id;
        bool numbered_by_op_count = false;
        bool has_known_peers = false;
        int64_t calls_so_far = 0;
    };

    void find_actors() {
        std::set<uint32_t> processes;
        for (const NcclHandle& handle : records_.handles) {
            largest_size_ = std::max(largest_size_, handle.size);
            processes.insert(handle.process);
        }
        // A call's line shows the thread's current device, which need not be the communicator's.
        const bool too_few_processes = std::ssize(processes) < largest_size_;
        std::map<std::pair<uint32_t, int32_t>, uint32_t> ids;
        for (uint32_t id = 0; id < records_.handles.size(); ++id) {
            const NcclHandle& handle = records_.handles[id];
            const auto [entry, added] = ids.try_emplace({handle.process, too_few_processes ? handle.device : 0},
                                                        static_cast<uint32_t>(actors_.size()));
            if (added) actors_.push_back({handle.process, handle.device});
            actors_[entry->second].handles.push_back(id);
            places_[id].actor = entry->second;
        }
        run_.world_size = std::max(largest_size_, checked_rank(std::ssize(actors_) - 1) + 1);
    }

    // An actor's rank is the one in its first largest communicator. The others fill the free ranks.
    void number_actors() {
        std::vector<bool> taken(run_.world_size);
        std::vector<Actor*> unnumbered;
        for (Actor& actor : actors_) {
            const auto largest = std::ranges::find_if(actor.handles, [&](uint32_t id) {
                return records_.handles[id].size == largest_size_ && records_.handles[id].rank != unknown_rank;
            });
            if (largest == actor.handles.end() || taken[records_.handles[*largest].rank]) {
                unnumbered.push_back(&actor);
            } else {
                actor.rank = records_.handles[*largest].rank;
                taken[actor.rank] = true;
            }
        }
        if (!unnumbered.empty()) number_by_device(unnumbered, taken);
    }

    void number_by_device(std::vector<Actor*>& actors, std::vector<bool>& taken) {
        // Shorter names first, so that node9 comes before node10.
        std::ranges::sort(actors, {}, [&](const Actor* actor) {
            const NcclProcess& process = records_.processes[actor->process];
            return std::tuple{process.host.size(), std::string_view{process.host}, actor->device, process.pid};
        });
        const bool one_host =
            records_.processes[actors.front()->process].host == records_.processes[actors.back()->process].host;
        for (Actor* const actor : actors) {
            if (!one_host || actor->device >= run_.world_size || taken[actor->device]) continue;
            actor->rank = actor->device;
            taken[actor->rank] = true;
        }
        int32_t free_rank = 0;
        for (Actor* const actor : actors) {
            if (actor->rank != unknown_rank) continue;
            while (taken[free_rank]) ++free_rank;
            actor->rank = free_rank++;
        }
        run_.notes.push_back(
            fmt::format("The log does not give the ranks of {} processes, so they are numbered by host and device. {}",
                        actors.size(), remedy));
    }

    // Without an identity, handles match by size and order, but only if the log leaves no other way to pair them.
    void find_communicators() {
        std::map<uint64_t, size_t> by_key;
        std::map<int32_t, std::vector<std::vector<uint32_t>>> anonymous;  // by size, then by actor
        for (const Actor& actor : actors_) {
            std::map<uint64_t, int64_t> repeats;
            std::map<int32_t, std::vector<uint32_t>> own;
            for (const uint32_t id : actor.handles) {
                const NcclHandle& handle = records_.handles[id];
                if (handle.identity == 0) {
                    if (!handle.has_sends || countings_[id].calls > 0) own[handle.size].push_back(id);
                    continue;
                }
                const uint64_t key = hash_of(handle.identity, handle.size, repeats[handle.identity]++);
                const auto [entry, added] = by_key.try_emplace(key, communicators_.size());
                if (added) communicators_.emplace_back();
                communicators_[entry->second].push_back(id);
            }
            for (auto& [size, handles] : own) anonymous[size].push_back(std::move(handles));
        }
        for (const auto& [size, by_actor] : anonymous) pair_in_order(size, by_actor);
    }

    void pair_in_order(int32_t size, const std::vector<std::vector<uint32_t>>& by_actor) {
        const bool all_logged = std::ssize(actors_) == run_.world_size;
        if (size != run_.world_size && (!all_logged || std::ssize(by_actor) != size)) return;
        const size_t count = std::ranges::max(by_actor, {}, &std::vector<uint32_t>::size).size();
        for (const std::vector<uint32_t>& handles : by_actor) {
            const auto created = [&](uint32_t id) { return records_.handles[id].rank != unknown_rank; };
            const auto from_start = [&](uint32_t id) { return countings_[id].first == 0 && countings_[id].last > 0; };
            const bool in_order = std::ranges::all_of(handles, created) ||
                                  (handles.size() == count && std::ranges::all_of(handles, from_start));
            if (count > 1 && !in_order) return;
        }
        const size_t first = communicators_.size();
        communicators_.resize(first + count);
        for (const std::vector<uint32_t>& handles : by_actor) {
            for (size_t at = 0; at < handles.size(); ++at) communicators_[first + at].push_back(handles[at]);
        }
    }

    // By rank in the communicator. Empty if two handles claim one rank.
    [[nodiscard]] std::vector<int32_t> members_of(const std::vector<uint32_t>& handles) const {
        std::vector<int32_t> members(records_.handles[handles.front()].size, unknown_rank);
        std::set<int32_t> unplaced;
        for (const uint32_t id : handles) {
            const int32_t rank = records_.handles[id].rank;
            if (rank != unknown_rank && members[rank] != unknown_rank) return {};
            if (rank == unknown_rank) {
                unplaced.insert(actors_[places_[id].actor].rank);
            } else {
                members[rank] = actors_[places_[id].actor].rank;
            }
        }
        if (std::ssize(members) == run_.world_size) {
            unplaced.clear();
            const std::set<int32_t> placed{members.begin(), members.end()};
            for (int32_t rank = 0; rank < run_.world_size; ++rank) {
                if (!placed.contains(rank)) unplaced.insert(rank);
            }
        }
        for (int32_t& member : members) {
            if (member == unknown_rank && !unplaced.empty()) member = unplaced.extract(unplaced.begin()).value();
        }
        return unplaced.empty() ? members : std::vector<int32_t>{};
    }

    // Counting lines is right for a whole log. One that starts late or has lost lines needs opCount.
    void add_communicator(const std::vector<uint32_t>& handles) {
        bool has_calls = false;
        bool whole = true;
        bool lost_lines = records_.orphaned_lines > 0;
        bool rises = true;
        bool rises_by_one = true;
        std::set<int64_t> starts;
        for (const uint32_t id : handles) {
            const NcclHandle& handle = records_.handles[id];
            const Counting& counting = countings_[id];
            has_calls |= counting.calls > 0;
            whole &= handle.rank != unknown_rank;
            lost_lines |= records_.processes[handle.process].cut_lines > 0;
            rises &= counting.rises && !handle.has_sends;
            rises_by_one &= counting.rises_by_one();
            if (counting.calls > 0) starts.insert(counting.first);
        }
        const bool starts_differ = starts.size() > 1;
        const bool by_op_count = rises && (lost_lines || (starts_differ ? !whole : rises_by_one));
        if (!has_calls || (!by_op_count && starts_differ && !whole && *starts.begin() > 0)) return;
        std::vector<int32_t> members = members_of(handles);
        if (members.empty()) return;
        const uint32_t group = run_.add_group(fmt::format("nccl comm {}", run_.groups.size()), std::move(members));
        for (const uint32_t id : handles) {
            places_[id].group = group;
            places_[id].numbered_by_op_count = by_op_count;
        }
    }

    // A line names its peer by the rank in the communicator, so the INIT lines must say who that is.
    void admit_messages(const std::vector<uint32_t>& handles) {
        std::set<uint32_t> actors;
        bool has_sends = false;
        bool has_calls = false;
        for (const uint32_t id : handles) {
            if (records_.handles[id].rank == unknown_rank || !actors.insert(places_[id].actor).second) return;
            has_sends |= records_.handles[id].has_sends;
            has_calls |= countings_[id].calls > 0;
        }
        uint32_t group = places_[handles.front()].group;
        if (std::vector<int32_t> members = has_sends && !has_calls ? members_of(handles) : std::vector<int32_t>{};
            !members.empty())
            group = run_.add_group(fmt::format("nccl comm {}", run_.groups.size()), std::move(members));
        if (group == no_id) return;
        for (const uint32_t id : handles) {
            places_[id].group = group;
            places_[id].has_known_peers = true;
            if (records_.handles[id].has_sends && records_.handles[id].first_op_count != 0)
                begin_late_.insert(actors_[places_[id].actor].rank);
        }
    }

    void add_messages_before(size_t call) {
        for (; next_message_ < records_.messages.size(); ++next_message_) {
            LoggedMessage message = records_.messages[next_message_];
            if (message.calls_before > call) return;
            const Membership& place = places_[message.group];
            if (!place.has_known_peers) continue;
            LoggedRank& logged = run_.ranks[actors_[place.actor].rank];
            message.group = place.group;
            message.calls_before = logged.calls.size();
            logged.messages.push_back(message);
        }
    }

    void describe_messages() {
        int64_t left_out = records_.lost_messages + std::ssize(records_.messages);
        bool any_unpaired = false;
        for (auto& [rank, logged] : run_.ranks) {
            logged.has_all_messages = records_.lost_messages == 0 && !begin_late_.contains(rank);
            any_unpaired |= !logged.has_all_messages && !logged.messages.empty();
            left_out -= std::ssize(logged.messages);
        }
        if (left_out > 0) {
            run_.notes.push_back(fmt::format(
                "{} sends and receives were left out, as it is not known who their peers are. {}", left_out, remedy));
        }
        if (any_unpaired) {
            run_.gaps.push_back({GapKind::detail, fmt::format("Some sends and receives were not compared with their "
                                                              "partners, since lines are missing or cut. {}",
                                                              remedy)});
        }
    }

    void add_calls() {
        int64_t uncompared = 0;
        int64_t lost_lines = records_.orphaned_lines;
        for (const NcclProcess& process : records_.processes) lost_lines += process.cut_lines;
        for (const Actor& actor : actors_) {
            Process& process = run_.ranks[actor.rank].process;
            process.host = records_.processes[actor.process].host;
            process.pid = records_.processes[actor.process].pid;
            process.exits_known = false;
        }
        for (size_t index = 0; index < records_.calls.size(); ++index) {
            add_messages_before(index);
            const NcclCall& call = records_.calls[index];
            Membership& place = places_[call.handle];
            const int32_t rank = actors_[place.actor].rank;
            if (place.group == no_id) {
                place.group = run_.add_unmatched_group("unnamed comm", rank);
                if (records_.handles[call.handle].size > 1) uncompared += countings_[call.handle].calls;
            }
            const int64_t seq = place.numbered_by_op_count ? call.op_count : place.calls_so_far++;
            run_.ranks[rank].calls.push_back({.group = place.group, .description = call.description, .seq = seq});
        }
        add_messages_before(records_.calls.size());
        if (uncompared > 0) {
            run_.gaps.push_back(
                {GapKind::detail,
                 fmt::format("{} calls were compared with nothing: the log does not tell which calls of "
                             "other ranks they met. {}",
                             uncompared, remedy)});
        }
        if (lost_lines > 0) {
            run_.gaps.push_back(
                {GapKind::untraced,
                 fmt::format("{} lines of collectives are cut or mixed with other output, so calls are "
                             "missing. NCCL_DEBUG_FILE=nccl.%h.%p.log keeps each process's lines apart.",
                             lost_lines)});
        }
    }

    NcclRecords records_;
    std::vector<Counting> countings_;  // by handle
    std::vector<Membership> places_;   // by handle
    std::vector<Actor> actors_;
    std::vector<std::vector<uint32_t>> communicators_;
    std::set<int32_t> begin_late_;  // ranks whose first lines on a communicator are missing
    size_t next_message_ = 0;
    int32_t largest_size_ = 0;
    LoggedRun run_;
};

}  // namespace

LoggedRun match_nccl_records(NcclRecords records) { return Matcher{std::move(records)}.match(); }

}  // namespace lockstep::formats
