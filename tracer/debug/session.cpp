#include "debug/session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/checker/checked_run.hpp"
#include "debug/comparison.hpp"
#include "debug/obstacles.hpp"
#include "model/back_ends.hpp"
#include "model/path.hpp"
#include "model/text.hpp"
#include "rules/meeting.hpp"
#include "store/symbols.hpp"

namespace lockstep::debug {
namespace {

using feed::Order;
using feed::Reply;
using feed::Topic;

constexpr size_t answers_per_reply = 4096, steps_ahead = 2048, bytes_ahead = 4 << 20;

const Standing& standing_of(const Record& record) { return record.file().run().verdict()->analysis.waits[record.id()]; }

}  // namespace

std::string fate_text(const Record& record) {
    const Standing& standing = standing_of(record);
    const bool is_passive = standing.fate == Fate::killed || standing.fate == Fate::stopped;
    const std::string ending =
        is_alive(standing.fate) ? "was last seen" : (is_passive ? "was " : "") + ending_text(record.process().ending);
    return fmt::format("in the job, {} {} {}", record.rank_text(), ending, standing.text);
}

void Session::catch_up() {
    for (uint32_t strand = 0; positions_ != nullptr && strand < positions_->size(); ++strand)
        progress_.catch_up(strand, (*positions_)[strand]);
}

std::optional<Step> Session::next_step() const {
    const std::optional<size_t> next = progress_.first_unmade();
    return next ? std::optional{record_.steps()[*next]} : std::nullopt;
}

Reply Session::reply(const feed::Question& question) {
    if (positions_ == nullptr) positions_ = &feed::map_positions(options_.folder, question.process_id);
    if (question.strand < positions_->size()) progress_.catch_up(question.strand, (*positions_)[question.strand]);
    arguments_.learn(question.definitions);
    const auto step = [&] { return record_.steps()[progress_.find(question.strand, question.position).value()]; };
    switch (question.topic) {
        case Topic::step: return begin(question);
        case Topic::other_input: return compare_input(step(), question.text);
        case Topic::no_result: return end(Course::cannot_feed, lack_of_result(record_, step()));
        case Topic::no_return:
        case Topic::no_answer: return end_of_record(question);
        case Topic::polls_in_vain: return judge_polls(question);
        case Topic::other_course:
            return end(Course::other_calls, printable(fmt::format("the program differs from the record {}: {}.",
                                                                  after_last_step(question), question.text)));
        case Topic::refusal:
            return end(Course::cannot_feed, printable(fmt::format("a rerun cannot feed {}.", question.text)));
        case Topic::answers: break;
    }
    std::span answers = record_.answers(question.kind, progress_.counterpart(question.strand));
    answers = answers.subspan(std::min<size_t>(question.position, answers.size()));
    answers = answers.first(std::min(answers_per_reply, answers.size()));
    return {.answers = {answers.begin(), answers.end()}};
}

Reply Session::begin(const feed::Question& question) {
    const feed::Step& step = question.step.value();
    const Attempt now = arguments_.attempt_of(step);
    const std::optional<size_t> place = progress_.due(question.strand, now);
    if (!place) {
        // A rank that was killed might have made this call next.
        const Course course = ended_by_itself(standing_of(record_).fate) ? Course::other_calls : Course::record_ended;
        return end(course,
                   fmt::format("the record ends here: {}. The program goes on to this:\n{}",
                               printable(fate_text(record_)), comparison_text(record_, now, place_of(step), {})));
    }
    const Step recorded = record_.steps()[*place];
    if (is_same(now, record_.attempt(recorded))) {
        progress_.note_made(question.strand, *place);
        return feed_steps(question.strand, *place);
    }
    return end(Course::other_calls,
               fmt::format("the program differs from the record of {}:\n{}  The trace cannot tell "
                           "what would follow. Run the whole job to see that.",
                           record_.rank_text(), comparison_text(record_, now, place_of(step), recorded)));
}

feed::Outcome Session::outcome_of(Step step) {
    const Fingerprint& arguments = record_.arguments(step);
    // MPI's answers tell which calls returned.
    feed::Outcome outcome{.step = arguments_.step_of(record_.attempt(step)),
                          .returns = back_end_of(arguments).runs_on_mpi || record_.has_ended(step)};
    if (const CallError* const error = record_.error(step)) outcome.error = *error;
    if (const Payload* const payload = record_.payload(step)) {
        // A corrected collective's input is summed in another order unless its data is kept. Its parts are compared.
        if (!arguments.has_padding() && arguments.api != Api::corrected) outcome.checksums = payload->sent;
        if (const auto data = payload->output_key != 0 ? record_.file().read_data(payload->output_key) : std::nullopt)
            outcome.result.emplace(reinterpret_cast<const char*>(data->data()), data->size());
    }
    return outcome;
}

Reply Session::feed_steps(uint32_t strand, size_t place) {
    const Step step = record_.steps()[place];
    Reply reply;
    reply.outcomes.push_back(outcome_of(step));
    for (size_t bytes = 0; strand < positions_->size() && bytes < bytes_ahead && reply.outcomes.size() < steps_ahead;) {
        const std::optional<size_t> next = progress_.ahead(strand, std::ssize(reply.outcomes) - 1);
        // PyTorch's steps may come from any strand.
        if (!next || next == options_.target.step || record_.arguments(record_.steps()[*next]).api == Api::torch) break;
        const std::optional<std::string>& result =
            reply.outcomes.emplace_back(outcome_of(record_.steps()[*next])).result;
        bytes += result ? result->size() : 0;
    }
    reply.definitions = arguments_.take_definitions();
    if (place == options_.target.step && options_.has_debugger) {
        options_.say(printable(fmt::format("{} is about to call {}. {}.", record_.rank_text(), record_.name(step),
                                           options_.target.reason)));
        reply.order = Order::stop;
    }
    return reply;
}

Reply Session::compare_input(Step step, std::string_view data) {
    course_ = std::max(course_, Course::other_values);
    if (++other_inputs_ > 1 && options_.keep_going) return {};
    const char* const way_on = options_.keep_going     ? "The rerun goes on"
                               : options_.has_debugger ? "`continue` goes on"
                                                       : "--keep-going goes on";
    options_.say(fmt::format(
        "the program differs from the record of {}: it passes other data to {}.\n  {}\n  If it has not been changed, "
        "the "
        "data may hold a time, an address, a random number or memory that was never set.\n  {} with the recorded "
        "results.",
        record_.rank_text(), printable(record_.name(step)), printable(other_input_text(record_, step, data)), way_on));
    return {options_.keep_going ? Order::go_on : options_.has_debugger ? Order::stop : Order::stop_and_exit};
}

Reply Session::judge_polls(const feed::Question& question) {
    if (progress_.find(question.strand, question.position)) {
        return end(
            Course::other_calls,
            printable(fmt::format("the program differs from the record {}: it goes on polling with {}, where the "
                                  "job's rank did not.",
                                  after_last_step(question), question.text)));
    }
    return ended_by_itself(standing_of(record_).fate) ? Reply{} : end_of_record(question);
}

Reply Session::end_of_record(const feed::Question& question) {
    const bool is_at_step = question.topic == Topic::no_return;
    const std::optional<size_t> last = progress_.find(question.strand, question.position - (is_at_step ? 0 : 1));
    const CallError* const error = last ? record_.error(record_.steps()[*last]) : nullptr;
    std::string more = error != nullptr ? " The call failed: " + error->text : "";
    if (question.topic == Topic::polls_in_vain) more = " The program keeps polling with " + question.text + ".";
    const std::string where = is_at_step ? "in " + record_.name(record_.steps()[*last]) : "here";
    return end(Course::record_ended,
               printable(fmt::format("the record ends {}: {}.{}", where, fate_text(record_), more)));
}

Reply Session::end(Course course, const std::string& text) {
    course_ = std::max(course_, course);
    options_.say(text);
    return {Order::stop_and_exit};
}

std::string Session::after_last_step(const feed::Question& question) const {
    const std::optional<size_t> last = progress_.find(question.strand, question.position - 1);
    return fmt::format("of {} {}", record_.rank_text(),
                       last ? "in or after " + record_.name(record_.steps()[*last]) : "before its first call");
}

std::string Session::place_of(const feed::Step& step) const {
    if (!step.call_site) return "";
    const store::ResolvedCallSite found = store::Symbols{}.resolve(
        spool::decode<std::vector<spool::Frame>>(arguments_.body(*step.call_site)), {.cut = true});
    return store::path_of(found.site, found.stack).text();
}

}  // namespace lockstep::debug
