#include "replay/plan/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <unordered_map>

#include "spool/codec.hpp"
#include "spool/definitions.hpp"

// `lockstep replay` and its executor come from one build, so these layouts may change freely.
namespace lockstep::replay {
namespace {

// The plan's arguments are stored as a spool stores fingerprints, with each datatype and count vector once.
struct PlanFile {
    std::vector<spool::Definition> definitions;
    std::vector<spool::Key> arguments;
    std::string rest;  // the other fields of the Plan, encoded
};

}  // namespace
}  // namespace lockstep::replay

namespace lockstep::spool {

LOCKSTEP_LAYOUT(replay::PlannedComm, x.name, x.source, x.ranks, x.first_group_size, x.dims, x.periods, x.neighbors);
LOCKSTEP_LAYOUT(replay::DataRef, x.offset, x.bytes);
LOCKSTEP_LAYOUT(replay::Envelope, x.peer, x.tag, x.mode);
LOCKSTEP_LAYOUT(replay::Call, x.rank, x.passed, x.right, x.made, x.site, x.origin.process, x.origin.index, x.input,
                x.recorded_result, x.unrecorded, x.changes_input, x.never_waits, x.envelope);
LOCKSTEP_LAYOUT(replay::Collective, x.comm, x.seq, x.init, x.calls, x.fault, x.stray, x.by_index, x.focus,
                x.is_message);
LOCKSTEP_LAYOUT(replay::Step, x.collective, x.call, x.wait);
LOCKSTEP_LAYOUT(replay::Plan, x.world_ranks, x.comms, x.sites, x.collectives, x.scripts);
LOCKSTEP_LAYOUT(replay::PlanFile, x.definitions, x.arguments, x.rest);
LOCKSTEP_LAYOUT(replay::ValueRow, x.index, x.recorded, x.replayed, x.expected, x.replayed_wrong, x.recorded_wrong,
                x.non_finite);
LOCKSTEP_LAYOUT(replay::Report, x.step, x.result.outcome, x.result.detail, x.result.elements, x.result.wrong,
                x.result.unlike_recorded, x.result.values, x.result.non_finite, x.result.non_finite_position);

}  // namespace lockstep::spool

namespace lockstep::replay {
namespace {

std::string plan_path(const std::string& folder) { return folder + "/plan"; }

std::string data_path(const std::string& folder) { return folder + "/data"; }

void write_file(const std::string& path, std::span<const std::byte> bytes) {
    std::ofstream file{path, std::ios::binary};
    file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    file.close();
    if (!file) throw Error{"cannot write the replay's plan to " + path + ": " + std::strerror(errno)};
}

struct MappedFile {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
};

MappedFile map_file(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    const auto size = static_cast<size_t>(file < 0 ? 0 : lseek(file, 0, SEEK_END));
    // An empty mapping is refused, and one that reaches past the file's end is not.
    void* const memory = file < 0 ? MAP_FAILED : mmap(nullptr, size + 1, PROT_READ, MAP_PRIVATE, file, 0);
    if (memory == MAP_FAILED) {
        throw Error{"cannot read the replay's plan in " + path + ": " + std::strerror(errno) +
                    "; every host must be able to reach that folder"};
    }
    close(file);
    return {{static_cast<const std::byte*>(memory), size},
            std::shared_ptr<void>{memory, [size](void* start) { munmap(start, size + 1); }}};
}

Plan decode_plan(std::span<const std::byte> bytes) {
    const auto file = spool::decode<PlanFile>({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    std::unordered_map<uint64_t, std::string_view> bodies;
    for (const spool::Definition& definition : file.definitions) bodies[definition.key.value] = definition.body;
    spool::DefinitionReader reader{[&](spool::Key key) { return std::string{bodies[key.value]}; }};
    auto plan = spool::decode<Plan>(file.rest);
    for (const spool::Key key : file.arguments) plan.arguments.push_back(reader.fingerprint(bodies[key.value]));
    return plan;
}

}  // namespace

std::string logbook_path(const std::string& folder, int32_t rank) { return folder + "/rank-" + std::to_string(rank); }

std::string errors_path(const std::string& folder, int32_t rank) { return folder + "/errors-" + std::to_string(rank); }

std::string pulse_path(const std::string& folder) { return folder + "/pulse"; }

void write_plan(const std::string& folder, const Plan& plan) {
    PlanFile file{.rest = spool::encode(plan)};
    spool::DefinitionWriter writer{[&](const spool::Definition& each) { file.definitions.push_back(each); }};
    for (const Fingerprint& call : plan.arguments) file.arguments.push_back(writer.define(call));
    const std::string bytes = spool::encode(file);
    write_file(plan_path(folder), std::as_bytes(std::span{bytes}));
    write_file(data_path(folder), plan.data);
}

Plan read_plan(const std::string& folder) {
    Plan plan;
    try {
        plan = decode_plan(map_file(plan_path(folder)).bytes);
    } catch (const spool::Damage& damage) {
        throw Error{"the replay's plan in " + plan_path(folder) + " is damaged: " + damage.what()};
    }
    // The data stays mapped, so the ranks on one host share it.
    MappedFile data = map_file(data_path(folder));
    plan.data = data.bytes;
    plan.data_owner = std::move(data.owner);
    return plan;
}

// Encoded twice, which puts its length in front.
std::string logbook_entry(const Report& report) { return spool::encode(spool::encode(report)); }

Logbook read_logbook(const std::string& folder, int32_t rank) {
    std::ifstream file{logbook_path(folder, rank), std::ios::binary};
    const std::string bytes{std::istreambuf_iterator<char>{file}, {}};
    Logbook logbook;
    if (bytes.size() < sizeof logbook.status) return logbook;
    std::memcpy(&logbook.status, bytes.data(), sizeof logbook.status);
    logbook.status.message.back() = '\0';
    try {
        for (auto entries = std::string_view{bytes}.substr(sizeof logbook.status); !entries.empty();) {
            std::string report;
            spool::Decoder{entries}(report);
            logbook.reports.push_back(spool::decode<Report>(report));
            entries.remove_prefix(spool::encode(report).size());
        }
    } catch (const spool::Damage&) {
        // The rank is still writing its last report, or was ended while it did.
    }
    return logbook;
}

}  // namespace lockstep::replay
