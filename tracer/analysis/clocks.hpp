#pragma once

#include <limits>
#include <vector>

#include "analysis/analysis.hpp"
#include "analysis/matching/aligner.hpp"

namespace lockstep {

// Whether no rank completes such a call before the last has entered it.
[[nodiscard]] bool synchronises(const Fingerprint& call);

// What synchronising calls tell of one clock's offset from another.
class OffsetBounds {
public:
    struct Span {
        int64_t begun_ns = 0;
        int64_t exit_ns = 0;
    };

    // By two calls of one column: one on the other clock, and one on this.
    void narrow(Span other, Span own);
    // Whether there have been any.
    explicit operator bool() const { return upper_ != std::numeric_limits<int64_t>::max(); }
    [[nodiscard]] ClockCorrection correction_from(ClockCorrection of_other) const;

private:
    int64_t lower_ = std::numeric_limits<int64_t>::min();
    int64_t upper_ = std::numeric_limits<int64_t>::max();
};

// By ProcessId.
[[nodiscard]] std::vector<ClockCorrection> align_clocks(const Trace& trace, const std::vector<Alignment>& alignments,
                                                        const std::vector<Matching>& matchings);

}  // namespace lockstep
