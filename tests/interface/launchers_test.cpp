#include "interface/launchers.hpp"

#include <gtest/gtest.h>

#include <map>
#include <string>

namespace lockstep {
namespace {

void launch_with(const std::map<std::string, std::string>& variables) {
    for (const LauncherVariables& launcher : launcher_variables) {
        unsetenv(launcher.rank);
        if (launcher.size != nullptr) unsetenv(launcher.size);
    }
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

TEST(Launchers, MpirunCountsBeforeTheSlurmStepAroundIt) {
    launch_with({{"PMI_RANK", "5"}, {"PMI_SIZE", "8"}, {"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}});
    EXPECT_EQ(launcher_rank(), 5);
    EXPECT_EQ(launcher_rank_and_size(), (RankAndSize{5, 8}));
}

TEST(Launchers, TorchrunUnderMpirunIsTheInnerOne) {
    launch_with({{"RANK", "6"}, {"WORLD_SIZE", "8"}, {"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "2"}});
    EXPECT_EQ(launcher_rank_and_size(), (RankAndSize{6, 8}));
    EXPECT_EQ(rank_and_size_from(Launchers::of_mpi), (RankAndSize{1, 2}));
}

TEST(Launchers, ABatchScriptIsNoRankOfAJob) {
    launch_with({{"SLURM_PROCID", "0"}});
    EXPECT_EQ(launcher_rank(), 0);
    EXPECT_EQ(launcher_rank_and_size(), std::nullopt);
}

TEST(Launchers, ValuesThatAreNoRankAreIgnored) {
    launch_with({{"RANK", "first"}, {"WORLD_SIZE", "2"}, {"PMIX_RANK", ""}});
    EXPECT_EQ(launcher_rank(), std::nullopt);
    launch_with({{"RANK", "2"}, {"WORLD_SIZE", "2"}});
    EXPECT_EQ(launcher_rank_and_size(), std::nullopt);
}

}  // namespace
}  // namespace lockstep
