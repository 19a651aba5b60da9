#pragma once

#include <memory>
#include <string>

#include "spool/writer.hpp"

namespace lockstep::testing {

inline Fingerprint allreduce(int64_t count) {
    const Buffer buffer{.count = count, .type = basic_datatype(Dtype::float32), .device = {Memory::host}};
    return {.op = Op::allreduce, .reduce_op = ReduceOp::sum, .send = buffer, .recv = buffer};
}

inline spool::CallSitePtr line(int32_t number) {
    const Site site{"train.py", number, "step"};
    return spool::make_call_site({&site, 1});
}

// A rank's recorder without MPI.
struct FakeRank {
    explicit FakeRank(spool::WriterOptions options) {
        if (options.run_id.empty()) options.run_id = "run-1";
        if (options.launch.empty()) options.launch = "test";
        writer = spool::Writer::open(options);
        world = writer->open_comm_end(
            {.identity = 1, .name = "MPI_COMM_WORLD", .member = options.rank, .size = options.world_size});
        usual = {world, allreduce(1), line(10)};
    }

    spool::Position enter(spool::Context& context) { return writer->enter(context, seq++); }
    void call(spool::Context context) { writer->exit(enter(context)); }
    void calls(int64_t count) {
        while (count-- > 0) writer->exit(enter(usual));
    }
    void finish() const {
        writer->end({EndKind::exited, 0});
        writer->close();
    }

    std::unique_ptr<spool::Writer> writer;
    spool::CommEndPtr world;
    spool::Context usual;
    int64_t seq = 0;
};

}  // namespace lockstep::testing
