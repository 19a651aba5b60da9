#include "analysis/wording/wording.hpp"

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/delays.hpp"
#include "analysis/wording/caller.hpp"
#include "analysis/wording/endings.hpp"
#include "analysis/wording/help.hpp"
#include "analysis/wording/logged.hpp"
#include "analysis/wording/messages.hpp"
#include "analysis/wording/model.hpp"
#include "analysis/wording/places.hpp"
#include "analysis/wording/rows.hpp"
#include "analysis/wording/story.hpp"
#include "analysis/wording/stuck_calls.hpp"
#include "analysis/wording/values.hpp"
#include "model/back_ends.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

constexpr size_t most_waiters_named = 6;
constexpr const char* help_for_device_order =
    "queue these calls in one order on all ranks; a GPU runs the calls of a stream one after the other.";

const char* gap_words(GapKind kind) {
    switch (kind) {
        case GapKind::untraced: return "some calls are not in the trace";
        case GapKind::history_dropped: return "the oldest calls were dropped";
        case GapKind::cut_short: return "the record ends early";
        case GapKind::detail: break;
    }
    return "some detail is not in the trace";
}

// There is one `tell` for each of the Particulars. It writes the message, and whatever else differs from the usual: a
// title of the kind's words and the call's name, rows of the case's calls, and the kind's help.
class Wording {
public:
    Wording(const Evidence& evidence, std::span<const Case> all_cases, const Case& found)
        : evidence_{evidence}, trace_{evidence.trace}, all_cases_{all_cases}, case_{found}, finding_{found.finding} {}

    Finding write() && {
        if (finding_.call) {
            finding_.step = trace_.step(finding_.call);
            entitle(call_title(trace_, finding_.call));
        }
        finding_.help = help_for(trace_, finding_);
        if (std::string story = story_of(evidence_, case_); !story.empty()) note(std::move(story));
        std::visit([this](const auto& particulars) { tell(particulars); }, case_.particulars);
        add_the_models_words(evidence_, case_, finding_);
        if (finding_.groups.empty()) finding_.groups = rows_of(evidence_, case_, remark_);
        if (case_.survived) note("The call failed on every rank that made it, and the program went on.");
        if (std::string text = note_on_debug_information(trace_, finding_); !text.empty()) note(std::move(text));
        return std::move(finding_);
    }

private:
    void entitle(const std::string& subject) {
        finding_.title = std::string{info(finding_.kind).title} + " " + subject;
    }
    // Adds a sentence to the message.
    void say(const std::string& words) { finding_.message += (finding_.message.empty() ? "" : " ") + words; }
    void note(std::string words) { finding_.notes.push_back(std::move(words)); }

    [[nodiscard]] bool is_logged() const { return !trace_.source.empty(); }
    [[nodiscard]] const Comm& comm() const { return trace_.comms[finding_.comm]; }
    [[nodiscard]] std::string suspects() const { return ranks_text(finding_.suspects); }
    [[nodiscard]] std::string rank_of(CallRef call) const { return "rank " + std::to_string(trace_.rank(call)); }
    [[nodiscard]] std::string thread_of(CallRef call) const {
        return call ? "thread " + std::to_string(trace_.context(call).thread) : "";
    }
    // "Allreduce at a.c:7", or "VecNorm at a.c:7" where that is what the user called.
    [[nodiscard]] std::string operation_and_site(CallRef call) const {
        Path path = path_of(trace_, call);
        if (trace_.fingerprint(call).op == Op::unknown && !path.site) return "the collective with this number";
        const std::string name =
            path.entries.empty() ? call_fields(trace_, call)[Field::operation] : path.entries_text();
        path.entries.clear();
        return name + (path.site ? " at " + path.brief() : "");
    }
    [[nodiscard]] std::string whereabouts(ProcessId process) const {
        return fate_and_place(trace_.processes[process], evidence_.standing(process));
    }

    void note_usual_call(const BrokenRule& fault) {
        if (!fault.usual_call) return;
        note("The last time round, " + operation_and_site(fault.usual_call) + " came here, so " +
             ranks_text(fault.unusual_ranks) + " probably skipped it, put it off or made an extra call.");
    }

    void tell(const DifferentCalls& different) {
        const bool all = std::ranges::all_of(
            evidence_.analysis.alignments[finding_.comm].calls_at(trace_, finding_.column),
            [&](CallRef call) { return !call || std::ranges::binary_search(finding_.suspects, trace_.rank(call)); });
        if (different.might_be_one) {
            say("These are either different calls, or two forms of one call whose arguments do not fit.");
            say(different.rule.message);
            finding_.help =
                "if the two lines are meant to meet, mend the arguments; if not, find the branch that lets only some "
                "ranks reach one of them.";
            return note_usual_call(different.rule);
        }
        say(all ? "The ranks came by different paths, so these are different calls."
                : sentence(suspects() + " came by another path than the others, so these are different calls"));
        if (different.trouble_calls.empty()) {
            note_usual_call(different.rule);
            return note("If they are meant to meet, their arguments do not fit. " + different.rule.message);
        }
        const bool hung = different.trouble == DifferentCalls::Trouble::hang;
        say("Their arguments fit by chance, and " + std::string{hung ? "the job hung" : "the mismatch showed"} +
            " at #" + std::to_string(trace_.seq(different.trouble_calls.front())) + ".");
        for (const CallRef call : different.trouble_calls)
            note("There, " + rank_of(call) + " called " + operation_and_site(call) + ".");
    }

    // Through a library, the operations mean little to the user, and either function may be the one that is out of
    // turn.
    void name_both_functions() {
        if (finding_.column == no_id) return;
        const std::vector<CallRef> calls =
            evidence_.analysis.alignments[finding_.comm].calls_at(trace_, finding_.column);
        const auto other = std::ranges::find_if(calls, [&](CallRef call) {
            return call && !std::ranges::binary_search(finding_.suspects, trace_.rank(call));
        });
        if (other == calls.end()) return;
        const CallerOfCollective own = caller_of(trace_, finding_.call), theirs = caller_of(trace_, *other);
        if (own.entry.empty() || theirs.entry.empty() || own.entry == theirs.entry) return;
        say(sentence(suspects() + " may have called " + own.entry + " out of turn, or skipped " +
                     operation_and_site(*other)));
        if (own.in_backward_pass || theirs.in_backward_pass) return;
        finding_.help =
            theirs.entry + " and " + own.entry +
            " are collective: call both on all ranks and in one order, also on a rank that has no data of its own.";
    }

    void tell(const BrokenRule& fault) {
        if (finding_.kind == Kind::op_mismatch)
            entitle("#" + std::to_string(finding_.seq) + " on " + comm().title() +
                    (finding_.step ? " (" + step_text(*finding_.step) + ")" : ""));
        say(fault.message);
        if (fault.swapped_with) {
            say("Two calls are swapped: " + rank_of(finding_.call) + " made the other as " +
                call_name_and_site(trace_, fault.swapped_with) + ".");
        }
        if (finding_.kind == Kind::op_mismatch && !fault.swapped_with && !fault.usual_call) name_both_functions();
        note_usual_call(fault);
        if (const CallRef call = fault.refused_call; call && is_logged()) {
            note(evidence_.error(call)->text);
        } else if (call) {
            note(sentence(rank_of(call) + " was told: " + first_line(evidence_.error(call)->text)));
        }
    }

    void tell(const LibraryError& error) {
        if (is_logged()) return tell_logged(evidence_, error, finding_);
        const std::string& text = evidence_.error(finding_.call)->text;
        say(sentence("the call failed on " + ranks_text(error.ranks) + (text.empty() ? "" : ": ") + first_line(text)));
        if (error.amounts_agree) say("The amounts agree on all ranks, so the library may be at fault.");
    }

    // The call that the library took to belong with the absence's, going by their numbers.
    [[nodiscard]] CallRef partner_of(const Absence& absence) const {
        const Alignment& alignment = evidence_.analysis.alignments[finding_.comm];
        const CallRef next = alignment.call_from(trace_, absence.lacking.front(), finding_.column);
        const bool same_operation =
            next && evidence_.likenesses.of(next).operation == evidence_.likenesses.of(finding_.call).operation;
        return same_operation && trace_.seq(next) == finding_.seq && !evidence_.look_alike(next, finding_.call)
                   ? next
                   : CallRef{};
    }

    void tell(const Absence& absence) {
        const std::string having = ranks_text(world_ranks(comm(), absence.having));
        const std::string lacking = ranks_text(world_ranks(comm(), absence.lacking));
        std::string calls = operation_and_site(finding_.call);
        if (absence.length == 1 && !path_of(trace_, finding_.call).entries.empty()) calls += ", which is collective";
        say(sentence(absence.blame == Blame::lacking ? lacking + " did not call " + calls + ", as " + having + " did"
                                                     : "only " + having + " called " + calls));
        if (absence.length > 1)
            say("The same goes for the " +
                (absence.length == 2 ? "next call" : "next " + counted(absence.length - 1, "call")) + ".");
        if (absence.blame == Blame::both) say("Either that is an extra call, or " + lacking + " skipped it.");
        remark_ = [this, &absence](uint32_t member, CallRef own) -> std::string {
            if (own || !std::ranges::binary_search(absence.lacking, static_cast<int32_t>(member))) return "";
            const CallRef next = evidence_.analysis.alignments[finding_.comm].call_from(trace_, member, absence.column);
            return "no such call; " +
                   (next ? "went on to " + operation_and_site(next) : whereabouts(comm().members[member].process));
        };
        if (const CallRef met = partner_of(absence))
            note("On " + lacking + ", it met " + operation_and_site(met) + ".");
        switch (absence.sequel) {
            case Absence::Sequel::none: return;
            case Absence::Sequel::out_of_step:
                return note("From here on, the ranks' calls were out of step, so trouble may have shown only later.");
            case Absence::Sequel::log_ends: return note("The log of " + lacking + " may just have been saved early.");
            case Absence::Sequel::stopped_at_once:
                return note("That goes by the loop's earlier rounds. " +
                            sentence(suspects() + " may have left the usual order in another way"));
            case Absence::Sequel::gave_up:
                if (is_logged()) return note(evidence_.error(finding_.call)->text);
                return note("The others gave up after " + duration_text(absence.waited_ns) + ".");
        }
    }

    void tell(const UnseenCause& unseen) {
        if (is_logged() && finding_.call) return tell_logged(evidence_, unseen, finding_);
        finding_.title = "ranks out of step on " + comm().title() + " by #" + std::to_string(unseen.noticed_at_seq);
        say(sentence(ranks_text(unseen.lacking) + " and " + ranks_text(unseen.having) +
                     " have made different numbers of calls"));
        say("The call that was skipped or added may be among those that were dropped before they could be checked.");
        finding_.help = "run the job again with a larger --max-size, so that the call is seen.";
    }

    void tell(const Outsider& outsider) {
        if (const BackEnd& back_end = back_end_of(trace_.fingerprint(finding_.call)); back_end.ignores_outsiders)
            note(std::string{back_end.name} + " ignored the call there, and left its output untouched.");
        const std::string deed = suspects() + " called " + call_name(trace_, finding_.call);
        if (finding_.comm == no_id) {
            say(sentence(deed + " on a null communicator"));
            if (outsider.constructor) say(call_name_and_site(trace_, outsider.constructor) + " had left it out.");
            return;
        }
        Ranks known;
        for (const Member& member : comm().members) {
            if (member.world_rank != unknown_rank) known.push_back(member.world_rank);
        }
        std::ranges::sort(known);
        const std::string has = std::ssize(known) == comm().size()
                                    ? "has only "
                                    : "has " + counted(comm().size(), "member") + ", among them ";
        entitle(call_name(trace_, finding_.call) + " on " + comm().title());
        say(sentence(deed + " on " + comm().title() + ", which " + has + ranks_text(known)));
        if (comm().site != no_id) say("The group was made" + at_site(trace_, comm().site) + ".");
    }

    void tell(const WrongDelivery& delivery) {
        say("What " + rank_of(finding_.call) + " received from rank " + std::to_string(delivery.sender) +
            " is not what was sent.");
        if (delivery.receivers.size() > 1) say("In all, " + ranks_text(delivery.receivers) + " got wrong data.");
    }

    void tell(const DifferentResults& results) {
        say(results.has_majority ? sentence(ranks_text(results.dissenters) + " got another result than the others")
                                 : "The ranks got different results.");
        if (results.may_be_rounding)
            say("MPI allows that for floating point, but ranks that branch on the result may part ways.");
    }

    void tell(const ChangedInput& change) {
        const char* const what = change.vectors ? "the arrays of counts, displacements or types" : "the send buffer";
        say(sentence(ranks_text(change.ranks) + " changed " + what +
                     " between the start of the call and its completion"));
        if (finding_.severity == Severity::note) {
            finding_.help =
                "the library relies on an MPI that copies these arrays; if another MPI fails here, report it to the "
                "library.";
        } else if (change.vectors)
            finding_.help =
                "keep these arrays alive and unchanged until the Wait; a function's local arrays end with it.";
    }

    void tell(const NonFinite& value) { tell_of_values(trace_, value, finding_); }
    void tell(const Drift& drift) { tell_of_values(trace_, drift, finding_); }

    void tell(const RequestLeak&) {
        say(sentence(suspects() + " reached MPI_Finalize without a Wait or Test that completed it"));
    }

    void tell(const CommLeak& leak) {
        finding_.title = std::string{info(finding_.kind).title} + at_site(trace_, comm().site);
        say(std::to_string(leak.count) + " communicators made there were not freed.");
        if (leak.exhausted) say("The library then failed to make another, and that ended the job.");
        finding_.groups.push_back(
            {finding_.suspects, finding_.call, finding_.call ? "" : trace_.sites[comm().site].description()});
    }

    void tell(const SwappedSites&) {
        if (finding_.severity == Severity::note) {
            finding_.title = "call sites may be swapped at " + call_name(trace_, finding_.call);
            say("The ranks made the same calls in different orders.");
            return say("They may be taking turns on purpose; if not, unrelated data was mixed without an error.");
        }
        say(sentence(suspects() + " made the same calls as the others, but in another order"));
        say("The arguments agree, so unrelated data was mixed without an error.");
    }

    void tell(const OverlappingThreads& overlap) {
        say(sentence("on " + suspects() + ", " + thread_of(finding_.call) + " entered this call while " +
                     thread_of(overlap.earlier) + " was still in " + call_name_and_site(trace_, overlap.earlier)));
        remark_ = [this](uint32_t, CallRef call) { return thread_of(call); };
    }

    void tell(const ThreadsOutOfTurn&) {
        say("The threads take turns on this communicator in different orders on different ranks.");
        remark_ = [this](uint32_t, CallRef call) { return thread_of(call); };
    }

    void tell(const CrossedOrder& crossed) {
        if (crossed.on_device) {
            entitle((finding_.kind == Kind::deadlock ? "between " : "the order of ") + suspects());
            say(sentence(suspects() + " queued calls on several communicators in different orders"));
            say("On one stream that is a deadlock. Which calls finished is unknown, so it may be what holds them up.");
            if (crossed.gave_up != no_id) say(timeout_text(evidence_, crossed.gave_up));
            finding_.help = help_for_device_order;
        } else {
            say(sentence(suspects() + " make blocking calls on several communicators in different orders"));
            say("That only works as long as one of these calls returns before all ranks have entered it.");
        }
        remark_ = [this](uint32_t, CallRef call) { return "first calls " + call_name(trace_, call); };
    }

    void tell(const Repair& repair) { say("The call went through the repair \"" + repair.name + "\"."); }

    // "rank 0 waits for ranks 1-2 in Barrier"; empty if it waits for none of `among`.
    [[nodiscard]] std::string whom_it_awaits(ProcessId id, const std::vector<ProcessId>& among) const {
        const Standing& standing = evidence_.standing(id);
        std::vector<ProcessId> awaited = standing.waits_for;
        std::erase_if(awaited, [&](ProcessId other) { return !std::ranges::binary_search(among, other); });
        if (awaited.empty()) return "";
        const CallRef call = evidence_.blocking_collective(id);
        const std::string in_function = call ? "in " + call_fields(trace_, call)[Field::operation]
                                             : standing.text.substr(0, standing.text.find_first_of(" ,", sizeof "in"));
        return "rank " + std::to_string(trace_.processes[id].rank) + " waits for " +
               (standing.any && awaited.size() > 1 ? "any of " : "") + ranks_text(ranks_of(trace_, awaited)) + " " +
               in_function;
    }

    // The rows say where the ranks stand, and the message says whom they wait for.
    void tell(const Deadlock& deadlock) {
        std::vector<ProcessId> all;
        for (const std::vector<ProcessId>& crowd : deadlock.crowds) all.insert(all.end(), crowd.begin(), crowd.end());
        std::ranges::sort(all);
        entitle((all.size() == 1 ? "of " : "between ") + ranks_text(ranks_of(trace_, all)));
        std::string clauses;
        for (const std::vector<ProcessId>& crowd : deadlock.crowds) {
            const ProcessId first = crowd.front();
            const Standing& standing = evidence_.standing(first);
            finding_.groups.push_back({ranks_of(trace_, crowd), evidence_.blocking_collective(first),
                                       standing.blocked ? standing.text : whereabouts(first)});
            const std::string clause = finding_.groups.size() <= most_waiters_named ? whom_it_awaits(first, all) : "";
            clauses += (clauses.empty() || clause.empty() ? "" : "; ") + clause;
        }
        say(sentence(clauses + (finding_.groups.size() > most_waiters_named ? "; and so on" : "")));
        const auto in_collective = [](const RankGroup& group) { return static_cast<bool>(group.call); };
        const CallRef any = finding_.groups.front().call;
        const auto shares_path = [&](const RankGroup& group) {
            return group.call && evidence_.likenesses.of(group.call).place == evidence_.likenesses.of(any).place;
        };
        if (any && finding_.groups.size() > 1 && !path_of(trace_, any).entries.empty() &&
            std::ranges::all_of(finding_.groups, shares_path)) {
            say("All are inside the same library call, so they gave the library different things to do before it.");
            finding_.help =
                "look for an earlier call of this library that only some ranks made, such as one that creates a "
                "dataset or an attribute.";
        } else if (deadlock.usual_call) {
            note_usual_call({.usual_call = deadlock.usual_call, .unusual_ranks = finding_.suspects});
        } else if (finding_.suspects.size() < all.size() && std::ranges::all_of(finding_.groups, in_collective) &&
                   case_.without_gradients.empty()) {
            say(sentence(suspects() + " may have skipped the others' call, made an extra one, or swapped the two"));
        }
        if (std::ranges::all_of(all, [&](ProcessId id) { return evidence_.standing(id).queued; }))
            finding_.help = help_for_device_order;
        if (finding_.severity != Severity::error) {
            std::erase_if(all, [&](ProcessId id) { return !evidence_.standing(id).host_is_free; });
            finding_.title = "possible " + finding_.title;
            say("The host of " + ranks_text(ranks_of(trace_, all)) +
                " is not seen to wait for its GPU, so it may yet make the other call.");
        }
        add_messages_of_deadlock(evidence_, deadlock, finding_);
        if (!deadlock.bystanders.empty()) note("Also held up: " + ranks_text(deadlock.bystanders) + ".");
    }

    void tell(const DifferentModules& different) { tell_of_model(evidence_, different, finding_); }
    void tell(const DifferentGroups& different) { tell_of_model(evidence_, different, finding_); }
    void tell(const AbsenceFromGroup& absence) { tell_of_model(evidence_, absence, finding_); }

    void tell(const FaultyMessages& faulty) { tell_of_messages(evidence_, faulty.fault, finding_); }

    void tell(const Death& death) { tell_ending(evidence_, death, finding_); }
    void tell(const RankFailure& failure) {
        tell_ending(evidence_, failure, finding_);
        if (!failure.victims) tell_of_recent_nan(trace_, failure, all_cases_, finding_);
    }
    void tell(const Stall& stall) { tell_ending(evidence_, stall, finding_); }
    void tell(const StuckCall& stuck) {
        if (is_logged()) return tell_logged(evidence_, stuck, finding_);
        tell_stuck(evidence_, stuck, finding_);
    }
    void tell(const UnseenStandstill& standstill) { tell_stuck(evidence_, standstill, finding_); }
    void tell(const Interruption& interruption) { tell_ending(evidence_, interruption, finding_); }

    void tell(const Straggler& straggler) {
        entitle(suspects());
        const std::string held_up = "held the others up for " + duration_text(straggler.caused_ns) + ".";
        say(2 * straggler.by_messages_ns > straggler.caused_ns
                ? "Its messages came late, and " + held_up
                : "It came last to " + counted(straggler.last_arrivals, "collective") + ", and " + held_up);
        if (!straggler.loss) return;
        say(loss_text(trace_, *straggler.loss));
        finding_.site = straggler.loss->stretch.to_site;
    }

    void tell(const RecordedGap& recorded) {
        entitle(gap_words(recorded.gap.kind));
        if (!recorded.ranks.empty()) finding_.title += " (" + ranks_text(recorded.ranks) + ")";
        say(recorded.gap.text);
    }

    void tell(const UnrecordedRanks& unrecorded) {
        const std::string who = ranks_text(unrecorded.ranks);
        entitle("no record of " + who);
        say(sentence("the calls of " + who + " could not be checked"));
        if (unrecorded.may_not_have_started) say("The job may have ended while it was starting there.");
        say(trace_.source.empty() ? "If a host kept its spool on a disk of its own, add it with lockstep merge."
                                  : "Import the files of all ranks together.");
    }

    void tell(const LateRecord& late) {
        entitle(gap_words(GapKind::detail));
        say("Some calls on " + trace_.comms[late.comm].title() +
            " were not compared, because one rank's record of them came long after the others', or has gaps.");
    }

    void tell(const LogEndsEarly& log) {
        finding_.title = "the log of " + ranks_text(log.ranks) + " ends early";
        say("It ends before " + call_name(trace_, log.next_call) +
            ", and the others went on, so it was probably saved early.");
    }

    void tell(const LeftOut& left_out) {
        finding_.title = counted(left_out.findings, "later finding") + " left out";
        say("Only the earliest findings are listed.");
        finding_.help = "mend those first, and run again.";
    }

    const Evidence& evidence_;
    const Trace& trace_;
    std::span<const Case> all_cases_;
    const Case& case_;
    Finding finding_;
    Remark remark_;
};

}  // namespace

std::vector<Finding> put_into_words(const Evidence& evidence, std::span<const Case> cases) {
    std::vector<Finding> findings;
    for (const Case& found : cases) findings.push_back(Wording{evidence, cases, found}.write());
    return findings;
}

}  // namespace lockstep
