#include "store/history.hpp"

#include <algorithm>
#include <set>

#include "spool/definitions.hpp"
#include "store/chunk.hpp"
#include "store/contexts.hpp"
#include "store/events.hpp"
#include "store/message_table.hpp"
#include "store/schema.hpp"

namespace lockstep::store {
namespace {

// The row of `uses` for the calls that have outlived their segments.
constexpr int64_t kept_segment = -1;

// Deletes what no row of `uses` refers to any more.
void collect_garbage(Database& database) {
    std::vector<uint64_t> used;
    const auto compact = [&] {
        std::ranges::sort(used);
        used.erase(std::unique(used.begin(), used.end()), used.end());
    };
    size_t distinct = 1 << 16;
    for (Rows rows = database.query("SELECT keys FROM uses"); rows.next();) {
        for (const Key key : unpack<std::vector<Key>>(rows.bytes())) used.push_back(key.value);
        if (used.size() < 2 * distinct) continue;
        compact();
        distinct = std::max(distinct, used.size());
    }
    compact();

    // `select` gives a key and what the removals know its rows by.
    const auto sweep = [&](const char* select, std::initializer_list<const char*> removals) {
        std::vector<int64_t> unused;
        for (Rows rows = database.query(select); rows.next();) {
            if (!std::ranges::binary_search(used, rows.key().value)) unused.push_back(rows.integer());
        }
        for (const char* remove : removals) {
            for (const int64_t id : unused) database.run(remove, {id});
        }
    };
    sweep("SELECT key, key FROM fingerprints", {"DELETE FROM fingerprints WHERE key = ?"});
    sweep("SELECT key, key FROM parts", {"DELETE FROM parts WHERE key = ?"});
    sweep("SELECT key, key FROM places", {"DELETE FROM places WHERE key = ?"});
    sweep("SELECT DISTINCT key, key FROM data", {"DELETE FROM data WHERE key = ?"});
    // The last one stays, so that its id is not given out again.
    sweep("SELECT identity, id FROM communicators WHERE id < (SELECT max(id) FROM communicators)",
          {"DELETE FROM members WHERE comm = ?", "DELETE FROM communicators WHERE id = ?"});
}

// Collects the keys of all that some contexts and payloads need.
class Needs {
public:
    explicit Needs(Database& database)
        : database_{database}, definitions_{[this](Key key) {
              keys_.insert(key.value);
              return read_part(database_, key);
          }} {}

    void add(const ContextRow& context) {
        if (context.call_site) keys_.insert(context.call_site->value);
        if (keys_.insert(context.fingerprint.value).second) {
            static_cast<void>(definitions_.fingerprint(read_fingerprint(database_, context.fingerprint)));
        }
        for (std::optional<int64_t> id = context.comm; id && comms_.insert(*id).second;) {
            const std::optional<CommRow> comm = find_comm(database_, *id);
            if (!comm) break;
            keys_.insert(comm->identity.value);
            if (comm->call_site) keys_.insert(comm->call_site->value);
            id = comm->parent;
        }
    }
    void add(const Payload& payload) {
        keys_.insert({payload.input_key, payload.output_key, payload.changed_input_key});
    }

    [[nodiscard]] std::vector<Key> keys() const {
        std::vector<Key> keys;
        keys.reserve(keys_.size());
        for (const uint64_t key : keys_) keys.push_back({key});
        return keys;
    }

private:
    Database& database_;
    spool::DefinitionReader definitions_;
    std::set<uint64_t> keys_;
    std::set<int64_t> comms_;
};

// Drops one process's history before a segment.
class Drop {
public:
    Drop(Database& database, int64_t process, const SegmentMark& limit, const NumberSet& stored, const NumberSet& keep,
         const NumberSet& with_data)
        : database_{database},
          process_{process},
          limit_{limit},
          gone_{(stored & NumberSet{0, limit.first_call}) - keep},
          kept_{(stored & NumberSet{0, limit.first_call}) - gone_},
          with_data_{kept_ & with_data} {}

    [[nodiscard]] bool removes_calls() const { return !gone_.empty(); }

    void run(int64_t& revision, const MessageSet& keep_messages) {
        for (const NumberSet::Run run : gone_.runs()) ChunkTable{database_, process_}.remove(revision, run);
        EventTable{database_, process_}.remove(gone_, kept_ | NumberSet{limit_.first_call, largest_number});
        forget_open_calls();
        keep_only_needed_content(drop_messages(keep_messages));
        database_.run("DELETE FROM kept WHERE process = ?", {process_});
        for (const auto [first, end] : kept_.runs()) {
            database_.run("INSERT INTO kept VALUES(?, ?, ?)", {process_, first, end});
        }
        database_.run("UPDATE processes SET first_call = ?, revision = ? WHERE id = ?",
                      {limit_.first_call, ++revision, process_});
        database_.run("UPDATE limits SET due = 0 WHERE process = ?", {process_});
    }

private:
    void forget_open_calls() {
        std::vector<int64_t> entries;
        for (Rows rows = database_.query("SELECT call, entry FROM open_calls WHERE process = ? AND abs(entry) < ?",
                                         {process_, limit_.position});
             rows.next();) {
            if (!kept_.contains(rows.integer())) entries.push_back(rows.integer());
        }
        for (const int64_t entry : entries) {
            database_.run("DELETE FROM open_calls WHERE process = ? AND entry = ?", {process_, entry});
        }
    }

    // Returns the old contexts that the remaining ones need.
    std::set<int64_t> drop_messages(const MessageSet& keep) {
        std::set<int64_t> contexts;
        for (const Series series : {Series::mpi, Series::others}) {
            const LogId log = log_of(static_cast<ProcessId>(process_), series);
            MessageTable table{database_, log};
            const NumberSet old = table.older_than(limit_.first_context);
            const NumberSet kept = log < keep.size() ? old & keep[log] : NumberSet{};
            table.remove(old - kept);
            table.read(kept, [&](MessageNumber, std::span<const Message> messages) {
                for (const Message& message : messages) contexts.insert({message.context, message.wait_context});
            });
        }
        contexts.erase(no_context);
        return contexts;
    }

    void keep_only_needed_content(std::set<int64_t> contexts) {
        Needs needs{database_};
        ChunkTable{database_, process_}.read(kept_, [&](int64_t, std::span<const StoredCall> calls) {
            for (const StoredCall& call : calls) contexts.insert(call.context);
        });
        EventTable events{database_, process_};
        events.read(EventKind::amendment, kept_,
                    [&](int64_t, std::string_view body) { contexts.insert(unpack<int64_t>(body)); });
        events.read(EventKind::payload, with_data_,
                    [&](int64_t, std::string_view body) { needs.add(unpack<Payload>(body)); });

        ContextReader reader{database_, process_};
        for (const int64_t number : std::vector<int64_t>(contexts.begin(), contexts.end())) {
            const ContextRow& whole = reader.read(number).whole;
            needs.add(whole);
            contexts.insert(whole.number);
        }
        NumberSet needed;
        for (const int64_t number : contexts) needed.add(number);
        const NumberSet unused = NumberSet{0, limit_.first_context} - needed;
        for (const auto [first, end] : unused.runs()) {
            database_.run("DELETE FROM contexts WHERE process = ? AND number >= ? AND number < ?",
                          {process_, first, end});
            remove_variants(database_, process_, {first, end});
        }
        database_.run("DELETE FROM uses WHERE process = ? AND segment < ?", {process_, limit_.position});
        note_uses(database_, process_, kept_segment, needs.keys());
    }

    Database& database_;
    int64_t process_;
    SegmentMark limit_;
    NumberSet gone_;
    NumberSet kept_;
    NumberSet with_data_;
};

// One number for each process, from a query that gives the process first.
std::vector<CallNumber> numbers_by_process(Database& database, const char* select) {
    std::vector<CallNumber> numbers;
    for (Rows rows = database.query(select); rows.next();) {
        if (rows.integer() != std::ssize(numbers)) throw Damage{"a process is missing"};
        numbers.push_back(rows.integer(0, largest_number));
    }
    return numbers;
}

}  // namespace

CallSet stored_calls(Database& database) {
    const std::vector<CallNumber> firsts =
        numbers_by_process(database, "SELECT id, first_call FROM processes ORDER BY id");
    const std::vector<CallNumber> ends = call_ends(database);
    CallSet stored(firsts.size());
    for (Rows rows = database.query("SELECT * FROM kept ORDER BY process, first_call"); rows.next();) {
        const int64_t process = rows.integer(0, std::ssize(stored) - 1);
        const int64_t first = rows.integer(stored[process].end(), firsts[process]);
        stored[process].add(first, rows.integer(first, firsts[process]));
    }
    // A call takes at least half a byte, so the file's size bounds what a reader may be made to allocate.
    int64_t room = 2 * file_bytes(database);
    for (size_t process = 0; process < stored.size(); ++process) {
        stored[process].add(firsts[process], ends[process]);
        room -= stored[process].size();
        if (room < 0 || ends[process] < firsts[process]) throw Damage{"a process has an impossible number of calls"};
    }
    return stored;
}

std::vector<CallNumber> call_ends(Database& database) {
    return numbers_by_process(database, "SELECT id, end_call FROM processes ORDER BY id");
}

bool history_is_due(Database& database) { return database.number("SELECT 1 FROM limits WHERE due").has_value(); }

std::vector<CallNumber> history_limits(Database& database) {
    return numbers_by_process(
        database, "SELECT id, coalesce(call, 0) FROM processes LEFT JOIN limits ON process = id ORDER BY id");
}

void drop_history(Database& database, const CallSet& keep, const CallSet& with_data, const MessageSet& keep_messages) {
    const CallSet stored = stored_calls(database);
    const std::vector<CallNumber> ends = call_ends(database);
    const auto part = [](const CallSet& calls, size_t process) {
        return process < calls.size() ? calls[process] : NumberSet{};
    };
    std::vector<Drop> drops;
    for (Rows rows = database.query("SELECT process, position, call, context, due FROM limits"); rows.next();) {
        const int64_t process = rows.integer(0, std::ssize(stored) - 1);
        const SegmentMark limit{static_cast<spool::Position>(rows.integer(0, largest_number)),
                                rows.integer(0, ends[process]), rows.integer(0, largest_number)};
        Drop drop{database, process, limit, stored[process], part(keep, process), part(with_data, process)};
        if (rows.flag() || drop.removes_calls()) drops.push_back(std::move(drop));
    }
    if (drops.empty()) return;
    RunRow run = read_run(database);
    for (Drop& drop : drops) drop.run(run.revision, keep_messages);
    collect_garbage(database);
    write_run(database, run);
}

void note_uses(Database& database, int64_t process, spool::Position segment, const std::vector<Key>& keys) {
    if (!keys.empty()) database.run("INSERT INTO uses VALUES(?, ?, ?)", {process, segment, Blob{pack(keys)}});
}

void note_due(Database& database, int64_t process, const SegmentMark& first_staying) {
    database.run("REPLACE INTO limits VALUES(?, ?, ?, ?, 1)",
                 {process, first_staying.position, first_staying.first_call, first_staying.first_context});
}

}  // namespace lockstep::store
