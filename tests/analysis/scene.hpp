#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "analysis/analysis.hpp"
#include "model/snapshot.hpp"
#include "model/text.hpp"
#include "model/trace_builder.hpp"
#include "rules/calls.hpp"

namespace lockstep::test {

inline constexpr int64_t second = 1'000'000'000;
inline const Fingerprint barrier{.op = Op::barrier};

struct How {
    CommId comm = 0;
    bool returns = true;
    uint32_t thread = 0;
    int64_t duration_ns = 10;
    std::string library_function;  // what the line called, if not the collective itself
    int32_t caller_line = 0;
};

// Writes a job's trace call by call. Each rank has a clock of its own, which every call moves on.
class Scene {
public:
    explicit Scene(int32_t ranks) : now_ns(ranks) {
        std::vector<int32_t> all(ranks);
        std::iota(all.begin(), all.end(), 0);
        for (const int32_t rank : all)
            builder_.add_process({.rank = rank, .world_size = ranks, .last_seen_ns = 60 * second});
        comm("world", all);
    }

    CommId comm(const std::string& name, const std::vector<int32_t>& ranks, int32_t line = 0) {
        return builder_.add_comm({.name = name, .site = line == 0 ? no_id : builder_.site({"a.c", line})}, ranks);
    }

    CallRef call(int32_t rank, const Fingerprint& arguments, int32_t line, const How& how = {}) {
        const Site site{"a.c", line};
        std::vector<Site> stack{site};
        if (!how.library_function.empty())
            stack.insert(stack.begin(), {.function = how.library_function, .role = FrameRole::entry});
        if (how.caller_line != 0) stack.push_back({"a.c", how.caller_line});
        if (stack.size() == 1) stack.clear();
        const ContextId context = builder_.context(
            rank, {.comm = how.comm, .fingerprint = arguments, .site = site, .stack = stack, .thread = how.thread});
        const Lane* const lane = how.comm == no_id
                                     ? nullptr
                                     : &trace().comms[how.comm].members[process(rank).contexts[context].member].calls;
        const int64_t seq = !lane ? no_seq : lane->empty() ? first_seq : lane->seq_at(lane->size() - 1) + 1;
        const CallRef made = trace().add_call(rank, context, seq, now_ns[rank] += 1000);
        if (how.returns) process(rank).calls.set_exit(made.index, now_ns[rank] + how.duration_ns);
        return made;
    }

    void all(const Fingerprint& arguments, int32_t line, const How& how = {}) {
        for (const Member& member : trace().comms[how.comm].members) call(member.world_rank, arguments, line, how);
    }

    void finish(int32_t rank) {
        call(rank, {.op = Op::finalize}, 999);
        process(rank).ending = {EndKind::exited};
        process(rank).last_seen_ns = now_ns[rank];
    }
    void finish() {
        for (int32_t rank = 0; rank < std::ssize(now_ns); ++rank) finish(rank);
    }

    void wait(int32_t rank, WaitKind kind, int32_t peer) {
        process(rank).waits.push_back({.function = kind == WaitKind::send ? "Send" : "Recv",
                                       .since_ns = now_ns[rank],
                                       .targets = {{kind, peer, 0, 0}}});
    }

    StackId stack(const std::vector<Site>& frames) {
        std::vector<SiteId>& ids = trace().stacks.emplace_back();
        for (const Site& frame : frames) ids.push_back(builder_.site(frame));
        return static_cast<StackId>(trace().stacks.size() - 1);
    }
    void fail(int32_t rank, Failure::Cause cause, const std::string& what, int32_t line, bool unwinding = false) {
        const Failure failure{cause, 0, now_ns[rank] += 500, what, "why", stack({{"a.c", line}}), unwinding};
        process(rank).snapshot = std::make_shared<const Snapshot>(Snapshot{.failure = failure});
    }
    void sample(int32_t rank, Activity activity, const std::vector<Site>& frames) {
        const ThreadStack thread{.activity = activity, .stack = stack(frames), .samples = 3};
        process(rank).snapshot = std::make_shared<const Snapshot>(Snapshot{now_ns[rank] + second, {thread}});
    }

    Trace& trace() { return builder_.trace(); }
    Process& process(int32_t rank) { return trace().processes[rank]; }
    Payload& payload(CallRef call) {
        return process(static_cast<int32_t>(call.process)).details[call.index].payload.emplace();
    }

    // "error missing_rank 1 line 7; ...", less consequences
    std::string findings() {
        std::string text;
        for (const Finding& finding : analyse(trace()).findings) {
            if (finding.follows != 0) continue;
            text += (text.empty() ? "" : "; ") + std::string{severity_name(finding.severity)} + " " +
                    std::string{kind_name(finding.kind)};
            if (!finding.suspects.empty()) text += " " + rank_ranges(finding.suspects);
            const SiteId site =
                finding.site == no_id && finding.call ? trace().context(finding.call).site : finding.site;
            if (site != no_id) text += " line " + std::to_string(trace().sites[site].line);
        }
        return text;
    }

    std::vector<int64_t> now_ns;
    int64_t first_seq = 0;  // of lanes that are still empty

private:
    TraceBuilder builder_;
};

}  // namespace lockstep::test
