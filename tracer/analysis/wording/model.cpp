#include "analysis/wording/model.hpp"

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/checks/missing_gradients.hpp"
#include "analysis/wording/caller.hpp"
#include "analysis/wording/places.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

using Names = std::vector<std::string>;

constexpr size_t most_names = 6;
constexpr size_t most_clauses = 4;
constexpr size_t most_rows = 64;
constexpr const char* help_for_modules =
    "every rank must run the same FSDP modules in the same order. Draw such choices from a seed that all ranks share, "
    "or run the module everywhere and multiply its result by 0.";

// "`a`, `b` and 3 more"
std::string names_text(std::span<const std::string> names, size_t in_all) {
    const size_t shown = std::min(names.size(), most_names);
    std::string text;
    for (size_t index = 0; index < shown; ++index)
        text += (index == 0 ? "`" : index + 1 == in_all ? " and `" : ", `") + names[index] + "`";
    return in_all > shown ? text + " and " + std::to_string(in_all - shown) + " more" : text;
}

std::string in_step(const Finding& finding) { return finding.step ? " in step " + std::to_string(*finding.step) : ""; }

void say(Finding& finding, const std::string& words) {
    finding.message += (finding.message.empty() ? "" : " ") + words;
}

std::string no_gradient_text(const Names& names, size_t in_all, const Ranks& ranks, const Finding& finding) {
    const std::string others =
        names.size() > 1 ? ", nor did " + names_text(std::span{names}.subspan(1), in_all - 1) : "";
    return "`" + names.front() + "` got no gradient on " + ranks_text(ranks) + in_step(finding) + others + ".";
}

std::string skip_text(const Trace& trace, const Finding& finding, const Names& modules, const Ranks& having,
                      const Ranks& lacking) {
    const std::string what = names_text(modules, modules.size()) + in_step(finding) +
                             (caller_of(trace, finding.call).in_backward_pass ? ", in the backward pass" : "");
    return sentence(finding.kind == Kind::extra_call ? "only " + ranks_text(having) + " ran " + what
                                                     : ranks_text(lacking) + " skipped " + what);
}

struct Party {
    const Subject* subject = nullptr;
    Ranks ranks;
};

// The suspects come first.
std::vector<Party> parties_in(const Evidence& evidence, const Finding& finding) {
    std::vector<Party> parties;
    for (const CallRef call : evidence.analysis.alignments[finding.comm].calls_at(evidence.trace, finding.column)) {
        const Subject* const subject = call ? evidence.trace.fingerprint(call).subject.get() : nullptr;
        if (!subject) continue;
        auto party = std::ranges::find_if(parties, [&](const Party& each) { return *each.subject == *subject; });
        if (party == parties.end()) party = parties.insert(party, {subject});
        party->ranks.push_back(evidence.trace.rank(call));
    }
    for (Party& party : parties) std::ranges::sort(party.ranks);
    std::stable_partition(parties.begin(), parties.end(), [&](const Party& party) {
        return std::ranges::binary_search(finding.suspects, party.ranks.front());
    });
    parties.resize(std::min(parties.size(), most_clauses));
    return parties;
}

// FSDP reduces only the gradients that there are.
void tell_of_parameters(const std::vector<Party>& parties, Finding& finding) {
    for (const Party& party : parties) {
        Names missing;
        for (const Party& other : parties) {
            for (const std::string& name : other.subject->parameters) {
                if (std::ranges::count(party.subject->parameters, name) + std::ranges::count(missing, name) == 0)
                    missing.push_back(name);
            }
        }
        if (!missing.empty()) say(finding, no_gradient_text(missing, missing.size(), party.ranks, finding));
    }
    say(finding, "So the ranks reduce the gradients of different parameters together.");
    finding.help =
        "use the same parameters on every rank in each step; add an unused one's output, times 0, to the loss.";
}

std::optional<int64_t> step_of_waiting_bucket(const Evidence& evidence, const std::string& parameter) {
    for (ProcessId id = 0; id < evidence.trace.processes.size(); ++id) {
        const CallRef call = evidence.standing(id).call;
        const Subject* const subject = call ? evidence.trace.fingerprint(call).subject.get() : nullptr;
        const bool is_waiting = subject && evidence.standing(id).blocked;
        if (is_waiting && std::ranges::count(subject->parameters, parameter) > 0) return evidence.trace.step(call);
    }
    return std::nullopt;
}

// Whether some ranks reduce one of DDP's buckets where others, which have reduced it before, do something else.
bool lacks_a_pass(const Evidence& evidence, const Finding& finding) {
    if (!traits_of(finding.kind).breaks_order || finding.kind == Kind::extra_call || finding.column == no_id)
        return false;
    const Trace& trace = evidence.trace;
    const Alignment& alignment = evidence.analysis.alignments[finding.comm];
    const auto is_bucket = [&](CallRef call) {
        const Subject* const subject = call ? trace.fingerprint(call).subject.get() : nullptr;
        return subject && subject->module.empty() && !subject->parameters.empty();
    };
    const std::vector<CallRef> calls = alignment.calls_at(trace, finding.column);
    if (std::ranges::none_of(calls, is_bucket) || std::ranges::all_of(calls, is_bucket)) return false;
    // Any other call between the passes would have shown the skip at once.
    return finding.column > 0 && std::ranges::all_of(alignment.calls_at(trace, finding.column - 1), is_bucket);
}

std::string group_name(int64_t number) { return "new_group for pg_" + std::to_string(number); }

std::string request_text(const Trace& trace, const GroupRequest& request) {
    return "new_group" + at_site(trace, request.example->site);
}

RankGroup row_of(const Trace& trace, const GroupRequest& request) {
    Ranks members = request.members;
    std::ranges::sort(members);
    return {.ranks = ranks_of(trace, request.callers),
            .remark =
                "new_group of " + ranks_text(members) + at_path(trace, request.example->site, request.example->stack)};
}

}  // namespace

void tell_of_model(const Evidence& evidence, const DifferentModules& different, Finding& finding) {
    finding.help = help_for_modules;
    const std::vector<Party> parties = parties_in(evidence, finding);
    const auto has_same_module = [&](const Party& party) {
        return party.subject->module == parties.front().subject->module;
    };
    if (!different.skipped.empty()) {
        say(finding, skip_text(evidence.trace, finding, different.skipped, different.having, different.lacking));
        return say(finding, "So calls for different modules met.");
    }
    if (std::ranges::all_of(parties, has_same_module)) return tell_of_parameters(parties, finding);
    std::string clauses;
    for (const Party& party : parties) {
        const bool leads = clauses.empty();
        clauses += (leads ? "" : "; ") + ranks_text(party.ranks) + " ran `" + party.subject->module + "`" +
                   (leads ? in_step(finding) : "");
    }
    say(finding, sentence(clauses));
    if (different.swapped) say(finding, "The ranks run these modules in different orders.");
    say(finding, "Where the sizes fit, FSDP mixes their weights and gradients without an error.");
}

void tell_of_model(const Evidence& evidence, const DifferentGroups& different, Finding& finding) {
    const Trace& trace = evidence.trace;
    const std::vector<GroupRequest>& requests = different.group.requests;
    finding.title = std::string{info(finding.kind).title} + " " + group_name(different.group.number);
    for (const GroupRequest& request : std::span{requests}.first(std::min(requests.size(), most_rows)))
        finding.groups.push_back(row_of(trace, request));
    say(finding, different.skipped
                     ? sentence(ranks_text(ranks_of(trace, requests[1].callers)) + " probably skipped " +
                                request_text(trace, requests[0]) + ", which ranks outside the group must call too")
                     : "The ranks passed different lists of members.");
    say(finding, "PyTorch names groups by counting the calls, so these share one name and cannot connect properly.");
}

void tell_of_model(const Evidence& evidence, const AbsenceFromGroup& absence, Finding& finding) {
    const Trace& trace = evidence.trace;
    const GroupRequest& request = absence.request;
    finding.title = std::string{info(finding.kind).title} + " " + group_name(absence.number);
    finding.groups.push_back(row_of(trace, request));
    std::map<std::string, std::vector<ProcessId>> by_place;
    for (const ProcessId id : request.absent_members) {
        const std::string place = fate_and_place(trace.processes[id], evidence.standing(id));
        by_place[by_place.size() < most_rows || by_place.contains(place) ? place : "elsewhere"].push_back(id);
    }
    for (const auto& [place, ids] : by_place)
        finding.groups.push_back({.ranks = ranks_of(trace, ids), .remark = "no such call; " + place});
    const std::string having = ranks_text(ranks_of(trace, request.callers));
    say(finding,
        sentence(finding.kind == Kind::extra_call ? "only " + having + " called " + request_text(trace, request)
                                                  : ranks_text(finding.suspects) + " did not call " +
                                                        request_text(trace, request) + ", as " + having + " did"));
    finding.help = info(Kind::group_mismatch).help;
    const auto is_in_no_call = [&](ProcessId id) {
        return !evidence.standing(id).blocked && might_have_gone_on(evidence.fate(id));
    };
    if (request.failed.empty()) return;
    finding.notes.push_back(sentence("the call then failed on " + ranks_text(ranks_of(trace, request.failed))));
    if (std::ranges::all_of(request.absent_members, is_in_no_call))
        finding.notes.push_back(sentence(ranks_text(finding.suspects) + " may just have been too slow"));
}

void add_the_models_words(const Evidence& evidence, const Case& found, Finding& finding) {
    const Trace& trace = evidence.trace;
    const Absence* const absence = std::get_if<Absence>(&found.particulars);
    const Subject* const subject = finding.call ? trace.fingerprint(finding.call).subject.get() : nullptr;
    std::string words;
    if (!found.without_gradients.empty()) {
        const Observation& missing = *missing_gradients_of(trace.processes[found.without_gradients.front()]);
        std::vector<ProcessId> alike = found.without_gradients;
        std::erase_if(alike,
                      [&](ProcessId id) { return missing_gradients_of(trace.processes[id])->names != missing.names; });
        if (!finding.step) finding.step = step_of_waiting_bucket(evidence, missing.names.front());
        words = no_gradient_text(missing.names, missing.names.size(), ranks_of(trace, alike), finding) +
                " DDP reduces a bucket only once it has all its gradients.";
        // The rank did call backward(), whatever the path of the missing call suggests.
        if (absence) finding.message = sentence("so " + ranks_text(finding.suspects) + " left this call out");
        finding.help =
            "use every parameter in each step, or pass find_unused_parameters=True to DistributedDataParallel.";
    } else if (lacks_a_pass(evidence, finding)) {
        finding.notes.emplace_back(
            "Backward passes look alike, so one may have been left out much earlier, say after an exception that was "
            "caught. The gradients of different batches would have been mixed since then.");
    } else if (absence && subject && !subject->module.empty() && absence->blame != Blame::both) {
        // A rank that has left skipped no module in particular.
        const Alignment& alignment = evidence.analysis.alignments[finding.comm];
        const CallRef next = alignment.call_from(trace, absence->lacking.front(), finding.column);
        if (!next || trace.step(next) != finding.step || !trace.fingerprint(next).subject) return;
        const Comm& comm = trace.comms[finding.comm];
        words = skip_text(trace, finding, {subject->module}, world_ranks(comm, absence->having),
                          world_ranks(comm, absence->lacking));
    }
    if (!words.empty()) finding.message = words + (finding.message.empty() ? "" : " ") + finding.message;
}

}  // namespace lockstep
