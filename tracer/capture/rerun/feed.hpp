#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "model/answer.hpp"
#include "model/process.hpp"

namespace lockstep::capture {

// What a stand-in for the peers asks of the trace, in a process that `lockstep debug` runs. The recorder itself
// compares each call and its input with the record, and writes its result. Any of that may stop in the debugger, on the
// calling thread, and ends the process where the record cannot go on.
class Feed {
public:
    using Numbers = std::vector<int64_t>;

    // The calling thread's next answer of this kind, for a call that cannot go on without one.
    [[nodiscard]] virtual Numbers answer(AnswerKind kind, std::string_view function) noexcept = 0;
    // The same for a poll, which gets it only where the job's did and if its first number is `question`.
    [[nodiscard]] virtual std::optional<Numbers> poll(AnswerKind kind, int64_t question,
                                                      std::string_view function) noexcept = 0;
    // The same where the program can go on without one. It works before Recorder::join too.
    [[nodiscard]] virtual std::optional<Numbers> answer_if_any(AnswerKind kind) noexcept = 0;
    // How the job's rank fared in the calling thread's latest call or message, if it failed.
    [[nodiscard]] virtual std::optional<CallError> error() noexcept = 0;
    // Whether it ever came back from that one.
    [[nodiscard]] virtual bool returned() noexcept = 0;
    // The arguments of the Fortran binding that the calling thread is in.
    [[nodiscard]] virtual const uintptr_t* fortran_arguments() noexcept = 0;

    // The program has left the record in a way that the recorder cannot see. `how` is a clause: "it waits for 3
    // requests, where the job's rank waited for 2".
    [[noreturn]] virtual void differ(std::string_view how) noexcept = 0;
    // The program needs something that no trace holds. `what` names it: "MPI_File_open (MPI-IO)".
    [[noreturn]] virtual void refuse(std::string_view what) noexcept = 0;
    // Stops by calling this, in place of a breakpoint for gdb.
    virtual void stop_with(void (*debugger)()) noexcept = 0;

protected:
    ~Feed() = default;
};

}  // namespace lockstep::capture
