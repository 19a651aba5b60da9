#include "model/weight.hpp"

namespace lockstep {
namespace {

// Each includes its share of the indexes that the loader and the analysis build.
constexpr size_t call_bytes = 30, context_bytes = 200, detail_bytes = 200, fingerprint_bytes = 700, comm_bytes = 1000,
                 member_bytes = 600, name_bytes = 80;

size_t vector_bytes(const std::optional<Buffer>& side) {
    return side && side->blocks ? side->blocks->runs().size_bytes() : 0;
}

}  // namespace

int64_t memory_bytes(const Trace& trace) {
    size_t bytes = 0;
    for (const Process& process : trace.processes) {
        bytes += process.calls.size() * call_bytes + process.contexts.size() * context_bytes +
                 process.details.size() * detail_bytes;
    }
    for (const Fingerprint& call : trace.fingerprints) {
        bytes += fingerprint_bytes + vector_bytes(call.send) + vector_bytes(call.recv) +
                 (call.subject ? call.subject->parameters.size() * name_bytes : 0);
    }
    for (const Comm& comm : trace.comms) bytes += comm_bytes + comm.members.size() * member_bytes;
    return static_cast<int64_t>(bytes);
}

}  // namespace lockstep
