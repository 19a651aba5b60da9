#include "store/views.hpp"

#include "store/chunk.hpp"
#include "store/events.hpp"
#include "store/message_chunk.hpp"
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

// Cuts each message's fields out of its chunk, as MessageChunk::decode does.
std::string messages_view() {
    const DigitSql line{"lines", "line_layout", "k.messages", "line.n"};
    const DigitSql entry{"legend", "legend_layout", "k.entries", "entry.n"};
    const auto value = [&](MessageChunk::Column column) {
        const DigitSql& table = column < MessageChunk::legend_columns ? entry : line;
        return "(" + std::string{MessageChunk::least_names.at(column)} + " + " +
               table.at(column % MessageChunk::legend_columns) + ")";
    };
    const auto flag = [](Message::Flag bit) {
        return "(status & " + std::to_string(bit << MessageChunk::flags_shift) + " > 0)";
    };
    const auto is = [](MessageState state) { return "status & 7 = " + std::to_string(static_cast<int>(state)); };
    const auto known = [&](Message::Flag bit) { return "(NOT " + flag(bit) + " OR " + is(MessageState::done) + ")"; };
    // clang-format off
    return R"(
CREATE VIEW messages AS
SELECT ((process * 2 + series) << 40) + number AS id, world, rank, comm AS comm_id,
       (SELECT name FROM communicators m WHERE m.id = comm) AS comm, lower(label) AS op,
       CASE WHEN recv_count IS NULL THEN 'send' ELSE 'receive' END AS direction,
       (SELECT world_rank FROM communicators g JOIN members m ON m.comm = g.id
        WHERE g.id = message.comm AND )" + known(Message::any_peer) + R"( AND peer >= 0
          AND (first_group_size = 0 OR message.member < first_group_size OR peer < first_group_size)
          AND m.member = peer + CASE WHEN message.member < first_group_size THEN first_group_size ELSE 0 END) AS peer,
       CASE WHEN )" + known(Message::any_peer) + R"( THEN peer END AS comm_peer,
       CASE WHEN )" + known(Message::any_tag) + R"( THEN tag END AS tag,
       )" + flag(Message::any_peer) + " AS any_source, " + flag(Message::any_tag) + R"( AS any_tag,
       CASE WHEN count = items THEN shape WHEN shape = '[1]' THEN '[' || count || ']'
            ELSE '[' || count || ', ' || substr(shape, 2) END AS shape,
       dtype, device, count, coalesce(bytes / items, bytes) * count - max(unfilled, 0) AS bytes,
       CASE status & 7 WHEN 0 THEN 'open' WHEN 1 THEN 'queued' WHEN 2 THEN 'done' WHEN 3 THEN 'failed'
                       WHEN 4 THEN 'cancelled' ELSE 'released' END AS state,
       thread, clock_offset_ns + enter * unit_ns AS enter_ns,
       clock_offset_ns + (enter + nullif(exit, 0) - 1) * unit_ns AS exit_ns,
       clock_offset_ns + (enter + CASE WHEN wait = 0 THEN NULL WHEN exit = 0 THEN wait - 1 ELSE exit - wait END) * unit_ns
           AS wait_ns,
       (process << 40) + next_call AS next_call,
       (SELECT site FROM places WHERE key = place) AS site, (SELECT function FROM places WHERE key = place) AS function,
       (SELECT path FROM places WHERE key = place) AS path,
       (SELECT shown FROM events e WHERE e.process = message.process AND e.kind = )" +
           std::to_string(static_cast<int>(EventKind::message_error)) + R"( AND e.call = -1 - (number * 2 + series))
           AS error_code
FROM (SELECT p.id AS process, series, k.first + line.n AS number, p.world, p.rank, clock_offset_ns, unit_ns,
             c.comm, c.member, c.label, c.thread, c.place, f.count AS items, f.bytes, f.shape, f.dtype, f.device, f.recv_count,
             )" + value(MessageChunk::status) + R"( AS status,
             )" + value(MessageChunk::peer) + R"( AS peer,
             )" + value(MessageChunk::tag) + R"( AS tag,
             )" + value(MessageChunk::count) + R"( AS count,
             )" + value(MessageChunk::unfilled) + R"( AS unfilled,
             )" + value(MessageChunk::next_call) + R"( AS next_call,
             )" + value(MessageChunk::enter) + R"( + line.n * pace AS enter,
             )" + value(MessageChunk::exit) + R"( AS exit,
             )" + value(MessageChunk::wait) + R"( AS wait
      FROM processes p
      CROSS JOIN message_chunks k ON k.process = p.id
      CROSS JOIN counting line ON line.n < k.messages
      CROSS JOIN counting entry ON entry.n = )" + value(MessageChunk::entry) + R"(
      CROSS JOIN contexts c ON c.process = p.id AND c.number = )" + value(MessageChunk::context) + R"(
      CROSS JOIN fingerprints f ON f.key = c.fingerprint) message;)";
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

std::string views_sql() { return calls_view() + messages_view() + other_views; }

}  // namespace lockstep::store
