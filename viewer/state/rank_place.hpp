#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.hpp"
#include "viewer/state/run.hpp"

namespace lockstep::viewer {

// Where a process of the verdict stands, or stood when it ended. It points into that verdict.
class RankPlace {
public:
    // What tells where it is. With `last_call` nothing does, but that call is the nearest that is known.
    enum class Sign : uint8_t { failure, wait, call, sample, last_call };

    // `thread` is an index in the process's snapshot.
    RankPlace(const Run& run, ProcessId process, std::optional<size_t> thread = std::nullopt);

    [[nodiscard]] Sign sign() const { return sign_; }
    // The innermost of the user's lines, or no_id.
    [[nodiscard]] SiteId site() const { return site_; }
    // Innermost first. Without `all`, the libraries' inner frames are left out.
    [[nodiscard]] std::vector<const Site*> frames(bool all) const;
    // "in Recv, for a message from rank 0 with tag 1", "crashed with SIGSEGV", "sleeping"
    [[nodiscard]] std::string doing() const;
    // "at halo.c:14, from halo.c:35"; may be empty.
    [[nodiscard]] std::string where() const;
    // Both together.
    [[nodiscard]] std::string text() const;
    // "killed by SIGTERM"; empty if it is alive, or if doing() tells.
    [[nodiscard]] std::string ending() const;
    // "That is after Bcast #3 on row at a.c:7.", for a place that is no call or wait; may be empty.
    [[nodiscard]] std::string nearest_call() const;
    // "a message from rank 0 with tag 1 on row", for each thing that its wait is for.
    [[nodiscard]] std::vector<std::string> awaited() const;

private:
    void find_wait();

    const Trace& trace_;
    const Standing& standing_;
    ProcessId process_;
    Sign sign_ = Sign::last_call;
    SiteId site_;
    StackId stack_;
    const ThreadStack* thread_ = nullptr;
    std::vector<WaitTarget> targets_;
};

// A library's frames go by their function in a merged tree, whatever line each rank is at. Null if it is not there.
[[nodiscard]] const Site* find_frame(const std::vector<const Site*>& frames, const Site& wanted);

}  // namespace lockstep::viewer
