#include "analysis/checks/casebook.hpp"

#include <algorithm>

#include "model/hash.hpp"

namespace lockstep {
namespace {

// Later calls can turn an extra call into a missing one, and it is still the same fault.
Kind counted_as(Kind kind) { return traits_of(kind).breaks_order ? Kind::op_mismatch : kind; }

uint64_t fault_at(const Evidence& evidence, CallRef call) {
    const Likeness& likeness = evidence.likenesses.of(call);
    return hash_of(evidence.process(call).world, likeness.place, likeness.operation);
}

}  // namespace

int64_t Casebook::times_of(Kind kind, CallRef call) const {
    const CallNumber number = evidence_.process(call).number_of(call.index);
    if (!evidence_.state.has_judged(call.process, number)) return 1;
    const auto count = evidence_.state.counts.find({call.process, number, counted_as(kind)});
    return count == evidence_.state.counts.end() ? 0 : count->second;
}

size_t Casebook::start_tally(Kind kind) {
    tallies_.push_back({counted_as(kind)});
    return tallies_.size() - 1;
}

Case* Casebook::open(Charge charge, CallRef call, std::span<const int32_t> suspect_ranks, uint32_t columns,
                     uint64_t variant) {
    const Occurrence occurrence{call, times_of(charge.kind, call), columns};
    if (occurrence.times == 0) return nullptr;
    const uint64_t fault = hash_of(charge.kind, charge.severity, fault_at(evidence_, call), variant);
    uint64_t by_suspects = hash_of(fault, 1);
    for (const int32_t rank : suspect_ranks) by_suspects = hash_of(by_suspects, rank);
    const uint64_t keys[] = {hash_of(fault, 0, evidence_.trace.context(call).comm), by_suspects};
    for (const uint64_t key : keys) {
        const auto same = entries_.find(key);
        if (same == entries_.end()) continue;
        std::vector<Occurrence>& occurrences = tallies_[same->second.tally].occurrences;
        const CallRef first = occurrences.front().call;
        const bool precedes_first = first.process == call.process
                                        ? first.index > call.index
                                        : evidence_.entered_ns(first) > evidence_.entered_ns(call);
        if (precedes_first) continue;
        occurrences.push_back(occurrence);
        cases_[same->second.found].finding.repeats += occurrence.times;
        return nullptr;
    }
    const Entry entry{cases_.size(), start_tally(charge.kind)};
    for (const uint64_t key : keys) entries_[key] = entry;
    tallies_.back().occurrences.push_back(occurrence);
    Case& found = cases_.emplace_back(case_of_call(evidence_, charge, call));
    found.finding.repeats = occurrence.times - 1;
    return &found;
}

std::vector<Case> Casebook::take() {
    Unless seen;
    for (const Case& found : cases_) {
        const KindTraits& traits = traits_of(found.finding.kind);
        seen.error |= found.proven && !found.unless.error;
        seen.outcome |= traits.is_outcome && found.finding.severity != Severity::note;
        seen.error_in_a_call |= found.proven && !traits.is_outcome;
        seen.broken_order |= traits.breaks_order;
    }
    std::erase_if(cases_, [&](const Case& found) {
        return (found.unless.error && seen.error) || (found.unless.error_in_a_call && seen.error_in_a_call) ||
               (found.unless.broken_order && seen.broken_order) || (found.unless.outcome && seen.outcome);
    });
    return std::move(cases_);
}

Case* Gathering::add(Charge charge, CallRef call, uint64_t variant) {
    const Evidence& evidence = book_.evidence_;
    const int64_t times = book_.times_of(charge.kind, call);
    if (times == 0) return nullptr;
    const uint64_t key = hash_of(fault_at(evidence, call), variant);
    const auto [entry, is_new] = cases_.try_emplace(key);
    Case& found = entry->second;
    if (is_new) found = case_of_call(evidence, charge, call);
    if (found.finding.call.process == call.process) found.finding.repeats += is_new ? times - 1 : times;

    const auto [tally, first_of_process] = tallies_.try_emplace(hash_of(key, call.process));
    if (first_of_process) {
        tally->second = book_.start_tally(charge.kind);
        add_suspect(evidence, found, call);
    }
    book_.tallies_[tally->second].occurrences.push_back({call, times});
    return is_new ? &found : nullptr;
}

void Gathering::close(const std::function<void(Case&)>& finish) {
    for (auto& [key, found] : cases_) {
        if (finish) finish(found);
        book_.add(std::move(found));
    }
    cases_.clear();
}

}  // namespace lockstep
