// Once in a collective, a NaN is soon everywhere, so only the start of an episode is a finding.
//
// A process's calls from one place form a series, and those in a row that carry a NaN, from any member, form a streak.
// A streak starts an episode unless another, which goes on, began within the series' last two calls. That is the time
// that a NaN takes to get from one end of a loop to the other.
#include "analysis/checks/non_finite.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/checks/checks.hpp"
#include "analysis/thresholds.hpp"
#include "model/hash.hpp"

namespace lockstep {
namespace {

enum class Content : uint8_t { unknown, finite, received, passed_in };

// An infinity stands for "no value yet" in a minimum, in a mask or as the best loss so far. It does harm only in sums.
bool adds_up(const Fingerprint& call) {
    const ReduceOp op = call.reduce_op;
    return info(call.op).reduces() &&
           (op == ReduceOp::sum || op == ReduceOp::mean || op == ReduceOp::prod || op == ReduceOp::none);
}

bool passes_in_non_finite(const Trace& trace, CallRef call, const Payload& payload) {
    return trace.context(call).comm != no_id && !payload.overflow_expected &&
           (payload.input_has_nan || (payload.input_has_infinity && adds_up(trace.fingerprint(call))));
}

bool may_hold_non_finite(const Trace& trace) {
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        for (const auto& [index, detail] : trace.processes[id].details) {
            const std::optional<Payload>& payload = detail.payload;
            if (payload && (payload->incomplete || passes_in_non_finite(trace, {id, index}, *payload))) return true;
        }
    }
    return false;
}

// What each call carried. A composite stands for its parts.
class Contents {
public:
    explicit Contents(const Evidence& evidence) : evidence_{evidence} {
        const Trace& trace = evidence.trace;
        for (const Process& process : trace.processes) contents_.emplace_back(process.calls.size());
        for (ProcessId id = 0; id < trace.processes.size(); ++id) {
            for (const auto& [index, detail] : trace.processes[id].details) {
                if (detail.payload) add({id, index}, *detail.payload);
            }
        }
        for (const auto& [call, source] : sources_) {
            for (const CallRef peer : new_column_of(call)) raise(peer, Content::received);
        }
    }

    [[nodiscard]] Content of(CallRef call) const { return contents_[call.process][call.index]; }
    // For a call that passed one in.
    [[nodiscard]] const Payload& payload_of(CallRef call) const {
        return *evidence_.trace.detail(sources_.at(call))->payload;
    }

private:
    void raise(CallRef call, Content content) {
        if (call) contents_[call.process][call.index] = std::max(of(call), content);
    }

    void add(CallRef call, const Payload& payload) {
        const Trace& trace = evidence_.trace;
        const CallRef composite = trace.parent(call);
        const CallRef whole = composite && trace.context(composite).comm != no_id ? composite : call;
        const bool passes_in = passes_in_non_finite(trace, call, payload);
        raise(whole, passes_in ? Content::passed_in : Content::finite);
        if (!passes_in) return;
        CallRef& source = sources_.try_emplace(whole, call).first->second;
        source = std::min(source, call);
    }

    // Each column is given out once.
    [[nodiscard]] std::vector<CallRef> new_column_of(CallRef call) {
        const CommId comm = evidence_.trace.context(call).comm;
        const Alignment& alignment = evidence_.analysis.alignments[comm];
        const uint32_t column = alignment.column_of(evidence_.trace, call);
        if (column == no_id || !columns_.emplace(comm, column).second) return {};
        return alignment.calls_at(evidence_.trace, column);
    }

    const Evidence& evidence_;
    std::vector<std::vector<Content>> contents_;  // by ProcessId and CallIndex
    std::map<CallRef, CallRef> sources_;          // the first part that passed one in, or the call itself
    std::set<std::pair<CommId, uint32_t>> columns_;
};

// All that matters of a series' past. Each is no_id if there is no such call.
struct Series {
    CallIndex latest = no_id;
    CallIndex before_latest = no_id;
    CallIndex streak_start = no_id;
    CallIndex before_streak = no_id;
    CallIndex streak_end = no_id;

    [[nodiscard]] bool in_streak() const { return latest != no_id && streak_end == latest; }
    [[nodiscard]] std::array<CallIndex, 5> calls() const {
        return {latest, before_latest, streak_start, before_streak, streak_end};
    }
};

// Goes through one process's calls.
class SeriesWalk {
public:
    SeriesWalk(const Evidence& evidence, const Contents& contents) : evidence_{evidence}, contents_{contents} {}

    [[nodiscard]] Series& series_of(CallRef call) {
        const std::shared_ptr<const Subject>& subject = evidence_.trace.fingerprint(call).subject;
        Series*& known = by_context_[evidence_.process(call).calls.context(call.index)];
        if (!known) known = &series_[hash_of(evidence_.likenesses.of(call).deed(), subject ? subject->identity() : 0)];
        return *known;
    }
    [[nodiscard]] const std::unordered_map<uint64_t, Series>& all() const { return series_; }

    // Ask before the call is added.
    [[nodiscard]] bool starts_episode(CallRef call) {
        const Series& series = series_of(call);
        if (contents_.of(call) != Content::passed_in || series.in_streak()) return false;
        // One line may reduce each gradient in turn, of which only some have a NaN.
        const std::optional<int64_t> step = evidence_.trace.step(call);
        if (step && series.streak_end != no_id &&
            *step - evidence_.trace.step({call.process, series.streak_end}).value_or(*step) <= 1)
            return false;
        return streak_starts_.empty() ||
               (series.before_latest != no_id && *streak_starts_.rbegin() < series.before_latest);
    }

    void add(CallRef call) {
        Series& series = series_of(call);
        if (contents_.of(call) == Content::finite) {
            streak_starts_.erase(series.streak_start);
        } else {
            if (!series.in_streak()) {
                series.before_streak = series.latest;
                streak_starts_.insert(series.streak_start = call.index);
            }
            series.streak_end = call.index;
        }
        series.before_latest = std::exchange(series.latest, call.index);
    }

private:
    const Evidence& evidence_;
    const Contents& contents_;
    std::unordered_map<uint64_t, Series> series_;
    std::unordered_map<ContextId, Series*> by_context_;
    std::set<CallIndex> streak_starts_;  // of those that go on
};

// For each episode, the calls that start it: those of one column, by ascending process. The earliest comes first.
std::vector<std::vector<CallRef>> find_episodes(const Evidence& evidence, const Contents& contents) {
    const Trace& trace = evidence.trace;
    std::vector<std::vector<CallRef>> episodes;
    std::map<std::pair<CommId, uint32_t>, size_t> episode_of_column;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        SeriesWalk walk{evidence, contents};
        for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) {
            if (contents.of(call) == Content::unknown) continue;
            const bool starts = walk.starts_episode(call);
            walk.add(call);
            if (!starts) continue;
            const CommId comm = trace.context(call).comm;
            const uint32_t column = evidence.analysis.alignments[comm].column_of(trace, call);
            const size_t episode = column == no_id
                                       ? episodes.size()
                                       : episode_of_column.try_emplace({comm, column}, episodes.size()).first->second;
            episodes.resize(std::max(episodes.size(), episode + 1));
            episodes[episode].push_back(call);
        }
    }
    std::ranges::stable_sort(episodes, {}, [&](const auto& calls) { return evidence.entered_ns(calls.front()); });
    return episodes;
}

}  // namespace

void check_non_finite(const Evidence& evidence, Casebook& book) {
    const Trace& trace = evidence.trace;
    if (!may_hold_non_finite(trace)) return;
    const Contents contents{evidence};
    std::map<int32_t, std::map<uint64_t, uint64_t>> listed;  // by world and place
    for (const std::vector<CallRef>& calls : find_episodes(evidence, contents)) {
        const CallRef call = calls.front();
        std::map<uint64_t, uint64_t>& of_world = listed[evidence.process(call).world];
        const uint64_t place = evidence.likenesses.of(call).deed();
        const uint64_t ordinal = of_world.contains(place) ? of_world[place] : 0;
        const Members suspects = members_of(trace, calls);
        // The last one that is listed counts the rest as its repeats, whoever starts them.
        Case* const found =
            book.open({Kind::non_finite}, call, {}, 1, std::min(ordinal, threshold::listed_non_finite_episodes - 1));
        if (!found) continue;
        const Payload& payload = contents.payload_of(call);
        found->particulars = NonFinite{payload.input_has_nan, payload.non_finite_part, of_world.empty()};
        found->fallout = Fallout::on_its_comm;
        add_column(evidence, *found, suspects);
        ++of_world[place];
    }
}

std::vector<CallRef> non_finite_history(const Evidence& evidence,
                                        const std::function<bool(CallRef)>& is_looked_at_again) {
    const Trace& trace = evidence.trace;
    std::vector<CallRef> needed;
    if (!may_hold_non_finite(trace)) return needed;
    const Contents contents{evidence};
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        SeriesWalk walk{evidence, contents};
        const auto keep = [&](const Series& series) {
            for (const CallIndex index : series.calls()) needed.push_back({id, index});
        };
        // Such a call needs every series as it then was. A series is kept just before it next changes.
        CallIndex last_in_question = no_id;
        for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) {
            if (contents.of(call) == Content::unknown) continue;
            const Series& series = walk.series_of(call);
            const CallDetail* const detail = trace.detail(call);
            const bool may_pass_in =
                contents.of(call) == Content::passed_in || (detail && detail->payload && detail->payload->incomplete);
            const bool in_question = may_pass_in && is_looked_at_again(call);
            if (in_question && !series.in_streak()) last_in_question = call.index;
            if (in_question || (last_in_question != no_id && series.latest < last_in_question)) keep(series);
            walk.add(call);
        }
        for (const auto& [key, series] : walk.all()) keep(series);
    }
    return needed;
}

}  // namespace lockstep
