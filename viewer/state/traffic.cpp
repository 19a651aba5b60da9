#include "viewer/state/traffic.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "analysis/message_times.hpp"

namespace lockstep::viewer {
namespace {

// A running job is read again at every refresh.
constexpr int64_t most_messages_at_each_refresh = 100'000;

int64_t moment_of(const Exchange& exchange) { return exchange.own.moment_ns(); }

int64_t flight_ns(const Exchange& exchange) {
    return exchange.other ? std::abs(exchange.other.moment_ns() - exchange.own.moment_ns()) : 0;
}

// Most are in order already, and they are costly to move.
template <typename Items, typename Time>
void sort_by(Items& items, const Time& time) {
    if (!std::ranges::is_sorted(items, {}, time)) std::ranges::stable_sort(items, {}, time);
}

// Keeps the send and the receive of each grain that took longest.
void thin_out(std::vector<Exchange>& exchanges, int64_t grain_ns) {
    std::vector<Exchange> kept;
    for (auto next = exchanges.begin(); next != exchanges.end();) {
        const int64_t grain = moment_of(*next) / grain_ns;
        std::array<Exchange*, 2> longest{};
        for (; next != exchanges.end() && moment_of(*next) / grain_ns == grain; ++next) {
            Exchange*& best = longest[next->own.sends() ? 0 : 1];
            if (best == nullptr || flight_ns(*next) > flight_ns(*best)) best = &*next;
        }
        std::ranges::sort(longest);
        for (Exchange* const exchange : longest) {
            if (exchange != nullptr) kept.push_back(std::move(*exchange));
        }
    }
    exchanges = std::move(kept);
}

void thin_out(std::vector<Blocked>& waits, int64_t grain_ns) {
    std::vector<Blocked> kept;
    for (Blocked& wait : waits) {
        Blocked* const last = kept.empty() ? nullptr : &kept.back();
        if (last == nullptr || last->from_ns / grain_ns != wait.from_ns / grain_ns ||
            std::max(last->to_ns, wait.to_ns) - last->from_ns > 2 * grain_ns) {
            kept.push_back(std::move(wait));
            continue;
        }
        last->to_ns = std::max(last->to_ns, wait.to_ns);
        last->blocked_ns += wait.blocked_ns;
        last->count += wait.count;
    }
    waits = std::move(kept);
}

class TrafficReader {
public:
    TrafficReader(const Run& run, TimeSpan span, size_t most_items)
        : run_{run}, maker_{run.analysis}, traffic_{.span = span}, most_items_{most_items} {
        traffic_.processes.resize(run.trace.processes.size());
    }

    void add(const MessageBatch& batch) {
        maker_.forget_trace();
        for (const MessageRef ref : batch.after_gaps) {
            if (!is_known(ref)) continue;
            int64_t& from_ns = traffic_.processes[ref.process()].complete_from_ns;
            from_ns = std::max(from_ns, corrected(ref, (*batch.trace.messages)[ref].enter_ns));
        }
        for (const MessageRef ref : batch.messages) add_message(batch, ref);
        for (const BlockedWait& wait : batch.waits) add_wait(batch, wait);
    }

    Traffic finish(const HeatMap& waiting) && {
        put_in_order();
        if (traffic_.grain_ns > 0) thin_all();
        for (Traffic::OfProcess& process : traffic_.processes) {
            int64_t total_ns = 0, reach_ns = no_time;
            for (Blocked& wait : process.waits) {
                wait.total_ns = total_ns += wait.blocked_ns;
                wait.reach_ns = reach_ns = std::max(reach_ns, wait.to_ns);
            }
        }
        traffic_.waiting = waiting;
        heat_up(traffic_.waiting);
        return std::move(traffic_);
    }

private:
    [[nodiscard]] bool is_known(MessageRef ref) const { return ref.process() < traffic_.processes.size(); }
    [[nodiscard]] int64_t corrected(MessageRef ref, int64_t time_ns) const {
        return time_ns + clock_offset_ns(run_.analysis, ref.process());
    }

    void add_message(const MessageBatch& batch, MessageRef ref) {
        const int64_t time_ns = corrected(ref, moment_ns(*batch.trace.messages, ref));
        if (!is_known(ref) || !traffic_.span.covers({time_ns, time_ns})) return;
        Exchange exchange{.own = maker_.make(batch.trace, batch.pairs, ref)};
        if (const MessageRef partner = batch.pairs.partner(ref); partner && is_known(partner))
            exchange.other = maker_.make(batch.trace, batch.pairs, partner);
        Traffic::OfProcess& process = traffic_.processes[ref.process()];
        (exchange.own.unmatched ? process.unmatched : process.exchanges).push_back(std::move(exchange));
        count_item();
    }

    void add_wait(const MessageBatch& batch, const BlockedWait& wait) {
        const MessageRef ref = wait.message;
        const int64_t from_ns = corrected(ref, wait.from_ns), to_ns = corrected(ref, wait.to_ns);
        if (!is_known(ref) || to_ns < traffic_.span.from_ns || from_ns > traffic_.span.to_ns) return;
        traffic_.processes[ref.process()].waits.push_back(
            {.from_ns = from_ns,
             .to_ns = to_ns,
             .blocked_ns = to_ns - from_ns,
             .place = maker_.place_of(batch.trace, *batch.trace.messages->wait_context(ref)),
             .cause = maker_.make(batch.trace, batch.pairs, ref)});
        count_item();
    }

    void count_item() {
        if (++items_ <= most_items_) return;
        put_in_order();
        traffic_.grain_ns = std::max<int64_t>(traffic_.grain_ns, 1);
        for (thin_all(); items_ > most_items_ / 2 && traffic_.grain_ns < run_.last_ns - run_.earliest_ns; thin_all())
            traffic_.grain_ns *= 2;
        // Each of very many ranks needs a few.
        most_items_ = std::max(most_items_, 2 * items_);
    }

    void put_in_order() {
        for (Traffic::OfProcess& process : traffic_.processes) {
            sort_by(process.exchanges, moment_of);
            sort_by(process.unmatched, moment_of);
            sort_by(process.waits, &Blocked::from_ns);
        }
    }

    void thin_all() {
        items_ = 0;
        for (Traffic::OfProcess& process : traffic_.processes) {
            thin_out(process.exchanges, traffic_.grain_ns);
            thin_out(process.unmatched, traffic_.grain_ns);
            thin_out(process.waits, traffic_.grain_ns);
            items_ += process.exchanges.size() + process.unmatched.size() + process.waits.size();
        }
    }

    void heat_up(HeatMap& map) const {
        const double slices_per_ns = HeatMap::slices / static_cast<double>(run_.last_ns - run_.first_ns);
        const auto processes = static_cast<uint32_t>(traffic_.processes.size());
        for (uint32_t place = 0; place < processes; ++place) {
            const ProcessId id = run_.in_rank_order()[place];
            const uint32_t band = place / map.ranks_per_band;
            const double ranks = std::min(map.ranks_per_band, processes - band * map.ranks_per_band);
            const auto add = [&](int64_t from_ns, int64_t to_ns, int64_t blocked_ns) {
                const double from = std::clamp<double>((from_ns - run_.first_ns) * slices_per_ns, 0, HeatMap::slices);
                const double to = std::clamp<double>((to_ns - run_.first_ns) * slices_per_ns, 0, HeatMap::slices);
                for (auto slice = static_cast<uint32_t>(from); from < to && slice < to; ++slice) {
                    const double overlap = std::min<double>(to, slice + 1) - std::max<double>(from, slice);
                    float& share = map.shares[band * HeatMap::slices + slice];
                    share =
                        std::min(1.0F, share + static_cast<float>(overlap * blocked_ns / (to_ns - from_ns) / ranks));
                    map.highest = std::max(map.highest, share);
                }
            };
            for (const Blocked& wait : traffic_.processes[id].waits) add(wait.from_ns, wait.to_ns, wait.blocked_ns);
            for (const Wait& wait : run_.open_waits(id)) {
                const int64_t from_ns = wait.since_ns + clock_offset_ns(run_.analysis, id);
                // Timing has the waits for collectives.
                if (std::ranges::count(wait.targets, WaitKind::collective, &WaitTarget::kind) == 0)
                    add(from_ns, run_.last_seen_ns(id), run_.last_seen_ns(id) - from_ns);
            }
        }
    }

    const Run& run_;
    PostedMaker maker_;
    Traffic traffic_;
    size_t most_items_;
    size_t items_ = 0;
};

}  // namespace

std::shared_ptr<const Traffic> read_traffic(const Run& run, const CheckedRun& checked, const Timing& timing,
                                            TimeSpan span, const std::function<bool()>& is_wanted, size_t most_items) {
    TrafficReader reader{run, span, most_items};
    const bool latest_only = run.running && run.message_count > most_messages_at_each_refresh;
    const auto add = [&](const MessageBatch& batch) {
        reader.add(batch);
        return is_wanted();
    };
    if (latest_only) {
        visit_as_batch(*checked.with_messages(checked.verdict(), most_messages_at_each_refresh), add);
    } else if (!walk_batches(checked, add)) {
        return nullptr;
    }
    auto traffic = std::make_shared<Traffic>(std::move(reader).finish(timing.waiting));
    traffic->latest_only = latest_only;
    return traffic;
}

}  // namespace lockstep::viewer
