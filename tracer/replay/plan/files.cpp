#include "replay/plan/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "replay/plan/archive.hpp"

namespace lockstep {

void fields(auto& archive, Datatype& type) {
    archive(type.combiner, type.dtype, type.fortran_order, type.count, type.stride, type.lengths, type.displacements,
            type.sizes, type.starts, type.children, type.bounds, type.true_bounds, type.signature, type.dense,
            type.layout_known, type.identity);
}

void fields(auto& archive, BlockRun& run) {
    archive(run.peers, run.first.count, run.first.displacement, run.first.type, run.displacement_step);
}

void fields(replay::Writer& archive, PeerBlocks& blocks) {
    archive(std::vector<BlockRun>{blocks.runs().begin(), blocks.runs().end()});
}

void fields(replay::Reader& archive, PeerBlocks& blocks) {
    std::vector<BlockRun> runs;
    archive(runs);
    for (const BlockRun& run : runs) blocks.append(run.first, run.peers, run.displacement_step);
}

void fields(auto& archive, Tensor& array) {
    archive(array.shape, array.strides, array.dtype, array.raw_memory, array.name);
}

void fields(auto& archive, Buffer& buffer) {
    archive(buffer.count, buffer.type, buffer.blocks, buffer.tensor, buffer.device, buffer.null_address);
}

void fields(auto& archive, Fingerprint& call) {
    archive(call.op, call.form, call.api, call.reduce_op, call.root, call.in_place, call.ragged, call.aliased,
            call.send, call.recv);
}

void fields(auto& archive, Neighbors& neighbors) { archive(neighbors.sources, neighbors.destinations); }

namespace replay {

void fields(auto& archive, Communicator& comm) {
    archive(comm.name, comm.source, comm.ranks, comm.first_group_size, comm.dims, comm.periods, comm.neighbors);
}

void fields(auto& archive, Collective& collective) {
    archive(collective.comm, collective.seq, collective.init, collective.calls, collective.fault, collective.stray,
            collective.by_index, collective.focus);
}

void fields(auto& archive, Plan& plan) {
    archive(plan.world_ranks, plan.comms, plan.arguments, plan.sites, plan.collectives, plan.scripts, plan.blockages);
}

void fields(auto& archive, ValueRow& row) {
    archive(row.index, row.recorded, row.replayed, row.expected, row.replayed_wrong, row.recorded_wrong);
}

void fields(auto& archive, Report& report) {
    CallResult& result = report.result;
    archive(report.step, result.outcome, result.detail, result.elements, result.wrong, result.unlike_recorded,
            result.values);
}

namespace {

std::string plan_path(const std::string& folder) { return folder + "/plan"; }

}  // namespace

std::string journal_path(const std::string& folder, int32_t rank) { return folder + "/rank-" + std::to_string(rank); }

std::string pulse_path(const std::string& folder) { return folder + "/pulse"; }

void write_plan(const std::string& folder, const Plan& plan) {
    Writer writer;
    writer(plan);
    std::ofstream file{plan_path(folder), std::ios::binary};
    file << writer.bytes();
    file.write(reinterpret_cast<const char*>(plan.data.data()), static_cast<std::streamsize>(plan.data.size()));
    file.close();
    if (!file) throw Error{"cannot write the replay's plan to " + folder + ": " + std::strerror(errno)};
}

// The data stays mapped, so the ranks on one host share it.
Plan read_plan(const std::string& folder) {
    const int file = open(plan_path(folder).c_str(), O_RDONLY | O_CLOEXEC);
    const auto size = static_cast<size_t>(file < 0 ? 0 : lseek(file, 0, SEEK_END));
    void* const memory = file < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (memory == MAP_FAILED) {
        throw Error{"cannot read the plan in " + folder + ": " + std::strerror(errno) +
                    "; every host must be able to reach that folder"};
    }
    close(file);
    Plan plan;
    plan.data_owner = std::shared_ptr<void>{memory, [size](void* start) { munmap(start, size); }};
    Reader reader{{static_cast<const char*>(memory), size}};
    reader(plan);
    plan.data = std::as_bytes(std::span{reader.rest()});
    return plan;
}

std::string encode(const Report& report) {
    Writer writer;
    writer(report);
    return writer.bytes();
}

Journal read_journal(const std::string& folder, int32_t rank) {
    std::ifstream file{journal_path(folder, rank), std::ios::binary};
    const std::string bytes{std::istreambuf_iterator<char>{file}, {}};
    Journal journal;
    if (bytes.size() < sizeof journal.status) return journal;
    Reader reader{bytes};
    reader(journal.status);
    journal.status.message.back() = '\0';
    try {
        while (!reader.rest().empty()) {
            Report report;
            reader(report);
            journal.reports.push_back(std::move(report));
        }
    } catch (const Error&) {
        // The rank is still writing its last report, or was ended while it did.
    }
    return journal;
}

}  // namespace replay
}  // namespace lockstep
