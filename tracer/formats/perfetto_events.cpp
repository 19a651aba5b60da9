#include "formats/perfetto_events.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/message_times.hpp"

namespace lockstep::perfetto {

std::string micros(int64_t nanoseconds) { return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000); }

Members& Members::text(std::string_view key, std::string_view value) {
    if (!value.empty()) written_ += fmt::format(R"("{}":{},)", key, json_string(value));
    return *this;
}

Members& Members::number(std::string_view key, std::optional<int64_t> value) {
    if (value) written_ += fmt::format(R"("{}":{},)", key, *value);
    return *this;
}

// Perfetto drops events before time zero.
Events::Events(const CheckedRun& run, const TextSink& sink)
    : verdict_{*run.verdict()}, sink_{sink}, origin_ns_{std::min<int64_t>(first_message_ns(run).value_or(0), 0)} {
    for (ProcessId id = 0; id < verdict_.trace.processes.size(); ++id) {
        const CallLog& calls = verdict_.trace.processes[id].calls;
        if (!calls.empty())
            origin_ns_ = std::min(origin_ns_, calls.enter_ns(0) + verdict_.analysis.clocks[id].offset_ns);
    }
}

// Perfetto takes the id 0 for the idle task, and a thread with its process's id for the main one.
void Events::write(char phase, Track track, std::string_view rest) {
    constexpr uint64_t first_for_messages = 1'000'000'000;
    const uint64_t pid = track.process + 1;
    const uint64_t tid =
        pid + uint64_t{track.thread} * verdict_.trace.processes.size() + (track.for_messages ? first_for_messages : 0);
    sink_(fmt::format(R"({}{{"ph":"{}","pid":{},"tid":{},{}}})", separator_, phase, pid, tid, rest));
    separator_ = ",\n";
}

int64_t Events::aligned(ProcessId process, int64_t time_ns) const {
    return std::max<int64_t>(time_ns + clock_offset_ns(verdict_.analysis, process) - origin_ns_, 0);
}

}  // namespace lockstep::perfetto
