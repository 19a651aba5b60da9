#include "store/views.hpp"

#include "store/chunk.hpp"
#include "store/events.hpp"
#include "store/variants.hpp"

namespace lockstep::store {
namespace {

std::string event_of_call(EventKind kind) {
    return "(SELECT shown FROM events e WHERE e.process = p.id AND e.kind = " + std::to_string(static_cast<int>(kind)) +
           " AND e.call = k.first_call + line.n)";
}

// The columns that a variant changes, from the base's fingerprint `f`.
std::string sized_columns(const DigitSql& variant) {
    const auto column = [&](const std::string& name, const std::string& changed) {
        return "CASE WHEN c.number < v.first_context + variant.n AND f." + name + " NOT NULL THEN " + changed +
               " ELSE f." + name + " END AS " + name + ",\n";
    };
    const auto side = [&](const std::string& prefix, Variant::Column count, Variant::Column length) {
        const std::string first_length =
            "coalesce(nullif(" + variant.at(length) + ", 0) - 1, " + variant.at(count) + ")";
        return column(prefix + "count", variant.at(count)) +
               column(prefix + "shape", "'[' || " + first_length + " || ltrim(f." + prefix + "shape, '[0123456789')");
    };
    return side("", Variant::count, Variant::length) + column("bytes", variant.at(Variant::bytes)) +
           side("recv_", Variant::recv_count, Variant::recv_length);
}

// Cuts each call's fields out of its chunk, as Chunk::decode does.
std::string calls_view() {
    const DigitSql line{"lines", "line_layout", "k.calls", "line.n"};
    const DigitSql entry{"legend", "legend_layout", "k.entries", "entry.n"};
    const DigitSql extra{"extras", "extra_layout", "k.calls", "line.n"};
    const DigitSql variant{"v.numbers", "v.layout", "v.contexts", "variant.n"};
    const std::string context = "coalesce(" + event_of_call(EventKind::amendment) + ", least_context + " +
                                entry.at(Chunk::legend_context) + ")";
    const std::string enter_ns = "(clock_offset_ns + start_ns + line.n * pace_ns + " + line.at(Chunk::line_enter) + ")";
    // A time is in the chunk, or in an event if it came after that was sealed.
    const auto time_of = [&](const std::string& digits, EventKind late) {
        return "coalesce(nullif(" + digits + ", 0) - 1 + " + enter_ns + ", max(clock_offset_ns + " +
               event_of_call(late) + ", " + enter_ns + "))";
    };
    // clang-format off
    return R"(
CREATE VIEW calls AS
SELECT id, id - nullif(parent_distance, 0) AS parent, world, rank, comm AS comm_id,
       (SELECT name FROM communicators m WHERE m.id = comm) AS comm, CASE WHEN comm NOT NULL THEN seq END AS seq,
       op, shape, dtype, device, count, bytes, recv_shape, recv_dtype, recv_device, recv_count, root, reduce_op,
       thread, label, enter_ns, CASE WHEN imported THEN end_ns ELSE coalesce(returned_ns, end_ns) END AS exit_ns,
       (SELECT site FROM places WHERE key = place) AS site,
       (SELECT function FROM places WHERE key = place) AS function, in_place, memory, error_code,
       (SELECT path FROM places WHERE key = place) AS path, module,
       CASE WHEN step > 0 OR step = 0 AND EXISTS (SELECT 1 FROM events e WHERE e.process = process_id AND e.kind = )" +
           std::to_string(static_cast<int>(EventKind::steps)) + R"() THEN step END AS step,
       started_ns, CASE WHEN returned_ns NOT NULL AND error_code IS NULL THEN end_ns END AS finished_ns
FROM (SELECT (p.id << 40) + k.first_call + line.n AS id, p.id AS process_id, p.imported, p.world, p.rank, c.comm, c.place, c.thread, c.label,
             op, dtype, device, recv_dtype, recv_device, root, reduce_op, in_place, memory, module,
             )" + sized_columns(variant) + R"(
             least_seq + )" + entry.at(Chunk::legend_seq) + " + " + line.at(Chunk::line_seq) + R"( AS seq,
             )" + enter_ns + R"( AS enter_ns,
             )" + time_of(line.at(Chunk::line_exit), EventKind::exit) + R"( AS end_ns,
             )" + time_of(extra.at(Chunk::extra_returned), EventKind::returned) + R"( AS returned_ns,
             )" + time_of(extra.at(Chunk::extra_started), EventKind::started) + R"( AS started_ns,
             least_step + coalesce()" + extra.at(Chunk::extra_step) + R"(, 0) AS step,
             )" + line.at(Chunk::line_parent) + R"( AS parent_distance,
             )" + event_of_call(EventKind::error) + R"( AS error_code
      FROM processes p
      CROSS JOIN chunks k ON k.process = p.id
      CROSS JOIN counting line ON line.n < k.calls
      CROSS JOIN counting entry ON entry.n = )" + line.at(Chunk::line_entry) + R"(
      LEFT JOIN variants v ON v.id = CASE WHEN EXISTS (SELECT 1 FROM variants) THEN
          (SELECT id FROM variants WHERE process = p.id AND first_context <= )" + context + R"(
           ORDER BY first_context DESC) END
      LEFT JOIN counting variant ON variant.n < v.contexts
          AND variant.n = CASE WHEN v.id NOT NULL THEN )" + context + R"( - v.first_context END
      CROSS JOIN contexts c ON c.process = p.id AND c.number = CASE WHEN variant.n IS NULL THEN )" + context + R"(
          ELSE v.first_context + variant.n - )" + variant.at(Variant::base_distance) + R"( END
      CROSS JOIN fingerprints f ON f.key = c.fingerprint);)";
    // clang-format on
}

constexpr const char* other_views = R"(
CREATE VIEW comms AS
SELECT c.id AS comm_id, name, size,
       (SELECT json_group_array(world_rank) FROM (SELECT world_rank FROM members WHERE comm = c.id ORDER BY member))
           AS ranks,
       (SELECT site FROM places WHERE key = place) AS site, world, description
FROM communicators c;
CREATE VIEW findings AS SELECT id, kind, severity, comm_id, seq, op, suspects, message FROM saved_findings;
CREATE VIEW stacks AS
SELECT world, rank, host, pid, thread, name AS thread_name, clock_offset_ns + time_ns AS time_ns, activity, samples, ran,
       cause AS failure, what, text, unwinding, site, path, lines AS stack
FROM snapshots s JOIN processes p ON p.id = s.process LEFT JOIN stack_frames f ON f.key = s.stack;
)";

}  // namespace

std::string views_sql() { return calls_view() + other_views; }

}  // namespace lockstep::store
