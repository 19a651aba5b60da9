#include "viewer/state/rank_place.hpp"

#include <algorithm>

#include "analysis/call_fields.hpp"
#include "analysis/unwinding.hpp"
#include "analysis/whereabouts.hpp"
#include "analysis/wording/places.hpp"
#include "model/text.hpp"

namespace lockstep::viewer {
namespace {

// A library that gives up a wait, or refuses a call, only reports what is wrong with that call.
const Failure* own_failure(const Process& process, const Standing& standing) {
    const Failure* const failure = failure_of(process);
    if (failure == nullptr || standing.gave_up) return nullptr;
    return standing.blocked && failure->cause == Failure::Cause::mpi_error ? nullptr : failure;
}

}  // namespace

RankPlace::RankPlace(const Run& run, ProcessId process, std::optional<size_t> thread)
    : trace_{run.verdict.trace},
      standing_{run.standing(process)},
      process_{process},
      site_{standing_.site},
      stack_{standing_.stack} {
    const auto take_stack = [this](Sign sign, StackId stack) {
        sign_ = sign;
        stack_ = stack;
        site_ = own_frame_of(trace_, stack);
    };
    const Process& own = trace_.processes[process];
    if (thread && own.snapshot && *thread < own.snapshot->threads.size()) {
        thread_ = &own.snapshot->threads[*thread];
    } else if (const Failure* const failure = own_failure(own, standing_)) {
        take_stack(Sign::failure, failure->stack);
    } else if (standing_.blocked) {
        find_wait();
    } else if (standing_.fate != Fate::finished) {
        const std::vector<const ThreadStack*> threads = telling_threads(trace_, process);
        if (!threads.empty()) thread_ = threads.front();
    }
    if (thread_ != nullptr) take_stack(Sign::sample, thread_->stack);
}

void RankPlace::find_wait() {
    sign_ = standing_.call ? Sign::call : Sign::wait;
    for (Wait& wait : waits_of(trace_, process_)) {
        if (wait.site != site_ || wait.stack != stack_ || !standing_.text.starts_with("in " + wait.function)) continue;
        sign_ = Sign::wait;
        targets_ = std::move(wait.targets);
        return;
    }
}

std::vector<const Site*> RankPlace::frames(bool all) const {
    std::vector<const Site*> frames;
    for (const SiteId frame : all&& stack_ != no_id ? trace_.stacks[stack_] : telling_frames(trace_, stack_))
        frames.push_back(&trace_.sites[frame]);
    if (site_ != no_id && std::ranges::count(frames, trace_.sites[site_].location(), &Site::location) == 0)
        frames.insert(frames.begin(), &trace_.sites[site_]);
    return frames;
}

std::string RankPlace::doing() const {
    const Process& process = trace_.processes[process_];
    if (sign_ == Sign::failure) return failure_text(*failure_of(process));
    if (sign_ == Sign::sample && thread_->thread == 0 && ended_by_itself(standing_.fate))
        return ending_text(process.ending);
    if (sign_ == Sign::sample) {
        const std::string clause = activity_text(*thread_, is_alive(standing_.fate), false);
        return clause.substr(clause.find(' ') + 1);
    }
    std::string text = standing_.text;
    const std::string path = at_path(trace_, site_, stack_);
    if (const size_t start = text.find(path); start != std::string::npos) text.erase(start, path.size());
    if (standing_.queued) text += ", on the GPU";
    return !standing_.blocked && ended_by_itself(standing_.fate) ? ending_text(process.ending) + " " + text : text;
}

std::string RankPlace::where() const {
    const std::string path = at_path(trace_, site_, stack_);
    return path.empty() ? path : path.substr(1);
}

std::string RankPlace::text() const { return doing() + at_path(trace_, site_, stack_); }

std::string RankPlace::ending() const {
    if (is_alive(standing_.fate) || standing_.fate == Fate::unknown) return {};
    const Process& process = trace_.processes[process_];
    const std::string text = ending_text(process.ending);
    return doing().starts_with(text) ? "" : text;
}

std::string RankPlace::nearest_call() const {
    const CallRef call = standing_.call;
    if ((sign_ != Sign::failure && sign_ != Sign::sample) || (call && trace_.fingerprint(call).op == Op::abort))
        return {};
    if (standing_.queued) return "Its GPU is " + standing_.text + ".";
    const bool came_later = call && call.index >= first_unwinding_call(trace_, process_);
    return (came_later ? "On its way out, it was last seen " : "That is ") + standing_.text + ".";
}

std::vector<std::string> RankPlace::awaited() const {
    std::vector<std::string> texts;
    for (const WaitTarget& target : targets_) {
        if (target.kind == WaitKind::collective) {
            texts.push_back(target.call == no_id ? "a collective" : call_name(trace_, {process_, target.call}));
            continue;
        }
        std::string& text = texts.emplace_back(target.kind == WaitKind::send ? "its send to " : "a message from ");
        text += target.peer == unknown_rank ? "any rank" : "rank " + std::to_string(target.peer);
        text += target.tag < 0 ? " with any tag" : " with tag " + std::to_string(target.tag);
        if (target.comm != no_id) text += " on " + trace_.comms[target.comm].title();
    }
    return texts;
}

const Site* find_frame(const std::vector<const Site*>& frames, const Site& wanted) {
    auto found =
        std::ranges::find_if(frames, [&](const Site* frame) { return frame->description() == wanted.description(); });
    if (found == frames.end() && wanted.role != FrameRole::own && !wanted.function.empty())
        found = std::ranges::find(frames, wanted.function, &Site::function);
    return found != frames.end() ? *found : nullptr;
}

}  // namespace lockstep::viewer
