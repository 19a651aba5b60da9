// The variables are those that each system's manual or source gives a rank. None of the systems is run.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <map>
#include <string>

#include "capture/front/launcher.hpp"
#include "spool/identify.hpp"

namespace lockstep {
namespace {

constexpr int32_t ranks = 4;

// In a value, R stands for the rank, J for the number of the batch job and L for that of the launch within it.
struct System {
    std::string name;
    std::map<std::string, std::string> variables;
    bool tells_size = true;
};

const System systems[] = {
    {"slurm", {{"SLURM_PROCID", "R"}, {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_JOB_ID", "J"}, {"SLURM_STEP_ID", "L"}}},
    {"slurm_requeued_with_pmix",
     {{"SLURM_PROCID", "R"},
      {"SLURM_STEP_NUM_TASKS", "4"},
      {"SLURM_JOB_ID", "7"},
      {"SLURM_RESTART_COUNT", "J"},
      {"PMIX_RANK", "R"},
      {"PMIX_NAMESPACE", "slurm.pmix.7.L"}}},
    {"pals", {{"PALS_RANKID", "R"}, {"PALS_APID", "5eed-J-L"}, {"PBS_JOBID", "J.server"}}, false},
    {"pals_with_cray_pmi", {{"PALS_RANKID", "R"}, {"PALS_APID", "5eed-J-L"}, {"PMI_RANK", "R"}, {"PMI_SIZE", "4"}}},
    // A job's id counts from the start of its instance, and each batch job is an instance.
    {"flux", {{"FLUX_TASK_RANK", "R"}, {"FLUX_JOB_SIZE", "4"}, {"FLUX_JOB_ID", "fL"}, {"FLUX_JOB_ID_PATH", "/fJ/fL"}}},
    {"jsrun", {{"JSM_NAMESPACE_RANK", "R"}, {"JSM_NAMESPACE_SIZE", "4"}, {"PMIX_NAMESPACE", "L"}, {"LSB_JOBID", "J"}}},
    {"lsf_array_with_blaunch",
     {{"RANK", "R"},
      {"WORLD_SIZE", "4"},
      {"MASTER_ADDR", "node1"},
      {"MASTER_PORT", "2950L"},
      {"LSF_PM_TASKID", "1R"},
      {"LSB_JOBID", "7"},
      {"LSB_JOBINDEX", "J"}}},
    {"pbs_with_pbsdsh",
     {{"RANK", "R"},
      {"WORLD_SIZE", "4"},
      {"MASTER_ADDR", "node1"},
      {"MASTER_PORT", "2950L"},
      {"PBS_TASKNUM", "1R"},
      {"PBS_JOBID", "J.server"}}},
    // Over ssh, only some ranks get the batch system's variables.
    {"intel_mpi",
     {{"PMI_RANK", "R"}, {"PMI_SIZE", "4"}, {"MPI_LOCALNRANKS", "2"}, {"I_MPI_HYDRA_UUID", "J-L"}, {"PBS_JOBID", "R"}}},
    {"open_mpi_5",
     {{"OMPI_COMM_WORLD_RANK", "R"},
      {"OMPI_COMM_WORLD_SIZE", "4"},
      {"PMIX_NAMESPACE", "prterun-nodeJ-L@1"},
      {"SLURM_JOB_ID", "R"}}},
};

class BatchSystem : public testing::TestWithParam<System> {
protected:
    // What `ask` gives in a process with only these variables. Ranks have different parents, as on different hosts.
    template <typename Ask>
    static std::string in_rank(char job, char launch, char rank, Ask ask) {
        std::array<int, 2> ends{};
        EXPECT_EQ(pipe(ends.data()), 0);
        const pid_t parent = fork();
        if (parent == 0) {
            if (fork() != 0) _exit(wait(nullptr) > 0 ? 0 : 1);
            clearenv();
            for (auto [name, value] : GetParam().variables) {
                for (char& each : value) each = each == 'J' ? job : each == 'L' ? launch : each == 'R' ? rank : each;
                setenv(name.c_str(), value.c_str(), 1);
            }
            const std::string answer = ask();
            _exit(write(ends[1], answer.data(), answer.size()) < 0 ? 1 : 0);
        }
        close(ends[1]);
        waitpid(parent, nullptr, 0);
        std::string answer(512, '\0');
        answer.resize(std::max<ssize_t>(read(ends[0], answer.data(), answer.size()), 0));
        close(ends[0]);
        return answer;
    }
};

TEST_P(BatchSystem, TellsTheRankAndTheSize) {
    EXPECT_EQ(in_rank('1', '1', '2', [] { return std::to_string(launcher_rank().value_or(-1)); }), "2");
    const auto place = [] {
        const std::optional<RankAndSize> found = launcher_rank_and_size();
        return found ? std::to_string(found->rank) + " of " + std::to_string(found->size) : "unknown";
    };
    EXPECT_EQ(in_rank('1', '1', '2', place), GetParam().tells_size ? "2 of 4" : "unknown");
}

TEST_P(BatchSystem, RanksShareARunIdThatNoOtherLaunchOrJobHas) {
    const auto id = [] { return capture::launcher_run_id(ranks); };
    const std::string first = in_rank('1', '1', '0', id);
    EXPECT_EQ(in_rank('1', '1', '3', id), first);
    EXPECT_NE(in_rank('1', '2', '0', id), first);
    EXPECT_NE(in_rank('2', '1', '0', id), first);
}

TEST_P(BatchSystem, LaunchesOfOneRunAreToldApart) {
    const auto launch = [] { return spool::identify({.world_size = ranks}).launch; };
    const std::string first = in_rank('1', '1', '0', launch);
    EXPECT_EQ(in_rank('1', '1', '3', launch), first);
    EXPECT_NE(in_rank('1', '2', '0', launch), first);
}

INSTANTIATE_TEST_SUITE_P(Launchers, BatchSystem, testing::ValuesIn(systems),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace lockstep
