#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/message.hpp"
#include "model/trace.hpp"
#include "spool/call_site.hpp"
#include "spool/clock.hpp"
#include "spool/codec.hpp"
#include "spool/slot.hpp"

// The records of a spool's log that take more than one slot. Traces hold some of them too. A new kind goes last, and
// a new field inside `added` (see codec.hpp); any other change needs a new format version of both.
namespace lockstep::spool {

inline constexpr int32_t most_ranks = 1 << 20;

enum class RecordKind : uint8_t {
    skip,  // the rest of the segment is unused
    clock,
    definition,
    comm_end,
    context,
    error,
    payload,
    amendment,
    data,
    step,
    gap,
    library,
    progress,
    observation,
    messages,  // see message_batch.hpp
    time_spent,
    answer,  // see answer.hpp
};
inline constexpr int record_kind_bits = 8;

[[nodiscard]] inline uint64_t record_stamp(RecordKind kind, std::string_view body) {
    return low_bits(checksum(body) << record_kind_bits | static_cast<uint64_t>(kind), stamp_bits);
}

// Content that is stored once and referred to by its key. See definitions.hpp.
enum class DefinitionKind : uint8_t { datatype, blocks, fingerprint, call_site };
constexpr DefinitionKind last_of(DefinitionKind) { return DefinitionKind::call_site; }
struct Definition {
    DefinitionKind kind = DefinitionKind::datatype;
    Key key;
    std::string body;
};

[[nodiscard]] inline bool defines_known_kind(std::string_view definition) {
    uint64_t kind = 0;
    Decoder{definition}(kind);
    return kind <= static_cast<uint64_t>(last_enumerator<DefinitionKind>);
}

// World ranks `first`, `first + step` and so on.
struct RankRun {
    int32_t first = 0;
    int32_t step = 0;
    uint32_t count = 0;
};

struct Cartesian {
    std::vector<int32_t> dims;
    std::vector<bool> periods;
};

struct CommEndRecord {
    Key identity;
    CommKind kind = CommKind::intra;
    std::string name;
    int32_t member = 0;
    int32_t size = 0;
    int32_t first_group_size = 0;
    std::vector<RankRun> world_ranks;
    std::optional<Key> parent;
    int64_t parent_seq = no_seq;
    Op made_by = Op::unknown;
    std::optional<Key> call_site;
    bool matchable = true;
    std::optional<Neighbors> neighbors;
    Cartesian cartesian;
    std::string description;
};

// Contexts are numbered through the whole log. Each serves in its own segment only.
struct ContextRecord {
    uint64_t number = 0;
    std::optional<Key> comm_end;
    int32_t member = 0;
    Key fingerprint;
    std::optional<Key> call_site;
    std::string label;
    uint32_t thread = 0;
    Nesting nesting = Nesting::single;
};

// How far a device has come with a call. `finished` takes the place of the call's exit.
enum class Stage : uint8_t { queued, started, finished };
constexpr Stage last_of(Stage) { return Stage::finished; }
struct ProgressRecord {
    Stage stage = Stage::queued;
    int64_t monotonic_ns = 0;
};

struct StepRecord {
    int64_t monotonic_ns = 0;
    int64_t steps_ended = 0;  // with this one; 0 in spools that did not count them
};

struct ObservationRecord {
    ObservationKind kind = ObservationKind::group_made;
    int64_t ordinal = 0;
    int64_t monotonic_ns = 0;
    std::optional<Key> call_site;
    std::vector<std::string> names;
    std::vector<int64_t> numbers;
};

// One thread's sums so far, as in TimeSpent. A call site's key is 0 where there is none.
struct TimeSpentRecord {
    struct OnPeer {
        int32_t rank = 0;
        int64_t ns = 0;
    };
    struct InStretch {
        Key from;
        Key to;
        int64_t ns = 0;
    };

    uint32_t thread = 0;
    int64_t computing_ns = 0;
    int64_t blocked_ns = 0;
    std::vector<OnPeer> blocked;
    std::vector<InStretch> stretches;
};

// What stands for a message where a record names a call. No call has such a position.
inline constexpr Position first_message_position = Position{1} << 62;
[[nodiscard]] constexpr Position position_of(Series series, MessageNumber number) {
    return first_message_position + static_cast<uint64_t>(number) * series_count + static_cast<uint64_t>(series);
}
[[nodiscard]] constexpr bool is_message(Position position) { return position >> 62 == 1; }
[[nodiscard]] constexpr Series series_at(Position position) { return static_cast<Series>(position % series_count); }
[[nodiscard]] constexpr MessageNumber message_at(Position position) {
    return static_cast<MessageNumber>((position - first_message_position) / series_count);
}

// An error, a payload, progress or a context's number, for an earlier call. The first two may be for a message.
template <typename Value>
struct AboutCall {
    Position call = 0;
    Value value;
};

// Recorded data comes in pieces, each a zstd frame.
inline constexpr uint64_t largest_data_piece = uint64_t{1} << 20;
[[nodiscard]] inline uint64_t data_key(std::string_view bytes) { return std::max<uint64_t>(checksum(bytes), 1); }
struct DataPiece {
    Key key;
    uint64_t offset = 0;
    uint64_t total_bytes = 0;
    std::string frame;
};

struct LibraryRecord {
    std::string library;
    bool threads_call = false;
    int64_t calls_entered = 0;  // until this record, as messages count them
};

LOCKSTEP_LAYOUT(ClockPair, x.ticks, x.monotonic_ns);
LOCKSTEP_LAYOUT(Definition, x.kind, x.key, x.body);
LOCKSTEP_LAYOUT(Site, x.file, x.line, x.function, x.module, x.offset, added(x.role));
LOCKSTEP_LAYOUT(Frame, x.site, x.native, x.build_id);
LOCKSTEP_LAYOUT(RankRun, x.first, x.step, x.count);
LOCKSTEP_LAYOUT(Neighbors, x.sources, x.destinations);
LOCKSTEP_LAYOUT(Cartesian, x.dims, x.periods);
LOCKSTEP_LAYOUT(CommEndRecord, x.identity, x.kind, x.name, x.member, x.size, x.first_group_size, x.world_ranks,
                x.parent, x.parent_seq, x.made_by, x.call_site, x.matchable, x.neighbors, x.cartesian,
                added(x.description));
LOCKSTEP_LAYOUT(ContextRecord, x.number, x.comm_end, x.member, x.fingerprint, x.call_site, x.label, x.thread,
                x.nesting);
LOCKSTEP_LAYOUT(CallError, x.error_class, x.code, x.text);
LOCKSTEP_LAYOUT(Payload, x.sent, x.received, x.input_changed, x.input_has_nan, x.input_has_infinity, x.input_key,
                x.output_key,
                added(x.vectors_changed, x.parameters, x.non_finite_part, x.overflow_expected, x.method, x.incomplete,
                      x.first_non_finite, x.non_finite_count, x.index_in_part, x.changed_input_key));
LOCKSTEP_LAYOUT(DataPiece, x.key, x.offset, x.total_bytes, x.frame);
LOCKSTEP_LAYOUT(ProgressRecord, x.stage, x.monotonic_ns);
LOCKSTEP_LAYOUT(StepRecord, x.monotonic_ns, added(x.steps_ended));
LOCKSTEP_LAYOUT(ObservationRecord, x.kind, x.ordinal, x.monotonic_ns, x.call_site, x.names, x.numbers);
LOCKSTEP_LAYOUT(Gap, x.kind, x.text);
LOCKSTEP_LAYOUT(LibraryRecord, x.library, x.threads_call, added(x.calls_entered));
LOCKSTEP_LAYOUT(TimeSpentRecord::OnPeer, x.rank, x.ns);
LOCKSTEP_LAYOUT(TimeSpentRecord::InStretch, x.from, x.to, x.ns);
LOCKSTEP_LAYOUT(TimeSpentRecord, x.thread, x.computing_ns, x.blocked_ns, x.blocked, x.stretches);

template <typename Value>
struct Layout<AboutCall<Value>> {
    static void fields(auto& coder, auto& x) { coder(x.call, x.value); }
};

}  // namespace lockstep::spool
