#include "store/rich_job.hpp"

#include <csignal>
#include <sstream>

#include "model/text.hpp"
#include "spool/fake_rank.hpp"

namespace lockstep::testing {
namespace {

using namespace spool;

Fingerprint strided_alltoallv(int32_t rank) {
    const DatatypePtr column = make_datatype({.combiner = Combiner::vector,
                                              .count = 4,
                                              .stride = 64,
                                              .lengths = {2},
                                              .children = {basic_datatype(Dtype::float64)}});
    auto blocks = std::make_shared<PeerBlocks>();
    blocks->append({.count = 1 + rank}, 3, 5);
    const auto tensor = std::make_shared<Tensor>(Tensor{{3, 8}, {1, 3}, Dtype::float64, true, "halo"});
    return {.op = Op::alltoallv,
            .send = Buffer{.type = column, .blocks = blocks, .tensor = tensor, .device = {Memory::cuda, 1}},
            .recv = Buffer{.type = column, .blocks = blocks, .device = {Memory::pinned}}};
}

void call_with_data(FakeRank& rank) {
    const Site frames[] = {{"halo.py", 7, "exchange"}, {"train.py", 30, "main"}};
    Context context{rank.world, strided_alltoallv(rank.world->member), make_call_site(frames), awkward_label};
    const Position entry = rank.enter(context);
    Payload payload{.sent = {1, 2, ~uint64_t{0}}, .input_key = rank.writer->store_data(rich_job_data())};
    rank.writer->payload(entry, payload);
    payload.received = {4, 5, 6};
    rank.writer->payload(entry, payload);
    rank.writer->fail(entry, {ErrorClass::truncated, 15, "message truncated"});
    rank.writer->exit(entry);
}

void call_composite(FakeRank& rank) {
    Context whole{.comm_end = rank.world,
                  .fingerprint = {.op = Op::bcast, .root = 0, .object = true},
                  .nesting = Nesting::composite};
    const Position entry = rank.writer->enter(whole, rank.seq);
    for (const int64_t count : {1, 455}) {
        rank.call({.comm_end = rank.world, .fingerprint = allreduce(count), .nesting = Nesting::part});
    }
    whole.fingerprint.send = Buffer{.count = 455, .type = basic_datatype(Dtype::byte)};
    whole.changed();
    rank.writer->amend(entry, whole);
    rank.writer->exit(entry);
}

void record_rank(const std::string& trace, int32_t number) {
    FakeRank rank{
        {.trace = trace, .rank = number, .world_size = 3, .library = "Some MPI", .host = number < 2 ? "a" : "b"}};
    Writer& writer = *rank.writer;
    rank.call({rank.world, {.op = Op::comm_split}, line(5)});
    const CommEndPtr part = writer.open_comm_end({.identity = number == 1 ? 2U : 3U,
                                                  .member = number == 0 ? 1 : 0,
                                                  .size = number == 1 ? 1 : 2,
                                                  .parent = rank.world->identity,
                                                  .parent_seq = 0,
                                                  .made_by = Op::comm_split,
                                                  .made_at = line(5),
                                                  .neighbors = std::make_shared<Neighbors>(Neighbors{{0, -1}, {-1, 0}}),
                                                  .cartesian_dims = {number == 1 ? 1 : 2},
                                                  .cartesian_periods = {true}});
    Context started{.comm_end = part, .fingerprint = {.op = Op::barrier, .form = Form::nonblocking}, .thread = 2};
    const Position request = writer.enter(started, 0);
    rank.calls(100);
    writer.step();
    call_with_data(rank);
    call_composite(rank);
    if (number == 1) writer.rename_comm_end(*part, "alone");
    writer.add_library("NCCL", true);
    writer.gap({GapKind::detail, "Something is not shown."});
    if (number == 2) {
        WaitSlot& slot = *writer.take_wait_slot(0);
        writer.describe_wait(slot, "Waitall", line(50).get());
        slot.add(WaitKind::collective, unknown_rank, -1, part.get(), request);
        slot.add(WaitKind::receive, 1, 9, rank.world.get());
        slot.begin(writer.ticks(), false, false);
        return writer.end({EndKind::killed, SIGTERM});
    }
    writer.waited(request, writer.ticks());
    writer.exit(request);
    rank.call({.fingerprint = allreduce(3)});
    rank.finish();
}

class Describer {
public:
    Describer(const Trace& trace, bool with_times) : trace_{trace}, with_times_{with_times} {}

    std::string text() {
        out_ << trace_.run_id << ' ' << trace_.command << ' ' << trace_.source << '\n';
        for (const Gap& gap : trace_.gaps) out_ << gap.text << '\n';
        std::vector<std::string> comms;
        comms.reserve(trace_.comms.size());
        for (const Comm& comm : trace_.comms) comms.push_back(comm_text(comm));
        std::ranges::sort(comms);
        for (const std::string& comm : comms) out_ << comm << '\n';
        for (ProcessId process = 0; process < trace_.processes.size(); ++process) add_process(process);
        return out_.str();
    }

    std::string call_text(CallRef call) {
        add_call(call);
        return out_.str();
    }

private:
    [[nodiscard]] std::string name(CommId comm) const { return comm == no_id ? "-" : trace_.comms.at(comm).name; }
    [[nodiscard]] std::string site(SiteId id) const { return id == no_id ? "-" : trace_.sites.at(id).description(); }
    [[nodiscard]] std::string time(std::optional<int64_t> time_ns) const {
        return !time_ns ? "never" : with_times_ ? std::to_string(*time_ns) : "then";
    }

    [[nodiscard]] std::string comm_text(const Comm& comm) const {
        std::ostringstream out;
        out << comm.name << " of " << name(comm.parent) << '#' << comm.parent_seq << " at " << site(comm.site) << ' '
            << comm.world << comm.identity << int(comm.kind) << comm.matchable << comm.first_group_size;
        for (size_t axis = 0; axis < comm.cartesian_dims.size(); ++axis) {
            out << " axis " << comm.cartesian_dims[axis] << comm.cartesian_periods.at(axis);
        }
        for (const Member& member : comm.members) {
            out << " [" << member.world_rank << ' ' << (member.process != no_id) << ' ' << member.calls.size() << ' '
                << (member.neighbors ? member.neighbors->sources.size() : 0) << ']';
        }
        return out.str();
    }

    void add_process(ProcessId id) {
        const Process& process = trace_.processes[id];
        out_ << "rank " << process.rank << '/' << process.world_size << ' ' << process.world << ' ' << process.host
             << ' ' << process.library << process.threads_call << ' ' << ending_text(process.ending) << ' '
             << time(process.last_seen_ns) << '\n';
        for (const Gap& gap : process.gaps) out_ << gap.text << '\n';
        for (const Step& step : process.steps) out_ << "step " << step.next_call << ' ' << time(step.time_ns) << '\n';
        for (const Wait& wait : process.waits) {
            out_ << wait.function << ' ' << site(wait.site) << ' ' << time(wait.since_ns) << wait.any
                 << wait.incomplete;
            for (const WaitTarget& target : wait.targets) {
                out_ << " [" << int(target.kind) << ' ' << target.peer << ' ' << target.tag << ' ' << name(target.comm)
                     << ' ' << (target.call == no_id ? no_seq : trace_.seq({id, target.call})) << ']';
            }
            out_ << '\n';
        }
        for (CallIndex call = 0; call < process.calls.size(); ++call) add_call({id, call});
    }

    void add_call(CallRef call) {
        const CallContext& context = trace_.context(call);
        const Fingerprint& fingerprint = trace_.fingerprints.at(context.fingerprint);
        out_ << name(context.comm) << '#' << trace_.seq(call) << ' ' << op_name(fingerprint.op, fingerprint.form) << ' '
             << (fingerprint.send ? buffer_text(*fingerprint.send) : "") << ' ' << fingerprint.identity() << ' '
             << site(context.site) << ' ' << context.thread << int(context.nesting) << ' '
             << (context.label == no_id ? "" : printable(trace_.labels.at(context.label))) << ' '
             << time(trace_.enter_ns(call)) << ' ' << time(trace_.exit_ns(call));
        if (context.stack != no_id) {
            for (const SiteId frame : trace_.stacks.at(context.stack)) out_ << " < " << site(frame);
        }
        if (const CallDetail* detail = trace_.detail(call)) {
            out_ << " waited " << time(detail->wait_ns);
            if (detail->error) out_ << ' ' << detail->error->code << detail->error->text;
            if (const auto& payload = detail->payload) {
                for (const auto* sums : {&payload->sent, &payload->received}) {
                    for (const uint64_t sum : *sums) out_ << ' ' << sum;
                }
                out_ << " data " << payload->input_key;
            }
        }
        out_ << '\n';
    }

    const Trace& trace_;
    bool with_times_;
    std::ostringstream out_;
};

}  // namespace

void record_rich_job(const std::string& trace) {
    for (const int32_t rank : {2, 0, 1}) record_rank(trace, rank);
}

void record_richer_job(const std::string& trace, const std::function<void()>& midway) {
    record_rich_job(trace);
    FakeRank rank{{.trace = trace, .host = "a", .launch = "later"}};
    const Position open = rank.enter(rank.usual);
    rank.calls(600);
    for (int32_t round = 1; round <= 5; ++round) rank.call({rank.world, strided_alltoallv(round), line(60)});
    midway();
    rank.call({rank.world, strided_alltoallv(5), line(61)});
    Context amended{rank.world, allreduce(9), line(10)};
    rank.writer->amend(open, amended);
    rank.writer->waited(open, rank.writer->ticks());
    rank.writer->exit(open);
    rank.finish();
}

std::vector<std::byte> rich_job_data() {
    std::vector<std::byte> data(300);
    for (size_t index = 0; index < data.size(); ++index) data[index] = static_cast<std::byte>(index * index);
    return data;
}

std::string describe(const Trace& trace, bool with_times) { return Describer{trace, with_times}.text(); }

std::string describe_call(const Trace& trace, CallRef call) { return Describer{trace, true}.call_text(call); }

}  // namespace lockstep::testing
