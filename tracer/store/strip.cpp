#include "store/strip.hpp"

#include <limits>

#include "spool/location.hpp"
#include "store/events.hpp"
#include "store/folder.hpp"
#include "store/history.hpp"
#include "store/new_trace.hpp"
#include "store/open.hpp"
#include "store/rows.hpp"
#include "store/source_table.hpp"

namespace lockstep {

using namespace store;
namespace fs = std::filesystem;

namespace {

// Stores each event of these kinds again if `change` returns true for it, and returns how often that was.
template <typename Value, typename Change>
int64_t change_events(Database& database, std::initializer_list<EventKind> kinds, const Change& change) {
    int64_t changed = 0;
    const int64_t processes = std::ssize(call_ends(database));
    for (int64_t process = 0; process < processes; ++process) {
        for (const EventKind kind : kinds) {
            // Some are read and then written, since SQLite does not say what a query sees of changes made while it
            // runs.
            for (int64_t after = std::numeric_limits<int64_t>::min();;) {
                std::vector<std::pair<int64_t, Value>> values;
                for (Rows rows =
                         database.query("SELECT call, body FROM events WHERE process = ? AND kind = ? AND call > ? "
                                        "ORDER BY call LIMIT 256",
                                        {process, kind, after});
                     rows.next();) {
                    after = rows.integer();
                    values.emplace_back(after, unpack<Value>(rows.bytes()));
                }
                if (values.empty()) break;
                for (auto& [call, value] : values) {
                    if (!change(value)) continue;
                    EventTable{database, process}.write(call, value);
                    ++changed;
                }
            }
        }
    }
    return changed;
}

// A key is a checksum of the data too, and would promise data that is not there.
void remove_data_keys(Database& database) {
    change_events<Payload>(database, {EventKind::payload, EventKind::message_payload}, [](Payload& payload) {
        payload.input_key = payload.output_key = payload.changed_input_key = 0;
        return true;
    });
}

// They may quote the job's data. An error without a library's code is an exception's "Type: text".
int64_t remove_exception_texts(Database& database) {
    const int64_t of_failures = database.number("SELECT count(text) FROM snapshots").value_or(0);
    database.run("UPDATE snapshots SET text = NULL");
    return of_failures +
           change_events<CallError>(database, {EventKind::error, EventKind::message_error}, [](CallError& error) {
               const size_t type_end = error.text.find(": ");
               if (error.code != 0 || type_end == error.text.npos) return false;
               error.text.resize(type_end);
               return true;
           });
}

}  // namespace

Stripped strip_trace(const std::string& trace, const std::string& output, bool checksums_too) {
    const std::string source = trace_named_by(trace);
    throw_if_any(fold(source).problems);
    std::error_code ignored;
    const bool in_place = output.empty() || fs::equivalent(source, output, ignored);
    if (in_place && has_spool(source)) {
        throw Error{spool::folder_of(source) +
                    " still holds the data; wait for the job to end, or make a copy with -o"};
    }
    if (!in_place && (fs::exists(output, ignored) || has_spool(output))) {
        throw Error{output + " exists; remove it, or choose another name"};
    }

    const std::string target = in_place ? fs::canonical(source).string() : output;
    NewTrace stripped{target};
    fs::permissions(stripped.temporary_path(), fs::status(source).permissions() | fs::perms::owner_write, ignored);
    Database& database = stripped.database();
    database.copy_from(*open_trace_database(source, OldFormat::migrate_copy));
    Stripped removed{.buffers = database.number("SELECT count(DISTINCT key) FROM data").value_or(0)};
    try {
        Transaction transaction{database, Transaction::Kind::write};
        database.run("DELETE FROM data");
        if (checksums_too) {
            database.run("DELETE FROM events WHERE kind IN (?, ?)", {EventKind::payload, EventKind::message_payload});
        } else if (removed.buffers > 0) {
            remove_data_keys(database);
        }
        removed.source_lines = remove_kept_source(database);
        removed.texts = remove_exception_texts(database);
        // Findings may quote both. The next check writes them again.
        if (checksums_too || removed.texts > 0)
            database.run_script("DELETE FROM saved_findings; DELETE FROM checker; DELETE FROM pages");
        transaction.commit();
    } catch (const Damage& damage) {
        throw damaged(source, damage.what());
    }
    // Deleted rows stay in free pages until the file is rebuilt.
    database.run_script("VACUUM");
    stripped.complete();
    return removed;
}

}  // namespace lockstep
