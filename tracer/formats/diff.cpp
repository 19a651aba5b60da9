#include "formats/diff.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "model/back_ends.hpp"
#include "model/error.hpp"
#include "model/hash.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

using Fields = std::vector<FieldDifference>;

// An empty text stands for what a source does not tell.
void compare(Fields& fields, std::string field, std::string_view a, std::string_view b) {
    if (!a.empty() && !b.empty() && a != b) fields.push_back({std::move(field), std::string{a}, std::string{b}});
}

std::string number_text(std::optional<int64_t> number) { return number ? std::to_string(*number) : ""; }

// Says only where two count vectors first differ: they may be very long.
void compare_blocks(Fields& fields, const std::string& side, const PeerBlocks& a, const PeerBlocks& b) {
    const size_t before = fields.size();
    for (int32_t peer = 0; peer < std::min(a.peers(), b.peers()) && fields.size() == before; ++peer) {
        const auto text = [peer](const PeerBlock& block) {
            return fmt::format("{} {} at {} for block {}", block.count,
                               block.type ? info(block.type->dtype).name : "items", block.displacement, peer);
        };
        compare(fields, side + "counts", text(a.at(peer)), text(b.at(peer)));
    }
}

// Displacements that are addresses, as with MPI_BOTTOM, differ from run to run.
bool holds_addresses(const Datatype& type) {
    const int64_t reach = std::max(type.true_bounds.upper(), type.true_bounds.extent);
    return reach > int64_t{1} << 32 && reach >> 10 > type.signature.bytes;
}

void compare_buffers(Fields& fields, const std::string& side, const Buffer& a, const Buffer& b) {
    const size_t before = fields.size();
    const auto both = [&](const char* field, auto text) { compare(fields, side + field, text(a), text(b)); };
    if (a.tensor && b.tensor) both("shape", [](const Buffer& each) { return shape_text(each.tensor->shape); });
    if (a.blocks && b.blocks) compare_blocks(fields, side, *a.blocks, *b.blocks);
    if (fields.size() == before) both("count", [](const Buffer& each) { return number_text(each.total_count()); });
    both("dtype", [](const Buffer& each) { return each.dtype() == Dtype::unknown ? "" : info(each.dtype()).name; });
    if (fields.size() == before && a.type && b.type && a.type->derived() + b.type->derived() > 0) {
        both("datatype", [](const Buffer& each) {
            if (holds_addresses(*each.type)) {
                return fmt::format("{} of {} bytes at addresses of their own", buffer_text(each),
                                   each.type->signature.bytes);
            }
            return fmt::format("{} of {} bytes in an extent of {}, layout {:08x}", buffer_text(each),
                               each.type->signature.bytes, each.type->bounds.extent, each.type->identity >> 32);
        });
    }
    if (a.tensor && b.tensor) both("layout", [](const Buffer& each) { return layout_text(*each.tensor); });
    const bool with_ordinals = a.device.ordinal >= 0 && b.device.ordinal >= 0;
    both("device",
         [&](const Buffer& each) { return device_name(with_ordinals ? each.device : Device{each.device.memory}); });
}

Fields compare_arguments(const Fingerprint& a, const Fingerprint& b) {
    Fields fields;
    compare(fields, "op", op_name(a.op, a.form), op_name(b.op, b.form));
    if (!fields.empty()) return fields;
    compare(fields, "root", root_text(a.root), root_text(b.root));
    compare(fields, "reduce_op", reduce_op_name(a.reduce_op), reduce_op_name(b.reduce_op));
    if (back_end_of(a).has_mpi_arguments && back_end_of(b).has_mpi_arguments) {
        compare(fields, "in_place", a.in_place ? "yes" : "no", b.in_place ? "yes" : "no");
    }
    compare(fields, "settings", a.settings, b.settings);
    const size_t before = fields.size();
    if (a.send && b.send) compare_buffers(fields, "", *a.send, *b.send);
    if (a.recv && b.recv && fields.size() == before) compare_buffers(fields, a.send ? "recv_" : "", *a.recv, *b.recv);
    return fields;
}

void compare_checksums(Fields& fields, const char* field, std::span<const uint64_t> a, std::span<const uint64_t> b) {
    const auto [in_a, in_b] = std::ranges::mismatch(a, b);
    if (in_a == a.end() || in_b == b.end()) return;
    const std::string block = a.size() > 1 ? fmt::format(" for block {}", in_a - a.begin()) : "";
    compare(fields, field, fmt::format("{:016x}{}", *in_a, block), fmt::format("{:016x}{}", *in_b, block));
}

const Payload* payload_of(const Trace& trace, CallRef call) {
    const CallDetail* const detail = trace.detail(call);
    return detail && detail->payload && !trace.fingerprint(call).has_padding() ? &*detail->payload : nullptr;
}

bool only_in_output(const CallDifference& difference) {
    return difference.fields.size() == 1 && difference.fields[0].field == "output_checksum";
}

// One process's calls, with a key for each communicator that means the same in the other run.
struct Side {
    const Trace& trace;
    ProcessId id;
    std::map<CommId, uint64_t> comm_keys;
    std::map<uint64_t, int64_t> first_seqs;
    bool threaded = false;
    bool dropped = false;
    const std::set<SiteId>& ignored;

    // Identities that depend on the run, as NCCL's do, give way to the order of first use.
    Side(const Trace& own, ProcessId process_id, const std::set<uint64_t>& common_identities,
         const std::set<SiteId>& ignored_sites)
        : trace{own}, id{process_id}, ignored{ignored_sites} {
        const Process& process = trace.processes[id];
        std::map<uint64_t, int64_t> alike_so_far;
        for (const CallContext& context : process.contexts) {
            threaded |= context.thread != process.contexts.front().thread;
            if (context.comm == no_id || comm_keys.contains(context.comm)) continue;
            const Comm& comm = trace.comms[context.comm];
            const uint64_t looks =
                hash_of(comm.size(), context.member, trace.source.empty() ? 0 : hash_text(comm.name));
            const uint64_t key =
                common_identities.contains(comm.identity) ? comm.identity : hash_of(looks, alike_so_far[looks]++);
            comm_keys[context.comm] = key;
            const Lane& lane = comm.members[context.member].calls;
            if (!lane.empty()) first_seqs[key] = lane.seq_at(0);
        }
        dropped = std::ranges::count(process.gaps, GapKind::history_dropped, &Gap::kind) > 0;
    }

    [[nodiscard]] uint64_t comm_key(CallRef call) const {
        const CommId comm = trace.context(call).comm;
        return comm == no_id ? 0 : comm_keys.at(comm);
    }

    // Threads interleave by chance, so with threads only each communicator's order counts. Calls from before the
    // other run's record begins are left out.
    [[nodiscard]] std::map<uint64_t, std::vector<CallIndex>> sequences(const Side& other) const {
        const bool may_start_late = other.dropped || (!trace.source.empty() && trace.source == other.trace.source);
        std::map<uint64_t, std::vector<CallIndex>> all;
        for (CallRef call{id, 0}; call.index < trace.processes[id].calls.size(); ++call.index) {
            if (ignored.contains(trace.context(call).site)) continue;
            const uint64_t key = comm_key(call);
            if (may_start_late) {
                const auto start = other.first_seqs.find(key);
                if (start == other.first_seqs.end() ? other.dropped : trace.seq(call) < start->second) continue;
            }
            all[threaded || other.threaded ? key : 0].push_back(call.index);
        }
        return all;
    }
};

class Differ {
public:
    Differ(const Trace& a, const Analysis& analysis, const Trace& b) : a_{a}, b_{b}, analysis_{analysis} {
        if (!a.source.empty() || !b.source.empty()) return;
        std::set<uint64_t> in_a;
        for (const Comm& comm : a.comms) in_a.insert(comm.identity);
        for (const Comm& comm : b.comms) {
            if (in_a.contains(comm.identity)) common_identities_.insert(comm.identity);
        }
    }

    void ignore(const std::string& line) {
        bool has_calls = false;
        for (const auto& [trace, ignored] : {std::pair{&a_, &ignored_in_a_}, {&b_, &ignored_in_b_}}) {
            for (SiteId site = 0; site < trace->sites.size(); ++site) {
                if (trace->sites[site].location() != line) continue;
                const auto is_there = [&](const Process& process) {
                    return std::ranges::count(process.contexts, site, &CallContext::site) > 0;
                };
                has_calls = has_calls || std::ranges::any_of(trace->processes, is_there);
                ignored->insert(site);
            }
        }
        if (!has_calls)
            throw Error{"neither run has a call at '" + line +
                        "'; give a call's own line as diff prints it, such as io.c:24"};
        result_.notes.push_back("The calls at " + line + " were left out.");
    }

    RunDifference run() && {
        std::map<std::pair<int32_t, int32_t>, std::vector<ProcessId>> pairs;
        for (const Trace* const trace : {&a_, &b_}) {
            for (ProcessId id = 0; id < trace->processes.size(); ++id) {
                pairs[{trace->processes[id].world, trace->processes[id].rank}].push_back(id);
            }
        }
        std::set<int32_t> unpaired;
        for (const auto& [place, ids] : pairs) {
            if (ids.size() == 2) {
                compare_processes({a_, ids[0], common_identities_, ignored_in_a_},
                                  {b_, ids[1], common_identities_, ignored_in_b_});
            } else {
                unpaired.insert(place.second);
            }
        }
        choose_first();
        describe_coverage({unpaired.begin(), unpaired.end()});
        return std::move(result_);
    }

private:
    struct Candidate {
        CallDifference difference;
        int64_t time_ns = 0;  // when it arose in run A
        CommId comm = no_id;  // in A if the call is there, else in B
        int64_t seq = no_seq;
    };

    void compare_processes(const Side& a, const Side& b) {
        auto in_a = a.sequences(b);
        auto in_b = b.sequences(a);
        for (const auto& [key, calls] : in_b) in_a.try_emplace(key);
        late_start_ |= a.dropped || b.dropped;
        std::optional<Candidate> earliest;
        for (const auto& [key, calls] : in_a) {
            std::optional<CallDifference> found = first_difference(a, calls, b, in_b[key]);
            if (!found) continue;
            Candidate candidate = locate(std::move(*found), a.id);
            if (!earliest || candidate.time_ns < earliest->time_ns) earliest = std::move(candidate);
        }
        if (earliest) candidates_.push_back(std::move(*earliest));
    }

    std::optional<CallDifference> first_difference(const Side& a, std::span<const CallIndex> in_a, const Side& b,
                                                   std::span<const CallIndex> in_b) {
        const Process& process = a_.processes[a.id];
        for (size_t at = 0; at < std::max(in_a.size(), in_b.size()); ++at) {
            CallDifference pair{process.world, process.rank};
            if (at < in_a.size()) pair.a = {a.id, in_a[at]};
            if (at < in_b.size()) pair.b = {b.id, in_b[at]};
            if (!pair.a || !pair.b) return pair;
            if (a.comm_key(pair.a) != b.comm_key(pair.b)) {
                pair.fields.push_back({"comm", comm_name(a_, pair.a), comm_name(b_, pair.b)});
                return pair;
            }
            pair.fields = compare_calls(pair.a, pair.b);
            if (!pair.fields.empty()) return pair;
            ++result_.calls;
        }
        return std::nullopt;
    }

    static std::string comm_name(const Trace& trace, CallRef call) {
        const CommId comm = trace.context(call).comm;
        return comm == no_id ? "none" : trace.comms[comm].name;
    }

    Fields compare_calls(CallRef a, CallRef b) {
        const std::pair fingerprints{a_.context(a).fingerprint, b_.context(b).fingerprint};
        if (!alike_.contains(fingerprints)) {
            Fields fields = compare_arguments(a_.fingerprint(a), b_.fingerprint(b));
            if (!fields.empty()) return fields;
            alike_.insert(fingerprints);
        }
        Fields fields;
        const Payload* const in_a = payload_of(a_, a);
        const Payload* const in_b = payload_of(b_, b);
        if (!in_a || !in_b) return fields;
        methods_differ_ |= in_a->method != in_b->method;
        if (in_a->method != in_b->method) return fields;
        ++result_.checksummed_calls;
        compare_checksums(fields, "input_checksum", in_a->sent, in_b->sent);
        if (fields.empty()) compare_checksums(fields, "output_checksum", in_a->received, in_b->received);
        return fields;
    }

    // A result differs only once the call has returned, and so after the input that caused it.
    [[nodiscard]] Candidate locate(CallDifference difference, ProcessId in_a) const {
        int64_t time_ns = a_.processes[in_a].last_seen_ns;
        if (difference.a) time_ns = a_.enter_ns(difference.a);
        if (only_in_output(difference)) time_ns = a_.exit_ns(difference.a).value_or(time_ns);
        const Trace& trace = difference.a ? a_ : b_;
        const CallRef call = difference.a ? difference.a : difference.b;
        return {std::move(difference), time_ns + analysis_.clocks[in_a].offset_ns, trace.context(call).comm,
                trace.seq(call)};
    }

    // Time picks the communicator. There, the numbers decide, so that the answer does not depend on who ran faster.
    void choose_first() {
        if (candidates_.empty()) return;
        const Candidate earliest = std::ranges::min(candidates_, {}, &Candidate::time_ns);
        const auto identity = [&](const Candidate& each) {
            return each.comm == no_id ? 0 : (each.difference.a ? a_ : b_).comms[each.comm].identity;
        };
        std::erase_if(candidates_, [&](const Candidate& each) {
            return each.difference.world != earliest.difference.world || identity(each) != identity(earliest);
        });
        const auto order = [](const Candidate& each) { return std::pair{each.seq, only_in_output(each.difference)}; };
        const Candidate& first = *std::ranges::min_element(candidates_, {}, order);
        for (const Candidate& each : candidates_) {
            if (order(each) == order(first)) result_.ranks.push_back(each.difference.rank);
        }
        result_.first = first.difference;
    }

    static int32_t world_count(const Trace& trace) {
        int32_t worlds = 0;
        for (const Process& process : trace.processes) worlds = std::max(worlds, process.world + 1);
        return worlds;
    }

    void describe_coverage(const std::vector<int32_t>& unpaired) {
        std::vector<std::string>& notes = result_.notes;
        if (a_.rank_count() != b_.rank_count()) {
            result_.sizes =
                fmt::format("The first run has {} ranks and the second {}.", a_.rank_count(), b_.rank_count());
        } else if (world_count(a_) != world_count(b_)) {
            result_.sizes =
                fmt::format("The first run has {} launches and the second {}.", world_count(a_), world_count(b_));
        } else if (!unpaired.empty()) {
            notes.push_back(
                fmt::format("Only one of the traces has {}, which was not compared.", ranks_text(unpaired)));
        }
        if (late_start_) notes.emplace_back("The oldest calls were dropped, so the runs may differ earlier.");
        if (a_.running() || b_.running()) notes.emplace_back("A job is still running, so its later calls are missing.");
        if (methods_differ_) {
            notes.emplace_back(
                "The data was not compared, because the runs' checksums come from different versions of Lockstep. "
                "Record the older run again.");
        } else if (result_.checksummed_calls == 0) {
            notes.emplace_back("The data was not compared; record both runs with --payload hash for that.");
        }
    }

    const Trace& a_;
    const Trace& b_;
    const Analysis& analysis_;
    std::set<uint64_t> common_identities_;
    std::set<SiteId> ignored_in_a_;
    std::set<SiteId> ignored_in_b_;
    std::set<std::pair<FingerprintId, FingerprintId>> alike_;
    std::vector<Candidate> candidates_;  // by world and rank
    bool late_start_ = false;
    bool methods_differ_ = false;
    RunDifference result_;
};

}  // namespace

RunDifference diff_runs(const Trace& a, const Analysis& analysis, const Trace& b,
                        const std::vector<std::string>& ignored) {
    Differ differ{a, analysis, b};
    for (const std::string& line : ignored) differ.ignore(line);
    return std::move(differ).run();
}

std::vector<std::string> lines_of(const Trace& a, const Trace& b, const CallDifference& difference) {
    std::set<std::string> lines;
    for (const Site* const site :
         {difference.a ? a.site(difference.a) : nullptr, difference.b ? b.site(difference.b) : nullptr}) {
        if (site != nullptr) lines.insert(site->location());
    }
    return {lines.begin(), lines.end()};
}

}  // namespace lockstep
