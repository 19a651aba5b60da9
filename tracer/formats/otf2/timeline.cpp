#include "formats/otf2/timeline.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <unordered_map>

#include "analysis/message_times.hpp"
#include "model/path.hpp"
#include "model/text.hpp"
#include "rules/compare.hpp"
#include "rules/geometry.hpp"

namespace lockstep::otf2 {
namespace {

constexpr size_t most_callers = 4;

bool has_operation_in_otf2(Op op) {
    const Family family = info(op).family;
    return (family == Family::data && !info(op).between_neighbors()) || family == Family::constructor ||
           family == Family::closing;
}

// MPI's sends, receives and waits are recorded with a capital, and those of other libraries without.
std::string function_name(const std::string& function) {
    return !function.empty() && std::isupper(static_cast<unsigned char>(function[0])) != 0 ? "MPI_" + function
                                                                                           : function;
}

bool is_blocking(const MessageContext& context) {
    const std::string& function = context.function;
    return !context.arguments.only_enqueued && !function.starts_with('I') && !function.starts_with('i') &&
           !function.starts_with("Start") && !function.ends_with("_init");
}

// By process and call: whether every member that the trace has made this operation there, and finished it.
std::vector<std::vector<bool>> calls_that_met(const Excerpt& page) {
    const Trace& trace = page.trace;
    std::vector<std::vector<bool>> met;
    for (const Process& process : trace.processes) met.emplace_back(process.calls.size());
    for (CommId id = 0; id < trace.comms.size(); ++id) {
        const Comm& comm = trace.comms[id];
        for (ColumnReader reader{comm, page.analysis.alignments[id]}; reader.next();) {
            const Fingerprint* first = nullptr;
            bool is_whole = true;
            for (uint32_t member = 0; member < comm.members.size() && is_whole; ++member) {
                const CallRef call = reader.calls()[member];
                if (comm.members[member].process == no_id) continue;
                if (call && first == nullptr) first = &trace.fingerprint(call);
                is_whole = call && trace.fingerprint(call).op == first->op &&
                           trace.fingerprint(call).form == first->form &&
                           (trace.exit_ns(call) || !trace.processes[call.process].exits_known);
            }
            for (const CallRef call : reader.calls()) {
                if (call) met[call.process][call.index] = is_whole;
            }
        }
    }
    return met;
}

class Gatherer {
public:
    Gatherer(const Excerpt& verdict, Timeline& timeline)
        : verdict_{verdict}, timeline_{timeline}, places_(verdict.trace.processes.size()) {
        const std::vector<Process>& processes = verdict.trace.processes;
        timeline.processes.resize(processes.size());
        std::iota(timeline.processes.begin(), timeline.processes.end(), 0);
        std::ranges::stable_sort(timeline.processes, {}, [&](ProcessId id) {
            return std::pair{processes[id].world, processes[id].rank};
        });
        for (size_t place = 0; place < processes.size(); ++place) places_[timeline.processes[place]] = place;
    }

    void add_calls(const Excerpt& page) {
        define_comms(page.trace);
        const std::vector<std::vector<bool>> met = calls_that_met(page);
        for (ProcessId id = 0; id < places_.size(); ++id) {
            const Process& process = page.trace.processes[id];
            std::vector<Span> shared;
            for (const CallContext& context : process.contexts) shared.push_back(shared_span(page.trace, context));
            std::vector<Span> spans;
            for (CallRef call{id, 0}; call.index < process.calls.size(); ++call.index) {
                Span span = shared[process.calls.context(call.index)];
                // A part has no column of its own.
                const CallRef whole = span.is_part ? page.trace.parent(call) : call;
                if (!whole || !met[id][whole.index]) span.transfer = Span::Transfer::none;
                add_call(page.trace, call, span, spans);
            }
            store(id, std::move(spans));
        }
    }

    void add_messages(const MessageBatch& batch) {
        define_comms(batch.trace);
        message_looks_.clear();
        const Messages& messages = *batch.trace.messages;
        std::map<ProcessId, std::vector<Span>> spans;
        for (const MessageRef ref : batch.messages) spans[ref.process()].push_back(message_span(batch, ref));
        for (const BlockedWait& wait : batch.waits) {
            const MessageContext& context = *messages.wait_context(wait.message);
            // A blocking message is its own wait.
            if (context.function == messages.context(wait.message).function) continue;
            spans[wait.message.process()].push_back({.begin_ns = wait.from_ns,
                                                     .end_ns = wait.to_ns,
                                                     .thread = context.thread,
                                                     .look = look_of(batch.trace, context),
                                                     .kind = Span::Kind::wait,
                                                     .is_part = context.nesting == Nesting::part});
        }
        for (auto& [process, own] : spans) {
            if (process < places_.size()) store(process, std::move(own));
        }
    }

    // Those that never ended.
    void add_last_waits() {
        for (ProcessId id = 0; id < places_.size(); ++id) {
            const Process& process = verdict_.trace.processes[id];
            std::vector<Span> spans;
            for (const Wait& wait : process.waits) {
                spans.push_back({.begin_ns = wait.since_ns,
                                 .end_ns = process.last_seen_ns,
                                 .thread = wait.thread,
                                 .look = look_of_wait(verdict_.trace, wait.site, wait.stack, wait.function),
                                 .unfinished = text(ending_text(process.ending)),
                                 .kind = Span::Kind::wait});
            }
            store(id, std::move(spans));
        }
    }

private:
    struct KnownComm {
        uint32_t id = no_id;
        std::vector<int32_t> ranks;  // by member, within its group; empty where all are there
    };

    uint32_t text(std::string_view words) { return timeline_.text_id(words); }

    void store(ProcessId process, std::vector<Span> spans) {
        const int64_t offset_ns = clock_offset_ns(verdict_.analysis, process);
        for (Span& span : spans) {
            span.begin_ns += offset_ns;
            span.end_ns = std::max(span.end_ns + offset_ns, span.begin_ns);
            span.done_ns += offset_ns;
            timeline_.first_ns = std::min(timeline_.first_ns.value_or(span.begin_ns), span.begin_ns);
        }
        timeline_.spans.append(process, spans);
    }

    void define_comms(const Trace& trace) {
        for (const Comm& comm : trace.comms) {
            if (comm.kind == CommKind::file || comm.kind == CommKind::window || comms_.contains(comm.number)) continue;
            KnownComm known{static_cast<uint32_t>(timeline_.comms.size())};
            std::vector<uint64_t> groups[2];
            for (int32_t member = 0; member < comm.size(); ++member) {
                std::vector<uint64_t>& group = groups[comm.first_group_size > 0 && member >= comm.first_group_size];
                const ProcessId process = comm.members[member].process;
                known.ranks.push_back(process < places_.size() ? static_cast<int32_t>(group.size()) : no_root);
                if (process < places_.size()) group.push_back(places_[process]);
            }
            if (std::ssize(groups[0]) == comm.size()) known.ranks = {};
            const bool is_inter = comm.first_group_size > 0;
            timeline_.comms.push_back({text(comm.title()), comm_id(trace, comm.parent),
                                       timeline_.groups.id_of(std::move(groups[0])),
                                       is_inter ? timeline_.groups.id_of(std::move(groups[1])) : no_id});
            comms_[comm.number] = std::move(known);
        }
    }

    [[nodiscard]] uint32_t comm_id(const Trace& trace, CommId comm) const {
        const auto known = comm == no_id ? comms_.end() : comms_.find(trace.comms[comm].number);
        return known == comms_.end() ? no_id : known->second.id;
    }

    [[nodiscard]] int32_t rank_in(const Comm& comm, int64_t member) const {
        if (member < 0 || member >= comm.size()) return no_root;
        const std::vector<int32_t>& ranks = comms_.at(comm.number).ranks;
        return ranks.empty() ? static_cast<int32_t>(member) : ranks[member];
    }

    Look look_at(const Trace& trace, SiteId site, StackId stack, const Region& call) {
        Look look;
        const auto add = [&](const Site* frame, Region::Kind kind) {
            const std::string name = kind == Region::Kind::own_line ? frame->description() : frame->function;
            look.regions.push_back(timeline_.regions.id_of(
                {kind, Op::unknown, text(name), frame->function.empty() ? no_id : text(frame->function),
                 frame->file.empty() ? no_id : text(frame->file), std::max(frame->line, 0)}));
        };
        const Path path = path_of(trace, site, stack);
        for (size_t depth = std::min(path.callers.size(), most_callers); depth-- > 0;)
            add(path.callers[depth], Region::Kind::own_line);
        if (path.site != nullptr) add(path.site, Region::Kind::own_line);
        for (const Site* const entry : path.entries) add(entry, Region::Kind::library_entry);
        look.regions.push_back(timeline_.regions.id_of(call));
        return look;
    }

    uint32_t look_of_wait(const Trace& trace, SiteId site, StackId stack, const std::string& function) {
        const Region region{Region::Kind::message, Op::unknown, text(function_name(function))};
        return timeline_.looks.id_of(look_at(trace, site, stack, region));
    }

    void add_text(Look& look, Attribute attribute, std::string_view words) {
        if (!words.empty()) look.texts.emplace_back(attribute, text(words));
    }

    uint32_t look_of(const Trace& trace, const CallContext& context) {
        const Fingerprint& call = trace.fingerprints[context.fingerprint];
        const std::string name = context.nesting == Nesting::composite
                                     ? operation_text(call)
                                     : (call.api == Api::mpi ? "MPI_" : "") + display_name(call.op, call.form);
        Look look = look_at(trace, context.site, context.stack, {Region::Kind::collective, call.op, text(name)});
        if (context.comm != no_id) add_text(look, Attribute::comm, trace.comms[context.comm].title());
        if (call.primary() != nullptr) add_text(look, Attribute::data, buffer_text(*call.primary()));
        add_text(look, Attribute::reduce_op, reduce_op_name(call.reduce_op));
        if (context.label != no_id) add_text(look, Attribute::label, trace.labels[context.label]);
        if (call.subject) add_text(look, Attribute::module, call.subject->text());
        return timeline_.looks.id_of(std::move(look));
    }

    uint32_t look_of(const Trace& trace, const MessageContext& context) {
        const auto [known, is_new] = message_looks_.try_emplace(&context);
        if (!is_new) return known->second;
        const uint32_t name = text(function_name(context.function));
        Look look = look_at(trace, context.site, context.stack, {Region::Kind::message, Op::unknown, name});
        if (context.comm != no_id) add_text(look, Attribute::comm, trace.comms[context.comm].title());
        return known->second = timeline_.looks.id_of(std::move(look));
    }

    // The sizes are those of the rank's whole buffers.
    static void add_sizes(Span& span, const Fingerprint& call, const Seat& seat) {
        const auto bytes_of = [&](Side side) -> uint64_t {
            const std::optional<Buffer>& buffer = buffer_of(call, side);
            if (!buffer) return 0;
            const bool is_one_block = !buffer->blocks && per_peer(call.op, side);
            return static_cast<uint64_t>(std::max<int64_t>(buffer->bytes().value_or(0), 0)) *
                   (is_one_block ? block_count(call.op, side, seat) : 1);
        };
        span.sent_bytes = bytes_of(Side::send);
        span.received_bytes = bytes_of(Side::recv);
        const Flow flow = info(call.op).flow;
        if (flow == Flow::broadcast && role_of(call, seat) == Role::peer)
            std::swap(span.sent_bytes, span.received_bytes);
        if (call.in_place && !call.recv && info(call.op).reduces() && flow != Flow::reduce_scatter)
            span.received_bytes = span.sent_bytes;
    }

    Span shared_span(const Trace& trace, const CallContext& context) {
        const Fingerprint& call = trace.fingerprints[context.fingerprint];
        Span span{.thread = context.thread,
                  .look = look_of(trace, context),
                  .kind = context.nesting == Nesting::composite ? Span::Kind::composite : Span::Kind::call,
                  .is_part = context.nesting == Nesting::part,
                  .blocks = call.form != Form::nonblocking && call.form != Form::persistent_start,
                  .comm = comm_id(trace, context.comm)};
        if (span.comm == no_id || span.kind == Span::Kind::composite || call.form == Form::persistent_init ||
            !has_operation_in_otf2(call.op)) {
            return span;
        }
        const Comm& comm = trace.comms[context.comm];
        const Seat seat{static_cast<int32_t>(context.member), comm.size(), comm.first_group_size};
        span.transfer = Span::Transfer::collective;
        span.comm_peer = call.root <= root_is_groupmate ? call.root : rank_in(comm, seat.root_member(call.root));
        add_sizes(span, call, seat);
        return span;
    }

    void add_call(const Trace& trace, CallRef call, Span span, std::vector<Span>& spans) {
        const Process& process = trace.processes[call.process];
        const std::optional<int64_t> exit_ns = process.exits_known ? trace.exit_ns(call) : trace.enter_ns(call);
        span.seq = trace.seq(call);
        span.step = trace.step(call).value_or(-1);
        span.begin_ns = trace.enter_ns(call);
        span.done_ns = exit_ns.value_or(process.last_seen_ns);
        span.end_ns = span.blocks ? span.done_ns : span.begin_ns;
        // A dump does not have the host's return, and its calls overlap.
        if (process.imported ? process.exits_known : trace.followed(call)) {
            span.blocks = false;
            span.end_ns = process.imported ? span.begin_ns : trace.returned_ns(call).value_or(span.begin_ns);
        }
        if (!exit_ns) {
            span.unfinished = text(ending_text(process.ending));
            span.transfer = Span::Transfer::none;
        }
        spans.push_back(span);
        const CallDetail* const detail = trace.detail(call);
        if (span.blocks || !exit_ns || detail == nullptr || !detail->wait_ns || trace.followed(call)) return;
        const bool is_mpi = trace.fingerprint(call).api == Api::mpi;
        spans.push_back({.begin_ns = *detail->wait_ns,
                         .end_ns = *exit_ns,
                         .thread = span.thread,
                         .look = look_of_wait(trace, no_id, no_id, is_mpi ? "Wait" : "wait"),
                         .kind = Span::Kind::wait,
                         .is_part = span.is_part});
    }

    Span message_span(const MessageBatch& batch, MessageRef ref) {
        const Trace& trace = batch.trace;
        const Messages& messages = *trace.messages;
        const Message& message = messages[ref];
        const MessageContext& context = messages.context(ref);
        const Process& process = trace.processes[ref.process()];
        const bool is_open = may_yet_end(message.state) && process.exits_known;
        Span span{.begin_ns = message.enter_ns,
                  .thread = context.thread,
                  .look = look_of(trace, context),
                  .unfinished = is_open ? text(ending_text(process.ending)) : no_id,
                  .kind = Span::Kind::message,
                  .is_part = context.nesting == Nesting::part,
                  .blocks = is_blocking(context) && !process.imported,
                  .done_ns = is_open ? process.last_seen_ns : std::max(message.exit_ns, message.enter_ns),
                  .comm = comm_id(trace, context.comm),
                  .peer = peer_rank(trace, ref),
                  .tag = message.knows_tag() ? message.tag : -1};
        const bool sends = context.direction() == Direction::send;
        const MessageRef partner = batch.pairs.partner(ref);
        if (partner && span.comm != no_id && messages[sends ? partner : ref].state == MessageState::done) {
            span.transfer = sends ? Span::Transfer::send : Span::Transfer::receive;
            span.comm_peer = rank_in(trace.comms[context.comm], peer_member(trace, ref));
            (sends ? span.sent_bytes : span.received_bytes) =
                std::max<int64_t>(messages.bytes(sends ? ref : partner).value_or(0), 0);
            // Clocks are only so exact, and a message must not arrive before it is sent.
            const int64_t skew_ns = clock_offset_ns(verdict_.analysis, partner.process()) -
                                    clock_offset_ns(verdict_.analysis, ref.process());
            if (!sends) span.done_ns = std::max(span.done_ns, messages[partner].enter_ns + skew_ns + 1);
        }
        span.end_ns = span.blocks ? span.done_ns : span.begin_ns;
        return span;
    }

    const Excerpt& verdict_;
    Timeline& timeline_;
    std::vector<uint64_t> places_;                                       // by ProcessId, in Timeline::processes
    std::unordered_map<int64_t, KnownComm> comms_;                       // by Comm::number
    std::unordered_map<const MessageContext*, uint32_t> message_looks_;  // of this batch
};

}  // namespace

uint32_t Timeline::text_id(std::string_view text) {
    constexpr size_t most_bytes = 4096;
    return texts.id_of(printable(text.substr(0, most_bytes)) + (text.size() > most_bytes ? "..." : ""));
}

Timeline timeline_of(const CheckedRun& run, const std::string& folder) {
    Timeline timeline{SpanFile{folder, run.verdict()->trace.processes.size()}};
    Gatherer gatherer{*run.verdict(), timeline};
    for (size_t page = 0; page < run.page_count(); ++page) gatherer.add_calls(*run.page(page));
    walk_batches(run, [&](const MessageBatch& batch) {
        gatherer.add_messages(batch);
        return true;
    });
    gatherer.add_last_waits();
    return timeline;
}

}  // namespace lockstep::otf2
