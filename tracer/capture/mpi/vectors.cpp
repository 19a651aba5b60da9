#include "capture/mpi/vectors.hpp"

#include <algorithm>
#include <cstring>

#include "capture/mpi/probes.hpp"
#include "model/hash.hpp"
#include "spool/codec.hpp"

namespace lockstep::capture {
namespace {

// Within a side's places.
constexpr size_t counts = 0, displacements = 1, types = 2, places_per_side = 3;

// MPI_Type_free may be called at once, and leaves MPI_DATATYPE_NULL in the array.
bool differ_but_for_freed(const std::byte* now, const std::byte* kept, size_t bytes) {
    const auto* const first = reinterpret_cast<const MPI_Datatype*>(now);
    for (const MPI_Datatype* type = first; type < reinterpret_cast<const MPI_Datatype*>(now + bytes); ++type) {
        const std::byte* const before = kept + (reinterpret_cast<const std::byte*>(type) - now);
        if (*type != MPI_DATATYPE_NULL && std::memcmp(type, before, Numbers{type}.width()) != 0) return true;
    }
    return false;
}

}  // namespace

KeptVectors::KeptVectors(const Arguments& arguments, const Fingerprint& call) {
    vectors_.reserve(std::tuple_size_v<VectorPlaces>);
    size_t place = 0;
    for (const auto& [side, buffer] : {std::pair{&arguments.send, &call.send}, {&arguments.recv, &call.recv}}) {
        if (*buffer && (*buffer)->blocks) {
            // Past the blocks that hold data, displacements and types need not exist.
            int32_t first = 0;
            int32_t end = 0;
            for (const BlockRun& run : (*buffer)->blocks->runs()) {
                if (run.first.count == 0) continue;
                if (end == 0) first = run.first_peer;
                end = run.end_peer();
            }
            keep(place + counts, side->counts, 0, (*buffer)->blocks->peers());
            keep(place + displacements, side->displacements, first, end);
            keep(place + types, side->types, first, end);
        }
        place += places_per_side;
    }
}

void KeptVectors::keep(size_t place, Numbers array, int32_t first, int32_t end) {
    if (array.data() == nullptr || first == end) return;
    const Vector& kept =
        vectors_.emplace_back(Vector{place, first * array.width(), (end - first) * array.width(), values_.size()});
    const std::byte* const start = static_cast<const std::byte*>(array.data()) + kept.offset;
    values_.insert(values_.end(), start, start + kept.bytes);
}

// A side's counts come first, so its other arrays are read only as far as MPI will read them.
bool KeptVectors::equal(const VectorPlaces& places) const {
    return std::ranges::all_of(vectors_, [&](const Vector& vector) {
        const auto* const array = static_cast<const std::byte*>(places[vector.place]);
        return array != nullptr && std::memcmp(array + vector.offset, &values_[vector.kept_at], vector.bytes) == 0;
    });
}

uint64_t KeptVectors::hash_of_counts(const VectorPlaces& places) const {
    uint64_t hash = 0;
    for (const Vector& vector : vectors_) {
        const auto* const array = static_cast<const char*>(places[vector.place]);
        if (vector.place % places_per_side == counts && array != nullptr)
            hash = hash_of(hash, spool::checksum({array, vector.bytes}));
    }
    return hash;
}

bool KeptVectors::changed(const VectorPlaces& places) const {
    // A call's arrays often lie side by side, and one look at their page is enough.
    uintptr_t readable_page = 0;
    for (const auto& [place, offset, bytes, kept_at] : vectors_) {
        if (places[place] == nullptr) continue;
        const std::byte* const start = static_cast<const std::byte*>(places[place]) + offset;
        const uintptr_t first_page = to_word(start) / smallest_page;
        const uintptr_t last_page = to_word(start + bytes - 1) / smallest_page;
        if ((first_page != readable_page || last_page != readable_page) && !is_still_readable(start, bytes))
            return true;
        readable_page = last_page;
        if (std::memcmp(start, &values_[kept_at], bytes) == 0) continue;
        if (place % places_per_side != types || differ_but_for_freed(start, &values_[kept_at], bytes)) return true;
    }
    return false;
}

VectorPlaces own_places(VectorPlaces places, const Invocation& invocation) {
    if (invocation.thread->outer.script_site != nullptr) return {};
    if (invocation.from_fortran) places[types] = places[places_per_side + types] = nullptr;
    return places;
}

}  // namespace lockstep::capture
