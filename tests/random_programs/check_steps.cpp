// Checks each step of a trace as a job of its own, and prints the reports as a JSON array.
#include <cstdio>

#include "analysis/report.hpp"
#include "store/trace_file.hpp"

namespace {

using namespace lockstep;

Trace without_calls(Trace trace) {
    for (Process& process : trace.processes) {
        process.calls = {};
        process.details.clear();
    }
    for (Comm& comm : trace.comms) {
        // Each step has communicators of its own. The others would count as leaks.
        comm.site = no_id;
        for (Member& member : comm.members) member.calls = member.parts = {};
    }
    return trace;
}

void copy_step(const Trace& from, size_t step, Trace& to) {
    for (ProcessId id = 0; id < from.processes.size(); ++id) {
        const Process& process = from.processes[id];
        for (CallRef call{id, process.steps[step].next_call}; call.index < process.steps[step + 1].next_call;
             ++call.index) {
            const CallRef copy =
                to.add_call(id, process.calls.context(call.index), from.seq(call), from.enter_ns(call));
            if (const auto exit_ns = from.exit_ns(call)) to.processes[id].calls.set_exit(copy.index, *exit_ns);
        }
    }
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    const TraceFile file{argv[1]};
    const Trace empty = without_calls(file.trace());
    for (size_t step = 0; step + 1 < empty.processes.front().steps.size(); ++step) {
        Trace trace = empty;
        copy_step(file.trace(), step, trace);
        std::printf("%c%s", step == 0 ? '[' : ',', report_json(trace, analyse(trace), {}).c_str());
    }
    std::puts("]");
}
