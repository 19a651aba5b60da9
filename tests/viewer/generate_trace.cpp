#include <cstdio>
#include <memory>
#include <string>

#include "model/snapshot.hpp"
#include "store/trace_file.hpp"
#include "viewer/generated_run.hpp"

namespace lockstep {
namespace {

// Each rank is killed 30 frames deep. Most are at one place, and every fourth at one of many others.
void kill_all_ranks(Trace& trace) {
    constexpr int32_t depth = 30;
    const auto frame = [&](int32_t line, const std::string& function) {
        trace.sites.push_back({.file = "train.cpp", .line = line, .function = function});
        return static_cast<SiteId>(trace.sites.size() - 1);
    };
    std::vector<SiteId> frames{no_id};
    for (int32_t caller = 1; caller < depth; ++caller) frames.push_back(frame(100 + caller, "layer"));
    const auto first_stack = static_cast<StackId>(trace.stacks.size());
    for (Process& process : trace.processes) {
        const bool has_own_place = process.rank % 4 == 0;
        if (has_own_place) {
            frames.front() = frame(1000 + process.rank, "load");
            trace.stacks.push_back(frames);
        }
        const ThreadStack thread{.activity = Activity::lock,
                                 .stack = has_own_place ? static_cast<StackId>(trace.stacks.size() - 1) : first_stack};
        process.snapshot = std::make_shared<const Snapshot>(Snapshot{process.last_seen_ns, {thread}});
        process.ending = {EndKind::killed};
    }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
    const std::string variant = argc == 5 ? argv[4] : "";
    if (argc != 4 && variant != "more-faults" && variant != "killed") {
        std::fputs("usage: generate_viewer_trace TRACE RANKS COLLECTIVES [more-faults|killed]\n", stderr);
        return 2;
    }
    lockstep::Trace trace = lockstep::generated_run(std::stoi(argv[2]), std::stoll(argv[3]), variant == "more-faults");
    if (variant == "killed") lockstep::kill_all_ranks(trace);
    lockstep::write_trace(argv[1], trace);
}
