#include "analysis/matching/resync.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace lockstep {
namespace {

constexpr uint32_t lookahead = 30;
constexpr uint32_t longest_tried = 64;

// From worst to best.
enum class Match : uint8_t { refuted, unknown, same_gist, same_place };

// The matches of the next pairs of calls, two bits each. The nearest are the highest, and so weigh most.
struct Outlook {
    uint64_t score = 0;
    uint32_t matches = 0;
    bool refuted = false;
};

class Comparison {
public:
    Comparison(const Likenesses& likenesses, const Remainder& reference, const Remainder& other)
        : likenesses_{likenesses}, reference_{reference}, other_{other} {}

    [[nodiscard]] Match match(size_t in_reference, size_t in_other) const {
        const bool reference_ended = in_reference >= reference_.calls.size();
        const bool other_ended = in_other >= other_.calls.size();
        if (reference_ended && other_ended)
            return reference_.closed && other_.closed ? Match::same_place : Match::unknown;
        if (reference_ended || other_ended) {
            return (reference_ended ? reference_ : other_).closed ? Match::refuted : Match::unknown;
        }
        const Likeness& one = likenesses_.of({reference_.process, reference_.calls[in_reference]});
        const Likeness& two = likenesses_.of({other_.process, other_.calls[in_other]});
        if (one.gist != two.gist) return Match::refuted;
        return one.place == two.place && one.place != 0 ? Match::same_place : Match::same_gist;
    }

    [[nodiscard]] Outlook outlook(size_t in_reference, size_t in_other) const {
        Outlook result;
        for (uint32_t step = 0; step < lookahead && !result.refuted; ++step) {
            const Match found = match(in_reference + step, in_other + step);
            result.score |= static_cast<uint64_t>(found) << 2 * (lookahead - 1 - step);
            result.matches += found > Match::unknown;
            result.refuted = found == Match::refuted;
        }
        return result;
    }

    // How far the two would be from ending together.
    [[nodiscard]] int64_t imbalance(Shift shift) const {
        return std::abs(std::ssize(reference_.calls) - shift.reference - std::ssize(other_.calls) + shift.other);
    }

private:
    const Likenesses& likenesses_;
    const Remainder& reference_;
    const Remainder& other_;
};

}  // namespace

Shift best_shift(const Likenesses& likenesses, const Remainder& reference, const Remainder& other) {
    const Comparison comparison{likenesses, reference, other};
    const Likeness& one = likenesses.of({reference.process, reference.calls.front()});
    const Likeness& two = likenesses.of({other.process, other.calls.front()});
    const bool look_alike = one.gist == two.gist;
    const bool same_call = one.operation == two.operation && one.place == two.place;

    Outlook staying = comparison.outlook(1, 1);
    const bool swapped = comparison.match(0, 1) > Match::unknown && comparison.match(1, 0) > Match::unknown &&
                         reference.calls.size() > 1 && other.calls.size() > 1;
    if (swapped) {
        // The swap itself is one more match, so it beats a shift that sees no further.
        const Outlook after = comparison.outlook(2, 2);
        const auto first = static_cast<uint64_t>(std::max(comparison.match(0, 1), comparison.match(1, 0)));
        const uint64_t score = after.score >> 2 | first << 2 * (lookahead - 1);
        if (score > staying.score) staying = {score, after.matches + 1, after.refuted};
    }
    // One line with other arguments is most likely just that.
    if (same_call && !staying.refuted) return {};

    const auto merit = [&](Shift shift, const Outlook& outlook) {
        const int64_t length = std::max<int64_t>(shift.reference + shift.other, 1);
        return std::tuple{outlook.score, -length, -comparison.imbalance(shift)};
    };
    Shift best;
    auto best_merit = merit(best, staying);
    const auto consider = [&](Shift shift) {
        if (shift.reference >= reference.calls.size() || shift.other >= other.calls.size()) return;
        const Match needed = look_alike ? Match::same_place : Match::same_gist;
        if (comparison.match(shift.reference, shift.other) < needed) return;
        const Outlook outlook = comparison.outlook(shift.reference, shift.other);
        if (same_call &&
            (outlook.refuted || outlook.matches < 3 || comparison.imbalance(shift) >= comparison.imbalance({}))) {
            return;
        }
        if (merit(shift, outlook) <= best_merit) return;
        best = shift;
        best_merit = merit(shift, outlook);
    };
    for (uint32_t length = 1; length <= longest_tried; ++length) {
        consider({.reference = length});
        consider({.other = length});
    }
    const auto difference = static_cast<uint32_t>(comparison.imbalance({}));
    if (difference > longest_tried) {
        consider(reference.calls.size() > other.calls.size() ? Shift{.reference = difference}
                                                             : Shift{.other = difference});
    }
    return best;
}

}  // namespace lockstep
