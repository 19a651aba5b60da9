// Horovod's calls, which have a comm for each tensor's name.
#include <gtest/gtest.h>

#include "analysis/scene.hpp"

namespace lockstep::test {
namespace {

Fingerprint of_horovod(Fingerprint call) {
    call.api = Api::horovod;
    return call;
}

class Horovod : public Scene {
public:
    Horovod() : Scene{3}, join_{comm("join", {0, 1, 2})}, loss_{comm("loss", {0, 1, 2})} {
        trace().comms[join_].kind = trace().comms[loss_].kind = CommKind::process_set;
        trace().comms[loss_].parent = join_;
        for (const int32_t rank : {0, 1, 2}) reduce(rank);
    }

    void reduce(int32_t rank, bool returns = true) {
        call(rank, of_horovod(allreduce(items(1))), 10, {.comm = loss_, .returns = returns});
    }
    void join(int32_t rank, bool returns = true) {
        call(rank, of_horovod(barrier), 20, {.comm = join_, .returns = returns});
    }

private:
    CommId join_;
    CommId loss_;
};

TEST(ProcessSets, ExcusesARankThatHasJoined) {
    for (const bool joins : {true, false}) {
        Horovod job;
        job.reduce(0);
        job.reduce(1);
        for (int32_t rank = 0; joins && rank < 3; ++rank) job.join(rank);
        job.finish();
        EXPECT_EQ(job.findings(), joins ? "" : "error missing_rank 2 line 10");
    }
}

TEST(ProcessSets, BlamesTheSlowRankAndNotTheOneInJoin) {
    Horovod job;
    job.reduce(0, false);
    job.join(2, false);
    EXPECT_TRUE(job.findings().starts_with("warning stalled_rank 1 ")) << job.findings();
    EXPECT_EQ(job.findings().find(';'), std::string::npos) << job.findings();
}

}  // namespace
}  // namespace lockstep::test
