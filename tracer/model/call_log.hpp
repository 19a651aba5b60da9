#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/ids.hpp"

namespace lockstep {

// One process's calls in the order of entry, at 16 bytes each.
class CallLog {
public:
    void reserve(size_t calls) { rows_.reserve(calls); }
    CallIndex append(ContextId context, int64_t enter_ns) {
        rows_.push_back({enter_ns, context, never_returned});
        return size() - 1;
    }
    void set_exit(CallIndex call, int64_t exit_ns);
    void set_context(CallIndex call, ContextId context) { rows_[call].context = context; }

    [[nodiscard]] CallIndex size() const { return static_cast<CallIndex>(rows_.size()); }
    [[nodiscard]] bool empty() const { return rows_.empty(); }
    [[nodiscard]] ContextId context(CallIndex call) const { return rows_[call].context; }
    [[nodiscard]] int64_t enter_ns(CallIndex call) const { return rows_[call].enter_ns; }
    [[nodiscard]] bool finished(CallIndex call) const { return rows_[call].duration_ns != never_returned; }
    // When the call returned; for a nonblocking call, when it completed.
    [[nodiscard]] std::optional<int64_t> exit_ns(CallIndex call) const {
        const Row& row = rows_[call];
        if (row.duration_ns == never_returned) return std::nullopt;
        return row.duration_ns == too_long ? late_exits_.at(call) : row.enter_ns + row.duration_ns;
    }

private:
    static constexpr uint32_t never_returned = no_id;
    static constexpr uint32_t too_long = no_id - 1;

    struct Row {
        int64_t enter_ns;
        ContextId context;
        uint32_t duration_ns;
    };
    std::vector<Row> rows_;
    std::unordered_map<CallIndex, int64_t> late_exits_;
};

// One rank's calls on one communicator, with their sequence numbers, which usually just count up.
class Lane {
public:
    void reserve(size_t calls) { calls_.reserve(calls); }
    void append(CallIndex call, int64_t seq) {
        if (runs_.empty() || runs_.back().first_seq + (size() - runs_.back().first_position) != seq) {
            rising_ = rising_ && (empty() || seq > seq_at(size() - 1));
            runs_.push_back({size(), seq});
        }
        calls_.push_back(call);
    }

    [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(calls_.size()); }
    [[nodiscard]] bool empty() const { return calls_.empty(); }
    [[nodiscard]] std::span<const CallIndex> calls() const { return calls_; }
    [[nodiscard]] bool consecutive() const { return runs_.size() <= 1; }
    // Whether each number is above the one before. Composites and racing threads can break that.
    [[nodiscard]] bool rising() const { return rising_; }
    // The positions, after the first, whose number is not one more than the one before.
    [[nodiscard]] std::vector<uint32_t> jumps() const;
    [[nodiscard]] int64_t seq_at(uint32_t position) const;
    [[nodiscard]] std::optional<uint32_t> position_of_call(CallIndex call) const;
    [[nodiscard]] std::optional<uint32_t> position_of_seq(int64_t seq) const;

private:
    struct Run {
        uint32_t first_position;
        int64_t first_seq;
    };
    std::vector<CallIndex> calls_;
    std::vector<Run> runs_;
    bool rising_ = true;
};

}  // namespace lockstep
