#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace lockstep::capture {

// Whether several threads may be in MPI at once. Otherwise nothing is locked; see OptionalLock.
inline std::atomic<bool> threads_call = true;

// As std::shared_ptr.
template <typename Value>
class Shared {
public:
    Shared() = default;
    explicit Shared(Value value) : box_{new Box{std::move(value)}} {}
    // For a value that a Shared holds.
    [[nodiscard]] static Shared again(Value& value) {
        Shared shared;
        shared.box_ = static_cast<Box*>(&value);
        shared.add(1);
        return shared;
    }
    Shared(const Shared& other) : box_{other.box_} { add(1); }
    Shared(Shared&& other) noexcept : box_{std::exchange(other.box_, nullptr)} {}
    Shared& operator=(Shared other) noexcept {
        std::swap(box_, other.box_);
        return *this;
    }
    [[gnu::always_inline]] ~Shared() {
        if (add(-1) == 1) [[unlikely]]
            destroy(box_);
    }

    explicit operator bool() const { return box_ != nullptr; }
    Value* operator->() const { return box_; }
    Value& operator*() const { return *box_; }

private:
    struct Box : Value {
        std::atomic<int64_t> holders = 1;
    };

    // Returns the count before.
    [[gnu::always_inline]] int64_t add(int64_t holders) {
        if (box_ == nullptr) return 0;
        if (threads_call.load(std::memory_order_relaxed)) [[unlikely]]
            return box_->holders.fetch_add(holders);
        const int64_t before = box_->holders.load(std::memory_order_relaxed);
        box_->holders.store(before + holders, std::memory_order_relaxed);
        return before;
    }
    [[gnu::cold, gnu::noinline]] static void destroy(Box* box) { delete box; }

    Box* box_ = nullptr;
};

}  // namespace lockstep::capture
