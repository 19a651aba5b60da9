#include "capture/mpi/vectors.hpp"

#include "capture/mpi/probes.hpp"

namespace lockstep::capture {

KeptVectors::KeptVectors(const Invocation& invocation, const Arguments& arguments, const Fingerprint& call) {
    // Bindings pass copies that the program cannot change, and may free them early: mpi4py of all arrays, and Fortran
    // of the types.
    if (invocation.thread->outer.script_site != nullptr) return;
    for (const auto& [side, buffer] : {std::pair{&arguments.send, &call.send}, {&arguments.recv, &call.recv}}) {
        if (!*buffer || !(*buffer)->blocks) continue;
        // Past the blocks that hold data, displacements and types need not exist.
        int32_t first = 0;
        int32_t end = 0;
        for (const BlockRun& run : (*buffer)->blocks->runs()) {
            if (run.first.count == 0) continue;
            if (end == 0) first = run.first_peer;
            end = run.end_peer();
        }
        keep(side->counts, 0, (*buffer)->blocks->peers());
        keep(side->displacements, first, end);
        if (!invocation.from_fortran) keep(side->types, first, end, /*holds_types=*/true);
    }
}

void KeptVectors::keep(Numbers place, int32_t first, int32_t end, bool holds_types) {
    if (place.data() == nullptr || first == end) return;
    Vector& kept = vectors_.emplace_back(Vector{place, first, std::vector<int64_t>(end - first), holds_types});
    for (int32_t index = first; index < end; ++index) kept.values[index - first] = place[index];
}

bool KeptVectors::changed() const {
    // MPI_Type_free may be called at once, and leaves this in the array.
    const auto freed_type = static_cast<int64_t>(to_word(MPI_DATATYPE_NULL));
    // A call's arrays often lie side by side, and one look at their page is enough.
    uintptr_t readable_page = 0;
    for (const auto& [place, first, values, holds_types] : vectors_) {
        const auto* const start = static_cast<const std::byte*>(place.data()) + first * place.width();
        const size_t bytes = values.size() * place.width();
        const uintptr_t first_page = to_word(start) / smallest_page;
        const uintptr_t last_page = to_word(start + bytes - 1) / smallest_page;
        if ((first_page != readable_page || last_page != readable_page) && !is_readable(start, bytes)) return true;
        readable_page = last_page;
        for (int32_t index = 0; index < std::ssize(values); ++index) {
            const int64_t now = place[first + index];
            if (now != values[index] && !(holds_types && now == freed_type)) return true;
        }
    }
    return false;
}

}  // namespace lockstep::capture
