#include "analysis/checks/modules.hpp"

#include <algorithm>

#include "analysis/checks/parting.hpp"
#include "analysis/thresholds.hpp"
#include "model/hash.hpp"
#include "rules/poll.hpp"
#include "rules/subjects.hpp"

namespace lockstep {
namespace {

using Names = std::vector<std::string>;

Poll poll_of(const Trace& trace, const std::vector<CallRef>& calls) {
    std::vector<const Fingerprint*> arguments;
    arguments.reserve(calls.size());
    for (const CallRef call : calls) arguments.push_back(call ? &trace.fingerprint(call) : nullptr);
    return poll_of_subjects(arguments);
}

// One member's calls on the communicator, around one of them.
class Surroundings {
public:
    Surroundings(const Evidence& evidence, CallRef call)
        : evidence_{evidence},
          process_{call.process},
          comm_{evidence.trace.comms[evidence.trace.context(call).comm]},
          lane_{comm_.members[evidence.trace.context(call).member].calls},
          now_{lane_.position_of_call(call.index).value_or(0)} {}

    // The modules that this member goes through before it comes to the other's call; none if it never does. It may have
    // hung on the way, so its last round counts too.
    [[nodiscard]] Names modules_before(const Surroundings& other) const {
        Names modules = modules_from(now_, other);
        const uint32_t oldest = now_ - std::min(now_, threshold::history_columns(comm_.size()));
        for (uint32_t then = now_; modules.empty() && then-- > oldest;) {
            if (deed_at(then) == deed_at(now_)) return modules_from(then, other);
        }
        return modules;
    }

private:
    [[nodiscard]] CallRef call_at(uint32_t position) const { return {process_, lane_.calls()[position]}; }
    [[nodiscard]] const Subject* subject_at(uint32_t position) const {
        return evidence_.trace.fingerprint(call_at(position)).subject.get();
    }
    [[nodiscard]] uint64_t operation_at(uint32_t position) const {
        return evidence_.likenesses.of(call_at(position)).operation;
    }
    [[nodiscard]] uint64_t deed_at(uint32_t position) const {
        const Subject* const subject = subject_at(position);
        return hash_of(evidence_.likenesses.of(call_at(position)).deed(), subject ? hash_text(subject->module) : 0);
    }

    // In a loop, any call comes again some time. So the search stays within the pass.
    [[nodiscard]] Names modules_from(uint32_t first, const Surroundings& other) const {
        const bool same_operation = operation_at(now_) == other.operation_at(other.now_);
        const uint32_t end = std::min(lane_.size(), first + threshold::aftermath_columns(comm_.size()));
        Names modules;
        for (uint32_t position = first; position < end && subject_at(position); ++position) {
            if (deed_at(position) == other.deed_at(other.now_)) return modules;
            const bool came_round = other.now_ > 0 && deed_at(position) == other.deed_at(other.now_ - 1);
            if (came_round || (same_operation && operation_at(position) != operation_at(now_))) break;
            const std::string& module = subject_at(position)->module;
            const bool is_others = module == other.subject_at(other.now_)->module;
            if (!is_others && std::ranges::count(modules, module) == 0) modules.push_back(module);
        }
        return {};
    }

    const Evidence& evidence_;
    ProcessId process_;
    const Comm& comm_;
    const Lane& lane_;
    uint32_t now_;
};

// The ranks stay apart for the rest of a pass, though some of their calls agree by chance. That is one fault.
bool goes_on_from_before(const Evidence& evidence, CommId id, uint32_t column) {
    const Alignment& alignment = evidence.analysis.alignments[id];
    const int64_t seq = alignment.seq_of(evidence.trace, column);
    for (uint32_t back = 1; back <= std::min(column, threshold::furthest_swap_columns); ++back) {
        if (alignment.seq_of(evidence.trace, column - back) + back != seq) return false;
        if (!poll_of(evidence.trace, alignment.calls_at(evidence.trace, column - back)).agreed()) return true;
    }
    return false;
}

// Where the ranks began to come by different paths, as when one evaluates while the others train. The same modules in
// the same order hide that for a while. `column` itself if they were together until then, or have never been.
uint32_t first_column_apart(const Evidence& evidence, CommId id, uint32_t column) {
    const Comm& comm = evidence.trace.comms[id];
    const Alignment& alignment = evidence.analysis.alignments[id];
    const int64_t seq = alignment.seq_of(evidence.trace, column);
    for (uint32_t back = 1; back <= std::min(column, threshold::history_columns(comm.size())); ++back) {
        if (alignment.seq_of(evidence.trace, column - back) + back != seq) break;
        if (!are_apart(evidence, comm, alignment.calls_at(evidence.trace, column - back))) return column - back + 1;
    }
    return column;
}

struct Accusation {
    Kind kind = Kind::call_mismatch;
    Members suspects;
    CallRef call;
    DifferentModules particulars;
};

Accusation accusation_for(const Evidence& evidence, const Comm& comm, const std::vector<CallRef>& calls,
                          const Poll& poll) {
    Accusation accusation{.suspects = poll.dissenters()};
    accusation.call = calls[accusation.suspects.front()];
    if (poll.parties().size() != 2) return accusation;
    Members having = poll.parties().front().members, lacking = poll.parties().back().members;
    const Subject& one = *evidence.trace.fingerprint(calls[having.front()]).subject;
    const Subject& other = *evidence.trace.fingerprint(calls[lacking.front()]).subject;
    if (one.module == other.module) {
        if (poll.majority() || one.parameters.size() == other.parameters.size()) return accusation;
        const Members& with_fewer = one.parameters.size() < other.parameters.size() ? having : lacking;
        return {.suspects = with_fewer, .call = calls[with_fewer.front()]};
    }
    const Surroundings first{evidence, calls[having.front()]}, second{evidence, calls[lacking.front()]};
    Names skipped = first.modules_before(second), skipped_by_first = second.modules_before(first);
    if (skipped.empty() == skipped_by_first.empty()) {
        accusation.particulars.swapped = !skipped.empty();
        return accusation;
    }
    if (skipped.empty()) {
        skipped.swap(skipped_by_first);
        having.swap(lacking);
    }
    const bool is_extra = having.size() < lacking.size();
    return {
        is_extra ? Kind::extra_call : Kind::missing_rank,
        is_extra ? having : lacking,
        calls[having.front()],
        {.skipped = std::move(skipped), .having = world_ranks(comm, having), .lacking = world_ranks(comm, lacking)}};
}

}  // namespace

bool open_module_fault(const Evidence& evidence, Casebook& book, CommId id, uint32_t column) {
    const Comm& comm = evidence.trace.comms[id];
    const std::vector<CallRef> calls = evidence.analysis.alignments[id].calls_at(evidence.trace, column);
    const Poll poll = poll_of(evidence.trace, calls);
    if (poll.agreed()) return false;
    if (goes_on_from_before(evidence, id, column)) return true;
    Accusation accusation = accusation_for(evidence, comm, calls, poll);
    // Later calls can change the kind and the suspects, but not the call under which repeats are counted.
    const CallRef first = calls[poll.parties().front().members.front()];
    Case* const found = book.open({accusation.kind}, first, world_ranks(comm, accusation.suspects));
    if (!found) return true;
    const int64_t repeats = found->finding.repeats;
    if (const uint32_t parted = first_column_apart(evidence, id, column); parted < column) {
        const Members strays =
            strays_in(evidence, comm, evidence.analysis.alignments[id].calls_at(evidence.trace, parted), true);
        *found = case_of_parting(evidence, Severity::error, id, parted, strays,
                                 {.trouble_calls = {first, calls[poll.parties().back().members.front()]}});
        found->finding.repeats = repeats;
        return true;
    }
    *found = case_of_call(evidence, {accusation.kind}, accusation.call, std::move(accusation.particulars));
    found->finding.repeats = repeats;
    found->in_doubt = true;
    if (had_trouble(evidence, comm, accusation.suspects)) found->fallout = Fallout::on_its_ranks;
    add_column(evidence, *found, accusation.suspects);
    return true;
}

}  // namespace lockstep
