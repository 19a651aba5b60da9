#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/comm.hpp"
#include "model/finding.hpp"
#include "model/fingerprint.hpp"
#include "model/messages.hpp"
#include "rules/meeting.hpp"

// What a replay does, as plain data. Ranks here are those of the replay's own job, and ids index the plan's vectors.
namespace lockstep::replay {

// Where the replay gets a communicator from.
enum class Source : uint8_t {
    world,
    self,
    set_up,       // made from its description before the first call
    constructor,  // made by a replayed call
    unused,
};
constexpr Source last_of(Source) { return Source::unused; }

struct PlannedComm {
    std::string name;
    Source source = Source::set_up;
    std::vector<int32_t> ranks;    // by member
    int32_t first_group_size = 0;  // 0 unless it is an intercommunicator
    std::vector<int32_t> dims;     // empty unless Cartesian
    std::vector<int32_t> periods;
    std::vector<Neighbors> neighbors;  // by member; empty without a topology

    [[nodiscard]] int32_t size() const { return static_cast<int32_t>(ranks.size()); }
    // unknown_rank for a rank outside it.
    [[nodiscard]] int32_t member_of(int32_t rank) const;
    // The members on the same side of an intercommunicator, or else all, as ranks.
    [[nodiscard]] std::span<const int32_t> group_of(int32_t member) const;
    // A caller from outside gets the first member's seat, which sizes its buffers.
    [[nodiscard]] Seat seat(int32_t member) const;
};

// Some of Plan::data, packed in type-map order.
struct DataRef {
    int64_t offset = 0;
    int64_t bytes = 0;  // 0 for none
};

enum class SendMode : uint8_t { standard, synchronous, buffered };
constexpr SendMode last_of(SendMode) { return SendMode::buffered; }

// What a send or a receive has beyond its buffer. Peer and tag are none for a wildcard that has matched nothing.
struct Envelope {
    std::optional<int32_t> peer;  // as MPI takes it, valid or not
    std::optional<int32_t> tag;
    SendMode mode = SendMode::standard;
    bool was_blocking = false;
};

// No message has this tag, so the replay can use it to connect two groups.
inline constexpr int32_t own_tag = 32767;

// One rank's part in a collective.
struct Call {
    int32_t rank = 0;
    uint32_t passed = no_id;  // in Plan::arguments; no_id if the rank leaves the call out
    uint32_t right = no_id;   // the agreed arguments, which define the right result
    uint32_t made = no_id;    // the communicator that a constructor gave this rank
    uint32_t site = no_id;
    CallRef origin;
    DataRef input;
    DataRef recorded_result;
    bool unrecorded = false;     // the trace cannot tell whether the rank made the call
    bool changes_input = false;  // while a nonblocking call is pending
    bool never_waits = false;
    Envelope envelope;
    MessageRef message;  // in place of the origin

    [[nodiscard]] bool happens() const { return passed != no_id; }
};

// The two calls of a message.
inline constexpr uint32_t sending_end = 0;
inline constexpr uint32_t receiving_end = 1;

// The calls that belong together. A message moves its data as a broadcast between two ranks does, so it is planned as
// one, with the sender for the root. Buffers, inputs and the right result then need no code of their own.
struct Collective {
    uint32_t comm = 0;
    int64_t seq = no_seq;
    uint32_t init = no_id;    // for a start, the collective that made the persistent request
    std::vector<Call> calls;  // by member; then any calls from outside the communicator
    std::optional<Kind> fault;
    bool stray = false;     // only a few ranks make it, and they should not
    bool by_index = false;  // arrays are compared index by index, not in memory order
    bool focus = false;     // what the user asked about
    bool is_message = false;
};

struct Step {
    uint32_t collective = 0;
    uint32_t call = 0;
    bool wait = false;  // completes the call that an earlier step started
};

struct Plan {
    std::vector<int32_t> world_ranks;  // by rank: what it was in the trace
    std::vector<PlannedComm> comms;
    std::vector<Fingerprint> arguments;
    std::vector<std::string> sites;
    std::vector<Collective> collectives;
    std::vector<std::vector<Step>> scripts;  // by rank
    std::span<const std::byte> data;
    std::shared_ptr<const void> data_owner;

    // The executor needs none of these.
    std::string title;
    std::string recorded_library;
    std::vector<std::string> changes;
    std::vector<std::string> notes;
    std::optional<Kind> finding;  // the kind of finding that the plan should show
    bool orders_conflict = false;
    bool fixed = false;
    std::string refusal_unless_library_fails;  // see confirm_fix

    [[nodiscard]] int32_t ranks() const { return static_cast<int32_t>(world_ranks.size()); }
    [[nodiscard]] std::span<const std::byte> bytes_of(DataRef ref) const { return data.subspan(ref.offset, ref.bytes); }
    [[nodiscard]] const Call& call_of(Step step) const { return collectives[step.collective].calls[step.call]; }
    [[nodiscard]] bool is_outsider(const Collective& collective, size_t call) const {
        return !collective.is_message && call >= comms[collective.comm].ranks.size();
    }
    [[nodiscard]] bool is_message(Step step) const { return collectives[step.collective].is_message; }
    [[nodiscard]] Seat seat_of(const Collective& collective, size_t call) const;
    [[nodiscard]] Seat seat_of(Step step) const { return seat_of(collectives[step.collective], step.call); }
    // The arguments of the first rank that makes the call; null if none does.
    [[nodiscard]] const Fingerprint* any_arguments(const Collective& collective) const;
    // "Allreduce #38 on MPI_COMM_WORLD"
    [[nodiscard]] std::string name_of(const Collective& collective, const Fingerprint* call = nullptr) const;
    // The same for one rank's call, or "Isend to rank 3 with tag 7 on MPI_COMM_WORLD".
    [[nodiscard]] std::string name_of(Step step) const;
    // "Isend", for one end of a message.
    [[nodiscard]] std::string function_of(Step end) const;
    // The room that MPI needs for a rank's buffered sends; 0 if it has none.
    [[nodiscard]] int32_t buffered_bytes(int32_t rank) const;
};

// The member that one end of a message names, or unknown_rank.
[[nodiscard]] int32_t peer_member(const PlannedComm& comm, const Call& end);

// Whether a Wait completes the call.
[[nodiscard]] constexpr bool needs_wait(Form form) {
    return form == Form::nonblocking || form == Form::persistent_start;
}

// Whether MPI has no predefined datatype for the dtype.
[[nodiscard]] bool is_foreign_to_mpi(Dtype dtype);
// Whether the replay must supply a reduction's operation: a user's own, or one that MPI has not for that dtype.
[[nodiscard]] bool needs_own_operation(const Fingerprint& call);

// "float32[77, 1] sum"
[[nodiscard]] std::string arguments_text(const Collective& collective, const Fingerprint& call);

}  // namespace lockstep::replay
