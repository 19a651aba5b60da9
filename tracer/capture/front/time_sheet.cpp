#include "capture/front/time_sheet.hpp"

#include <algorithm>

#include "capture/front/kept_errno.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

// Adding up a shorter time would cost more than half a percent of it.
constexpr double least_ns = 4'000;
// The sums in the spool lag behind by a fiftieth of the run, within these limits.
constexpr double soonest_save_ns = 50e6, latest_save_ns = 5e9;
constexpr size_t most_sums = 4096, most_saved = 24;

template <typename Sum>
void keep_largest(std::vector<Sum>& sums) {
    std::ranges::sort(sums, std::greater{}, &Sum::ns);
    sums.resize(std::min(sums.size(), most_saved));
}

}  // namespace

void TimeSheet::add_stretch(spool::Writer& writer, uint64_t site, uint64_t now) noexcept try {
    const double ticks_per_ns = 1 / writer.ns_per_tick();
    const auto put_off_saving = [&] {
        const double run_ns = static_cast<double>(now - first_ticks_) / ticks_per_ns;
        least_ticks_ = static_cast<uint64_t>(least_ns * ticks_per_ns);
        save_due_ =
            now + static_cast<uint64_t>(std::clamp(run_ns / 50, soonest_save_ns, latest_save_ns) * ticks_per_ns);
    };
    if (first_ticks_ == 0) {
        first_ticks_ = now;
        return put_off_saving();
    }
    // The counters of two processors may differ a little.
    if (now < left_) return;
    const uint64_t key = hash_of(site_, site);
    auto stretch = stretches_.find(key);
    if (stretch == stretches_.end() && stretches_.size() < most_sums) {
        const KeptErrno kept;
        stretch = stretches_.emplace(key, Stretch{site_, site}).first;
    }
    if (stretch != stretches_.end()) stretch->second.ticks += now - left_;
    computing_ticks_ += now - left_;
    changed_ = true;
    if (now < save_due_) return;
    save(writer);
    put_off_saving();
} catch (const std::bad_alloc&) {
    // The sums only serve a note.
}

void TimeSheet::add_poll(uint64_t since, uint64_t until) noexcept {
    const bool in_a_row = last_poll_ >= left_ && since - last_poll_ < least_ticks_;
    const uint64_t ticks = until - (in_a_row ? last_poll_ : since);
    polled_ticks_ += ticks;
    left_ += ticks;
    last_poll_ = until;
}

void TimeSheet::add_long_wait(int32_t rank, uint64_t ticks) noexcept try {
    if (static_cast<int64_t>(ticks) < 0) return;
    const KeptErrno kept;
    blocked_ticks_ += ticks;
    changed_ = true;
    if (rank != unknown_rank && (blocked_on_.size() < most_sums || blocked_on_.contains(rank)))
        blocked_on_[rank] += ticks;
    // A rank that only ever waits has no stretch to bring the saving about, unless every one counts.
    if (left_ >= save_due_) least_ticks_ = 0;
} catch (const std::bad_alloc&) {
    // As above.
}

void TimeSheet::save(spool::Writer& writer) noexcept try {
    if (!std::exchange(changed_, false)) return;
    const KeptErrno kept;
    const auto ns_of = [rate = writer.ns_per_tick()](uint64_t ticks) {
        return static_cast<int64_t>(static_cast<double>(ticks) * rate);
    };
    spool::TimeSpentRecord record{thread_, ns_of(computing_ticks_), ns_of(blocked_ticks_)};
    for (const auto& [rank, ticks] : blocked_on_) record.blocked.push_back({rank, ns_of(ticks)});
    for (const auto& [key, each] : stretches_) record.stretches.push_back({{each.from}, {each.to}, ns_of(each.ticks)});
    keep_largest(record.blocked);
    keep_largest(record.stretches);
    writer.write(spool::RecordKind::time_spent, spool::encode(record));
} catch (const std::bad_alloc&) {
    // As above.
}

}  // namespace lockstep::capture
