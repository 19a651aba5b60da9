#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/roster.hpp"
#include "store/rows.hpp"

namespace lockstep::store {

// Puts communicators together from what each member says of itself. It lasts for one transaction.
class CommTable {
public:
    // What a process said of itself in a scratch trace, for the real one to hear too.
    struct Join {
        std::string record;
        int64_t comm = 0;
        Key identity;
    };

    // `joins` is for a scratch trace, where a communicator lists only the members that have joined it.
    CommTable(Database& database, int64_t& revision, const Roster& roster, std::vector<Join>* joins = nullptr)
        : database_{database}, revision_{revision}, roster_{roster}, joins_{joins} {}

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
    CommRow seat(const ProcessRow& process, const spool::CommEndRecord& comm_end);
    CommRow create(const ProcessRow& process, const spool::CommEndRecord& comm_end, Key identity);
    [[nodiscard]] std::string made_up_name(const CommRow& comm);

    Database& database_;
    int64_t& revision_;
    const Roster& roster_;
    std::vector<Join>* joins_;
    std::set<int64_t> changed_;
};

}  // namespace lockstep::store
