#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "store/roster.hpp"
#include "store/rows.hpp"

namespace lockstep::store {

// Puts communicators together from what each member says of itself. It lasts for one transaction.
class CommTable {
public:
    CommTable(Database& database, int64_t& revision, const Roster& roster)
        : database_{database}, revision_{revision}, roster_{roster} {}

    // Notes that the process is a member, and returns the communicator. Saying so again is harmless.
    CommRow join(const ProcessRow& process, const spool::CommEndRecord& comm_end);
    // The communicator with this identity that the process has joined, as this member if one is given.
    [[nodiscard]] std::optional<CommRow> joined(const ProcessRow& process, Key identity,
                                                std::optional<int32_t> member = std::nullopt);
    // Ties members that were known only by their world ranks to processes that have come since.
    void tie_members();
    // Names the changed communicators that the program has not named, after their origin.
    void make_up_names();

private:
    [[nodiscard]] std::optional<CommRow> find(int32_t world, Key identity);
    [[nodiscard]] std::optional<MemberRow> member_of(const CommRow& comm, int32_t member);
    CommRow create(const ProcessRow& process, const spool::CommEndRecord& comm_end, Key identity);
    [[nodiscard]] std::string made_up_name(const CommRow& comm);

    Database& database_;
    int64_t& revision_;
    const Roster& roster_;
    std::set<int64_t> changed_;
};

}  // namespace lockstep::store
