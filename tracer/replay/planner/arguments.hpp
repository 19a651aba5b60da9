#pragma once

#include <cstdint>
#include <span>

#include "replay/plan/layout.hpp"
#include "replay/planner/draft.hpp"

// Turns recorded arguments into ones that the executor can pass.
namespace lockstep::replay {

[[nodiscard]] bool is_replayable(Op op);
// Fills in what the source did not record and substitutes what MPI lacks, with a note for each.
[[nodiscard]] Fingerprint runnable(Fingerprint call, const Seat& seat, Draft& draft);

// Gives a call the buffers that its root and its use of MPI_IN_PLACE ask for, and no others.
void fit_sides(Fingerprint& call, const Seat& seat);
// Sets a side's blocks, laid end to end. Without a count vector, the first block stands for all.
void set_blocks(Fingerprint& call, Side side, std::span<const PeerBlock> blocks);
// The v form of an operation, with the same amounts.
[[nodiscard]] Fingerprint with_count_vectors(Fingerprint call, const Seat& seat);

// Whether the executor can send such a call through the corrected collectives.
[[nodiscard]] bool has_corrected_form(const Fingerprint& call, const Seat& seat);
// The call as the corrected collectives take it: plain elements, in an array with a shape and strides.
[[nodiscard]] Fingerprint corrected_form(Fingerprint call);

}  // namespace lockstep::replay
