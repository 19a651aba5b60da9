#pragma once

#include <functional>
#include <string>

#include "debug/progress.hpp"
#include "debug/target.hpp"
#include "feed/arguments.hpp"
#include "feed/positions.hpp"

namespace lockstep::debug {

// How a rerun has gone, the gravest last.
enum class Course : uint8_t { as_recorded, other_values, record_ended, other_calls, cannot_feed };

struct SessionOptions {
    Target target;
    std::string folder;  // of the socket
    bool has_debugger = false;
    bool keep_going = false;  // past inputs that differ
    // Gets printable lines for the user, the first of which starts like a sentence after a colon.
    std::function<void(const std::string&)> say;
};

// Answers one run of the program. A debugger may start several.
class Session {
public:
    Session(const Record& record, const SessionOptions& options)
        : record_{record}, options_{options}, progress_{record} {}
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    [[nodiscard]] feed::Reply reply(const feed::Question& question);
    // Learns of the steps that the program has made without asking.
    void catch_up();

    [[nodiscard]] Course course() const { return course_; }
    [[nodiscard]] int64_t other_inputs() const { return other_inputs_; }
    // The first of the record's steps that the program has not made.
    [[nodiscard]] std::optional<Step> next_step() const;

private:
    [[nodiscard]] feed::Reply begin(const feed::Question& question);
    [[nodiscard]] feed::Reply feed_steps(uint32_t strand, size_t place);
    [[nodiscard]] feed::Outcome outcome_of(Step step);
    [[nodiscard]] feed::Reply compare_input(Step step, std::string_view data);
    [[nodiscard]] feed::Reply judge_polls(const feed::Question& question);
    [[nodiscard]] feed::Reply end(Course course, const std::string& text);
    [[nodiscard]] feed::Reply end_of_record(const feed::Question& question);
    [[nodiscard]] std::string after_last_step(const feed::Question& question) const;
    [[nodiscard]] std::string place_of(const feed::Step& step) const;

    const Record& record_;
    const SessionOptions& options_;
    feed::Arguments arguments_;
    const feed::Positions* positions_ = nullptr;
    Progress progress_;
    Course course_ = Course::as_recorded;
    int64_t other_inputs_ = 0;
};

// "in the job, rank 2 was killed by SIGTERM in Allreduce #38 on MPI_COMM_WORLD at a.c:25"
[[nodiscard]] std::string fate_text(const Record& record);

}  // namespace lockstep::debug
