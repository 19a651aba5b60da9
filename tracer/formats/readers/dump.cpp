#include "formats/readers/dump.hpp"

#include <utility>

#include "formats/readers/scanner.hpp"
#include "formats/readers/torch_calls.hpp"
#include "model/hash.hpp"

namespace lockstep::formats {
namespace {

using Value = Document::Value;

class DumpReader {
public:
    DumpReader(const Document& document, Dumps& dumps, Dump& dump) : document_{document}, dumps_{dumps}, dump_{dump} {}

    void read() {
        const Value root = document_.root;
        // The oldest dumps are a bare list, and a JSON dump leaves out an empty one.
        const Value entries = document_.type(root) == Document::Type::list ? root : field(root, "entries");
        if (entries == Document::nothing && field(root, "pg_config") == Document::nothing) {
            throw Error{"it is no Flight Recorder dump"};
        }
        std::string version = text(root, "comm_lib_version");
        if (version.empty()) version = text(root, "nccl_version");
        dump_.library = version.empty() ? "PyTorch" : "PyTorch with NCCL " + version;
        read_groups(field(root, "pg_config"));
        for (const Value entry : document_.items(entries)) read_entry(entry);
        if (dump_.unreadable_entries > 0 && dump_.times_by_record.empty()) throw Error{"it is no Flight Recorder dump"};
    }

private:
    [[nodiscard]] Value field(Value parent, std::string_view key) const { return document_.field(parent, key); }
    [[nodiscard]] std::string name(Value value) const {
        return std::string{document_.text(value).substr(0, most_name_bytes)};
    }
    [[nodiscard]] std::string text(Value parent, std::string_view key) const { return name(field(parent, key)); }
    [[nodiscard]] std::optional<int64_t> number(Value parent, std::string_view key) const {
        const std::optional<int64_t> found = document_.integer(field(parent, key));
        return found && *found >= 0 ? found : std::nullopt;
    }

    void read_groups(Value config) {
        const std::span<const Value> pairs = document_.keys_and_values(config);
        for (size_t at = 0; at < pairs.size(); at += 2) {
            if (name(pairs[at]).empty()) continue;
            DumpGroup& group = dump_.groups[group_named(name(pairs[at]), 0)];
            group.purpose = text(pairs[at + 1], "desc");
            group.ranks = rank_list(field(pairs[at + 1], "ranks"));
        }
    }

    // Every member's dump repeats the list, which may be long.
    std::shared_ptr<const std::vector<int32_t>> rank_list(Value listed) {
        std::string written{document_.text(listed)};
        for (const Value rank : document_.items(listed)) {
            written += std::to_string(document_.integer(rank).value_or(0)) + ",";
        }
        auto& shared = dumps_.rank_lists[written];
        if (shared) return shared;
        std::vector<int32_t> ranks;
        Scanner scanner{written};
        scanner.take("[");
        while (const std::optional<int64_t> rank = scanner.number()) {
            ranks.push_back(checked_rank(*rank));
            scanner.take(",");
        }
        std::ranges::sort(ranks);
        ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
        if (!ranks.empty()) shared = std::make_shared<const std::vector<int32_t>>(std::move(ranks));
        return shared;
    }

    uint32_t group_named(const std::string& group_name, int64_t local_id) {
        const auto [entry, added] = groups_.try_emplace({group_name, group_name.empty() ? local_id : 0},
                                                        static_cast<uint32_t>(dump_.groups.size()));
        if (added) dump_.groups.push_back({.name = group_name, .local_id = local_id});
        if (dump_.groups.size() > most_groups_of_a_rank) {
            throw LimitExceeded{"it names over " + std::to_string(most_groups_of_a_rank) + " process groups"};
        }
        return entry->second;
    }

    uint32_t group_of(Value entry) {
        const std::span<const Value> pair = document_.items(field(entry, "process_group"));
        const uint32_t id = group_named(pair.empty() ? "" : name(pair[0]), number(entry, "pg_id").value_or(0));
        if (pair.size() > 1 && dump_.groups[id].purpose.empty()) dump_.groups[id].purpose = name(pair[1]);
        return id;
    }

    void read_entry(Value entry) {
        const std::string title = text(entry, "profiling_name");
        std::optional<int64_t> seq = number(entry, "collective_seq_id");
        if (!seq) seq = number(entry, "seq_id");
        if (title.empty() || !seq) {
            ++dump_.unreadable_entries;
            return;
        }
        const int64_t created_ns = number(entry, "time_created_ns").value_or(0);
        dump_.times_by_record[number(entry, "record_id").value_or(dump_.last_record() + 1)] = created_ns;
        const uint32_t group = group_of(entry);
        const std::string_view operation = Scanner{std::string_view{title}.substr(title.find(':') + 1)}.word();
        const bool sends = operation.starts_with("send") || operation.starts_with("recv");
        const bool closes_sends = std::exchange(after_send_, sends) && operation == "coalesced";
        auto& [last_seq, last_call] = last_of_group_.try_emplace(group, no_seq, no_id).first->second;
        if (sends || closes_sends || number(entry, "is_p2p") == 1) {
            ++dump_.point_to_point_entries;
            if (*seq > last_seq && last_seq != no_seq) dump_.groups[group].seqs_of_sends.push_back(*seq);
            if (*seq > last_seq) std::tie(last_seq, last_call) = std::pair{*seq, no_id};
            return;
        }
        // The entries of a coalesced batch share a number. The first describes it, and the last tells when it ended.
        if (*seq > last_seq || (*seq == last_seq && last_call == no_id)) {
            std::tie(last_seq, last_call) = std::pair{*seq, static_cast<uint32_t>(dump_.calls.size())};
            dump_.calls.push_back({group, describe(entry, operation, dump_.groups[group]), *seq, created_ns});
        }
        if (*seq < last_seq) {
            ++dump_.unreadable_entries;
        } else if (text(entry, "state") == "completed") {
            dump_.completions_known = true;
            dump_.calls[last_call].exit_unix_ns =
                std::max({number(entry, "time_discovered_completed_ns").value_or(0), created_ns, int64_t{1}});
        }
    }

    [[nodiscard]] std::optional<std::vector<int64_t>> shape_of(Value sizes) const {
        const std::span<const Value> lengths = document_.items(sizes);
        if (document_.type(sizes) != Document::Type::list || lengths.size() > most_dimensions) return std::nullopt;
        std::vector<int64_t> shape;
        for (const Value length : lengths) {
            if (shape.emplace_back(document_.integer(length).value_or(-1)) < 0) return std::nullopt;
        }
        return shape;
    }

    // Several tensors count as one run of elements.
    [[nodiscard]] std::optional<Buffer> side(Value entry, const std::string& which) const {
        const std::span<const Value> tensors = document_.items(field(entry, which + "_sizes"));
        const std::span<const Value> dtypes = document_.items(field(entry, which + "_dtypes"));
        const Dtype dtype = dtypes.empty() ? Dtype::unknown : torch_dtype(document_.text(dtypes[0]));
        Buffer total{.count = 0, .type = basic_datatype(dtype)};
        for (const Value sizes : tensors) {
            std::optional<std::vector<int64_t>> shape = shape_of(sizes);
            if (!shape) return std::nullopt;
            Buffer one = tensor_buffer(std::move(*shape), dtype);
            if (tensors.size() == 1) return one;
            if (__builtin_add_overflow(total.count, one.count, &total.count)) return std::nullopt;
        }
        return tensors.empty() ? std::nullopt : std::optional{total};
    }

    Descriptions::Id describe(Value entry, std::string_view operation, DumpGroup& group) {
        const Op op = torch_op(operation);
        const bool by_output = op == Op::scatter || op == Op::reduce_scatter_block;
        std::optional<Buffer> buffer = side(entry, by_output ? "output" : "input");
        if (op == Op::allgather && buffer) note_gathered_ranks(*buffer, side(entry, "output"), group);
        group.has_calls = true;
        group.only_gathers_integers &= op == Op::allgather && buffer && buffer->dtype() == Dtype::int64;
        // The split sizes are not recorded, and each rank may exchange another amount.
        if (op == Op::alltoall && buffer) buffer = Buffer{.type = buffer->type};

        CallDescription call{.fingerprint = torch_fingerprint(op, std::move(buffer))};
        const auto thread = threads_.try_emplace(text(entry, "thread_id"), static_cast<uint32_t>(threads_.size()));
        call.thread = thread.first->second;
        const std::span<const Value> all_frames = document_.items(field(entry, "frames"));
        const std::span<const Value> frames = all_frames.first(std::min(all_frames.size(), most_frames));
        dump_.has_frames |= !frames.empty();

        uint64_t key = hash_of(call.fingerprint.identity(), call.thread);
        for (const Value frame : frames) key = hash_of(key, frame);
        const auto [known, added] = descriptions_.try_emplace(key);
        if (added) {
            set_stack(call, read_frames(frames));
            known->second = dumps_.descriptions.add(std::move(call));
        }
        return known->second;
    }

    // A list of results is recorded as one tensor with a new first axis.
    static void note_gathered_ranks(const Buffer& input, const std::optional<Buffer>& output, DumpGroup& group) {
        if (!input.tensor || !output || !output->tensor) return;
        const std::span<const int64_t> stacked = output->tensor->shape;
        if (stacked.empty() || stacked[0] > most_ranks) return;
        if (!std::ranges::equal(stacked.subspan(1), input.tensor->shape)) return;
        group.least_size = std::max(group.least_size, static_cast<int32_t>(stacked[0]));
    }

    [[nodiscard]] std::vector<Site> read_frames(std::span<const Value> frames) const {
        std::vector<Site> sites;
        for (const Value frame : frames) {
            sites.push_back({.file = text(frame, "filename"),
                             .line = static_cast<int32_t>(number(frame, "line").value_or(0)),
                             .function = text(frame, "name")});
        }
        return sites;
    }

    const Document& document_;
    Dumps& dumps_;
    Dump& dump_;
    std::map<std::pair<std::string, int64_t>, uint32_t> groups_;
    std::map<uint32_t, std::pair<int64_t, uint32_t>> last_of_group_;  // the number, and its index in Dump::calls
    std::map<std::string, uint32_t> threads_;
    std::unordered_map<uint64_t, Descriptions::Id> descriptions_;
    bool after_send_ = false;
};

}  // namespace

void Dumps::add(const std::string& path, const Document& document) {
    Dump dump{.path = path};
    DumpReader{document, *this, dump}.read();
    all.push_back(std::move(dump));
}

}  // namespace lockstep::formats
