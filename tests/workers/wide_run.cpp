#include "workers/wide_run.hpp"

#include <csignal>
#include <random>

#include "analysis/scene.hpp"
#include "model/hash.hpp"

namespace lockstep::test {
namespace {

constexpr int32_t ranks = 64;
constexpr int64_t call_ns = 5'000'000;

class Writer {
public:
    Writer(uint32_t seed, Mishap mishap, int64_t skew_ns) : random_{seed}, mishap_{mishap}, skew_ns_{skew_ns} {
        std::vector<int32_t> low(ranks / 2), high(ranks / 2);
        std::iota(low.begin(), low.end(), 0);
        std::iota(high.begin(), high.end(), ranks / 2);
        scene_.comm("low", low);
        scene_.comm("high", high);
    }

    Trace write() {
        for (rank_ = 0; rank_ < ranks; ++rank_) {
            tick_ = 0;
            if (skew_ns_ != 0) scene_.process(rank_).clock = half();
            for (round_ = 0; round_ < rounds_; ++round_) write_round();
            if (mishap_ != Mishap::hang) {
                scene_.now_ns[rank_] += call_ns;
                scene_.finish(rank_);
                continue;
            }
            make(barrier, 90, {.comm = rank_ == culprit_ ? half() : 0, .returns = false});
            scene_.process(rank_).ending = {EndKind::killed, SIGTERM};
        }
        return std::move(scene_.trace());
    }

private:
    [[nodiscard]] CommId half() const { return rank_ < ranks / 2 ? 1 : 2; }
    [[nodiscard]] bool strikes(Mishap mishap) const {
        return mishap_ == mishap && rank_ == culprit_ && round_ == bad_round_;
    }

    // The ranks arrive at different times and leave together.
    CallRef make(const Fingerprint& call, int32_t line, How how = {}) {
        ++tick_;
        const bool is_slow = mishap_ == Mishap::slow_rank && rank_ == culprit_;
        const int64_t late_ns = is_slow ? call_ns / 2 : static_cast<int64_t>(hash_of(rank_, tick_) % 50) * 1000;
        scene_.now_ns[rank_] = tick_ * call_ns + late_ns + (half() == 2 ? skew_ns_ : 0);
        how.duration_ns += call_ns / 2 + 100 - late_ns;
        return scene_.call(rank_, call, line, how);
    }

    void reduce_on_the_world() {
        Buffer data = array({2, 3 + (has_growing_counts_ ? round_ : 0)});
        if (strikes(Mishap::count)) data = items(1);
        if (strikes(Mishap::shape)) data = array({data.tensor->shape[1], 2});
        const CallRef call = make(allreduce(data), 10, {.duration_ns = strikes(Mishap::thread_overlap) ? call_ns : 10});
        if (has_payloads_) {
            Payload& payload = scene_.payload(call);
            payload.received = {hash_of(round_, strikes(Mishap::wrong_result))};
            payload.input_has_nan = strikes(Mishap::nan);
        }
        if (strikes(Mishap::error))
            scene_.process(rank_).details[call.index].error = {ErrorClass::argument, 3, "refused"};
    }

    void gather_on_the_world() {
        const bool is_root = rank_ == round_ % 2;
        const CallRef call =
            make(exchange(Op::gather, items(2), is_root ? std::optional{items(2)} : std::nullopt, round_ % 2), 20,
                 {.thread = has_threads_ ? 1U : 0U});
        if (!has_payloads_) return;
        Payload& payload = scene_.payload(call);
        payload.sent = {hash_of(rank_, round_, strikes(Mishap::wrong_delivery))};
        for (int32_t peer = 0; is_root && peer < ranks; ++peer)
            payload.received.push_back(hash_of(peer, round_, false));
    }

    void write_round() {
        const auto on_the_half = [&] { make(bcast(items(4)), 30, {.comm = half()}); };
        const auto look_alike = [&](int32_t line) { make(allreduce(items(1)), line); };
        reduce_on_the_world();
        gather_on_the_world();
        if (strikes(Mishap::extra)) make(bcast(items(7)), 25);
        if (strikes(Mishap::outsider)) make(barrier, 26, {.comm = no_id});
        // One half has more to do than the other.
        if (half() == 1 && round_ % 3 == 0) make(barrier, 27, {.comm = 1});
        tick_ = (round_ * 2 + 1) * 5;
        if (!strikes(Mishap::crossed_order)) on_the_half();
        if (!strikes(Mishap::skip)) look_alike(strikes(Mishap::swap) ? 41 : 40);
        if (strikes(Mishap::crossed_order)) on_the_half();
        look_alike(strikes(Mishap::swap) ? 40 : 41);
        Fingerprint started = barrier;
        started.form = Form::nonblocking;
        if (round_ % 2 == 0) make(started, 50, {.returns = !strikes(Mishap::leak)});
        tick_ = (round_ * 2 + 2) * 5;
    }

    std::mt19937 random_;
    Mishap mishap_;
    int64_t skew_ns_;
    Scene scene_{ranks};
    int32_t rounds_ = 220 + static_cast<int32_t>(random_() % 80);
    int32_t culprit_ = static_cast<int32_t>(random_() % ranks);
    int32_t bad_round_ = static_cast<int32_t>(random_() % rounds_) / 2 * 2;
    bool has_growing_counts_ = random_() % 3 == 0;
    bool has_threads_ = mishap_ == Mishap::thread_overlap || (random_() % 3 == 0 && mishap_ != Mishap::crossed_order);
    bool has_payloads_ = random_() % 4 == 0 || (mishap_ >= Mishap::wrong_result && mishap_ <= Mishap::nan);

    // Of the rank that is being written.
    int32_t rank_ = 0;
    int32_t round_ = 0;
    int64_t tick_ = 0;
};

}  // namespace

Trace wide_run(uint32_t seed, Mishap mishap, int64_t skew_ns) { return Writer{seed, mishap, skew_ns}.write(); }

}  // namespace lockstep::test
