#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>

#include "capture/front/recorder.hpp"
#include "capture/rerun/feed.hpp"
#include "feed/arguments.hpp"
#include "feed/positions.hpp"
#include "feed/socket.hpp"
#include "spool/writer.hpp"

namespace lockstep::capture {

// The rerun's end of the feed. Only one thread at a time is on a strand, so only the maps need the lock.
class FeedClient final : public Feed {
public:
    explicit FeedClient(std::string folder) : folder_{std::move(folder)} {}

    Numbers answer(AnswerKind kind, std::string_view function) noexcept override;
    std::optional<Numbers> poll(AnswerKind kind, int64_t question, std::string_view function) noexcept override;
    std::optional<Numbers> answer_if_any(AnswerKind kind) noexcept override;
    std::optional<CallError> error() noexcept override { return own_strand().error; }
    bool returned() noexcept override { return own_strand().returns; }
    const uintptr_t* fortran_arguments() noexcept override { return fortran_words; }
    [[noreturn]] void differ(std::string_view how) noexcept override;
    [[noreturn]] void refuse(std::string_view what) noexcept override;
    void stop_with(void (*debugger)()) noexcept override { debugger_ = debugger; }

    // For the recorder, in the order of a call's life. The envelope is null unless it is a message.
    void begin(Call call, const spool::Context& context, const Envelope* envelope) noexcept;
    void compare_input(Call call, const Payload& payload, const Region& input) noexcept;
    void write_result(Call call, const Region& output) noexcept;
    void end(Call call) noexcept;
    [[nodiscard]] double time() noexcept;
    // For the hooks. A call that comes through PMPI is in no trace, which is as it should be only for Lockstep's and
    // MPI's.
    void check_unseen_call(const char* name, const void* caller) noexcept;
    static inline constinit thread_local const uintptr_t* fortran_words __attribute__((tls_model("initial-exec"))) =
        nullptr;

    // For trouble of Lockstep's own. The program must not go on unfed.
    [[noreturn]] static void fail(std::string_view cause) noexcept;

private:
    struct Answers {
        std::deque<Answer> next;
        int64_t fetched = 0;
        bool has_all = false;
        int64_t misses = 0;  // since the last one was taken
    };
    struct Strand {
        uint32_t number = 0;
        int64_t position = 0;
        std::deque<feed::Outcome> ahead;
        std::map<AnswerKind, Answers> answers;
        std::optional<int64_t> in_vain_since_ns;
        double time = 0;
        int64_t time_read_ns = 0;
        // Of its latest step.
        Call call;
        std::vector<uint64_t> checksums;
        std::optional<CallError> error;
        bool returns = true;
    };
    // A step that has not ended.
    struct Open {
        uint32_t strand = 0;
        int64_t position = 0;
        std::optional<std::string> result;
        bool returns = true;
    };

    [[nodiscard]] Strand& own_strand();
    [[nodiscard]] feed::Reply exchange(feed::Question question);
    void obey(feed::Order order) const;
    feed::Reply ask(const feed::Question& question);
    [[noreturn]] void end_with(feed::Topic topic, std::string_view text);
    [[nodiscard]] const Answer* peek(Strand& strand, AnswerKind kind);
    [[nodiscard]] static Numbers take(Strand& strand, AnswerKind kind);

    std::string folder_;
    std::atomic<void (*)()> debugger_ = nullptr;

    std::recursive_mutex mutex_;
    std::optional<feed::Socket> socket_;
    feed::Positions* positions_ = nullptr;
    feed::Arguments arguments_;
    std::map<uint32_t, Strand> strands_;
    std::unordered_map<uint64_t, Open> open_;  // by call
};

}  // namespace lockstep::capture
