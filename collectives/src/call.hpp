#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transport.hpp"

namespace lockstep::collectives {

// Which of the input's dtype and shape all ranks must share.
enum class Compared : uint8_t { whole_tensor, all_but_axis_0, nothing };

struct Operation {
    const char* name;
    const char* traced_as;
    Compared compared;
};

// One rank's arguments, for the agreement step and the tracer.
struct Terms {
    const Operation& operation;
    const TensorView* input = nullptr;
    const TensorView* output = nullptr;
    std::optional<ReduceOp> op;
    std::optional<Root> root;
    const char* settings = nullptr;  // whatever else must agree, in words
};

// While one lives, calls on this thread are traced as coming from `site`. It is for the C API, whose functions would
// otherwise be taken for the user's.
class CallerScope {
public:
    explicit CallerScope(const void* site);
    CallerScope(const CallerScope&) = delete;
    CallerScope& operator=(const CallerScope&) = delete;
    ~CallerScope();

private:
    const void* previous_;
};

// One collective call by a member of the group: the tracer sees it as one, and it fails on all ranks or on none.
class Call {
public:
    // `site` is the return address in the public function. Keeps references to its arguments.
    Call(const Group& group, const Terms& terms, const Options& options, const void* site);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
        if (traced_) end_trace(nullptr);
    }

    // The agreement step. `prepare` checks and allocates, but neither communicates nor writes the caller's memory. If
    // it throws on any rank, or the ranks' terms differ, this throws the same Error on all. Every call begins with this
    // step, so different operations meet here too. It is repeated for checks that need the other ranks' lengths.
    template <typename Prepare>
    void agree(const Prepare& prepare) {
        try {
            if (terms_.root && root_ < 0) reject_root();
            prepare();
        } catch (...) {
            share_current_exception();
        }
        if (options_.agreement) compare_terms();
    }

    [[nodiscard]] Transport& transport() const { return transport_; }
    [[nodiscard]] const Options& options() const { return options_; }
    [[nodiscard]] int rank() const { return transport_.rank(); }
    [[nodiscard]] int size() const { return transport_.size(); }
    // As a group rank.
    [[nodiscard]] int root() const { return root_; }
    [[nodiscard]] bool at_root() const { return root_ == rank(); }

    // The tracer's --payload reads what MPI is given. This shows it values that reach the other ranks in another way.
    void show_input(const TensorView& values) const;

    // Every rank's value.
    [[nodiscard]] std::vector<int64_t> collect(int64_t value) const;

private:
    void begin_trace(const void* site);
    void end_trace(const char* error);
    void compare_terms();
    [[noreturn]] void reject_root() const;
    [[noreturn]] void share_current_exception();
    // Collective. `own` is this rank's error, if it has one.
    [[noreturn]] void explain_failure(const Error* own);
    [[noreturn]] void fail(const Error& error);
    [[nodiscard]] std::string terms_text() const;

    Transport& transport_;
    const Terms& terms_;
    const Options& options_;
    int root_ = -1;
    int exceptions_at_start_ = 0;
    bool traced_ = false;
};

// The tensor at the root, and null elsewhere, where it does not count.
[[nodiscard]] const TensorView* if_root(const Group& group, Root root, const TensorView& tensor);

// The exception being handled, as an Error.
[[nodiscard]] Error current_error();

// "0-1,3"
[[nodiscard]] std::string ranks_text(std::span<const int> ranks);

}  // namespace lockstep::collectives
