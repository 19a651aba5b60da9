#include "store/checker_tables.hpp"

#include "analysis/thresholds.hpp"
#include "store/rows.hpp"
#include "store/totals_layout.hpp"

namespace lockstep::spool {

LOCKSTEP_LAYOUT(NumberSet::Run, x.first, x.end);
LOCKSTEP_LAYOUT(Alignment::Segment, x.column, x.position, x.length);
LOCKSTEP_LAYOUT(Edit, x.column, x.length, x.parted_at);
LOCKSTEP_LAYOUT(Walk, x.column, x.positions, x.rows, x.edits);
LOCKSTEP_LAYOUT(Bearings, x.adrift, x.parted_at, x.interrupted);
LOCKSTEP_LAYOUT(Lineup, x.walk, x.bearings, x.unsure, x.doubtful);
LOCKSTEP_LAYOUT(CommState, x.lineup, x.turn_balances, added(x.in_line));
LOCKSTEP_LAYOUT(FaultKey, x.process, x.call, x.kind);
LOCKSTEP_LAYOUT(Page, x.calls, x.seqs, x.judged);
LOCKSTEP_LAYOUT(CallKey, x.process, x.number);
LOCKSTEP_LAYOUT(MessageKey, x.log, x.number);
LOCKSTEP_LAYOUT(RouteKey, x.comm, x.sender, x.receiver);
LOCKSTEP_LAYOUT(RouteStarts, x.sender, x.receiver);
LOCKSTEP_LAYOUT(MessageFault, x.what, x.place, x.messages, x.calls, x.suspects, x.repeats);
LOCKSTEP_LAYOUT(LogProgress, x.read, x.unbroken_from, x.unjudged);
LOCKSTEP_LAYOUT(MessageProgress, x.logs, x.in_step, x.faults);
LOCKSTEP_LAYOUT(CheckerState, x.read, x.kept, x.unjudged, x.shown, x.comms, x.retired_comms, x.counts, x.totals,
                x.open_page, x.calls_that_fit, x.messages);

}  // namespace lockstep::spool

namespace lockstep::store {

std::string read_checker_bytes(Database& database) {
    Rows row = database.query("SELECT state FROM checker WHERE version = ?", {checker_version});
    return row.next() ? std::string{row.bytes()} : "";
}

std::optional<CheckerState> checker_state_in(const std::string& bytes) {
    try {
        return bytes.empty() ? std::nullopt : std::optional{unpack<CheckerState>(bytes)};
    } catch (const Damage&) {
        return std::nullopt;
    }
}

std::string write_checker_state(Database& database, const CheckerState& state) {
    std::string bytes = pack(state);
    database.run("REPLACE INTO checker(rowid, version, state) VALUES(1, ?, ?)", {checker_version, Blob{bytes}});
    return bytes;
}

void forget_checker_state(Database& database) {
    database.run("DELETE FROM checker");
    database.run("DELETE FROM pages");
}

std::vector<int64_t> page_ids(Database& database) {
    std::vector<int64_t> ids;
    for (Rows rows = database.query("SELECT id FROM pages ORDER BY id"); rows.next();) ids.push_back(rows.integer());
    return ids;
}

Page read_page(Database& database, int64_t id) {
    Rows row = database.query("SELECT body FROM pages WHERE id = ?", {id});
    return row.next() ? unpack<Page>(row.bytes()) : Page{};
}

void append_page(Database& database, const Page& page) {
    database.run("INSERT INTO pages(body) VALUES(?)", {Blob{pack(page)}});
}

void join_emptied_pages(Database& database, const CallSet& stored) {
    // The newest stays, so that its id is not given out again.
    while (const auto id = database.number("SELECT min(id) FROM pages HAVING min(id) < max(id)")) {
        const CallSet judged = read_page(database, *id).judged;
        int64_t calls = 0;
        for (size_t process = 0; process < std::min(judged.size(), stored.size()); ++process)
            calls += (judged[process] & stored[process]).size();
        if (calls > threshold::round_calls / 2) return;
        database.run("DELETE FROM pages WHERE id = ?", {*id});
    }
}

}  // namespace lockstep::store
