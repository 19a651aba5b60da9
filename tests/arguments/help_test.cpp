#include "analysis/wording/help.hpp"

#include <gtest/gtest.h>

#include "arguments/paths.hpp"
#include "model/snapshot.hpp"

namespace lockstep::test {
namespace {

Fingerprint by_torch(Fingerprint call) {
    call.api = Api::torch;
    return call;
}

// The help for a finding of rank 0 about one call with this stack.
std::string help(Kind kind, const Fingerprint& call, const std::vector<Site>& frames) {
    Scene scene{1};
    const CallRef made = scene.call(0, call, 5);
    give_path(scene.trace(), 5, frames);
    return help_for(scene.trace(), {.kind = kind, .severity = info(kind).severity, .call = made, .suspects = {0}});
}

bool has(const std::string& text, const char* words) { return text.find(words) != std::string::npos; }

const Fingerprint sum = allreduce(items(4));
const Fingerprint gathering = exchange(Op::allgather, items(4), items(4));
const Site script{"train.py", 12, "<module>"};

TEST(Help, OffersNothingThatTheCallerCannotUse) {
    for (const KindInfo& row : kind_table) {
        if (row.kind == Kind::repaired || row.kind == Kind::stalled_rank || row.kind == Kind::rank_failed) continue;
        const bool needs_mpi = row.kind == Kind::in_place_mismatch || row.kind == Kind::op_on_derived_type ||
                               row.kind == Kind::buffer_overlap || row.kind == Kind::comm_leak;
        for (const Fingerprint& call : {sum, gathering, bcast(items(1))}) {
            for (const std::string& text :
                 {help(row.kind, call, {entry("VecNorm", "libpetsc.so"), {"a.cpp", 1}}),
                  help(row.kind, by_torch(call), {entry("Tensor.backward", "torch"), script}),
                  help(row.kind, call, {{.module = "/usr/bin/pw.x"}}),
                  needs_mpi || call.op == Op::allreduce ? "" : help(row.kind, by_torch(call), {script})}) {
                for (const char* words :
                     {"all_reduce_indexed", "with agree", "use agree", "IN_PLACE", "--repair", "v form", "gatherv",
                      "lockstep.", "lockstep::", "MPI_Comm", "nonblocking", "Grid", "a Group"})
                    EXPECT_FALSE(has(text, words)) << row.name << ": " << text;
            }
        }
    }
}

TEST(Help, NamesTheLibraryFunctionThatTheUserCalled) {
    EXPECT_EQ(help(Kind::extra_call, sum, {entry("VecNorm", "libpetsc.so"), {"solver.c", 36}}),
              "call VecNorm on every rank, and use the result only on rank 0.");
    EXPECT_TRUE(
        has(help(Kind::shape_mismatch, by_torch(sum), {entry("Tensor.backward", "torch"), script}), "same model"));
}

TEST(Help, NamesTheFunctionInsideATrainerThatOnlySomeRanksReach) {
    Scene scene{2};
    const CallRef made = scene.call(0, by_torch(gathering), 5);
    scene.call(1, by_torch(gathering), 6);
    for (const int32_t line : {5, 6}) {
        give_path(scene.trace(), line,
                  {entry("all_gather", "torch"), entry(line == 5 ? "Trainer.evaluate" : "Trainer.step", "hf"),
                   entry("Trainer.train", "hf"), script});
    }
    const std::string text = help_for(scene.trace(), {.kind = Kind::call_mismatch, .call = made, .suspects = {0}});
    EXPECT_TRUE(has(text, "only some ranks reach Trainer.evaluate") && !has(text, "Trainer.train")) << text;
}

TEST(Help, SuggestsPaddingForAnUnevenGatherUnderPyTorchOnly) {
    EXPECT_TRUE(has(help(Kind::shape_mismatch, by_torch(gathering), {script}), "pad the tensors"));
    EXPECT_TRUE(
        has(help(Kind::shape_mismatch, by_torch(gathering), {entry("Accelerator.gather", "accelerate"), script}),
            "pad the tensors to one shape on all ranks before Accelerator.gather"));
    EXPECT_TRUE(has(help(Kind::shape_mismatch, gathering, {script}), "use Allgatherv"));
}

TEST(Help, SpellsNamesAsTheCallersLanguageDoes) {
    EXPECT_TRUE(has(help(Kind::shape_mismatch, sum, {script}), "lockstep.collectives.all_reduce_indexed"));
    EXPECT_TRUE(has(help(Kind::shape_mismatch, sum, {{"a.cpp", 1}}), "lockstep::collectives::all_reduce_indexed"));
    EXPECT_FALSE(has(help(Kind::shape_mismatch, sum, {{"a.f90", 1}}), "all_reduce_indexed"));
    EXPECT_TRUE(has(help(Kind::in_place_mismatch, sum, {script}), "MPI.IN_PLACE"));
    EXPECT_TRUE(has(help(Kind::in_place_mismatch, sum, {{"a.f90", 1}}), "MPI_IN_PLACE"));
}

TEST(Help, FitsWhatTheSuspectWasDoing) {
    Scene scene{2};
    const auto help_with = [&](Kind kind, const Snapshot& snapshot) {
        scene.process(1).snapshot = std::make_shared<Snapshot>(snapshot);
        return help_for(scene.trace(), {.kind = kind, .suspects = {1}});
    };
    const auto doing = [&](Activity activity) {
        return Snapshot{.threads = {{.activity = activity, .stack = scene.stack({script})}}};
    };
    EXPECT_TRUE(has(help_with(Kind::stalled_rank, doing(Activity::lock)), "this lock"));
    EXPECT_TRUE(has(help_with(Kind::stalled_rank, doing(Activity::computing)), "the loop"));
    EXPECT_TRUE(has(help_with(Kind::rank_failed, {.failure = Failure{.what = "SIGSEGV"}}), "pointers"));
    EXPECT_TRUE(has(help_with(Kind::rank_failed, {.failure = Failure{Failure::Cause::exception}}), "this exception"));
}

TEST(DebugInformation, IsAskedForOnlyWhereTheUsersOwnCodeLacksIt) {
    const auto note = [](const std::vector<Site>& frames) {
        Scene scene{1};
        const CallRef made = scene.call(0, sum, 5);
        give_path(scene.trace(), 5, frames);
        return note_on_debug_information(scene.trace(), {.call = made});
    };
    const Site library = entry("VecNorm", "/usr/lib/libpetsc.so");
    EXPECT_EQ(note({library, {"solver.c", 36}}), "");
    EXPECT_EQ(note({library, {.function = "main", .module = "/home/app"}}),
              "No debug information was found for app; build with -g to get files and lines.");
    EXPECT_EQ(note({{.function = "VecNorm", .module = library.module}}),
              "No debug information was found for libpetsc.so; a package of debug symbols would give files and lines.");
}

}  // namespace
}  // namespace lockstep::test
