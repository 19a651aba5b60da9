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

    bool operator==(const ArgumentEdits&) const = default;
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
    // What `lockstep replay --fixed` would refuse with, or an empty text. A fix that only works around the library is
    // refused until a replay has shown the library at fault. Null while that is being worked out in the background.
    [[nodiscard]] const std::string* why_no_fix(const Session& session);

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
    [[nodiscard]] Planner planner(const Session& session, replay::DataReader reader) const;
    [[nodiscard]] std::string next_trace_path();

    // What decides a replay's plan. A running job's further calls do not count, or its plan would never be ready.
    struct Subject {
        ReplayScope scope = ReplayScope::finding;
        int32_t finding = 0;
        CallKey call;
        int64_t range_columns = 0;
        size_t part = 0;
        size_t findings = 0;
        bool running = false;
        ArgumentEdits edits;
        std::string mpi;

        bool operator==(const Subject&) const = default;
    };
    [[nodiscard]] Subject subject(const Session& session) const;

    Subject replayed_;
    bool library_failed_ = false;  // in that replay
    Subject fix_asked_for_;
    bool fix_asked_after_library_failed_ = false;
    std::unique_ptr<Task> fix_check_;  // its error is the refusal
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
