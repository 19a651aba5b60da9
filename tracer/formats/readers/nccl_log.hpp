#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/readers/logged_run.hpp"

namespace lockstep::formats {

struct NcclProcess {
    std::string host;
    int64_t pid = 0;
    int64_t handles = 0;
    uint32_t only_handle = no_id;
    int64_t cut_lines = 0;  // lines of collectives that end before they name their communicator
};

// One rank's handle of a communicator.
struct NcclHandle {
    uint32_t process = 0;
    int32_t device = 0;
    int32_t size = 0;
    int32_t rank = unknown_rank;  // known from the lines of the INIT subsystem, like the identity
    uint64_t identity = 0;
    bool has_sends = false;
    std::optional<int64_t> first_op_count;
};

struct NcclCall {
    uint32_t handle = 0;
    Descriptions::Id description = 0;
    int64_t op_count = 0;  // no_seq if the line was cut before it
};

struct NcclRecords {
    Descriptions descriptions;
    std::vector<NcclProcess> processes;
    std::vector<NcclHandle> handles;  // in the order of their first lines
    std::vector<NcclCall> calls;
    std::vector<LoggedMessage> messages;  // their groups are handles, and the calls before them those of all ranks
    int64_t lost_messages = 0;            // whose lines are cut, or name no process
    int64_t orphaned_lines = 0;           // lines of collectives that name no process
};

// Collects the lines that NCCL and RCCL print under NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,COLL.
class NcclLog {
public:
    // Returns whether the line held anything of this format.
    bool read_line(std::string_view line);

    [[nodiscard]] bool empty() const { return records_.calls.empty() && records_.messages.empty(); }
    [[nodiscard]] NcclRecords take_records() { return std::move(records_); }

private:
    struct Speaker {
        uint32_t process = no_id;
        int32_t device = 0;
    };

    [[nodiscard]] Speaker read_prefix(std::string_view prefix);
    bool read_message(Speaker speaker, std::string_view text);
    bool read_creation(Speaker speaker, std::string_view text);
    bool read_call(Speaker speaker, std::string_view name, std::string_view text);
    void add_message(uint32_t handle, bool sends, Fingerprint arguments, std::optional<int64_t> peer);
    [[nodiscard]] Speaker owner_of(int64_t pointer);
    uint32_t process_named(std::string_view host, int64_t pid);
    uint32_t handle_of(Speaker speaker, std::optional<int64_t> pointer, int32_t size);
    uint32_t add_handle(int64_t pointer, NcclHandle handle);

    NcclRecords records_;
    std::map<std::pair<std::string, int64_t>, uint32_t> processes_;
    std::map<std::pair<int64_t, uint32_t>, uint32_t> handles_;  // by pointer and process
    std::set<uint32_t> starting_;                               // handles whose creation has not completed
    std::vector<Speaker> interrupted_;                          // whose prefix came without its message
};

// Works out which handles are one communicator, and which processes are which ranks. Throws Error.
[[nodiscard]] LoggedRun match_nccl_records(NcclRecords records);

}  // namespace lockstep::formats
