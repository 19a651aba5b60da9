// Writes the spool of a made-up job of any size, with the recorder's own code but invented times.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>

#include "model/hash.hpp"
#include "spool/identify.hpp"
#include "spool/journal.hpp"

namespace {

using namespace lockstep;
using namespace lockstep::spool;

constexpr const char* usage = R"(usage: generate_spool TRACE RANKS CALLS_PER_RANK [NAME=VALUE]...
  pattern=solver       reductions and broadcasts on the world and on its two halves
  pattern=nonblocking  the same calls, nonblocking, and completed together after each round
  pattern=alltoallv    Alltoallv with counts that repeat, and with counts for two neighbours only
  pattern=experts      Alltoallv with other counts for every peer every time, as in a mixture of experts
  pattern=varying      Allreduce with another count every time
  pattern=comms        Comm_dup, an Allreduce on the copy, and Comm_free
  pattern=datatypes    Bcast with another datatype every time
  pattern=outstanding  Iallreduce, all completed at the end
  fault=RANK           this rank passes a wrong count to its last Allreduce
  fault_every=CALLS    and to one at another line, which comes about this often
  stall=RANK           this rank sleeps instead of its last Allreduce, and the job is killed a minute later
  ending=none          the job stops short of its last three calls, and seems to be running on another host
  first=RANK last=RANK host=NAME run=ID max_size=SIZE
)";

struct Job {
    std::string trace;
    int32_t ranks = 0;
    int64_t calls = 0;
    std::map<std::string, std::string> options{
        {"pattern", "solver"}, {"fault", "-1"},    {"first", "0"},       {"last", "2000000"}, {"run", "generated"},
        {"host", "node"},      {"max_size", "1G"}, {"fault_every", "0"}, {"ending", "exit"},  {"stall", "-1"}};
    int64_t start_ns = monotonic_ns();
};

Buffer doubles(int64_t count) {
    return {.count = count, .type = basic_datatype(Dtype::float64), .device = {Memory::host}};
}

Fingerprint allreduce(int64_t count) {
    return {.op = Op::allreduce, .reduce_op = ReduceOp::sum, .send = doubles(count), .recv = doubles(count)};
}

Fingerprint alltoallv(const PeerBlocks& sent, const PeerBlocks& received) {
    const auto side = [](const PeerBlocks& blocks) {
        Buffer buffer = doubles(unknown_count);
        buffer.blocks = std::make_shared<PeerBlocks>(blocks);
        return buffer;
    };
    return {.op = Op::alltoallv, .send = side(sent), .recv = side(received)};
}

// Each rank routes up to a thousand tokens to each other one.
Fingerprint expert_exchange(int32_t rank, int32_t ranks, int64_t round) {
    const auto tokens = [&](int32_t from, int32_t to) { return static_cast<int64_t>(hash_of(round, from, to) % 1000); };
    PeerBlocks sent, received;
    for (int64_t peer = 0, sent_before = 0, received_before = 0; peer < ranks; ++peer) {
        sent.append({.count = tokens(rank, peer), .displacement = sent_before});
        received.append({.count = tokens(peer, rank), .displacement = received_before});
        sent_before += tokens(rank, peer);
        received_before += tokens(peer, rank);
    }
    return alltoallv(sent, received);
}

Fingerprint strided_bcast(int64_t stride) {
    Buffer buffer = doubles(1);
    buffer.type = make_datatype(
        {.combiner = Combiner::vector, .count = 4, .stride = 8 * stride, .lengths = {1}, .children = {buffer.type}});
    return {.op = Op::bcast, .root = 0, .send = buffer};
}

PeerBlocks halo_blocks(int32_t rank, int32_t ranks) {
    PeerBlocks blocks;
    for (const int32_t peer : {rank - 1, rank + 1}) {
        if (peer < 0 || peer == ranks) continue;
        if (peer > blocks.peers()) blocks.append({}, peer - blocks.peers());
        blocks.append({.count = 64, .displacement = blocks.total_count()});
    }
    if (ranks > blocks.peers()) blocks.append({}, ranks - blocks.peers());
    return blocks;
}

Identity identity_of(const Job& job, int32_t rank) {
    Identity identity = identify({.run_id = job.options.at("run"),
                                  .rank = rank,
                                  .world_size = job.ranks,
                                  .max_bytes = parse_max_size(job.options.at("max_size")),
                                  .keeps_stacks = job.options.at("stall") != "-1",
                                  .host = job.options.at("host"),
                                  .launch = "generated"});
    if (job.options.at("ending") == "none") identity.boot = {};
    return identity;
}

class Rank {
public:
    Rank(const Job& job, int32_t rank)
        : job_{job},
          rank_{rank},
          log_{folder_of(job.trace), identity_of(job, rank), false, false, window_},
          journal_{log_, false, {"generated"}} {}

    void run() {
        const CommEndPtr world = open({.identity = 1, .name = "MPI_COMM_WORLD", .member = rank_, .size = job_.ranks});
        Context split = at(10, world, {.op = Op::comm_split});
        call(split);
        const CommEndPtr half = open({.identity = 2U + rank_ % 2,
                                      .member = rank_ / 2,
                                      .size = (job_.ranks + 1 - rank_ % 2) / 2,
                                      .parent = world->identity,
                                      .parent_seq = 0,
                                      .made_by = Op::comm_split,
                                      .made_at = split.call_site});
        const int64_t count = std::stoi(job_.options.at("fault")) == rank_ ? 77 : 100;
        Context recurring = at(29, world, allreduce(count));
        const int64_t period = std::stoll(job_.options.at("fault_every"));
        const std::function<void()> round = round_of(job_.options.at("pattern"), world, half);
        for (int64_t next_fault = period; calls_left() > 0;) {
            if (period > 0 && made_ >= next_fault) {
                next_fault = made_ + std::max<int64_t>(period, 2);
                call(recurring);
            } else {
                round();
            }
        }
        complete_started();
        if (job_.options.at("ending") == "none") return;
        if (const int32_t stalled = std::stoi(job_.options.at("stall")); stalled >= 0)
            return hang(at(30, world, allreduce(count)), stalled == rank_);
        for (Context last : {at(30, world, allreduce(count)), at(40, half, {.op = Op::comm_free}),
                             at(41, world, {.op = Op::finalize})}) {
            call(last);
        }
        end(EndKind::exited);
    }

private:
    void end(EndKind kind) {
        log_.set(Live::ending, static_cast<uint64_t>(kind) << 32);
        log_.set(Live::closed, 1);
    }

    void hang(Context last, bool stalls) {
        if (!stalls) enter(last);
        const auto killed_ns = static_cast<int64_t>(due_ns()) + 60'000'000'000;
        const RawStack stack{{stalls ? Site{"solver.c", 5, "read_input"} : Site{"solver.c", 30, "solve"}},
                             {{"solver.c", 50, "main"}}};
        const SampledThread thread{.activity = stalls ? Activity::sleeping : Activity::computing,
                                   .sightings = {{stack}}};
        log_.snapshots().write(log_.restore_descriptor(), 0, {killed_ns, {thread}});
        log_.set(Live::heartbeat_ns, killed_ns);
        end(EndKind::killed);
    }

    CommEndPtr open(CommEnd comm_end) {
        auto opened = std::make_shared<CommEnd>(std::move(comm_end));
        journal_.open(opened);
        return opened;
    }

    static Context at(int32_t line, const CommEndPtr& comm_end, Fingerprint fingerprint) {
        const Site site{"solver.c", line, "solve"};
        return {comm_end, std::move(fingerprint), make_call_site({&site, 1})};
    }

    // Without the three that end the job.
    [[nodiscard]] int64_t calls_left() const { return job_.calls - 3 - made_; }

    static std::vector<Context> solver_calls(const CommEndPtr& world, const CommEndPtr& half) {
        return {at(20, world, allreduce(1)), at(21, half, allreduce(1000)), at(22, world, allreduce(1)),
                at(23, world, {.op = Op::bcast, .root = 0, .send = doubles(64)}), at(24, world, {.op = Op::barrier})};
    }

    // What makes the pattern's next few calls: at least one, and no more than are left.
    std::function<void()> round_of(const std::string& pattern, const CommEndPtr& world, const CommEndPtr& half) {
        const auto in_turn = [this](std::vector<Context> loop) {
            return [this, loop = std::move(loop), turn = size_t{0}]() mutable { call(loop[turn++ % loop.size()]); };
        };
        const auto changing = [&](std::function<Fingerprint()> next) {
            return [this, context = at(20, world, {}), next = std::move(next)]() mutable {
                context.fingerprint = next();
                context.changed();
                call(context);
            };
        };
        if (pattern == "solver") return in_turn(solver_calls(world, half));
        if (pattern == "varying") return changing([this] { return allreduce(made_); });
        if (pattern == "experts") return changing([this] { return expert_exchange(rank_, job_.ranks, made_); });
        if (pattern == "datatypes") return changing([this] { return strided_bcast(made_); });
        if (pattern == "comms") return [this, world] { use_a_copy(world); };
        if (pattern == "alltoallv") {
            PeerBlocks equal;
            equal.append({.count = 16}, job_.ranks, 16);
            const PeerBlocks halo = halo_blocks(rank_, job_.ranks);
            return in_turn({at(20, world, alltoallv(equal, equal)), at(21, world, alltoallv(halo, halo))});
        }
        std::vector<Context> loop = solver_calls(world, half);
        for (Context& context : loop) context.fingerprint.form = Form::nonblocking;
        if (pattern == "outstanding")
            return [this, context = loop[0]]() mutable { started_.push_back(enter(context)); };
        if (pattern != "nonblocking") throw Error{"there is no pattern " + pattern};
        return [this, loop]() mutable {
            for (Context& context : loop) {
                if (calls_left() > 0) started_.push_back(enter(context));
            }
            complete_started();
        };
    }

    void use_a_copy(const CommEndPtr& world) {
        if (calls_left() < 3) return call(at(23, world, {.op = Op::barrier}));
        const int64_t seq = next_seq_[world->identity];
        Context dup = at(20, world, {.op = Op::comm_dup});
        call(dup);
        const CommEndPtr copy = open({.identity = hash_of(world->identity, seq),
                                      .member = rank_,
                                      .size = job_.ranks,
                                      .parent = world->identity,
                                      .parent_seq = seq,
                                      .made_by = Op::comm_dup,
                                      .made_at = dup.call_site});
        call(at(21, copy, allreduce(1)));
        call(at(22, copy, {.op = Op::comm_free}));
        next_seq_.erase(copy->identity);
    }

    // A call a millisecond. Ranks arrive up to 100 microseconds apart and leave together.
    [[nodiscard]] uint64_t due_ns() const { return job_.start_ns + made_ * 1'000'000; }
    [[nodiscard]] uint64_t noise() const { return hash_of(rank_, made_); }
    [[nodiscard]] uint64_t exit_ns() const { return due_ns() + 120'000 + noise() % 997; }

    Position enter(Context& context) {
        ++made_;
        const Position entry =
            journal_.enter(context, next_seq_[context.comm_end->identity]++, due_ns() + noise() % 100'000);
        log_.thaw();
        return entry;
    }

    void call(Context& context) {
        const Position entry = enter(context);
        journal_.mark(Tag::exit, entry, exit_ns());
        log_.thaw();
    }
    void call(Context&& context) { call(context); }

    void complete_started() {
        for (const Position entry : started_) {
            journal_.mark(Tag::waited, entry, due_ns() + 100'000);
            journal_.mark(Tag::exit, entry, exit_ns());
            log_.thaw();
        }
        started_.clear();
    }

    const Job& job_;
    int32_t rank_;
    Window window_;
    Log log_;
    Journal journal_;
    int64_t made_ = 0;
    std::unordered_map<uint64_t, int64_t> next_seq_;
    std::vector<Position> started_;
};

void generate(int argc, char** argv) {
    Job job{argv[1], std::stoi(argv[2]), std::stoll(argv[3])};
    for (const std::string& option : std::vector<std::string>{argv + 4, argv + argc}) {
        job.options.at(option.substr(0, option.find('='))) = option.substr(option.find('=') + 1);
    }
    if (!claim(job.trace, job.options["run"])) throw Error{job.trace + " is taken"};
    const int32_t last = std::min(job.ranks - 1, std::stoi(job.options["last"]));
    for (int32_t rank = std::stoi(job.options["first"]); rank <= last; ++rank) Rank{job, rank}.run();
}

}  // namespace

int main(int argc, char** argv) {
    try {
        if (argc < 4) throw Error{"too few arguments"};
        generate(argc, argv);
        return 0;
    } catch (const spool::Failure& failure) {
        std::fprintf(stderr, "generate_spool: %s\n", failure_text(failure.error_number).c_str());
    } catch (const std::exception& error) {
        std::fprintf(stderr, "generate_spool: %s\n%s", error.what(), usage);
    }
    return 2;
}
