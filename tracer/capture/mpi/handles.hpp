#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "capture/mpi/hook_table.hpp"

namespace lockstep::capture {

// MPI gives a freed handle to the next object. Whatever was looked up by handle holds only while this is unchanged.
inline std::atomic<uint64_t> handle_epoch = 1;

// What the tracer knows about the live handles of one kind.
template <typename Pointer>
class HandleMap {
public:
    template <typename Handle>
    [[nodiscard]] Pointer find(Handle handle) {
        const std::lock_guard lock{mutex_};
        const auto found = known_.find(to_word(handle));
        return found == known_.end() ? nullptr : found->second;
    }
    template <typename Handle>
    void insert(Handle handle, Pointer value) {
        const std::lock_guard lock{mutex_};
        if (!known_.insert_or_assign(to_word(handle), std::move(value)).second) ++handle_epoch;
    }
    template <typename Handle>
    void erase(Handle handle) {
        const std::lock_guard lock{mutex_};
        known_.erase(to_word(handle));
        ++handle_epoch;
    }

private:
    std::mutex mutex_;
    std::unordered_map<Word, Pointer> known_;
};

}  // namespace lockstep::capture
