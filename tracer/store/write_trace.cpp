#include <unordered_map>

#include "model/hash.hpp"
#include "store/call_writer.hpp"
#include "store/contexts.hpp"
#include "store/events.hpp"
#include "store/message_table.hpp"
#include "store/new_trace.hpp"
#include "store/rows.hpp"
#include "store/schema.hpp"
#include "store/snapshots.hpp"
#include "store/trace_file.hpp"

namespace lockstep {
namespace {

using namespace store;

std::optional<int64_t> optional_id(uint32_t id) { return id == no_id ? std::nullopt : std::optional<int64_t>{id}; }

class TraceWriter {
public:
    TraceWriter(Database& database, const Trace& trace) : database_{database}, trace_{trace} {}

    void write(const Progress& progress) {
        RunRow run{trace_.run_id, trace_.command, trace_.source, trace_.start_unix_ns, trace_.gaps};
        create_schema(database_, run);
        for (CommId id = 0; id < trace_.comms.size(); ++id) write_communicator(id);
        for (ProcessId id = 0; id < trace_.processes.size(); ++id) {
            if (progress) progress("Writing", static_cast<double>(id) / static_cast<double>(trace_.processes.size()));
            write_facts(id);
            ContextWriter contexts{database_, id};
            int64_t next_context = write_contexts(id, contexts);
            for (const Series series : {Series::mpi, Series::others}) {
                if (trace_.messages) next_context = write_messages(log_of(id, series), contexts, next_context);
            }
            contexts.finish_group();
            write_calls(id);
        }
        run.revision = revision_;
        write_run(database_, run);
    }

private:
    [[nodiscard]] std::vector<Site> frames_of(StackId stack) const {
        std::vector<Site> frames;
        for (const SiteId frame : trace_.stacks.at(stack)) frames.push_back(trace_.sites.at(frame));
        return frames;
    }

    Key whole_stack(StackId stack) {
        const auto [known, added] = stack_keys_.try_emplace(stack);
        if (!added) return known->second;
        const std::vector<Site> frames = frames_of(stack);
        known->second = {spool::checksum(spool::encode(frames))};
        write_stack(database_, known->second, frames);
        return known->second;
    }

    std::optional<Key> call_site(SiteId site, StackId stack = no_id) {
        if (site == no_id && stack == no_id) return std::nullopt;
        const auto [known, added] = call_site_keys_.try_emplace(hash_of(site, stack));
        if (!added) return known->second;
        ResolvedCallSite resolved;
        if (site != no_id) resolved.site = trace_.sites.at(site);
        if (stack != no_id) resolved.stack = frames_of(stack);
        known->second = {spool::checksum(spool::encode(resolved))};
        write_call_site(database_, known->second, resolved);
        return known->second;
    }

    void write_communicator(CommId id) {
        const Comm& comm = trace_.comms[id];
        write_comm(database_, ++revision_,
                   {.id = id,
                    .world = comm.world,
                    .identity = {comm.identity},
                    .kind = comm.kind,
                    .name = comm.name,
                    .named_by = 0,
                    .parent = optional_id(comm.parent),
                    .parent_seq = comm.parent_seq,
                    .call_site = call_site(comm.site),
                    .matchable = comm.matchable,
                    .size = comm.size(),
                    .first_group_size = comm.first_group_size,
                    .cartesian = {comm.cartesian_dims, comm.cartesian_periods},
                    .description = comm.description});
        for (int32_t index = 0; index < comm.size(); ++index) {
            const Member& member = comm.members[index];
            MemberRow row{.comm = id, .member = index, .process = optional_id(member.process)};
            if (member.world_rank != unknown_rank) row.world_rank = member.world_rank;
            if (member.neighbors) row.neighbors = *member.neighbors;
            row.joined = row.process.has_value();
            if (row.world_rank || row.joined) write_member(database_, row);
        }
    }

    void write_facts(ProcessId id) {
        const Process& process = trace_.processes[id];
        ProcessRow row{.id = id,
                       .file = {hash_of(hash_text(trace_.run_id), process.world, process.rank)},
                       .launch = std::to_string(process.world),
                       .end_call = process.calls.size()};
        copy_facts(process, row.facts);
        for (const Wait& wait : process.waits) {
            StoredWait& stored =
                row.waits.emplace_back(StoredWait{wait.function, wait.thread, call_site(wait.site, wait.stack),
                                                  wait.since_ns, wait.any, wait.incomplete});
            for (const auto& [kind, peer, tag, comm, call] : wait.targets) {
                stored.targets.push_back({kind, peer, tag, optional_id(comm), optional_id(call)});
            }
        }
        write_process(database_, ++revision_, row);
        if (process.snapshot)
            write_snapshot(database_, id, *process.snapshot, [this](StackId stack) { return whole_stack(stack); });
        EventTable events{database_, id};
        for (const CallIndex call : process.losses) events.write_loss(call);
        for (const Observation& seen : process.observations) {
            const int64_t next_call =
                process.numbers.empty() ? seen.next_call : process.numbers.count_below(seen.next_call);
            events.write(
                {{seen.kind, seen.ordinal, seen.time_ns, call_site(seen.site, seen.stack), seen.names, seen.numbers},
                 next_call},
                process.world_size);
        }
        StepWriter steps{events};
        int64_t number = 0;
        for (const Step& step : process.steps) steps.append(number++, {step.time_ns, step.next_call});
        steps.flush();
    }

    // This and the next return the first number that they have not given to a context.
    int64_t write_contexts(ProcessId id, ContextWriter& writer) {
        int64_t number = 0;
        for (const CallContext& context : trace_.processes[id].contexts) {
            writer.write({.process = id,
                          .number = number++,
                          .comm = optional_id(context.comm),
                          .member = static_cast<int32_t>(context.member),
                          .call_site = call_site(context.site, context.stack),
                          .label = context.label == no_id ? "" : trace_.labels.at(context.label),
                          .thread = context.thread,
                          .nesting = context.nesting},
                         trace_.fingerprints.at(context.fingerprint));
        }
        return number;
    }

    int64_t write_messages(LogId id, ContextWriter& writer, int64_t first_context) {
        const MessageLog& log = trace_.messages->logs[id];
        const Process& process = trace_.processes[process_of(id)];
        int64_t number = first_context;
        for (const MessageContext& context : log.contexts) {
            writer.write({process_of(id),
                          number++,
                          optional_id(context.comm),
                          static_cast<int32_t>(context.member),
                          {},
                          call_site(context.site, context.stack),
                          context.function,
                          context.thread,
                          context.nesting},
                         context.arguments);
        }
        std::vector<Message> messages = log.messages;
        for (Message& message : messages) {
            message.context += first_context;
            if (message.wait_context != no_context) message.wait_context += first_context;
            for (CallNumber* const call : {&message.next_call, &message.calls_before_end}) {
                if (!process.numbers.empty()) *call = process.numbers.count_below(*call);
            }
        }
        MessageTable table{database_, id};
        table.set_state(true, log.is_current ? Freshness::current : Freshness::stale);
        for (const auto [first, end] : log.numbers.runs())
            table.store(first, std::span{messages}.subspan(log.numbers.count_below(first), end - first));
        EventTable events{database_, process_of(id)};
        for (const auto& [index, detail] : log.details) {
            const int64_t key = event_key(series_of(id), log.numbers.at(index));
            if (detail.error) events.write(key, *detail.error);
            if (detail.payload) events.write(key, *detail.payload);
        }
        return number;
    }

    void write_calls(ProcessId id) {
        const CallLog& calls = trace_.processes[id].calls;
        std::unordered_map<uint32_t, CallIndex> composite_of_thread;
        CallWriter writer{database_, revision_, id, 0};
        for (CallIndex index = 0; index < calls.size(); ++index) {
            StoredCall call = stored_call({id, index});
            const CallContext& context = trace_.context({id, index});
            if (context.nesting == Nesting::composite) composite_of_thread[context.thread] = index;
            if (context.nesting == Nesting::part && composite_of_thread.contains(context.thread)) {
                call.parent_distance = index - composite_of_thread[context.thread];
            }
            writer.append(call);
        }
        writer.flush();
    }

    // Writes the call's details on the way.
    StoredCall stored_call(CallRef call) {
        StoredCall stored{trace_.processes[call.process].calls.context(call.index),
                          std::max<int64_t>(trace_.seq(call), 0), trace_.enter_ns(call),
                          trace_.exit_ns(call).value_or(no_time)};
        stored.step = trace_.step(call).value_or(no_step);
        if (const CallDetail* detail = trace_.detail(call)) {
            stored.returned_ns = detail->returned_ns.value_or(no_time);
            stored.started_ns = detail->started_ns.value_or(no_time);
            stored.wait_ns = detail->wait_ns.value_or(no_time);
            EventTable events{database_, call.process};
            if (detail->error) events.write(call.index, *detail->error);
            if (detail->payload) events.write(call.index, *detail->payload);
        }
        return stored;
    }

    Database& database_;
    const Trace& trace_;
    int64_t revision_ = 0;
    std::unordered_map<uint64_t, Key> call_site_keys_;
    std::unordered_map<StackId, Key> stack_keys_;
};

}  // namespace

void write_trace(const std::filesystem::path& path, const Trace& trace, const Progress& progress) {
    NewTrace file{path};
    {
        Transaction transaction{file.database(), Transaction::Kind::write};
        TraceWriter{file.database(), trace}.write(progress);
        transaction.commit();
    }
    file.complete();
    if (progress) progress("Writing", 1);
}

}  // namespace lockstep
