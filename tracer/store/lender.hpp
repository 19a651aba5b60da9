#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "store/helpers.hpp"
#include "store/row_stream.hpp"

namespace lockstep::store {

// The trace's side of lending processes to helpers, each of which has a ScratchTrace. A loan changes nothing in the
// trace, so nothing is lost if it never comes back. Use it inside transactions. It throws Damage.
class Lender {
public:
    Lender(Database& database, std::span<const FoldTask> tasks);

    // Sends one helper what it needs in order to go on with these tasks, and the calls that the checker has yet to
    // judge.
    void lend(std::span<const size_t> tasks, RowSender& rows);
    // The results for this task and the following ones. There are none from the first process on that another fold has
    // changed meanwhile.
    [[nodiscard]] std::vector<std::optional<ProcessFoldResult>> take_back(const FoldTables& tables, size_t first_task,
                                                                          RowReceiver& rows);
    // Whether the helper that the process came back from holds these calls as the trace does.
    [[nodiscard]] bool helper_holds(int64_t process, const NumberSet& calls) const;

private:
    struct Loan {
        int64_t revision = 0;
        bool is_fresh = false;  // nothing of it has been folded yet
        bool is_back = false;
        NumberSet calls;
        std::vector<std::pair<int64_t, int64_t>> seats;  // the communicators that it has joined, and as which member
    };
    class Return;

    void lend_calls(int64_t process, const NumberSet& calls, RowSender& rows);

    Database& database_;
    std::span<const FoldTask> tasks_;
    std::vector<Loan> loans_;  // by process
};

}  // namespace lockstep::store
