#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/checker/checked_run.hpp"
#include "formats/output.hpp"

// What the calls' and the messages' parts of the Perfetto export share.
namespace lockstep::perfetto {

// The format counts in microseconds.
[[nodiscard]] std::string micros(int64_t nanoseconds);

// A JSON object's members, each with a comma behind it.
class Members {
public:
    Members& text(std::string_view key, std::string_view value);
    Members& number(std::string_view key, std::optional<int64_t> value);
    [[nodiscard]] std::string object() const { return "{" + written_.substr(0, written_.size() - 1) + "}"; }

private:
    std::string written_;
};

struct Track {
    ProcessId process = 0;
    uint32_t thread = 0;
    bool for_messages = false;  // slices on a track must nest, which a thread's calls and waits need not
};

// The list of events, on one clock.
class Events {
public:
    Events(const CheckedRun& run, const TextSink& sink);

    void write(char phase, Track track, std::string_view rest);
    [[nodiscard]] int64_t aligned(ProcessId process, int64_t time_ns) const;

private:
    const Excerpt& verdict_;
    const TextSink& sink_;
    int64_t origin_ns_ = 0;
    std::string_view separator_ = "\n";
};

// A slice for each blocked wait, a mark for each send and receive, and a flow from each send to its receive.
void write_messages(const CheckedRun& run, Events& events);

}  // namespace lockstep::perfetto
