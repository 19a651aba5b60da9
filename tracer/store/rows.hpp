#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/path.hpp"
#include "model/trace.hpp"
#include "spool/records.hpp"
#include "store/database.hpp"

// The rows of a trace's tables, other than chunks and events. Reading one checks all that can be checked of it alone.
namespace lockstep::store {

// Blobs end in a checksum. An empty list is stored as no bytes at all.
[[nodiscard]] std::string seal(std::string body);
[[nodiscard]] std::string_view unseal(std::string_view sealed);
template <typename Value>
[[nodiscard]] std::string pack(const Value& value) {
    std::string body = spool::encode(value);
    return body.size() == 1 && body[0] == 0 ? "" : seal(std::move(body));
}
template <typename Value>
[[nodiscard]] Value unpack(std::string_view sealed) {
    return sealed.empty() ? Value{} : spool::decode<Value>(unseal(sealed));
}

struct StoredTarget {
    WaitKind kind = WaitKind::receive;
    int32_t peer = unknown_rank;
    int32_t tag = -1;
    std::optional<int64_t> comm;
    std::optional<int64_t> call;
};

struct StoredWait {
    std::string function;
    uint32_t thread = 0;
    std::optional<Key> call_site;
    int64_t since_ns = 0;
    bool any = false;
    bool incomplete = false;
    std::vector<StoredTarget> targets;
};

// Stored times are on the process's own clock. Calls are numbered from its start, dropped ones included.
struct ProcessRow {
    int64_t id = 0;
    Key file;  // its spool's
    std::string launch;
    Process facts;  // without contexts, calls, details, waits and steps
    int64_t clock_offset_ns = 0;
    int64_t first_call = 0;  // all from here on are in the file; of those before, the ones in the table `kept`
    int64_t end_call = 0;
    std::vector<StoredWait> waits;
    std::string bookmark;  // where the fold goes on; empty once there is no more
};
// Copies the fields that a ProcessRow keeps.
void copy_facts(const Process& from, Process& to);
#define LOCKSTEP_SELECT_PROCESSES "SELECT * FROM processes "
[[nodiscard]] ProcessRow read_process(Rows& row);
[[nodiscard]] ProcessRow read_process(Database& database, int64_t id);
void write_process(Database& database, int64_t revision, const ProcessRow& process);

struct CommRow {
    int64_t id = 0;
    int32_t world = 0;
    Key identity;
    CommKind kind = CommKind::intra;
    std::string name;
    std::optional<int64_t> named_by;  // the member whose name for it this is; none for a made-up name
    std::optional<int64_t> parent;
    int64_t parent_seq = no_seq;
    Op made_by = Op::unknown;
    std::optional<Key> call_site;
    bool matchable = true;
    int32_t size = 0;
    int32_t first_group_size = 0;
    spool::Cartesian cartesian;
    std::string description;
};
#define LOCKSTEP_SELECT_COMMS "SELECT * FROM communicators "
[[nodiscard]] CommRow read_comm(Rows& row);
[[nodiscard]] std::optional<CommRow> find_comm(Database& database, int64_t id);
[[nodiscard]] CommRow read_comm(Database& database, int64_t id);
void write_comm(Database& database, int64_t revision, const CommRow& comm);

struct MemberRow {
    int64_t comm = 0;
    int32_t member = 0;
    std::optional<int64_t> world_rank;
    std::optional<int64_t> process;
    bool joined = false;  // the process itself says that it is this member
    std::optional<Neighbors> neighbors;
};
#define LOCKSTEP_SELECT_MEMBERS "SELECT * FROM members "
[[nodiscard]] MemberRow read_member(Rows& row, int32_t comm_size);
void write_member(Database& database, const MemberRow& member);

// These throw Damage.
void check_comm(const CommRow& comm);
void check_neighbors(const std::optional<Neighbors>& neighbors, int32_t comm_size);

struct ContextRow {
    int64_t process = 0;
    int64_t number = 0;
    std::optional<int64_t> comm;
    int32_t member = 0;
    Key fingerprint;
    std::optional<Key> call_site;
    std::string label;
    uint32_t thread = 0;
    Nesting nesting = Nesting::single;
};
#define LOCKSTEP_SELECT_CONTEXTS "SELECT * FROM contexts "
[[nodiscard]] ContextRow read_context(Rows& row);
[[nodiscard]] ContextRow read_context(Database& database, int64_t process, int64_t number);
void write_context(Database& database, const ContextRow& context);

struct ResolvedCallSite {
    std::optional<Site> site;
    std::vector<Site> stack;
};
// It points into its arguments.
[[nodiscard]] Path path_of(const std::optional<Site>& site, const std::vector<Site>& stack);
[[nodiscard]] std::optional<ResolvedCallSite> read_call_site(Database& database, Key key);
void write_call_site(Database& database, Key key, const ResolvedCallSite& call_site);

// A datatype or a count vector.
[[nodiscard]] std::string read_part(Database& database, Key key);
void write_part(Database& database, Key key, std::string body);
[[nodiscard]] std::string read_fingerprint(Database& database, Key key);
void write_fingerprint(Database& database, Key key, const Fingerprint& fingerprint, std::string body);

}  // namespace lockstep::store

namespace lockstep::spool {
LOCKSTEP_LAYOUT(store::StoredTarget, x.kind, x.peer, x.tag, x.comm, x.call);
LOCKSTEP_LAYOUT(store::StoredWait, x.function, x.thread, x.call_site, x.since_ns, x.any, x.incomplete, x.targets);
LOCKSTEP_LAYOUT(store::ResolvedCallSite, x.site, x.stack);
}  // namespace lockstep::spool
