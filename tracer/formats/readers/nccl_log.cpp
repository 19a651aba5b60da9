#include "formats/readers/nccl_log.hpp"

#include <utility>

#include "formats/readers/scanner.hpp"
#include "model/hash.hpp"

namespace lockstep::formats {
namespace {

constexpr std::string_view prefix_end = "CCL INFO ";
constexpr std::string_view call_mark = ": opCount ";
constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr std::string_view host_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
constexpr int hexadecimal = 16;
constexpr size_t longest_host = 255;
constexpr int64_t most_devices = 1024;

std::optional<Op> nccl_op(std::string_view name) {
    static constexpr std::pair<std::string_view, Op> names[] = {
        {"AllReduce", Op::allreduce}, {"Broadcast", Op::bcast},   {"Reduce", Op::reduce},
        {"AllGather", Op::allgather}, {"Gather", Op::gather},     {"Scatter", Op::scatter},
        {"AlltoAll", Op::alltoall},   {"AllToAll", Op::alltoall}, {"ReduceScatter", Op::reduce_scatter_block},
    };
    for (const auto& [known, op] : names) {
        if (known == name) return op;
    }
    return std::nullopt;
}

Dtype nccl_dtype(int64_t code) {
    static constexpr Dtype dtypes[] = {Dtype::int8,    Dtype::uint8,    Dtype::int32,       Dtype::uint32,
                                       Dtype::int64,   Dtype::uint64,   Dtype::float16,     Dtype::float32,
                                       Dtype::float64, Dtype::bfloat16, Dtype::float8_e4m3, Dtype::float8_e5m2};
    return code < std::ssize(dtypes) ? dtypes[code] : Dtype::unknown;
}

ReduceOp nccl_reduce_op(int64_t code) {
    static constexpr ReduceOp ops[] = {ReduceOp::sum, ReduceOp::prod, ReduceOp::max, ReduceOp::min, ReduceOp::mean};
    return code < std::ssize(ops) ? ops[code] : ReduceOp::user;
}

struct Fields {
    std::optional<int64_t> op_count, count, datatype, op, root, comm, size;
};

// A number at the very end of the text may have been cut, and is left out.
Fields read_fields(std::string_view text) {
    Scanner scanner{text};
    const auto whole = [&](std::optional<int64_t> number) { return scanner.rest().empty() ? std::nullopt : number; };
    return {.op_count = whole(scanner.number(hexadecimal)),
            .count = whole(scanner.number_after(" count ")),
            .datatype = whole(scanner.number_after(" datatype ")),
            .op = whole(scanner.number_after(" op ")),
            .root = whole(scanner.number_after(" root ")),
            .comm = whole(scanner.number_after(" comm 0x", hexadecimal)),
            .size = whole(scanner.number_after("[nranks="))};
}

Fingerprint nccl_fingerprint(Op op, const Fields& fields, int32_t device) {
    Fingerprint call{.op = op, .api = Api::nccl, .only_enqueued = true};
    if (info(op).reduces() && fields.op) call.reduce_op = nccl_reduce_op(*fields.op);
    if (info(op).rooted() && fields.root) call.root = static_cast<int32_t>(std::min<int64_t>(*fields.root, INT32_MAX));
    if (!fields.count || !fields.datatype) return call;
    // One count and type describe both sides.
    call.send = Buffer{.count = *fields.count,
                       .type = basic_datatype(nccl_dtype(*fields.datatype)),
                       .device = {Memory::cuda, static_cast<int16_t>(device)}};
    if (op != Op::bcast) call.recv = call.send;
    return call;
}

// A prefix has three words up to its end mark: "host:pid:tid [device] N".
std::string_view without_prefix(std::string_view text) {
    for (int words = 0; words < 3; ++words) {
        text = text.substr(0, text.rfind(' ') + 1);
        take_trailing(text, " ");
    }
    return text;
}

int32_t checked_size(int64_t ranks) { return ranks == 0 ? 0 : checked_rank(ranks - 1) + 1; }

}  // namespace

bool NcclLog::read_line(std::string_view line) {
    bool used = false;
    Speaker speaker;
    // Two processes' output may share a line, or a prefix may stand apart from its message.
    for (size_t end = 0; (end = line.find(prefix_end)) != std::string_view::npos;) {
        std::string_view before = line.substr(0, end);
        const Speaker next = read_prefix(before);
        before = without_prefix(before);
        if (before.empty() && speaker.process != no_id) interrupted_.push_back(speaker);
        used |= read_message(speaker, before);
        speaker = next;
        line.remove_prefix(end + prefix_end.size());
    }
    if (speaker.process != no_id && line.find_first_not_of(' ') == std::string_view::npos)
        interrupted_.push_back(speaker);
    return read_message(speaker, line) || used;
}

// "host:pid:tid [device] N"
NcclLog::Speaker NcclLog::read_prefix(std::string_view prefix) {
    take_trailing(prefix, "NR ]");
    const std::optional<int64_t> device = Scanner{take_trailing(prefix, digits)}.number();
    take_trailing(prefix, " [");
    take_trailing(prefix, digits);
    if (take_trailing(prefix, ":").empty()) return {};
    const std::optional<int64_t> pid = Scanner{take_trailing(prefix, digits)}.number();
    if (take_trailing(prefix, ":").empty() || !device || *device >= most_devices || !pid) return {};
    return {process_named(take_trailing(prefix, host_letters), *pid), static_cast<int32_t>(*device)};
}

// Other output may run straight into the host's name.
uint32_t NcclLog::process_named(std::string_view host, int64_t pid) {
    host.remove_prefix(host.size() - std::min(host.size(), longest_host));
    for (size_t start = 0; start <= host.size(); ++start) {
        const auto known = processes_.find({std::string{host.substr(start)}, pid});
        if (known != processes_.end()) return known->second;
    }
    records_.processes.push_back({std::string{host}, pid});
    return processes_[{std::string{host}, pid}] = static_cast<uint32_t>(records_.processes.size() - 1);
}

bool NcclLog::read_message(Speaker speaker, std::string_view text) {
    const size_t mark = text.find(call_mark);
    if (mark == std::string_view::npos) {
        if (speaker.process == no_id) return false;
        Scanner scanner{text};
        const std::string_view name = scanner.word();
        const bool cut = !scanner.rest().empty() && call_mark.starts_with(scanner.rest());
        return cut ? read_call(speaker, name, "") : read_creation(speaker, text);
    }
    std::string_view before = text.substr(0, mark);
    return read_call(speaker, take_trailing(before, letters), text.substr(mark + call_mark.size()));
}

// "comm 0x1 rank 0 nranks 4 cudaDev 0 ... parent 0x2 splitCount 1 color 3 key 0 commId 0x4 - Init COMPLETE"
bool NcclLog::read_creation(Speaker speaker, std::string_view text) {
    if (!contains(text, "Init COMPLETE") && !contains(text, "Init START")) return false;
    Scanner scanner{text};
    const std::optional<int64_t> pointer = scanner.number_after("comm 0x", hexadecimal);
    const std::optional<int64_t> rank = scanner.number_after(" rank ");
    const std::optional<int64_t> size = scanner.number_after(" nranks ");
    if (!pointer || !rank || !size || *rank >= *size) return false;
    const int64_t device = std::min(scanner.number_after(" cudaDev ").value_or(speaker.device), most_devices);
    NcclHandle made{speaker.process, static_cast<int32_t>(device), checked_size(*size), checked_rank(*rank)};

    const std::optional<int64_t> parent_pointer = Scanner{text}.number_after(" parent 0x", hexadecimal);
    const int64_t colour = Scanner{text}.number_after(" color ").value_or(0);
    const auto parent = parent_pointer ? handles_.find({*parent_pointer, speaker.process}) : handles_.end();
    if (scanner.skip_past(" commId 0x")) {
        made.identity = hash_of(hash_text(scanner.word()), colour);
    } else if (parent != handles_.end() && records_.handles[parent->second].identity != 0) {
        // Releases call it splitCount or childCount.
        const int64_t split = Scanner{text}.number_after("Count ").value_or(0);
        made.identity = hash_of(records_.handles[parent->second].identity, split, colour);
    }

    // The line at the end of creation repeats the one at its start.
    const auto known = handles_.find({*pointer, speaker.process});
    const bool repeats = known != handles_.end() && starting_.erase(known->second) > 0;
    const uint32_t handle = repeats ? known->second : add_handle(*pointer, made);
    if (contains(text, "Init START")) starting_.insert(handle);
    return true;
}

uint32_t NcclLog::add_handle(int64_t pointer, NcclHandle handle) {
    const auto id = static_cast<uint32_t>(records_.handles.size());
    records_.handles.push_back(handle);
    NcclProcess& process = records_.processes[handle.process];
    process.only_handle = ++process.handles == 1 ? id : no_id;
    return handles_[{pointer, handle.process}] = id;
}

// For a message that lost its prefix: the one process with this handle, else the one that was interrupted.
NcclLog::Speaker NcclLog::owner_of(int64_t pointer) {
    const std::vector<Speaker> candidates = std::exchange(interrupted_, {});
    const auto first = handles_.lower_bound({pointer, 0});
    const auto end = handles_.upper_bound({pointer, no_id});
    if (first != end && std::next(first) == end) return {first->first.second, records_.handles[first->second].device};
    return candidates.size() == 1 ? candidates.front() : Speaker{};
}

// no_id if the line was cut too early to tell.
uint32_t NcclLog::handle_of(Speaker speaker, std::optional<int64_t> pointer, int32_t size) {
    if (!pointer) return records_.processes[speaker.process].only_handle;
    const auto known = handles_.find({*pointer, speaker.process});
    if (known != handles_.end() && (size == 0 || records_.handles[known->second].size == size)) return known->second;
    return size == 0 ? no_id : add_handle(*pointer, {speaker.process, speaker.device, size});
}

void NcclLog::add_message(uint32_t handle, bool sends, Fingerprint arguments, std::optional<int64_t> peer) {
    if (!arguments.send || !peer || *peer >= records_.handles[handle].size) {
        ++records_.lost_messages;
        return;
    }
    (sends ? arguments.recv : arguments.send).reset();
    records_.messages.push_back({handle, records_.descriptions.add({.fingerprint = std::move(arguments)}),
                                 static_cast<int32_t>(*peer), records_.calls.size()});
}

bool NcclLog::read_call(Speaker speaker, std::string_view name, std::string_view text) {
    const std::optional<Op> op = nccl_op(name);
    if (!op && name != "Send" && name != "Recv") return false;
    const Fields fields = read_fields(text);
    if (speaker.process == no_id && fields.comm) speaker = owner_of(*fields.comm);
    if (speaker.process == no_id) {
        ++(op ? records_.orphaned_lines : records_.lost_messages);
        return false;
    }
    const uint32_t id = handle_of(speaker, fields.comm, checked_size(fields.size.value_or(0)));
    if (id == no_id) {
        ++(op ? records_.processes[speaker.process].cut_lines : records_.lost_messages);
        return false;
    }
    NcclHandle& handle = records_.handles[id];
    if (!handle.first_op_count) handle.first_op_count = fields.op_count;
    if (op) {
        const Fingerprint call = nccl_fingerprint(*op, fields, handle.device);
        records_.calls.push_back(
            {id, records_.descriptions.add({.fingerprint = call}), fields.op_count.value_or(no_seq)});
    } else {
        handle.has_sends = true;
        add_message(id, name == "Send", nccl_fingerprint(Op::unknown, fields, handle.device), fields.root);
    }
    return true;
}

}  // namespace lockstep::formats
