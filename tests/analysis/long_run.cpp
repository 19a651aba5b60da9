#include "analysis/long_run.hpp"

#include <csignal>
#include <cstdlib>
#include <numeric>
#include <random>
#include <utility>

#include "model/trace_builder.hpp"
#include "rules/calls.hpp"

namespace lockstep::test {
namespace {

enum class Style : uint8_t { plain, growing, nonblocking, by_role, composite, on_half, on_copy, seldom, count };
enum class Flaw : uint8_t { count, dtype, other_op, skip, extra, detour, swap, outside, count_of_flaws };
enum class Finale : uint8_t { finalize, hang, crash, early_finalize, count };

struct Statement {
    Style style = Style::plain;
    Fingerprint call;
};

struct Injection {
    Flaw flaw = Flaw::count;
    int32_t rank = 0;
    size_t statement = 0;
    int64_t first_round = 0;
    int64_t period = 0;  // 0 for once

    [[nodiscard]] bool strikes(int32_t at_rank, size_t at_statement, int64_t round) const {
        return at_rank == rank && at_statement == statement && round >= first_round &&
               (period == 0 ? round == first_round : (round - first_round) % period == 0);
    }
};

class Writer {
public:
    Writer(uint32_t seed, bool faulty) : random_{seed}, ranks_{2 + below(4)} {
        std::vector<int32_t> all(ranks_);
        std::iota(all.begin(), all.end(), 0);
        for (const int32_t rank : all) builder_.add_process({.rank = rank, .world_size = ranks_});
        world_ = all;
        builder_.add_comm({.name = "world"}, all);
        builder_.add_comm({.name = "low"}, {all.begin(), all.begin() + ranks_ / 2});
        builder_.add_comm({.name = "high"}, {all.begin() + ranks_ / 2, all.end()});

        const Fingerprint calls[] = {allreduce(items(1)), allreduce(items(1)), allreduce(items(3), ReduceOp::max),
                                     bcast(items(2)), Fingerprint{.op = Op::barrier}};
        for (int left = 1 + below(5); left > 0; --left) {
            const Style style = below(2) == 0 ? Style::plain : pick<Style>(Style::count);
            loop_.push_back({style, calls[below(style == Style::growing ? 4 : 5)]});
        }
        // Some runs are several times as long as the aligner's window.
        rounds_ = (below(8) == 0 ? 40'000 : 1000 + below(3000)) / std::ssize(loop_);
        for (int left = faulty ? 1 + below(3) : 0; left > 0; --left) {
            const auto flaw = pick<Flaw>(Flaw::count_of_flaws);
            const int64_t period = below(2) == 0 || flaw == Flaw::detour ? 0 : 40 + below(100);
            injections_.push_back({flaw, below(ranks_), static_cast<size_t>(below(loop_.size())),
                                   1 + below(rounds_ - 1), flaw == Flaw::dtype && period > 0 ? 1 : period});
        }
        finale_ = faulty ? pick<Finale>(Finale::count) : Finale::finalize;
    }

    Trace write() {
        for (rank_ = 0; rank_ < ranks_; ++rank_) {
            next_seqs_.clear();
            copies_made_ = 0;
            now_ns_ = 0;
            for (int64_t round = 0; round < rounds_; ++round) write_round(round);
            end();
        }
        return std::move(builder_.trace());
    }

private:
    int32_t below(uint64_t end) { return static_cast<int32_t>(random_() % end); }
    template <typename Enum>
    Enum pick(Enum count) {
        return static_cast<Enum>(below(static_cast<uint64_t>(count)));
    }
    Process& process() { return builder_.trace().processes[rank_]; }

    CallIndex enter(const Fingerprint& call, int32_t line, CommId comm = 0, Nesting nesting = Nesting::single) {
        const ContextId context =
            builder_.context(rank_, {.comm = comm, .fingerprint = call, .site = Site{"a.c", line}, .nesting = nesting});
        int64_t& next_seq = next_seqs_[comm];
        const int64_t seq = comm == no_id ? no_seq : nesting == Nesting::composite ? next_seq : next_seq++;
        return builder_.trace().add_call(rank_, context, seq, now_ns_ += 100 + below(50)).index;
    }
    void leave(CallIndex call) { process().calls.set_exit(call, now_ns_ += 20); }
    void make(const Fingerprint& call, int32_t line, CommId comm = 0) { leave(enter(call, line, comm)); }

    void write_statement(size_t index, Fingerprint call, int64_t round) {
        const auto line = static_cast<int32_t>(10 * (index + 1));
        switch (loop_[index].style) {
            case Style::growing:
                if (call.send) call.send->count += round % 500;
                return make(call, line);
            case Style::nonblocking: call.form = Form::nonblocking; return pending_.push_back(enter(call, line));
            case Style::by_role: return make(call, rank_ == 0 ? line + 1 : line);
            case Style::composite: {
                const CallIndex whole = enter(call, line, 0, Nesting::composite);
                for (int64_t part = 0; part < round % 3; ++part) leave(enter(bcast(items(1)), line, 0, Nesting::part));
                return leave(whole);
            }
            case Style::on_half: return make(call, line, rank_ < ranks_ / 2 ? 1 : 2);
            case Style::seldom: return round % 300 == 0 ? make(call, line) : void();
            default: return make(call, line, copy_);
        }
    }

    // Every rank makes and frees the copy, whatever it does with it.
    void around_statement(size_t index, int64_t round, bool before) {
        if (loop_[index].style != Style::on_copy || round % 4 != 0) return;
        if (!before) return make({.op = Op::comm_free}, 3, std::exchange(copy_, 0));
        copy_ = lasting_comms + copies_made_++;
        if (rank_ == 0) builder_.add_comm({.name = "copy " + std::to_string(copy_)}, world_);
    }

    void write_round(int64_t round) {
        now_ns_ = std::max(now_ns_, round * 2000);
        std::optional<Fingerprint> put_off;
        for (size_t index = 0; index < loop_.size(); ++index) {
            Fingerprint call = loop_[index].call;
            bool made = true;
            around_statement(index, round, true);
            for (const Injection& injection : injections_) {
                if (!injection.strikes(rank_, index, round)) continue;
                if (injection.flaw == Flaw::count && call.send) call.send->count += 1000;
                if (injection.flaw == Flaw::dtype && call.send) call.send = items(call.send->count, Dtype::int32);
                if (injection.flaw == Flaw::other_op) call = exchange(Op::allgather, items(1), items(1));
                if (injection.flaw == Flaw::extra) make(bcast(items(7)), 5);
                if (injection.flaw == Flaw::outside) make(call, 6, no_id);
                for (int left = injection.flaw == Flaw::detour ? 200 : 0; left > 0; --left) make(bcast(items(9)), 7);
                const bool swaps = injection.flaw == Flaw::swap && index == 0 && loop_[0].style == Style::plain;
                if (swaps) put_off = call;
                made &= injection.flaw != Flaw::skip && !swaps;
            }
            if (made) write_statement(index, call, round);
            around_statement(index, round, false);
        }
        if (put_off) write_statement(0, *put_off, round);
        if (round % 50 != 49 && round + 1 < rounds_) return;
        for (const CallIndex call : std::exchange(pending_, {})) leave(call);
    }

    void end() {
        const bool odd_one = rank_ == ranks_ - 1;
        process().ending = {EndKind::exited};
        if (finale_ == Finale::finalize || (finale_ == Finale::early_finalize && odd_one)) {
            make({.op = Op::finalize}, 999);
        } else if (finale_ == Finale::crash && odd_one) {
            process().ending = {EndKind::crashed, SIGSEGV};
        } else {
            enter({.op = Op::barrier}, 900, finale_ == Finale::hang && odd_one ? 2 : 0);
            process().ending = {EndKind::killed, SIGTERM};
        }
        process().last_seen_ns = now_ns_;
    }

    std::mt19937 random_;
    const int32_t ranks_;
    TraceBuilder builder_;
    std::vector<int32_t> world_;
    std::vector<Statement> loop_;
    std::vector<Injection> injections_;
    int64_t rounds_ = 0;
    Finale finale_ = Finale::finalize;

    // Of the rank that is being written.
    int32_t rank_ = 0;
    int64_t now_ns_ = 0;
    std::unordered_map<CommId, int64_t> next_seqs_;
    std::vector<CallIndex> pending_;
    CommId copies_made_ = 0;
    CommId copy_ = 0;
};

}  // namespace

Trace long_run(uint32_t seed, bool faulty) { return Writer{seed, faulty}.write(); }

uint32_t long_run_count(uint32_t quick) {
    if (const char* const wanted = std::getenv("LOCKSTEP_LONG_RUNS")) return std::atoi(wanted);
#ifdef __SANITIZE_ADDRESS__
    quick /= 6;
#endif
    return quick;
}

}  // namespace lockstep::test
