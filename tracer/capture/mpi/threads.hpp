#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

// A locked instruction waits for the library's last stores to reach the other ranks, which takes as long as a short
// message does. So what every message passes through is locked only where it must be.
namespace lockstep::capture {

// Whether several threads may be in MPI at once.
inline std::atomic<bool> threads_call = true;

// As std::shared_ptr.
template <typename Value>
class Shared {
public:
    Shared() = default;
    explicit Shared(Value value) : box_{new Box{std::move(value)}} {}
    Shared(const Shared& other) : box_{other.box_} { add(1); }
    Shared(Shared&& other) noexcept : box_{std::exchange(other.box_, nullptr)} {}
    Shared& operator=(Shared other) noexcept {
        std::swap(box_, other.box_);
        return *this;
    }
    ~Shared() {
        if (add(-1) == 1) [[unlikely]]
            destroy(box_);
    }

    explicit operator bool() const { return box_ != nullptr; }
    Value* operator->() const { return &box_->value; }

private:
    struct Box {
        Value value;
        std::atomic<int64_t> holders = 1;
    };

    // Returns the count before.
    int64_t add(int64_t holders) {
        if (box_ == nullptr) return 0;
        if (threads_call.load(std::memory_order_relaxed)) return box_->holders.fetch_add(holders);
        const int64_t before = box_->holders.load(std::memory_order_relaxed);
        box_->holders.store(before + holders, std::memory_order_relaxed);
        return before;
    }
    [[gnu::noinline]] static void destroy(Box* box) { delete box; }

    Box* box_ = nullptr;
};

}  // namespace lockstep::capture
