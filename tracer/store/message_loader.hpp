#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "store/comm_loader.hpp"
#include "store/message_table.hpp"

namespace lockstep::store {

// Brings messages into a Trace, which must have its processes. Throws Damage.
class MessageLoader {
public:
    MessageLoader(Database& database, Trace& trace, ContentLoader& content, CommLoader& comms)
        : database_{database}, trace_{trace}, content_{content}, comms_{comms} {}

    // `time` puts a process's stored times on the trace's clock.
    void load(const MessageSet& selected, const std::function<int64_t(ProcessId, int64_t)>& time);
    // Once the communicators have their final ids.
    void finish();

private:
    void load_log(LogId id, const NumberSet& selected, const std::function<int64_t(int64_t)>& time);
    [[nodiscard]] int64_t load_context(LogId id, int64_t number);
    void load_details(LogId id);

    Database& database_;
    Trace& trace_;
    ContentLoader& content_;
    CommLoader& comms_;
    std::shared_ptr<Messages> messages_;
    std::vector<int64_t> comm_numbers_;  // by the ids that the communicators have before they are sorted
};

}  // namespace lockstep::store
