#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/thresholds.hpp"
#include "model/trace.hpp"

namespace lockstep {

// What has become of a process.
enum class Fate : uint8_t {
    running,   // in no call that could block it
    waiting,   // in a collective, a point-to-point call or a Wait
    finished,  // exited with status 0
    failed,    // exited with another status
    died,      // crashed or aborted
    stopped,   // by the guard
    killed,    // from outside
    unknown,   // an imported log just ends
};

// Never `waiting`, which only the wait graph knows.
[[nodiscard]] Fate fate_after(Ending ending);
[[nodiscard]] constexpr bool is_alive(Fate fate) { return fate == Fate::running || fate == Fate::waiting; }
[[nodiscard]] constexpr bool ended_badly(Fate fate) { return fate == Fate::failed || fate == Fate::died; }
// Nothing from outside cut its work short, so it would not have made any more calls.
[[nodiscard]] constexpr bool ended_by_itself(Fate fate) { return fate == Fate::finished || ended_badly(fate); }
// It is still at work, or was until somebody killed it.
[[nodiscard]] constexpr bool might_have_gone_on(Fate fate) { return is_alive(fate) || fate == Fate::killed; }

// Where one process stood when last seen.
struct Standing {
    Fate fate = Fate::running;
    bool finalizing = false;  // its last call is MPI_Finalize

    bool blocked =
        false;     // in a collective, a point-to-point call or a Wait, or behind its device, even if it has ended
    CallRef call;  // the collective that it is in or waits on; else its last one, if any
    SiteId site = no_id;
    StackId stack = no_id;
    int64_t for_ns = 0;                // how long it has been there
    std::string text;                  // "in Allgather #0 on MPI_COMM_WORLD at a.c:15"
    std::vector<ProcessId> waits_for;  // capped at a few per process
    bool any = false;                  // one of those is enough
    bool stuck = false;                // nothing that the others can still do would release it
    bool in_cycle = false;
    uint32_t cycle = no_id;  // the same for the processes of one cycle
    int64_t until_ns = 0;    // when it gave up or was last seen, on its own clock
    int64_t still_ns = 0;    // how long none of its calls has finished
    bool gave_up = false;    // the library or a watchdog ended its wait

    // As in DeviceQueue.
    bool queued = false;  // it is its device that stands at `call`
    bool presumed = false;
    CallRef last_unseen;
    bool host_is_free = false;  // while the device waits, so it may yet queue what others wait for

    // Its cycle would open if a free host went on.
    [[nodiscard]] bool in_unproven_cycle() const { return in_cycle && !stuck; }
    // It has waited for long, and for good.
    [[nodiscard]] bool hangs() const { return stuck && (in_cycle || for_ns >= threshold::lasting_wait_ns); }
    // It was in the middle of its work, so the calls that it has not made prove nothing.
    [[nodiscard]] bool in_mid_call() const { return blocked && !finalizing; }
};

// By ProcessId, with only the fates filled in, and nobody taken to be blocked. The wait graph adds the rest.
[[nodiscard]] std::vector<Standing> fates_of(const Trace& trace);

}  // namespace lockstep
