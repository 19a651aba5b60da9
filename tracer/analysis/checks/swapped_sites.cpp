#include <algorithm>

#include "analysis/checks/checks.hpp"
#include "analysis/checks/parting.hpp"
#include "analysis/checks/reordering.hpp"
#include "analysis/thresholds.hpp"
#include "model/hash.hpp"

namespace lockstep {

// Ranks may rightly call by different paths, so only the same paths in another order count, and only where data can be
// mixed. The root is part of the gist, so ranks that take turns at being it have swapped nothing. Halves that take
// turns cannot be told from a swap.
void check_swapped_sites(const Evidence& evidence, Casebook& book) {
    for (CommId id = 0; id < evidence.trace.comms.size(); ++id) {
        const Comm& comm = evidence.trace.comms[id];
        const Matching& matching = evidence.matchings[id];
        if (!comm.matchable || comm.first_group_size > 0) continue;
        const uint32_t longest_span = threshold::aftermath_columns(comm.size());
        const NumberSet columns = (matching.irregular & NumberSet{0, matching.clean_columns}) - matching.unsure;
        Reordering reordering{comm.members.size()};
        for (ColumnReader reader{comm, evidence.analysis.alignments[id], columns}; reader.next();) {
            reordering.add(reader, [&](CallRef call) {
                const Likeness& likeness = evidence.likenesses.of(call);
                const bool mixes_data = moves_data(evidence.trace.fingerprint(call));
                return mixes_data ? hash_of(likeness.place, likeness.gist) : 0;
            });
            const auto [suspects, since] = reordering.settle(reader.column() - std::min(reader.column(), longest_span));
            const CallRef call = first_call_of(evidence, id, since, suspects);
            const bool is_minority = 2 * std::ssize(suspects) < comm.size();
            const Charge charge{Kind::site_mismatch, is_minority ? Severity::warning : Severity::note};
            Case* const found =
                call ? book.open(charge, call, world_ranks(comm, suspects), reader.column() - since + 1) : nullptr;
            if (!found) continue;
            add_column(evidence, *found, suspects);
            found->particulars = SwappedSites{};
        }
    }
}

}  // namespace lockstep
