#include "rules/subjects.hpp"

#include <algorithm>

#include "model/hash.hpp"

namespace lockstep {
namespace {

uint64_t naming_of(const Fingerprint* call) { return call && call->subject ? call->subject->naming : 0; }

}  // namespace

Poll poll_of_subjects(std::span<const Fingerprint* const> calls) {
    Poll namings;
    for (int32_t member = 0; member < std::ssize(calls); ++member) {
        if (const uint64_t naming = naming_of(calls[member]); naming != 0) namings.vote(member, naming);
    }
    for (const Poll::Party& alike : namings.parties()) {
        // Weights have all of a module's parameters, and gradients only some.
        const Subject& first = *calls[alike.members.front()]->subject;
        const bool one_purpose = std::ranges::all_of(
            alike.members, [&](int32_t member) { return calls[member]->subject->purpose == first.purpose; });
        Poll poll;
        for (const int32_t member : alike.members) {
            const Subject& subject = *calls[member]->subject;
            poll.vote(member, one_purpose ? subject.identity() : hash_text(subject.module));
        }
        if (!poll.agreed()) return poll;
    }
    return {};
}

std::optional<Fault> check_subjects(const Meeting& meeting) {
    if (std::ranges::all_of(meeting.members, [](const Participant& member) { return naming_of(member.call) == 0; }))
        return std::nullopt;
    std::vector<const Fingerprint*> calls;
    calls.reserve(meeting.members.size());
    for (const Participant& member : meeting.members) calls.push_back(member.call);
    return poll_of_subjects(calls).fault(meeting, Kind::call_mismatch, Severity::error, [&](uint64_t, int32_t member) {
        const Subject& subject = *calls[member]->subject;
        return "passed " + subject.purpose + " of `" + subject.module + "` (" +
               std::to_string(subject.parameters.size()) + " parameters)";
    });
}

}  // namespace lockstep
