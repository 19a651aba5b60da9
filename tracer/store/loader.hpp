#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "store/chunk.hpp"
#include "store/content_loader.hpp"
#include "store/rows.hpp"
#include "store/trace_file.hpp"

namespace lockstep::store {

// Builds a Trace from the tables and keeps it up to date. Every index in the result is in range. Call it inside a
// transaction. It throws Damage, after which it must not be used again.
class Loader {
public:
    // The trace must be empty.
    Loader(Database& database, Trace& trace) : database_{database}, trace_{trace}, content_{database, trace} {}

    enum class Outcome : uint8_t {
        unchanged,
        changed,
        outdated,  // so much history has been dropped that a new Loader should start afresh
    };
    Outcome catch_up(const Progress& progress);

    // The number that the tables know a communicator by.
    [[nodiscard]] int64_t stored_id(CommId comm) const { return stored_comm_ids_.at(comm); }

private:
    // How a process's stored numbers and times map to those in memory.
    struct Numbering {
        int64_t first_call = 0;
        int64_t clock_offset_ns = 0;
        int64_t first_context = 0;
        std::vector<ContextId> contexts;
        std::unordered_map<uint64_t, ContextId> contexts_by_content;
        int64_t next_step = 0;

        [[nodiscard]] int64_t time(int64_t stored_ns) const;
    };

    // What is left to load of a process that has changed.
    struct Change {
        ProcessId id = 0;
        int64_t first_call = 0;
        int64_t end_call = 0;
        bool finished = false;
        std::vector<StoredWait> waits;
    };

    [[nodiscard]] bool outdated(const ProcessRow& row) const;
    void load_facts(const ProcessRow& row);
    void load_comms();
    void load_members(CommId id, int64_t& absent_members);
    void check_ancestry(CommId id) const;
    [[nodiscard]] CommId comm_id(std::optional<int64_t> stored) const;
    void load_contexts(ProcessId id, bool finished);
    void load_chunks(int64_t calls_expected, const Progress& progress);
    void trim(ProcessId id);
    void apply(const Chunk& chunk);
    void load_details(ProcessId id, int64_t first_call, int64_t end_call);
    void load_steps(ProcessId id);
    void load_waits(const Change& change);

    Database& database_;
    Trace& trace_;
    ContentLoader content_;
    int64_t revision_ = -1;
    std::vector<Numbering> numberings_;
    std::vector<int64_t> stored_comm_ids_;  // ascending
};

}  // namespace lockstep::store
