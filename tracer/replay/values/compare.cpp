#include "replay/values/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "replay/values/expected.hpp"
#include "replay/values/inputs.hpp"
#include "replay/values/numbers.hpp"

namespace lockstep::replay {
namespace {

constexpr int64_t listed_elements = 8;

// Walks through packed data. Past the end, it has no element.
class Cursor {
public:
    Cursor(std::span<const ElementRun> runs, std::span<const std::byte> data) : runs_{runs}, data_{data} {}

    [[nodiscard]] bool present() const { return !runs_.empty() && !data_.empty(); }
    void advance() {
        if (!present()) return;
        data_ = data_.subspan(element().size());
        if (++position_ < runs_.front().count) return;
        runs_ = runs_.subspan(1);
        position_ = 0;
    }

    [[nodiscard]] bool is_untouched() const {
        return present() && std::ranges::count(element(), untouched) == std::ssize(element());
    }
    [[nodiscard]] Finiteness finiteness() const {
        return present() ? finiteness_of(dtype(), data_.data()) : Finiteness::finite;
    }
    [[nodiscard]] std::string text(bool may_be_untouched) const {
        if (!present()) return "";
        return may_be_untouched && is_untouched() ? "untouched" : element_text(dtype(), data_.data());
    }
    [[nodiscard]] bool matches(const Cursor& other, double tolerance) const {
        if (!present() || !other.present()) return present() == other.present();
        if (dtype() == other.dtype() && std::ranges::equal(element(), other.element())) return true;
        if (is_untouched() || other.is_untouched()) return false;
        // gloo adds up bools as bytes, and any but 0 is true.
        if (dtype() == other.dtype() && dtype() == Dtype::boolean)
            return data_[0] != std::byte{} && other.data_[0] != std::byte{};
        if (dtype() == other.dtype() && !is_inexact(dtype())) return false;
        const Number mine = load_number(dtype(), data_.data());
        const Number theirs = load_number(other.dtype(), other.data_.data());
        const auto near = [&](long double left, long double right) {
            return left == right || (std::isnan(left) && std::isnan(right)) || std::fabs(left - right) <= tolerance;
        };
        return std::isinf(tolerance) || (near(mine.real(), theirs.real()) && near(mine.imag(), theirs.imag()));
    }

private:
    [[nodiscard]] Dtype dtype() const { return runs_.front().dtype; }
    [[nodiscard]] std::span<const std::byte> element() const { return data_.first(info(dtype()).bytes); }

    std::span<const ElementRun> runs_;
    std::span<const std::byte> data_;
    int64_t position_ = 0;
};

std::string difference_text(int64_t wrong, int64_t got, int64_t wanted) {
    if (got == wanted) return fmt::format("{} of {} elements {}", wrong, wanted, wrong == 1 ? "differs" : "differ");
    if (got == 0) return fmt::format("got nothing, where the right result has {} elements", wanted);
    const int64_t differing = wrong - std::abs(got - wanted);
    const std::string sizes = fmt::format("got {} elements, where the right result has {}", got, wanted);
    return differing == 0 ? sizes : fmt::format("{}; {} of those that both have differ", sizes, differing);
}

void count_non_finite(Cursor cursor, CallResult& result) {
    Finiteness worst = Finiteness::finite;
    for (int64_t index = 0; cursor.present(); ++index, cursor.advance()) {
        const Finiteness own = cursor.finiteness();
        result.non_finite += own != Finiteness::finite ? 1 : 0;
        if (own > worst) result.non_finite_position = index;
        worst = std::max(worst, own);
    }
}

}  // namespace

CallResult untouched_result(const std::vector<ElementRun>& runs, std::span<const std::byte> output) {
    CallResult result;
    for (const ElementRun& run : runs) result.elements += run.count;
    if (result.elements == 0) return result;
    result.outcome = Outcome::wrong_result;
    result.wrong = result.elements;
    result.detail = "the rank is not in the group, so the call did nothing and its output is untouched";
    Cursor cursor{runs, output};
    for (int64_t index = 0; index < std::min(result.elements, listed_elements); ++index, cursor.advance()) {
        result.values.push_back({.index = index, .replayed = cursor.text(true), .replayed_wrong = true});
    }
    return result;
}

CallResult compare_result(const Plan& plan, Step step, const std::vector<ElementRun>& runs,
                          std::span<const std::byte> replayed, bool list_values) {
    int64_t got = 0;
    for (const ElementRun& run : runs) got += run.count;
    std::optional<Expected> worked_out = expected_result(plan, step, got + listed_elements);
    const bool expected = worked_out.has_value();
    // Where nothing defines the result, it is only shown.
    const Expected right = std::move(worked_out).value_or(Expected{.elements = got, .runs = runs});
    const std::span<const std::byte> recorded = plan.bytes_of(plan.call_of(step).recorded_result);

    CallResult result{.elements = std::max(got, right.elements)};
    // Of a receive, only what came was recorded.
    const bool fits = plan.is_message(step) ? recorded.size() <= replayed.size() : recorded.size() == replayed.size();
    const bool has_recorded = expected && !recorded.empty() && fits;
    if (has_recorded) result.unlike_recorded = 0;
    const bool identical = runs == right.runs && std::ranges::equal(replayed, right.data) &&
                           (!has_recorded || std::ranges::equal(replayed.first(recorded.size()), recorded));
    if (identical && !list_values) return result;

    Cursor mine{runs, replayed};
    Cursor wanted{right.runs, right.data};
    Cursor earlier{runs, has_recorded ? recorded : std::span<const std::byte>{}};
    if (list_values) count_non_finite(mine, result);
    const int64_t visited = std::min(result.elements, (identical ? result.non_finite_position : got) + listed_elements);
    int64_t unlike_recorded = 0;
    for (int64_t index = 0; index < visited; ++index, mine.advance(), wanted.advance(), earlier.advance()) {
        const double tolerance = index < std::ssize(right.tolerance) ? right.tolerance[index] : 0;
        const bool hole = right.has_holes && wanted.is_untouched();
        const bool wrong = expected && !mine.matches(wanted, tolerance);
        // Both may lie a full tolerance from the right value.
        const bool unlike = has_recorded && !hole && !mine.matches(earlier, 2 * tolerance);
        result.wrong += wrong ? 1 : 0;
        unlike_recorded += unlike ? 1 : 0;
        const bool non_finite = result.non_finite > 0 && mine.finiteness() != Finiteness::finite;
        const int64_t past_first = index - result.non_finite_position;
        const bool among_first = (wrong && result.wrong <= listed_elements) ||
                                 (unlike && unlike_recorded <= listed_elements) ||
                                 (non_finite && past_first >= 0 && past_first < listed_elements);
        if (index >= listed_elements && !among_first) continue;
        result.values.push_back({.index = index,
                                 .recorded = hole ? "" : earlier.text(false),
                                 .replayed = mine.text(wrong || hole),
                                 .expected = wanted.text(hole),
                                 .replayed_wrong = wrong,
                                 .recorded_wrong = has_recorded && !hole && !earlier.matches(wanted, tolerance),
                                 .non_finite = non_finite});
    }
    if (!identical) result.wrong += result.elements - visited;
    if (has_recorded) result.unlike_recorded = unlike_recorded;
    if (result.wrong > 0) {
        result.outcome = Outcome::wrong_result;
        result.detail = difference_text(result.wrong, got, right.elements);
    } else if (unlike_recorded > 0) {
        result.detail = fmt::format("right here, but {} of {} recorded elements differ", unlike_recorded, got);
    }
    return result;
}

}  // namespace lockstep::replay
