#include "store/snapshots.hpp"

#include <algorithm>
#include <limits>
#include <memory>
#include <unordered_map>

#include "store/chunk.hpp"
#include "store/rows.hpp"

namespace lockstep::store {
namespace {

// A process's failure is its row before those of its threads.
constexpr int64_t failure_position = -1;

template <typename Enum, size_t count>
Enum named(const std::string_view (&names)[count], std::string_view name) {
    const auto* found = std::ranges::find(names, name);
    if (found == std::end(names)) throw Damage{"a stack is of an unknown kind"};
    return static_cast<Enum>(found - names);
}

std::optional<int64_t> thread_column(uint32_t thread) {
    return thread == no_id ? std::nullopt : std::optional<int64_t>{thread};
}

uint32_t read_thread(Rows& row) {
    const int64_t thread = row.optional_integer().value_or(no_id);
    if (thread < 0 || thread > no_id) throw Damage{"a thread has an impossible number"};
    return static_cast<uint32_t>(thread);
}

}  // namespace

bool has_stack(Database& database, Key key) {
    return database.number("SELECT 1 FROM stack_frames WHERE key = ?", {key}).has_value();
}

void write_stack(Database& database, Key key, const std::vector<Site>& frames) {
    std::string lines;
    for (const Site& frame : frames) lines += (lines.empty() ? "" : "\n") + frame.description();
    const Path path = path_of(std::nullopt, frames);
    database.run("INSERT OR IGNORE INTO stack_frames VALUES(?, ?, ?, ?, ?)",
                 {key, null_if_empty(path.site ? path.site->location() : ""), null_if_empty(path.text()), lines,
                  Blob{pack(frames)}});
}

std::vector<Site> read_stack(Database& database, Key key) {
    Rows row = database.query("SELECT body FROM stack_frames WHERE key = ?", {key});
    if (!row.next()) throw Damage{"a stack is missing"};
    return unpack<std::vector<Site>>(row.bytes());
}

void remove_unused_stacks(Database& database) {
    database.run("DELETE FROM stack_frames WHERE key NOT IN (SELECT stack FROM snapshots WHERE stack NOT NULL)");
}

void write_snapshot(Database& database, int64_t process, const Snapshot& snapshot,
                    const std::function<Key(StackId)>& key_of) {
    const auto stack_column = [&](StackId stack) {
        return stack == no_id ? std::nullopt : std::optional{key_of(stack)};
    };
    database.run("DELETE FROM snapshots WHERE process = ?", {process});
    if (const std::optional<Failure>& failure = snapshot.failure) {
        database.run(
            "INSERT INTO snapshots VALUES(?, ?, ?, ?, ?, NULL, NULL, NULL, NULL, ?, ?, ?, ?)",
            {process, failure_position, failure->time_ns, thread_column(failure->thread), stack_column(failure->stack),
             name_of(failure->cause), null_if_empty(failure->what), null_if_empty(failure->text), failure->unwinding});
    }
    int64_t position = 0;
    for (const ThreadStack& thread : snapshot.threads) {
        database.run("INSERT INTO snapshots VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL, NULL)",
                     {process, position++, snapshot.time_ns, thread_column(thread.thread), stack_column(thread.stack),
                      thread.name, name_of(thread.activity), thread.samples, thread.ran});
    }
}

void load_snapshots(Database& database, Trace& trace, const std::function<StackId(const std::vector<Site>&)>& add_stack,
                    const std::function<int64_t(ProcessId, int64_t)>& time_of) {
    std::unordered_map<uint64_t, StackId> stacks;
    const auto stack_of = [&](std::optional<Key> key) {
        if (!key) return no_id;
        const auto [known, is_new] = stacks.try_emplace(key->value);
        if (is_new) known->second = add_stack(read_stack(database, *key));
        return known->second;
    };
    std::shared_ptr<Snapshot> snapshot;
    for (Rows rows = database.query("SELECT * FROM snapshots ORDER BY process, position"); rows.next();) {
        const auto id = static_cast<ProcessId>(rows.integer(0, std::ssize(trace.processes) - 1));
        std::shared_ptr<const Snapshot>& of_process = trace.processes[id].snapshot;
        if (!snapshot || of_process != snapshot) of_process = snapshot = std::make_shared<Snapshot>();
        const bool is_failure = rows.integer() == failure_position;
        const int64_t time_ns = time_of(id, rows.integer(-longest_time_ns, longest_time_ns));
        const uint32_t thread = read_thread(rows);
        const StackId stack = stack_of(rows.optional_key());
        if (is_failure) {
            constexpr int columns_of_a_thread = 4;
            for (int column = 0; column < columns_of_a_thread; ++column) rows.bytes();
            snapshot->failure = Failure{named<Failure::Cause>(cause_names, rows.bytes()),
                                        thread,
                                        time_ns,
                                        rows.text(),
                                        rows.text(),
                                        stack,
                                        rows.flag()};
        } else {
            snapshot->time_ns = time_ns;
            snapshot->threads.push_back({thread, rows.text(), named<Activity>(activity_names, rows.bytes()), stack,
                                         static_cast<int32_t>(rows.integer(0, std::numeric_limits<int32_t>::max())),
                                         rows.flag()});
        }
    }
}

}  // namespace lockstep::store
