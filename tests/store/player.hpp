#pragma once

#include <algorithm>
#include <map>

#include "analysis/long_run.hpp"
#include "spool/identify.hpp"
#include "spool/journal.hpp"

namespace lockstep::testing {

// Writes the spool that one process of a made-up trace would have left.
class Player {
public:
    Player(const Trace& trace, ProcessId id, const std::string& path, uint64_t max_bytes, int64_t start_ns)
        : trace_{trace},
          id_{id},
          start_ns_{start_ns},
          log_{spool::folder_of(path), identity_of(trace, id, max_bytes), false, false, window_},
          journal_{log_, false, {"played"}},
          entries_(trace.processes[id].calls.size()) {
        for (CallRef call{id, 0}; call.index < entries_.size(); ++call.index) {
            events_.emplace(trace.enter_ns(call), call);
            if (const auto exit_ns = trace.exit_ns(call)) events_.emplace(*exit_ns, call);
        }
        for (CommId comm = 0; comm < test::lasting_comms; ++comm) comm_end(comm);
        log_.thaw();
    }

    // Returns false once the process has ended.
    bool play(size_t events) {
        for (; events > 0 && !events_.empty(); --events) {
            const auto [time_ns, call] = *events_.begin();
            events_.erase(events_.begin());
            if (time_ns == trace_.enter_ns(call)) {
                entries_[call.index] = journal_.enter(context(call), trace_.seq(call), start_ns_ + time_ns);
            } else {
                write_details(call);
                journal_.mark(spool::Tag::exit, entries_[call.index], start_ns_ + time_ns);
                if (trace_.fingerprint(call).op == Op::comm_free) comms_.erase(trace_.context(call).comm);
            }
            log_.thaw();
        }
        if (!events_.empty()) return true;
        const Ending ending = trace_.processes[id_].ending;
        log_.set(spool::Live::ending, static_cast<uint64_t>(ending.kind) << 32 | static_cast<uint32_t>(ending.code));
        log_.set(spool::Live::closed, 1);
        return false;
    }

private:
    struct OpenComm {
        spool::CommEndPtr comm_end;
        std::map<ContextId, spool::Context> contexts;
    };

    static spool::Identity identity_of(const Trace& trace, ProcessId id, uint64_t max_bytes) {
        const Process& process = trace.processes[id];
        spool::Identity identity = spool::identify({.run_id = "played",
                                                    .rank = process.rank,
                                                    .world_size = trace.rank_count(),
                                                    .max_bytes = max_bytes,
                                                    .launch = "played"});
        if (process.clock != 0) identity.clock = {process.clock};
        return identity;
    }

    void write_details(CallRef call) {
        const CallDetail* const detail = trace_.detail(call);
        const spool::Position entry = entries_[call.index];
        if (detail && detail->payload)
            journal_.write(spool::RecordKind::payload, encode(spool::AboutCall<Payload>{entry, *detail->payload}));
        if (detail && detail->error)
            journal_.write(spool::RecordKind::error, encode(spool::AboutCall<CallError>{entry, *detail->error}));
    }

    spool::CommEndPtr comm_end(CommId id) {
        spool::CommEndPtr& known = comms_[id].comm_end;
        if (known || id == no_id) return known;
        const Comm& comm = trace_.comms[id];
        const auto member = std::ranges::find(comm.members, id_, &Member::process);
        if (member == comm.members.end()) return nullptr;
        known = std::make_shared<spool::CommEnd>(
            spool::CommEnd{.identity = comm.identity,
                           .name = comm.name,
                           .member = static_cast<int32_t>(member - comm.members.begin()),
                           .size = comm.size()});
        journal_.open(known);
        return known;
    }

    spool::Context& context(CallRef call) {
        const CallContext& shared = trace_.context(call);
        const auto [entry, added] =
            comms_[shared.comm].contexts.try_emplace(trace_.processes[id_].calls.context(call.index));
        if (added) {
            entry->second = {.comm_end = comm_end(shared.comm),
                             .fingerprint = trace_.fingerprint(call),
                             .call_site = spool::make_call_site({trace_.site(call), 1}),
                             .thread = shared.thread,
                             .nesting = shared.nesting};
        }
        return entry->second;
    }

    const Trace& trace_;
    const ProcessId id_;
    const int64_t start_ns_;
    spool::Window window_;
    spool::Log log_;
    spool::Journal journal_;
    std::map<int64_t, CallRef> events_;  // entries and exits, by time
    std::vector<spool::Position> entries_;
    std::map<CommId, OpenComm> comms_;
};

}  // namespace lockstep::testing
