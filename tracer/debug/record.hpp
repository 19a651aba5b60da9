#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "feed/attempt.hpp"
#include "model/answer.hpp"
#include "model/messages.hpp"
#include "store/trace_file.hpp"

namespace lockstep::debug {

using feed::Attempt;

// A call, or else a message.
struct Step {
    CallRef call;
    MessageRef message;
    bool operator==(const Step&) const = default;
};

// All that a trace holds of one process, in the order in which a rerun asks for it.
class Record {
public:
    Record(const TraceFile& file, ProcessId id);

    [[nodiscard]] const TraceFile& file() const { return file_; }
    [[nodiscard]] const Trace& trace() const { return trace_; }
    [[nodiscard]] ProcessId id() const { return id_; }
    [[nodiscard]] const Process& process() const { return trace_.processes[id_]; }

    [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
    [[nodiscard]] std::vector<uint32_t> strands() const;
    [[nodiscard]] uint32_t strand(Step step) const;
    // Its place in steps(), if the strand has that many.
    [[nodiscard]] std::optional<size_t> find(uint32_t strand, int64_t position) const;
    [[nodiscard]] std::span<const Answer> answers(AnswerKind kind, uint32_t strand) const;

    [[nodiscard]] const Fingerprint& arguments(Step step) const;
    [[nodiscard]] Attempt attempt(Step step) const;
    // These two give null where there is none.
    [[nodiscard]] const Payload* payload(Step step) const;
    [[nodiscard]] const CallError* error(Step step) const;
    [[nodiscard]] bool has_ended(Step step) const;

    // "Allreduce #38 on MPI_COMM_WORLD at solver.c:17", "Irecv at halo.c:24"
    [[nodiscard]] std::string name(Step step) const;
    // "rank 2"
    [[nodiscard]] std::string rank_text() const { return "rank " + std::to_string(process().rank); }
    // "39 calls and 12 messages"
    [[nodiscard]] std::string extent_text() const;

private:
    const TraceFile& file_;
    ProcessId id_;
    Trace trace_;
    std::vector<Step> steps_;
    std::map<uint32_t, std::vector<size_t>> strands_;
    std::map<std::pair<AnswerKind, uint32_t>, std::vector<Answer>> answers_;
};

}  // namespace lockstep::debug
