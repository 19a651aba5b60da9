#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "spool/definitions.hpp"
#include "spool/log.hpp"
#include "spool/writer.hpp"

namespace lockstep::spool {

// Turns what the Writer is told into records, and sees to it that each segment stands alone. Use it while the Log is
// frozen. It throws Failure.
class Journal {
public:
    Journal(Log& log, bool use_counter, LibraryRecord library);

    Position enter(Context& context, int64_t seq, uint64_t ticks);
    void mark(Tag tag, Position call, uint64_t ticks);
    void amend(Position call, Context& context);
    void define(Context& context);
    void define(const CallSite& call_site);
    void open(const CommEndPtr& comm_end);
    void announce(const CommEnd& comm_end);
    void observe(ObservationRecord observation, const CallSite* call_site);
    void add_gap(const Gap& gap);
    void add_library(std::string_view library, bool threads_call);
    void write(RecordKind kind, std::string_view body);

    // Whether data was stored recently enough to outlast the calls that are about to refer to it.
    [[nodiscard]] bool has_data(uint64_t key) const;
    void store_data(const std::vector<DataPiece>& pieces);

private:
    // Has `fill` put records into the batch, and writes them into one segment, which may be a new one.
    template <typename Fill>
    void write_batch(Fill fill);
    void start_segment();
    [[nodiscard]] Position batch_end() const { return log_.next() + batch_.size(); }
    void add(RecordKind kind, std::string_view body);
    [[nodiscard]] std::string library_record() const;
    void add_comm_end(const CommEnd& comm_end);
    Key add_fingerprint(const Fingerprint& fingerprint);
    void add_context(Context& context);
    void forget_closed_comm_ends();

    Log& log_;
    bool use_counter_;
    std::vector<Slot> batch_;

    // What every segment repeats.
    LibraryRecord library_;
    std::vector<Gap> gaps_;
    std::vector<std::weak_ptr<CommEnd>> open_comm_ends_;

    // What this segment holds.
    DefinitionWriter definitions_;
    std::unordered_set<uint64_t> comm_ends_;
    KeyMap context_numbers_;

    uint64_t next_context_ = 0;
    std::unordered_map<uint64_t, Position> data_positions_;
};

}  // namespace lockstep::spool
