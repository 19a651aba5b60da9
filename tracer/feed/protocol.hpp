#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "feed/attempt.hpp"
#include "spool/answer_layout.hpp"
#include "spool/records.hpp"

// What a rerun asks of `lockstep debug`, which has the trace. Both come from one build, so nothing here is a format.
namespace lockstep::feed {

// The function in the rerun that gdb stops in.
inline constexpr const char* breakpoint = "lockstep_rerun_stops";

enum class Topic : uint8_t {
    step,           // the program begins `step`, as the one at `position`
    other_input,    // the step at `position` has other checksums; `text` is its data, unless that is very large
    no_result,      // that step needs a result that the reply did not have
    no_return,      // that step is over, though the job's never was
    answers,        // some of `kind`, from the one at `position` on
    no_answer,      // the function `text` needs one, and there is none left
    polls_in_vain,  // with the function `text`, and for much longer than the record says
    other_course,   // as in Feed::differ
    refusal,        // as in Feed::refuse
};
constexpr Topic last_of(Topic) { return Topic::refusal; }

// An Attempt on its way. Each side has defined its keys, in this question or reply or in an earlier one.
struct Step {
    spool::Key fingerprint;
    std::optional<spool::Key> call_site;
    std::optional<uint64_t> comm;
    int64_t seq = no_seq;
    Nesting nesting = Nesting::single;
    std::optional<Address> message;
};

// How a step went in the job.
struct Outcome {
    Step step;
    std::vector<uint64_t> checksums;  // of its input; none if they cannot be compared
    std::optional<std::string> result;
    bool returns = true;
    std::optional<CallError> error;
};

struct Question {
    Topic topic = Topic::step;
    uint32_t strand = 0;
    int64_t position = 0;
    AnswerKind kind = AnswerKind::clock;
    std::string text;
    std::optional<Step> step;
    std::vector<spool::Definition> definitions;
    int64_t process_id = 0;
};

enum class Order : uint8_t { go_on, stop, stop_and_exit };
constexpr Order last_of(Order) { return Order::stop_and_exit; }

struct Reply {
    Order order = Order::go_on;
    // Of the step that was asked about, and of some that follow it. Waiting for a reply to each would take a busy host
    // milliseconds, so the rerun compares those itself, and asks again only when they are used up or it differs.
    std::vector<Outcome> outcomes;
    std::vector<spool::Definition> definitions;
    std::vector<Answer> answers;
};

}  // namespace lockstep::feed

namespace lockstep::spool {
LOCKSTEP_LAYOUT(feed::Address, x.function, x.peer, x.tag, x.count, x.wildcards);
LOCKSTEP_LAYOUT(feed::Step, x.fingerprint, x.call_site, x.comm, x.seq, x.nesting, x.message);
LOCKSTEP_LAYOUT(feed::Question, x.topic, x.strand, x.position, x.kind, x.text, x.step, x.definitions, x.process_id);
LOCKSTEP_LAYOUT(feed::Outcome, x.step, x.checksums, x.result, x.returns, x.error);
LOCKSTEP_LAYOUT(feed::Reply, x.order, x.outcomes, x.definitions, x.answers);
}  // namespace lockstep::spool
