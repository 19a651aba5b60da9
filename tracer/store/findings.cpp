#include "store/findings.hpp"

#include <algorithm>

namespace lockstep::store {
namespace {

std::string json_list(const std::vector<int32_t>& ranks) {
    std::string list;
    for (const int32_t rank : ranks) list += (list.empty() ? "" : ",") + std::to_string(rank);
    return "[" + list + "]";
}

}  // namespace

void save_findings(Database& database, const Excerpt& verdict) {
    const std::vector<Finding>& findings = verdict.analysis.findings;
    const auto with = [&](const char* sql, const Finding& finding) {
        const auto comm =
            finding.comm == no_id ? std::nullopt : std::optional{verdict.trace.comms[finding.comm].number};
        const auto seq = finding.seq == no_seq ? std::nullopt : std::optional{finding.seq};
        return database.number(sql, {finding.id, kind_name(finding.kind), severity_name(finding.severity), comm, seq,
                                     null_if_empty(finding.op), json_list(finding.suspects), finding.message});
    };
    const auto saved = [&](const Finding& finding) {
        return with(
                   "SELECT 1 FROM saved_findings WHERE id = ? AND "
                   "(kind, severity, comm_id, seq, op, suspects, message) IS (?, ?, ?, ?, ?, ?, ?)",
                   finding)
            .has_value();
    };
    if (const Transaction reading{database, Transaction::Kind::read};
        database.number("SELECT count(*) FROM saved_findings") == std::ssize(findings) &&
        std::ranges::all_of(findings, saved)) {
        return;
    }
    Transaction transaction{database, Transaction::Kind::write};
    database.run("DELETE FROM saved_findings");
    for (const Finding& finding : findings) with("REPLACE INTO saved_findings VALUES(?, ?, ?, ?, ?, ?, ?, ?)", finding);
    transaction.commit();
}

}  // namespace lockstep::store
