// Writes the spool of a made-up job of any size, with the recorder's own code but invented times.
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>

#include "model/hash.hpp"
#include "spool/identify.hpp"
#include "spool/journal.hpp"

namespace {

using namespace lockstep;
using namespace lockstep::spool;

constexpr const char* usage = R"(usage: generate_spool TRACE RANKS CALLS_PER_RANK [NAME=VALUE]...
  pattern=solver     reductions and broadcasts on the world and on its two halves
  pattern=alltoallv  Alltoallv with counts that repeat, and with counts for two neighbours only
  pattern=varying    Allreduce with another count every time
  fault=RANK         this rank passes a wrong count to its last Allreduce (pattern=solver)
  first=RANK last=RANK host=NAME run=ID max_size=SIZE
)";

struct Job {
    std::string trace;
    int32_t ranks = 0;
    int64_t calls = 0;
    std::map<std::string, std::string> options{{"pattern", "solver"}, {"fault", "-1"},      {"first", "0"},
                                               {"last", "2000000"},   {"run", "generated"}, {"host", "node"},
                                               {"max_size", "1G"}};
    int64_t start_ns = monotonic_ns();
};

Buffer doubles(int64_t count) {
    return {.count = count, .type = basic_datatype(Dtype::float64), .device = {Memory::host}};
}

Fingerprint allreduce(int64_t count) {
    return {.op = Op::allreduce, .reduce_op = ReduceOp::sum, .send = doubles(count), .recv = doubles(count)};
}

Fingerprint alltoallv(const PeerBlocks& blocks) {
    Buffer side = doubles(unknown_count);
    side.blocks = std::make_shared<PeerBlocks>(blocks);
    return {.op = Op::alltoallv, .send = side, .recv = side};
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

class Rank {
public:
    Rank(const Job& job, int32_t rank)
        : job_{job},
          rank_{rank},
          log_{folder_of(job.trace),
               identify({.run_id = job.options.at("run"),
                         .rank = rank,
                         .world_size = job.ranks,
                         .max_bytes = parse_max_size(job.options.at("max_size")),
                         .host = job.options.at("host"),
                         .launch = "generated"}),
               false, false, window_},
          journal_{log_, false, {"generated"}} {}

    void run() {
        const ChannelPtr world = open({.identity = 1, .name = "MPI_COMM_WORLD", .member = rank_, .size = job_.ranks});
        Context split = at(10, world, {.op = Op::comm_split});
        call(split);
        const ChannelPtr half = open({.identity = 2U + rank_ % 2,
                                      .member = rank_ / 2,
                                      .size = (job_.ranks + 1 - rank_ % 2) / 2,
                                      .parent = world->identity,
                                      .parent_seq = 0,
                                      .made_by = Op::comm_split,
                                      .made_at = split.place});
        std::vector<Context> loop = loop_body(world, half);
        const bool varying = job_.options.at("pattern") == "varying";
        for (size_t turn = 0; made_ < job_.calls - 3; ++turn) {
            if (varying) loop[0] = at(20, world, allreduce(made_));
            call(loop[turn % loop.size()]);
        }
        for (Context last : {at(30, world, allreduce(std::stoi(job_.options.at("fault")) == rank_ ? 77 : 100)),
                             at(40, half, {.op = Op::comm_free}), at(41, world, {.op = Op::finalize})}) {
            call(last);
        }
        log_.set(Live::ending, static_cast<uint64_t>(EndKind::exited) << 32);
        log_.set(Live::closed, 1);
    }

private:
    ChannelPtr open(Channel channel) {
        auto opened = std::make_shared<Channel>(std::move(channel));
        journal_.open(opened);
        return opened;
    }

    static Context at(int32_t line, const ChannelPtr& channel, Fingerprint fingerprint) {
        const Site site{"solver.c", line, "solve"};
        return {channel, std::move(fingerprint), make_place({&site, 1})};
    }

    std::vector<Context> loop_body(const ChannelPtr& world, const ChannelPtr& half) const {
        const std::string& pattern = job_.options.at("pattern");
        if (pattern == "varying") return {Context{}};
        if (pattern == "alltoallv") {
            PeerBlocks equal;
            equal.append({.count = 16}, job_.ranks, 16);
            return {at(20, world, alltoallv(equal)), at(21, world, alltoallv(halo_blocks(rank_, job_.ranks)))};
        }
        if (pattern != "solver") throw Error{"there is no pattern " + pattern};
        return {at(20, world, allreduce(1)), at(21, half, allreduce(1000)), at(22, world, allreduce(1)),
                at(23, world, {.op = Op::bcast, .root = 0, .send = doubles(64)}), at(24, world, {.op = Op::barrier})};
    }

    // A call a millisecond. Ranks arrive up to 100 microseconds apart and leave together.
    void call(Context& context) {
        const uint64_t due_ns = job_.start_ns + ++made_ * 1'000'000;
        const uint64_t noise = hash_of(rank_, made_);
        const Position entry =
            journal_.enter(context, next_seq_[context.channel->identity]++, due_ns + noise % 100'000);
        journal_.mark(Tag::exit, entry, due_ns + 120'000 + noise % 997);
        log_.thaw();
    }

    const Job& job_;
    int32_t rank_;
    Window window_;
    Log log_;
    Journal journal_;
    int64_t made_ = 0;
    int64_t next_seq_[4] = {};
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
    } catch (const Failure& failure) {
        std::fprintf(stderr, "generate_spool: %s\n", failure_text(failure.error_number).c_str());
    } catch (const std::exception& error) {
        std::fprintf(stderr, "generate_spool: %s\n%s", error.what(), usage);
    }
    return 2;
}
