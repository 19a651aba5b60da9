#include "analysis/matching/resync.hpp"

#include <algorithm>
#include <compare>
#include <cstdlib>

#include "analysis/thresholds.hpp"

namespace lockstep {
namespace {

using threshold::outlook_calls;

// From worst to best.
enum class Match : uint8_t { refuted, unknown, same_gist, same_place };

// How the next pairs of calls match, up to the first that does not.
struct Outlook {
    uint64_t score = 0;  // two bits for each pair; the nearest are the highest, and so weigh most
    uint32_t matches = 0;
    uint32_t same_places = 0;
    bool refuted = false;
};
constexpr uint64_t perfect_score = (uint64_t{1} << 2 * outlook_calls) - 1;

// How well a shift explains the difference. Each member counts only where those before it are equal.
struct Merit {
    uint64_t score = 0;
    int64_t brevity = 0;
    int64_t balance = 0;  // the lanes end together
    bool habit = false;   // the calls that only one side made are those that came here in the loop's last round

    auto operator<=>(const Merit&) const = default;
};

class ShiftSearch {
public:
    ShiftSearch(const Likenesses& likenesses, const Remainder& reference, const Remainder& other)
        : likenesses_{likenesses},
          reference_{reference},
          other_{other},
          look_alike_{next(reference).gist == next(other).gist},
          same_line_{next(reference).operation == next(other).operation && next(reference).place == next(other).place},
          ends_are_chance_{reference.queued && !(reference.closed && other.closed)},
          best_outlook_{outlook_without_shift()},
          best_merit_{best_outlook_.score, -1, -imbalance({})} {}

    Shift run() {
        // Two calls from one line are most likely one call with wrong arguments, unless a shift evens out the lanes.
        if (same_line_ && (!best_outlook_.refuted || (imbalance({}) == 0 && !ends_are_chance_))) return {};
        try_short_shifts();
        if (const auto surplus = static_cast<uint32_t>(imbalance({})); surplus > threshold::short_shift_calls) {
            consider(reference_.calls.size() > other_.calls.size() ? Shift{.reference = surplus}
                                                                   : Shift{.other = surplus});
        }
        if (!same_line_ && best_outlook_.refuted && agreed_until_now()) try_long_shifts();
        return best_;
    }

private:
    [[nodiscard]] const Likeness& likeness(const Remainder& side, CallIndex call) const {
        return likenesses_.of({side.process, call});
    }
    [[nodiscard]] const Likeness& next(const Remainder& side) const { return likeness(side, side.calls.front()); }

    [[nodiscard]] Match match(size_t in_reference, size_t in_other) const {
        const bool reference_ended = in_reference >= reference_.calls.size();
        const bool other_ended = in_other >= other_.calls.size();
        if (reference_ended && other_ended)
            return reference_.closed && other_.closed ? Match::same_place : Match::unknown;
        if (reference_ended || other_ended) {
            return (reference_ended ? reference_ : other_).closed ? Match::refuted : Match::unknown;
        }
        const Likeness& one = likeness(reference_, reference_.calls[in_reference]);
        const Likeness& two = likeness(other_, other_.calls[in_other]);
        if (one.gist != two.gist) return Match::refuted;
        return one.place == two.place && one.place != 0 ? Match::same_place : Match::same_gist;
    }

    [[nodiscard]] Outlook outlook(size_t in_reference, size_t in_other) const {
        Outlook result;
        Match scored = Match::unknown;
        for (uint32_t step = 0; step < outlook_calls && !result.refuted; ++step) {
            const Match found = match(in_reference + step, in_other + step);
            // In a loop, a shift the other way round would win only because it leaves the shorter lane more calls.
            if (found != Match::unknown || !ends_are_chance_) scored = found;
            result.score |= static_cast<uint64_t>(scored) << 2 * (outlook_calls - 1 - step);
            result.matches += found > Match::unknown;
            result.same_places += found == Match::same_place;
            result.refuted = found == Match::refuted;
        }
        return result;
    }

    // What a shift must beat: that the two first calls stand for each other, or are swapped with the next two.
    [[nodiscard]] Outlook outlook_without_shift() const {
        const Outlook replaced = outlook(1, 1);
        if (reference_.calls.size() < 2 || other_.calls.size() < 2) return replaced;
        if (match(0, 1) <= Match::unknown || match(1, 0) <= Match::unknown) return replaced;
        // The swap itself is one more match, so it beats a shift that sees no further.
        const Outlook after = outlook(2, 2);
        // Look-alikes fit in any order, so both must come from the right place.
        const auto [worse, better] = std::minmax({match(0, 1), match(1, 0)});
        const auto swap = static_cast<uint64_t>(look_alike_ ? worse : better);
        const Outlook swapped{after.score >> 2 | swap << 2 * (outlook_calls - 1), after.matches + 1, after.same_places,
                              after.refuted};
        return swapped.score > replaced.score ? swapped : replaced;
    }

    // How far the two lanes would be from ending together; 0 where an end is out of sight.
    [[nodiscard]] int64_t imbalance(Shift shift) const {
        if (!reference_.at_end || !other_.at_end || ends_are_chance_) return 0;
        return std::abs(std::ssize(reference_.calls) - shift.reference - std::ssize(other_.calls) + shift.other);
    }

    // Whether the side's next call is the one that followed its last call the time before.
    [[nodiscard]] bool keeps_its_habit(const Remainder& side) const {
        const auto place = [&](size_t index) { return likeness(side, side.before[index]).place; };
        for (size_t then = side.before.size(); then-- > 1;) {
            if (place(then - 1) == place(side.before.size() - 1)) return place(then) == next(side).place;
        }
        return false;
    }

    [[nodiscard]] bool rejoins(Shift shift) const {
        if (shift.reference >= reference_.calls.size() || shift.other >= other_.calls.size()) return false;
        return match(shift.reference, shift.other) >= (look_alike_ ? Match::same_place : Match::same_gist);
    }

    // Calls that fit as they are may come from different lines on purpose, as when ranks take turns. The nearest pair
    // then favours a shift, but the later ones do not.
    [[nodiscard]] bool fits_worse_than_no_shift(const Outlook& shifted) const {
        const Outlook unshifted = outlook(1, 1);
        return (shifted.refuted && shifted.matches <= unshifted.matches) ||
               2 * shifted.same_places <= unshifted.same_places;
    }

    // Whether the shift may only be a way round the loop, where the other side is too short to show a shorter one.
    [[nodiscard]] bool may_go_round_the_loop(Shift shift) const {
        const Remainder& side = shift.reference > 0 ? reference_ : other_;
        const Remainder& rest = shift.reference > 0 ? other_ : reference_;
        const auto is_usual = [&](CallIndex call) { return likeness(side, call).place == next(side).place; };
        return ends_are_chance_ && rest.calls.size() < shift.length() && std::ranges::any_of(side.before, is_usual);
    }

    void consider(Shift shift) {
        if (!rejoins(shift) || may_go_round_the_loop(shift)) return;
        const Outlook seen = outlook(shift.reference, shift.other);
        if (seen.score < best_merit_.score || (look_alike_ && fits_worse_than_no_shift(seen))) return;
        const bool evens_out = ends_are_chance_ || imbalance(shift) < imbalance({});
        if (same_line_ && (seen.refuted || seen.matches < threshold::convincing_matches || !evens_out)) return;
        // The loop's last round breaks a tie between shifts, but does not justify a shift by itself.
        const bool habit = best_ && keeps_its_habit(shift.reference > 0 ? reference_ : other_) &&
                           !keeps_its_habit(shift.reference > 0 ? other_ : reference_);
        const Merit merit{seen.score, -int64_t{shift.length()}, -imbalance(shift), habit};
        if (merit <= best_merit_) return;
        best_ = shift;
        best_outlook_ = seen;
        best_merit_ = merit;
    }

    void try_short_shifts() {
        for (uint32_t length = 1; length <= threshold::short_shift_calls; ++length) {
            consider({.reference = length});
            consider({.other = length});
            if (best_merit_.score == perfect_score) return;
        }
    }

    // False for a fault that recurs in a loop, which spares each round a long search.
    [[nodiscard]] bool agreed_until_now() const {
        const size_t calls = std::min({reference_.before.size(), other_.before.size(), size_t{outlook_calls}});
        return std::ranges::equal(reference_.before.last(calls), other_.before.last(calls),
                                  [&](CallIndex ours, CallIndex theirs) {
                                      return likeness(reference_, ours).gist == likeness(other_, theirs).gist;
                                  });
    }

    // Whether most of a side's next calls come from lines that the other side's do not.
    [[nodiscard]] bool is_elsewhere(const Remainder& side, const Remainder& rest) const {
        const auto ahead = [](const Remainder& of) {
            return of.calls.first(std::min<size_t>(of.calls.size(), outlook_calls));
        };
        const auto shared = std::ranges::count_if(ahead(side), [&](CallIndex call) {
            const Likeness& ours = likeness(side, call);
            return std::ranges::any_of(ahead(rest), [&](CallIndex theirs) {
                return likeness(rest, theirs).place == ours.place && likeness(rest, theirs).operation == ours.operation;
            });
        });
        return 2 * shared < std::ssize(ahead(side));
    }

    // Looks for the end of a stretch of code that only one side went through.
    void try_long_shifts() {
        const bool reference_elsewhere = is_elsewhere(reference_, other_);
        const bool other_elsewhere = is_elsewhere(other_, reference_);
        const auto try_shift = [&](Shift shift) {
            if (!rejoins(shift) || (reference_.closed && other_.closed && imbalance(shift) >= imbalance({}))) return;
            if (outlook(shift.reference, shift.other).matches >= outlook_calls / 4) consider(shift);
        };
        const size_t longest = std::max(reference_.calls.size(), other_.calls.size());
        for (uint32_t length = threshold::short_shift_calls + 1; length < longest && best_outlook_.refuted; ++length) {
            if (reference_elsewhere) try_shift({.reference = length});
            if (other_elsewhere) try_shift({.other = length});
        }
    }

    const Likenesses& likenesses_;
    const Remainder& reference_;
    const Remainder& other_;
    const bool look_alike_;
    const bool same_line_;
    const bool ends_are_chance_;  // each lane ends wherever its host next synchronised
    Shift best_;
    Outlook best_outlook_;
    Merit best_merit_;
};

}  // namespace

Shift best_shift(const Likenesses& likenesses, const Remainder& reference, const Remainder& other) {
    return ShiftSearch{likenesses, reference, other}.run();
}

}  // namespace lockstep
