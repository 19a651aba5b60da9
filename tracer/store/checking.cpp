#include "store/checking.hpp"

#include "store/checker_tables.hpp"
#include "store/excerpt.hpp"
#include "store/helpers.hpp"
#include "store/history.hpp"
#include "store/message_table.hpp"
#include "store/portion_reader.hpp"
#include "store/process_fold.hpp"
#include "store/schema.hpp"

namespace lockstep::store {
namespace {

// A skim reads each call twice. That pays where rounds are slow, since they go through many processes side by side.
constexpr size_t processes_worth_skimming = 64;

CallSource source_of(Database& database) {
    return {.stored = stored_calls(database),
            .load_within =
                [&database](const CallSet& calls, const NumberSet& comms, const MessageSet& messages,
                            int64_t most_bytes) { return load_excerpt(database, calls, comms, messages, most_bytes); },
            .imported = !read_run(database).source.empty(),
            .messages = {stored_logs(database),
                         [&database](LogId log, MessageNumber number) { return batch_at(database, log, number); }}};
}

std::optional<CommFacts> facts_of(Database& database, const CommKey& key) {
    Rows row = database.query(LOCKSTEP_SELECT_COMMS "WHERE identity = ? AND world = ? AND size = ?",
                              {Key{key.identity}, key.world, key.size});
    if (!row.next()) return std::nullopt;
    const CommRow comm = read_comm(row);
    return CommFacts{comm.id, comm.name, comm.matchable};
}

// The checker that goes on with a trace, transaction after transaction.
class Checking {
public:
    Checking(Database& database, const Progress& progress, Helpers* helpers)
        : database_{database},
          progress_{progress},
          own_calls_{database},
          lent_calls_{helpers != nullptr ? helpers->reader(own_calls_) : nullptr},
          skimmer_{lent_calls_ ? *lent_calls_ : own_calls_,
                   [&database](const CommKey& key) { return facts_of(database, key); }} {}

    // Asked without the lock for writing, which a finished trace then never needs.
    bool has_work() {
        const Transaction transaction{database_, Transaction::Kind::read};
        resume();
        const CallSource source = source_of(database_);
        return is_due(source) || checker_.has_round(source);
    }

    // Returns whether there is more to do.
    bool work() {
        Transaction transaction{database_, Transaction::Kind::write};
        resume();
        if (saved_.empty()) forget_checker_state(database_);
        const CallSource source = source_of(database_);
        // Unread calls cannot be dropped, so even a few are worth a round then.
        const bool due = is_due(source);
        bool more = false;
        try {
            more = take_rounds(source, due ? 1 : threshold::calls_worth_settling);
        } catch (const MisfitState&) {
            checker_ = Checker{};
            forget_checker_state(database_);
            more = true;
        }
        saved_ = write_checker_state(database_, checker_.state());
        if (due && !more) {
            drop_history(database_, checker_.calls_needed(source), checker_.state().shown,
                         checker_.state().messages.needed(source.messages));
            cut_tails(source);
            join_emptied_pages(database_, stored_calls(database_));
        }
        transaction.commit();
        return more;
    }

private:
    [[nodiscard]] bool is_due(const CallSource& source) const {
        return history_is_due(database_) || !checker_.state().messages.beyond_tails(source.messages).empty();
    }

    void cut_tails(const CallSource& source) {
        const MessageSet surplus = checker_.state().messages.beyond_tails(source.messages);
        for (LogId log = 0; log < surplus.size(); ++log) {
            if (!surplus[log].empty()) MessageTable{database_, log}.remove(surplus[log]);
        }
    }

    // Another program may have taken a turn.
    void resume() {
        std::string bytes = read_checker_bytes(database_);
        if (bytes == saved_) return;
        std::optional<CheckerState> state = checker_state_in(bytes);
        saved_ = state ? std::move(bytes) : "";
        checker_ = Checker{std::move(state).value_or(CheckerState{})};
    }

    bool take_rounds(const CallSource& source, int64_t least_calls) {
        const int64_t deadline_ns = spool::monotonic_ns() + longest_transaction_ns;
        const auto take_page = [&](const Page& page) { append_page(database_, page); };
        const bool skims = lent_calls_ || source.stored.size() >= processes_worth_skimming;
        while ((skims && skimmer_.skim(checker_, source, take_page)) || checker_.take_round(source, least_calls)) {
            if (const std::optional<Page> page = checker_.take_full_page()) take_page(*page);
            if (progress_) progress_("Checking", checker_.fraction_read(source));
            if (spool::monotonic_ns() > deadline_ns) return true;
        }
        return false;
    }

    Database& database_;
    const Progress& progress_;
    StoredPortions own_calls_;
    std::unique_ptr<PortionReader> lent_calls_;
    Skimmer skimmer_;
    Checker checker_;
    std::string saved_;
};

// Runs `read` in a transaction, which it joins if there is one already.
template <typename Read>
auto reading(SharedDatabase& shared, const Read& read) {
    const std::lock_guard lock{shared.mutex};
    if (shared.in_transaction) return read(*shared.database);
    const Transaction transaction{*shared.database, Transaction::Kind::read};
    const auto end = [](bool* flag) { *flag = false; };
    const std::unique_ptr<bool, decltype(end)> inside{&(shared.in_transaction = true)};
    try {
        return read(*shared.database);
    } catch (const Damage& damage) {
        throw damaged(shared.database->path(), damage.what());
    }
}

// Whether the process got to the end of MPI_Finalize, after which it makes no more calls.
bool finalized(const Trace& trace, const Process& process) {
    for (CallIndex call = process.calls.size(); call-- > 0;) {
        const Op op = trace.fingerprints[process.context_of(call).fingerprint].op;
        if (op == Op::finalize) return process.calls.finished(call);
    }
    return false;
}

// A trace that was copied or left without its spool hears no more from its processes.
void end_processes_without_spool(Database& database, Trace& trace) {
    if (!trace.running()) return;
    for (Rows rows = database.query("SELECT id FROM processes WHERE length(bookmark) > 0"); rows.next();) {
        Process& process = trace.processes[rows.integer(0, std::ssize(trace.processes) - 1)];
        if (process.ending.kind != EndKind::running) continue;
        process.ending.kind = EndKind::unknown;
        if (!finalized(trace, process)) process.gaps.push_back(spool_lost_gap());
    }
}

}  // namespace

void check_new_calls(Database& database, const Progress& progress, Helpers* helpers) {
    try {
        Checking checking{database, progress, helpers};
        for (bool more = checking.has_work(); more;) more = checking.work();
    } catch (const Damage& damage) {
        throw damaged(database.path(), damage.what());
    }
}

void make_room_for_latecomers(Database& database, bool any_newcomer) {
    const std::optional<CheckerState> state = checker_state_in(read_checker_bytes(database));
    if (!state || database.number("SELECT 1 FROM processes WHERE first_call > 0")) return;
    const auto left_any_behind = [](const auto& comm) {
        const std::vector<bool>& adrift = comm.second.lineup.bearings.adrift;
        return std::ranges::find(adrift, true) != adrift.end();
    };
    if (any_newcomer || std::ranges::any_of(state->comms, left_any_behind)) forget_checker_state(database);
}

CheckedRun read_checked_run(const std::shared_ptr<SharedDatabase>& shared, bool spool_remains) {
    return reading(*shared, [&](Database& now) {
        CallSource source = source_of(now);
        source.load_within = [shared, spool_remains](const CallSet& calls, const NumberSet& comms,
                                                     const MessageSet& messages, int64_t most_bytes) {
            return reading(*shared, [&](Database& database) {
                Trace trace = load_excerpt(database, calls, comms, messages, most_bytes);
                if (!spool_remains) end_processes_without_spool(database, trace);
                return trace;
            });
        };
        source.messages.batch_at = [shared](LogId log, MessageNumber number) {
            return reading(*shared, [&](Database& database) { return batch_at(database, log, number); });
        };
        if (std::optional<CheckerState> state = checker_state_in(read_checker_bytes(now))) {
            const std::vector<int64_t> ids = page_ids(now);
            const auto read = [shared, ids](size_t index) {
                return reading(*shared, [&](Database& database) { return read_page(database, ids[index]); });
            };
            try {
                return CheckedRun{Checker{std::move(*state)}, source, {ids.size(), read}};
            } catch (const MisfitState&) {
                // The calls are judged afresh.
            }
        }
        return CheckedRun{Checker{}, std::move(source), {}};
    });
}

}  // namespace lockstep::store
