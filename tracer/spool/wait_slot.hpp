#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "model/process.hpp"
#include "spool/comm_end.hpp"
#include "spool/slot.hpp"

namespace lockstep::spool {

// What one thread is blocked on. It lies in the spool's header and is overwritten, so waits do not grow the log.
class WaitSlot {
public:
    static constexpr size_t most_targets = 40;

    // A receive or send on the comm end, which may be null, or the nonblocking collective `call`.
    void add(WaitKind kind, int32_t peer, int32_t tag, const CommEnd* comm_end, Position call = no_position) noexcept {
        const uint64_t count = get(target_count);
        set(target_count, count + 1);
        if (count >= most_targets) return;
        const size_t target = first_target + count * words_per_target;
        set(target, uint64_t{static_cast<uint32_t>(peer)} << 32 | static_cast<uint32_t>(tag));
        set(target + 1, comm_end != nullptr ? comm_end->identity : 0);
        set(target + 2, (call + 1) << 3 | (comm_end != nullptr ? 4 : 0) | static_cast<uint64_t>(kind));
    }
    // The time comes from Writer::ticks. Targets that did not fit make the wait incomplete.
    void begin(uint64_t ticks, bool any, bool incomplete) noexcept {
        set(flags, (any ? any_flag : 0) | (incomplete ? incomplete_flag : 0));
        set(last_ticks, ticks);
        words_[since_ticks].store(ticks, std::memory_order_release);
    }
    void end() noexcept { set(since_ticks, 0); }
    // 0 outside a wait.
    [[nodiscard]] uint64_t since() const noexcept { return get(since_ticks); }
    void release() noexcept {
        end();
        words_[owner].store(0, std::memory_order_release);
    }

    // The layout, for the writer and the reader.
    enum Word : uint8_t {
        since_ticks,
        last_ticks,
        owner,
        call_site,
        flags,
        target_count,
        function,
        first_target = function + 2
    };
    static constexpr size_t words_per_target = 3;
    static constexpr size_t word_count = first_target + most_targets * words_per_target;
    static constexpr uint64_t any_flag = 1;
    static constexpr uint64_t incomplete_flag = 2;

    [[nodiscard]] uint64_t get(size_t word) const noexcept { return words_[word].load(std::memory_order_relaxed); }

private:
    friend class Writer;

    void set(size_t word, uint64_t value) noexcept { words_[word].store(value, std::memory_order_relaxed); }
    void describe(std::string_view name, uint64_t call_site_identity) noexcept {
        uint64_t letters[2] = {};
        std::memcpy(letters, name.data(), std::min(name.size(), sizeof letters));
        end();
        set(function, letters[0]);
        set(function + 1, letters[1]);
        set(call_site, call_site_identity);
        set(target_count, 0);
    }

    std::atomic<uint64_t> words_[word_count];
};
static_assert(sizeof(WaitSlot) == 1024);

}  // namespace lockstep::spool
