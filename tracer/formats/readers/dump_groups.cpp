// Joins the ranks' Flight Recorder dumps into one run.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "formats/readers/dump.hpp"
#include "formats/readers/limits.hpp"
#include "formats/readers/progress.hpp"
#include "formats/readers/torch_calls.hpp"
#include "model/text.hpp"

namespace lockstep::formats {
namespace {

// JSON tools may round a time to the nearest double.
constexpr int64_t time_rounding_ns = 4096;

constexpr const char* retired_text = "The watchdog gave up on a call that had not finished.";

bool from_one_process(const Dump& one, const Dump& other) {
    return std::ranges::all_of(one.times_by_record, [&](const auto& record) {
        const auto same = other.times_by_record.find(record.first);
        return same == other.times_by_record.end() || std::abs(same->second - record.second) <= time_rounding_ns;
    });
}

bool is_default(const DumpGroup& group) {
    return group.purpose == default_group_name || group.name == default_torch_name ||
           (group.name.empty() && group.local_id == 0);
}

// Under DETAIL, PyTorch compares fingerprints by gathering them on a hidden group.
bool is_wrapper(const DumpGroup& group) {
    return group.name.empty() && !is_default(group) && group.only_gathers_integers && group.least_size > 0;
}

class Matcher {
public:
    explicit Matcher(Dumps dumps) : dumps_{std::move(dumps.all)} {
        run_.source = "PyTorch Flight Recorder";
        run_.descriptions = std::move(dumps.descriptions);
        run_.notes.emplace_back(
            "A Flight Recorder dump does not show roots, reduction operations, devices, strides or the split sizes of "
            "all_to_all.");
    }

    LoggedRun match() && {
        choose_one_dump_per_rank();
        for (const auto& [rank, dump] : by_rank_) collect_groups(rank, *dump);
        for (auto& [key, group] : groups_) add_group(group);
        for (const auto& [rank, dump] : by_rank_) add_calls(rank, *dump);
        add_progress(run_, progress_);
        describe_omissions();
        return std::move(run_);
    }

private:
    // Groups that were split off the same parent may share a name.
    using GroupKey = std::pair<std::string, const std::vector<int32_t>*>;

    struct SharedGroup {
        const DumpGroup* first = nullptr;
        std::string purpose;
        std::vector<int32_t> seen_on;
        int32_t least_size = 0;
        bool sends_shift_numbers = false;
        bool all_from_the_start = true;
        bool has_sends = false;
        std::optional<DumpStatus> status;  // of a member whose entries tell the group's local id
        int64_t local_id = 0;
        uint32_t id = no_id;
    };

    static std::optional<GroupKey> key_of(const DumpGroup& group) {
        if (is_default(group)) return GroupKey{"", nullptr};
        if (group.name.empty()) return std::nullopt;
        return GroupKey{group.name, group.ranks.get()};
    }

    std::vector<int32_t> ranks_of_dumps() {
        std::vector<std::string> paths;
        for (const Dump& dump : dumps_) paths.push_back(dump.path);
        std::vector<int32_t> ranks = ranks_from_paths(paths);
        if (!ranks.empty()) return ranks;
        for (size_t index = 0; index < paths.size(); ++index)
            ranks.push_back(checked_rank(static_cast<int64_t>(index)));
        run_.gaps.push_back(
            {GapKind::detail,
             fmt::format(
                 "A dump does not hold its rank, and the file names do not give it, so the ranks here only count "
                 "the files, from {} as rank 0. End each name with its rank, as in rank_3.",
                 paths.front())});
        return ranks;
    }

    // A rank may have been saved twice, or in both forms. The latest dump counts, and then the one with stacks.
    void choose_one_dump_per_rank() {
        const std::vector<int32_t> ranks = ranks_of_dumps();
        for (size_t index = 0; index < dumps_.size(); ++index) {
            const Dump& dump = dumps_[index];
            const Dump*& chosen = by_rank_[ranks[index]];
            if (chosen && !from_one_process(*chosen, dump)) {
                throw Error{
                    fmt::format("{} and {} are both named as rank {}, but come from different processes; import "
                                "one run at a time",
                                chosen->path, dump.path, ranks[index])};
            }
            const auto merit = [](const Dump& each) { return std::pair{each.last_record(), each.has_frames}; };
            if (!chosen || merit(dump) > merit(*chosen)) chosen = &dump;
        }
    }

    void collect_groups(int32_t rank, const Dump& dump) {
        run_.world_size = std::max(run_.world_size, rank + 1);
        for (const DumpGroup& group : dump.groups) {
            run_.world_size = std::max({run_.world_size, group.least_size, group.ranks ? group.ranks->back() + 1 : 0});
            const std::optional<GroupKey> key = key_of(group);
            const bool bystander = group.ranks && !group.has_entries && !std::ranges::binary_search(*group.ranks, rank);
            if (!key || bystander) continue;
            SharedGroup& shared = groups_[*key];
            if (!shared.first) shared.first = &group;
            if (shared.seen_on.empty() || shared.seen_on.back() != rank) shared.seen_on.push_back(rank);
            shared.least_size = std::max(shared.least_size, group.least_size);
            shared.sends_shift_numbers |= group.seqs_of_sends != shared.first->seqs_of_sends;
            shared.all_from_the_start &= dump.first_record() == 0;
            shared.has_sends |= group.has_sends;
            if (shared.purpose.empty() || shared.purpose == "undefined") shared.purpose = group.purpose;
            if (const auto status = dump.statuses.find(group.local_id);
                group.has_entries && status != dump.statuses.end()) {
                shared.status = status->second;
                shared.local_id = group.local_id;
            }
        }
    }

    void add_group(SharedGroup& group) {
        const DumpGroup& first = *group.first;
        const std::string name = is_default(first) ? default_group_name : "group " + first.name;
        if (group.sends_shift_numbers && !group.all_from_the_start) {
            run_.gaps.push_back({GapKind::untraced,
                                 fmt::format("The calls on {} were not compared: batches of sends and receives shifted "
                                             "their numbers, and the oldest are gone. Raise TORCH_FR_BUFFER_SIZE.",
                                             name)});
            return;
        }
        std::vector<int32_t> members = is_default(first) ? run_.all_ranks()
                                       : first.ranks     ? *first.ranks
                                                         : group.seen_on;
        for (const int32_t rank : group.seen_on) {
            if (std::ranges::binary_search(members, rank)) continue;
            throw Error{
                fmt::format("{} is named as rank {}, but holds {}, whose members are {}; end each dump's name "
                            "with its rank",
                            by_rank_[rank]->path, rank, name, ranks_text(members))};
        }
        if (!is_default(first) && !first.ranks) {
            members_inferred_ = true;
            describe_absent_members(name, group);
        }
        group.id = run_.add_torch_group(is_default(first) ? default_torch_name : first.name, group.purpose,
                                        std::move(members));
        run_.groups[group.id].renumbered = group.sends_shift_numbers;
    }

    void describe_absent_members(const std::string& name, const SharedGroup& group) {
        const bool all_dumped = static_cast<int32_t>(by_rank_.size()) == run_.world_size;
        if (!all_dumped || !group.all_from_the_start || std::ssize(group.seen_on) >= group.least_size) return;
        run_.gaps.push_back({GapKind::detail, fmt::format("{} has {} members, but only {} made a call on it, and the "
                                                          "dumps do not name the others.",
                                                          name, group.least_size, ranks_text(group.seen_on))});
    }

    void add_calls(int32_t rank, const Dump& dump) {
        LoggedRank& logged = run_.ranks[rank];
        logged.process.library = dump.library;
        logged.process.exits_known = dump.completions_known;
        if (dump.first_record() > 0) {
            logged.process.losses = {0};
            logged.process.gaps.push_back({GapKind::history_dropped,
                                           "Flight Recorder dropped the oldest calls, where the first divergence may "
                                           "lie. Raise TORCH_FR_BUFFER_SIZE to keep more."});
        }
        std::map<uint32_t, uint32_t> unmatched;
        std::map<uint32_t, int64_t> last_seq;
        std::vector<size_t> kept_before;
        for (size_t index = 0; index < dump.calls.size(); ++index) {
            kept_before.push_back(logged.calls.size());
            LoggedCall call = dump.calls[index];
            const DumpGroup& own = dump.groups[call.group];
            if (is_wrapper(own)) {
                last_checks_[rank] = call.description;
                continue;
            }
            const std::optional<GroupKey> key = key_of(own);
            const SharedGroup* const shared = key ? &groups_[*key] : nullptr;
            if (shared && shared->id != no_id) {
                const auto sends_before = std::ranges::lower_bound(own.seqs_of_sends, call.seq);
                if (shared->sends_shift_numbers) call.seq -= sends_before - own.seqs_of_sends.begin();
                call.group = shared->id;
            } else {
                const auto [entry, added] = unmatched.try_emplace(call.group);
                if (added) entry->second = run_.add_unmatched_group("unnamed group", rank);
                call.group = entry->second;
                uncompared_ += shared ? 0 : 1;
            }
            int64_t& last = last_seq.try_emplace(call.group, no_seq).first->second;
            if (call.seq <= last) continue;
            last = call.seq;
            call.description = with_own_block(call, rank);
            logged.calls.push_back(call);
            if (dump.retired_calls.contains(index) && logged.failure.empty()) {
                logged.failure = retired_text;
                logged.errors[{call.group, call.seq}] = {.error_class = ErrorClass::other, .text = retired_text};
            }
        }
        kept_before.push_back(logged.calls.size());
        add_messages(rank, dump, kept_before);
        add_transfer(logged, dump);
        for (const DumpGroup& group : dump.groups) note_status(rank, dump, group);
    }

    // An uneven call's entries list all blocks, unless the ring buffer has dropped the first of them.
    Descriptions::Id with_own_block(const LoggedCall& call, int32_t rank) {
        const Buffer* const all = run_.descriptions[call.description].fingerprint.primary();
        if (!all || !all->blocks) return call.description;
        const std::vector<int32_t>& members = run_.groups[call.group].ranks;
        const auto member = static_cast<int32_t>(std::ranges::lower_bound(members, rank) - members.begin());
        CallDescription whole = run_.descriptions[call.description];
        Fingerprint& sides = whole.fingerprint;
        if (all->blocks->peers() == std::ssize(members)) {
            (sides.send ? sides.recv : sides.send)
                .emplace(Buffer{.count = all->blocks->at(member).count, .type = all->type});
        } else {
            sides.send.reset();
            sides.recv.reset();
        }
        return run_.descriptions.add(std::move(whole));
    }

    // The run's group, if it is known which rank has which place in it; else no_id.
    uint32_t group_with_members(const DumpGroup& own) const {
        const std::optional<GroupKey> key = key_of(own);
        if (!key || (!key->first.empty() && key->second == nullptr)) return no_id;
        const auto shared = groups_.find(*key);
        return shared != groups_.end() ? shared->second.id : no_id;
    }

    // `kept_before` tells for each of the dump's calls how many of the rank's come before it.
    void add_messages(int32_t rank, const Dump& dump, const std::vector<size_t>& kept_before) {
        LoggedRank& logged = run_.ranks[rank];
        std::set<uint32_t> kept_on, left_out_on;
        for (auto [message, own_rank] : dump.messages) {
            message.group = group_with_members(dump.groups[message.group]);
            message.calls_before = kept_before[message.calls_before];
            const std::span<const int32_t> members =
                message.group != no_id ? run_.groups[message.group].ranks : std::span<const int32_t>{};
            const int64_t member = std::ranges::lower_bound(members, rank) - members.begin();
            const bool fits = message.peer != unknown_rank && message.peer < std::ssize(members) &&
                              member < std::ssize(members) && members[member] == rank &&
                              own_rank.value_or(member) == member;
            (fits ? kept_on : left_out_on).insert(message.group);
            if (fits) logged.messages.push_back(message);
        }
        const auto has_others = [&](uint32_t group) { return kept_on.contains(group); };
        logged.has_all_messages = dump.is_whole() && std::ranges::none_of(left_out_on, has_others);
        messages_left_out_ += std::ssize(dump.messages) - std::ssize(logged.messages);
        if (!logged.has_all_messages && !logged.messages.empty()) unpaired_.push_back(rank);
    }

    // The rank stands at its first unfinished entry, and that may be a send or a receive.
    void add_transfer(LoggedRank& logged, const Dump& dump) {
        if (dump.transfers.empty()) return;
        const DumpTransfer& first = dump.transfers.front();
        if (std::ranges::any_of(std::span{dump.calls}.first(first.calls_before), &LoggedCall::queued)) return;
        const std::optional<GroupKey> key = key_of(dump.groups[first.group]);
        const uint32_t group = key ? groups_[*key].id : no_id;
        const bool members_known = group_with_members(dump.groups[first.group]) != no_id;
        for (WaitTarget& target : logged.transfer.emplace(first.transfer).targets) {
            const bool known =
                members_known && target.peer != unknown_rank && target.peer < std::ssize(run_.groups[group].ranks);
            target.peer = known ? run_.groups[group].ranks[target.peer] : unknown_rank;
            target.comm = group;
        }
        if (first.timed_out) logged.failure = retired_text;
    }

    // The status outlasts the entries. It goes by a local id, which without entries is known only of the default
    // group. Another member's id is taken if the numbers under it fit that member's.
    void note_status(int32_t rank, const Dump& dump, const DumpGroup& group) {
        const std::optional<GroupKey> key = key_of(group);
        const auto shared = key ? groups_.find(*key) : groups_.end();
        if (shared == groups_.end() || shared->second.id == no_id || shared->second.has_sends) return;
        const std::optional<DumpStatus>& theirs = shared->second.status;
        const int64_t local_id = group.has_entries ? group.local_id : shared->second.local_id;
        const auto status = dump.statuses.find(local_id);
        if (status == dump.statuses.end() || !std::ranges::binary_search(run_.groups[shared->second.id].ranks, rank))
            return;
        const auto [enqueued, completed] = status->second;
        const auto has_that_id = [&](const DumpGroup& other) {
            return other.has_entries && other.local_id == local_id;
        };
        const bool fits = theirs && enqueued >= theirs->completed && enqueued <= theirs->enqueued &&
                          std::ranges::none_of(dump.groups, has_that_id);
        if (group.has_entries || is_default(group) || fits)
            progress_.push_back(
                {.rank = rank, .group = shared->second.id, .completed = completed, .enqueued = enqueued});
    }

    void describe_omissions() {
        int64_t unreadable = 0;
        bool has_frames = false;
        for (const auto& [rank, dump] : by_rank_) {
            unreadable += dump->unreadable_entries;
            has_frames |= dump->has_frames;
        }
        if (!last_checks_.empty()) run_.gaps.push_back({GapKind::untraced, wrapper_text()});
        if (unreadable > 0) {
            run_.gaps.push_back({GapKind::untraced, fmt::format("{} entries of the dumps were left out: they have no "
                                                                "name, or no number in order.",
                                                                unreadable)});
        }
        std::vector<std::string>& notes = run_.notes;
        if (messages_left_out_ > 0) {
            notes.push_back(fmt::format("{} sends and receives were left out, as it is not known who their peers are.",
                                        messages_left_out_));
        }
        if (!unpaired_.empty()) {
            run_.gaps.push_back({GapKind::detail,
                                 fmt::format("The sends and receives of {} were not compared with their partners. That "
                                             "takes a dump with all entries since the job's start.",
                                             ranks_text(unpaired_))});
        }
        if (uncompared_ > 0) {
            notes.push_back(fmt::format("{} calls on groups without a name were compared with nothing.", uncompared_));
        }
        if (members_inferred_) {
            notes.emplace_back("The dumps list no members of subgroups, so only ranks that made a call on one count.");
        }
        if (!has_frames) notes.emplace_back("These dumps hold no source lines; pickled dumps usually do.");
    }

    [[nodiscard]] std::string wrapper_text() const {
        std::set<std::string> places;
        for (const auto& [rank, description] : last_checks_) {
            const std::optional<Site>& site = run_.descriptions[description].site;
            places.insert(site ? site->description() : "");
        }
        const bool one_place = places.size() == 1 && !places.begin()->empty();
        return fmt::format(
            "These dumps were made under TORCH_DISTRIBUTED_DEBUG=DETAIL, which refuses a mismatched call before Flight "
            "Recorder sees it, so such a call is absent here.{} Import the job's log instead, or run again without "
            "DETAIL.",
            one_place ? " Every rank's last check was for a call at " + *places.begin() + "." : "");
    }

    std::vector<Dump> dumps_;
    std::map<int32_t, const Dump*> by_rank_;
    std::map<GroupKey, SharedGroup> groups_;
    std::map<int32_t, Descriptions::Id> last_checks_;
    std::vector<GroupProgress> progress_;
    LoggedRun run_;
    int64_t uncompared_ = 0;
    int64_t messages_left_out_ = 0;
    std::vector<int32_t> unpaired_;
    bool members_inferred_ = false;
};

}  // namespace

LoggedRun match_dumps(Dumps dumps) { return Matcher{std::move(dumps)}.match(); }

}  // namespace lockstep::formats
