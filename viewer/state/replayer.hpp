#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "replay/replay.hpp"
#include "viewer/state/session.hpp"
#include "viewer/state/task.hpp"

namespace lockstep::viewer {

// What the user has typed to change the replayed arguments. An empty field keeps what was recorded.
struct ArgumentEdits {
    std::string ranks, count, dtype, root, op;
};

// `all_shown` is the whole run, or of a long one the part that is shown.
enum class ReplayScope : uint8_t { finding, calls, all_shown };

struct ReplayOutcome {
    std::optional<replay::Result> before;  // as recorded, beside a fixed run
    replay::Result result;
};

// Replays a session's selection in the background.
class Replayer {
public:
    explicit Replayer(Wake wake) : wake_{std::move(wake)} {}
    Replayer(const Replayer&) = delete;
    Replayer& operator=(const Replayer&) = delete;
    // Ends a running replay, and removes the replays' own traces.
    ~Replayer();

    // The user's choice if the selection allows it, else the nearest to it.
    [[nodiscard]] ReplayScope scope(const Session& session) const;
    [[nodiscard]] static bool allows(const Session& session, ReplayScope scope);
    // Empty if there is a fix to try for what would be replayed.
    [[nodiscard]] const std::string& why_no_fix(const Session& session);

    void start(const Session& session, bool fixed);
    void save_reproducer(const Session& session, const std::string& path);
    void cancel();
    // Takes over a finished task's result.
    void update();

    [[nodiscard]] const Task* task() const { return task_.get(); }
    [[nodiscard]] const ReplayOutcome* outcome() const { return outcome_.get(); }
    [[nodiscard]] const std::string& error() const { return error_; }
    [[nodiscard]] const std::string& news() const { return news_; }

    ReplayScope wanted_scope = ReplayScope::finding;
    ArgumentEdits edits;
    std::string mpi;  // empty prefers the one that recorded the trace

private:
    using Planner = std::function<replay::PlanPtr(bool fixed)>;
    [[nodiscard]] Planner planner(const Session& session) const;
    [[nodiscard]] std::string next_trace_path();

    // The latest answer of why_no_fix, which is asked in every frame.
    struct KnownFix {
        std::weak_ptr<const Run> run;
        Selection selection;
        ReplayScope scope = ReplayScope::finding;
        std::string refusal;
    };

    KnownFix fix_;
    Wake wake_;
    std::string folder_;
    int replays_ = 0;
    std::string error_;
    std::string news_;
    std::string pending_news_;
    std::shared_ptr<ReplayOutcome> outcome_;
    std::shared_ptr<ReplayOutcome> pending_;
    std::unique_ptr<Task> task_;
};

}  // namespace lockstep::viewer
