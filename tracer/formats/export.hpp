#pragma once

#include "analysis/checker/checked_run.hpp"
#include "formats/output.hpp"
#include "model/trace.hpp"

namespace lockstep {

// Chrome's trace JSON, which Perfetto opens: a track per thread, on one clock, with messages, steps and findings.
void export_perfetto(const CheckedRun& run, const TextSink& sink);

// The rows and columns of the SQL view `calls`, as in RFC 4180. A long run's rows come page by page.
void export_csv(const CheckedRun& run, const TextSink& sink);
// The same for the view `messages`, with the id of each one's partner in a further column.
void export_messages_csv(const CheckedRun& run, const TextSink& sink);

// As that view numbers them.
[[nodiscard]] inline int64_t message_id(const Messages& messages, MessageRef ref) {
    return int64_t{ref.log} << 40 | messages.number(ref);
}

}  // namespace lockstep
