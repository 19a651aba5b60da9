#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "store/process_fold.hpp"
#include "store/row_stream.hpp"

namespace lockstep::store {

// A helper's own trace, in a temporary file. It holds the processes that a Lender has lent it, under their own ids, so
// that the ordinary fold can go on with them. Everything here throws Error.
class ScratchTrace {
public:
    // `trace` is the real one's name, for messages.
    ScratchTrace(const std::string& trace, bool job_ended, RowReceiver& loan);

    [[nodiscard]] Database& database() { return database_; }

    // Folds the next process, and returns false if there is none.
    bool fold_next();
    // Whether enough processes are folded to be worth a message, or all that the next one can hold.
    [[nodiscard]] bool has_delivery() const;
    // Sends back the new rows of some folded processes, whose tasks follow one another.
    void deliver(RowSender& rows);

private:
    struct Task {
        size_t number = 0;
        int64_t process = 0;
        std::string path;

        ProcessFoldResult result;
        int64_t first_context = 0;
        NumberSet::Run data_rows;  // what the fold added to the table `data`
        std::vector<CommTable::Join> joins;
    };

    [[nodiscard]] size_t end_of_delivery() const;
    void deliver(Task& task, std::unordered_set<uint64_t>& keys, RowSender& rows);

    Database database_;
    bool job_ended_;
    std::optional<Transaction> transaction_;  // never committed
    int64_t lent_revision_ = 0;
    int64_t revision_ = 0;
    std::optional<Roster> nobody_;
    Symbols symbols_;
    std::vector<Task> tasks_;
    size_t folded_ = 0;
    size_t delivered_ = 0;
};

}  // namespace lockstep::store
