#include "formats/readers/dump.hpp"

#include <utility>

#include "formats/readers/scanner.hpp"
#include "formats/readers/torch_calls.hpp"
#include "model/hash.hpp"

namespace lockstep::formats {
namespace {

using Value = Document::Value;

constexpr int64_t largest_block = largest_number / most_ranks;

// These two take a name such as nccl:send 0->1 or nccl:recv 1<-0.
bool is_send(std::string_view title) {
    return operation_in(title).starts_with("send") || operation_in(title).starts_with("SEND");
}

int32_t peer_in(std::string_view title) {
    const std::optional<int64_t> peer = Scanner{title}.number_after(is_send(title) ? "->" : "<-");
    return peer && *peer < most_ranks ? static_cast<int32_t>(*peer) : unknown_rank;
}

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
        dump_.completions_known = !version.empty() && document_.items(entries).empty();
        dump_.library = version.empty() ? "PyTorch" : "PyTorch with NCCL " + version;
        read_groups(field(root, "pg_config"));
        read_statuses(field(root, "pg_status"));
        for (const Value entry : document_.items(entries)) read_entry(entry);
        settle_completion();
        settle_messages();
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

    void read_statuses(Value statuses) {
        const std::span<const Value> pairs = document_.keys_and_values(statuses);
        for (size_t at = 0; at < pairs.size(); at += 2) {
            const std::optional<int64_t> local_id = document_.integer(pairs[at]);
            // It is -1 before the first call.
            const auto latest = [&](std::string_view key) {
                const int64_t seq = number(pairs[at + 1], key).value_or(0);
                return seq < largest_number ? seq : 0;
            };
            if (!local_id || field(pairs[at + 1], "last_enqueued_collective") == Document::nothing) continue;
            dump_.statuses[*local_id] = {latest("last_enqueued_collective"), latest("last_completed_collective")};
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
        const int64_t local_id = number(entry, "pg_id").value_or(0);
        const uint32_t id = group_named(pair.empty() ? "" : name(pair[0]), local_id);
        DumpGroup& group = dump_.groups[id];
        if (pair.size() > 1 && (group.purpose.empty() || group.purpose == "undefined")) group.purpose = name(pair[1]);
        group.local_id = local_id;
        group.has_entries = true;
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
        const std::string_view operation = operation_in(title);
        // Over gloo, every entry stays "scheduled".
        dump_.completions_known |= !title.starts_with("gloo") || text(entry, "state") == "completed";
        const bool closes_sends = std::exchange(after_send_, is_transfer(operation)) && operation == "coalesced";
        read_message(entry, title, group, *seq, closes_sends);
        auto& [last_seq, last_call] = last_of_group_.try_emplace(group, no_seq, no_id).first->second;
        if (is_transfer(operation) || closes_sends || number(entry, "is_p2p") == 1) {
            read_transfer(entry, title, group, closes_sends);
            if (*seq > last_seq && last_seq != no_seq) dump_.groups[group].seqs_of_sends.push_back(*seq);
            if (*seq > last_seq) std::tie(last_seq, last_call) = std::pair{*seq, no_id};
            return;
        }
        // The entries of a coalesced batch share a number. The first describes it, and the last tells when it ended.
        if (*seq > last_seq || (*seq == last_seq && last_call == no_id)) {
            std::tie(last_seq, last_call) = std::pair{*seq, static_cast<uint32_t>(dump_.calls.size())};
            const Descriptions::Id description = describe(entry, fingerprint_of(entry, operation, dump_.groups[group]));
            dump_.calls.push_back({group, description, *seq, created_ns});
            blocks_.clear();
        }
        if (*seq < last_seq) {
            ++dump_.unreadable_entries;
            return;
        }
        if (operation.ends_with("_oop")) return read_block(entry, operation);
        if (operation.ends_with("coalesced")) close_batch(last_call);
        read_state(entry, last_call);
    }

    void read_state(Value entry, uint32_t index) {
        LoggedCall& call = dump_.calls[index];
        call.started_unix_ns = number(entry, "time_discovered_started_ns").value_or(0);
        dump_.retired_calls.erase(index);
        if (text(entry, "state") == "completed") {
            call.exit_unix_ns =
                std::max({number(entry, "time_discovered_completed_ns").value_or(0), call.enter_unix_ns, at_some_time});
        } else if (number(entry, "retired") == 1) {
            dump_.retired_calls.insert(index);
        }
    }

    // A gather of unequal sizes is one broadcast for each rank, and such a reduce-scatter one reduction for each.
    void read_block(Value entry, std::string_view operation) {
        uneven_op_ = torch_op(operation) == Op::bcast ? Op::allgatherv : Op::reduce_scatter;
        blocks_.push_back(side(entry, "input").value_or(Buffer{}));
    }

    void close_batch(uint32_t index) {
        batches_.insert(index);
        const std::vector<Buffer> sizes = std::exchange(blocks_, {});
        const auto unusable = [](const Buffer& block) { return block.count < 0 || block.count > largest_block; };
        if (sizes.empty() || std::ssize(sizes) > most_ranks || std::ranges::any_of(sizes, unusable)) return;
        PeerBlocks blocks;
        int64_t offset = 0;
        for (const Buffer& block : sizes) blocks.append({block.count, std::exchange(offset, offset + block.count)});
        CallDescription call = dumps_.descriptions[dump_.calls[index].description];
        call.fingerprint = {.op = uneven_op_, .api = Api::torch};
        (uneven_op_ == Op::allgatherv ? call.fingerprint.recv : call.fingerprint.send) =
            Buffer{.type = sizes.front().type, .blocks = std::make_shared<const PeerBlocks>(std::move(blocks))};
        dump_.calls[index].description = dumps_.descriptions.add(std::move(call));
    }

    // The members of a batch follow each other, share their numbers, and have finished if its closing entry has.
    void read_message(Value entry, std::string_view title, uint32_t group, int64_t seq, bool closes_batch) {
        const bool completed = text(entry, "state") == "completed";
        const int64_t exit_ns = std::max(number(entry, "time_discovered_completed_ns").value_or(0), at_some_time);
        if (closes_batch && completed) {
            for (DumpMessage& each : std::span{dump_.messages}.subspan(first_of_batch_))
                each.message.exit_unix_ns = exit_ns;
        }
        const std::tuple numbers{group, seq, number(entry, "p2p_seq_id").value_or(0)};
        const bool is_message = is_transfer(operation_in(title));
        if (!is_message || std::exchange(numbers_of_batch_, numbers) != numbers)
            first_of_batch_ = dump_.messages.size();
        if (!is_message) return;

        const bool sends = is_send(title);
        Fingerprint arguments{.op = Op::unknown, .api = Api::torch, .only_enqueued = true};
        std::optional<Buffer> buffer = sends ? std::nullopt : side(entry, "output");
        if (!buffer) buffer = side(entry, "input");
        (sends ? arguments.send : arguments.recv) = buffer && buffer->count >= 0 ? *buffer : Buffer{.count = 1};
        // Over gloo, a tag that the dump lacks would decide which messages meet.
        const int32_t peer = title.starts_with("gloo") ? unknown_rank : peer_in(title);
        dump_.messages.push_back({{group, describe(entry, std::move(arguments)), peer, dump_.calls.size(),
                                   number(entry, "time_created_ns").value_or(0), completed ? exit_ns : 0},
                                  Scanner{title}.number_after(" ")});
        if (completed) first_of_batch_ = dump_.messages.size();
    }

    // In a batch, only the closing entry tells whether it finished. The others share its p2p_seq_id.
    void read_transfer(Value entry, std::string_view title, uint32_t group, bool closes_batch) {
        dump_.groups[group].has_sends = true;
        const std::pair batch{group, number(entry, "p2p_seq_id").value_or(0)};
        const bool goes_on = transfer_is_open_ && (closes_batch || (batch == last_batch_ && batch.second > 0));
        last_batch_ = batch;
        transfer_is_open_ = !closes_batch && text(entry, "state") != "completed";
        if (text(entry, "state") == "completed") {
            if (goes_on) dump_.transfers.pop_back();
            return;
        }
        if (!goes_on) {
            const LoggedTransfer transfer{describe(entry, {.op = Op::unknown, .api = Api::torch}),
                                          number(entry, "time_created_ns").value_or(0)};
            dump_.transfers.push_back({transfer, group, dump_.calls.size()});
        }
        DumpTransfer& open = dump_.transfers.back();
        open.timed_out = number(entry, "retired") == 1;
        if (!is_transfer(operation_in(title))) return;
        open.transfer.targets.push_back(
            {.kind = is_send(title) ? WaitKind::send : WaitKind::receive, .peer = peer_in(title), .comm = group});
    }

    // Those between two ranks finish in order.
    void settle_messages() {
        std::set<std::tuple<uint32_t, int32_t, bool>> gone_on;
        for (size_t index = dump_.messages.size(); index-- > 0;) {
            LoggedMessage& message = dump_.messages[index].message;
            const std::tuple route{message.group, message.peer,
                                   dumps_.descriptions[message.description].fingerprint.send.has_value()};
            if (message.exit_unix_ns > 0) {
                gone_on.insert(route);
            } else if (gone_on.contains(route)) {
                message.exit_unix_ns = at_some_time;
            }
        }
    }

    // A group's calls finish in order, so one that is open before a finished one was merely never marked.
    void settle_completion() {
        if (!dump_.completions_known) {
            dump_.retired_calls.clear();
            dump_.transfers.clear();
            dump_.statuses.clear();
            return;
        }
        std::set<uint32_t> gone_on;
        std::optional<size_t> last_finished;
        for (size_t index = dump_.calls.size(); index-- > 0;) {
            LoggedCall& call = dump_.calls[index];
            if (call.exit_unix_ns == 0 && (gone_on.contains(call.group) || is_done_by_status(index))) {
                call.exit_unix_ns = std::max(call.enter_unix_ns, at_some_time);
                dump_.retired_calls.erase(index);
            } else if (call.exit_unix_ns > 0) {
                gone_on.insert(call.group);
                last_finished = last_finished.value_or(index);
            }
            call.queued = call.exit_unix_ns == 0;
        }
        // A rank that has finished a later collective does not stand at a send.
        std::erase_if(dump_.transfers, [&](const DumpTransfer& each) { return last_finished >= each.calls_before; });
    }

    // A batch that was captured into a graph never reaches the watchdog, and so never completes.
    [[nodiscard]] bool is_done_by_status(size_t index) const {
        const LoggedCall& call = dump_.calls[index];
        const DumpGroup& group = dump_.groups[call.group];
        const auto status = dump_.statuses.find(group.local_id);
        if (status == dump_.statuses.end() || group.has_sends || dump_.retired_calls.contains(index)) return false;
        return call.seq <= status->second.completed || (call.seq > status->second.enqueued && batches_.contains(index));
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

    [[nodiscard]] std::optional<Buffer> side(Value entry, const std::string& which) const {
        const std::span<const Value> dtypes = document_.items(field(entry, which + "_dtypes"));
        std::vector<std::vector<int64_t>> shapes;
        for (const Value sizes : document_.items(field(entry, which + "_sizes"))) {
            std::optional<std::vector<int64_t>> shape = shape_of(sizes);
            if (!shape) return std::nullopt;
            shapes.push_back(std::move(*shape));
        }
        const std::string_view dtype = dtypes.empty() ? "" : document_.text(dtypes[0]);
        if (dtype.starts_with("Undefined") || dtype.starts_with("UNKNOWN")) return std::nullopt;
        return joined_buffer(std::move(shapes), torch_dtype(dtype));
    }

    Fingerprint fingerprint_of(Value entry, std::string_view operation, DumpGroup& group) const {
        const Op op = torch_op(operation);
        const std::optional<Buffer> input = side(entry, "input");
        const std::optional<Buffer> output = side(entry, "output");
        if (op == Op::allgather && input) note_gathered_ranks(*input, output, group);
        group.has_calls = true;
        group.only_gathers_integers &= op == Op::allgather && input && input->dtype() == Dtype::int64;
        // The sizes of an uneven call are known only once its batch has closed.
        if (!operation.ends_with("_oop")) return torch_fingerprint(op, input, output);
        return torch_fingerprint(op == Op::bcast ? Op::allgatherv : Op::reduce_scatter, std::nullopt);
    }

    Descriptions::Id describe(Value entry, Fingerprint fingerprint) {
        CallDescription call{.fingerprint = std::move(fingerprint)};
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
    std::vector<Buffer> blocks_;  // of the uneven call that is being read
    Op uneven_op_ = Op::allgatherv;
    std::set<size_t> batches_;
    std::pair<uint32_t, int64_t> last_batch_;  // the group and p2p_seq_id of the latest send or receive
    std::tuple<uint32_t, int64_t, int64_t> numbers_of_batch_;
    size_t first_of_batch_ = 0;  // in Dump::messages
    bool transfer_is_open_ = false;
    bool after_send_ = false;
};

}  // namespace

void Dumps::add(const std::string& path, const Document& document) {
    Dump dump{.path = path};
    DumpReader{document, *this, dump}.read();
    all.push_back(std::move(dump));
}

bool Dumps::show_calls() const {
    return std::ranges::any_of(all, [](const Dump& dump) { return !dump.calls.empty() || !dump.messages.empty(); });
}

}  // namespace lockstep::formats
