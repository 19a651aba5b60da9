#include "analysis/differing_values.hpp"

#include <algorithm>

#include "analysis/matching/judge.hpp"
#include "rules/geometry.hpp"

namespace lockstep {
namespace {

using Bytes = std::vector<std::byte>;

// One rank's array, and what it should equal.
struct Comparison {
    ProcessId process = no_id;
    std::optional<RecordedArray> array;
    std::optional<Bytes> other;
    std::string subject;  // "what came and what was sent"
};

// Where each of a side's blocks starts in its packed data, and where the last one ends.
std::vector<int64_t> block_starts(const Buffer& buffer, int32_t blocks) {
    std::vector<int64_t> starts{0};
    for (int32_t index = 0; index < blocks; ++index) {
        const PeerBlock block = buffer.block_for(index);
        starts.push_back(starts.back() + Buffer{block.count, block.type}.bytes().value_or(0));
    }
    return starts;
}

class Comparer {
public:
    Comparer(const Excerpt& verdict, const DataReader& read_data)
        : trace_{verdict.trace}, analysis_{verdict.analysis}, read_data_{read_data} {}

    [[nodiscard]] Comparison of(const Finding& finding) const {
        if (!finding.call) return of_messages(finding);
        if (finding.kind == Kind::buffer_modified) {
            return of_change(finding.call.process, recorded_array(trace_, finding.call, DataRole::input, read_data_),
                             payload_in(trace_, finding.call));
        }
        std::optional<RecordedArray> result = recorded_array(trace_, finding.call, DataRole::result, read_data_);
        if (!result || finding.column == no_id) return {};
        const std::vector<CallRef> column = analysis_.alignments[finding.comm].calls_at(trace_, finding.column);
        if (info(trace_.fingerprint(finding.call).op).reduces()) {
            const CallRef other = with_other_result(finding, column);
            if (!other) return {};
            return {finding.call.process, std::move(result), read_data_(payload_in(trace_, other)->output_key),
                    "its result and that of rank " + std::to_string(trace_.rank(other))};
        }
        std::optional<Bytes> sent = as_sent(finding.call, column, result->packed);
        return {finding.call.process, std::move(result), std::move(sent), "what came and what was sent"};
    }

private:
    [[nodiscard]] Comparison of_change(ProcessId process, std::optional<RecordedArray> input,
                                       const Payload* payload) const {
        if (!input || payload->changed_input_key == 0) return {};
        return {process, std::move(input), read_data_(payload->changed_input_key), "the start and the completion"};
    }

    [[nodiscard]] Comparison of_messages(const Finding& finding) const {
        const std::vector<MessageRef> ends = messages_shown_by(trace_, finding);
        if (ends.empty()) return {};
        std::optional<RecordedArray> sent = recorded_array(trace_, ends.front(), read_data_);
        if (finding.kind == Kind::buffer_modified)
            return of_change(ends.front().process(), std::move(sent), trace_.messages->payload(ends.front()));
        if (!sent) return {};
        return {ends.back().process(), recorded_array(trace_, ends.back(), read_data_), std::move(sent->packed),
                "what came and what was sent"};
    }

    // One of the majority, if there is one.
    [[nodiscard]] CallRef with_other_result(const Finding& finding, const std::vector<CallRef>& column) const {
        CallRef found;
        for (const CallRef call : column) {
            const Payload* const payload = payload_in(trace_, call);
            if (!payload || payload->output_key == 0 || payload->received == payload_in(trace_, finding.call)->received)
                continue;
            if (!std::ranges::binary_search(finding.suspects, trace_.rank(call))) return call;
            if (!found) found = call;
        }
        return found;
    }

    // A result with the senders' data in each block whose checksum differs. Nothing if some of that was not kept.
    [[nodiscard]] std::optional<Bytes> as_sent(CallRef receiver, const std::vector<CallRef>& column,
                                               Bytes result) const {
        const Comm& comm = trace_.comms[trace_.context(receiver).comm];
        std::vector<Neighbors> neighbors;
        for (const Member& member : comm.members)
            neighbors.push_back(member.neighbors ? *member.neighbors : Neighbors{});
        const Fingerprint& call = trace_.fingerprint(receiver);
        const Seat seat = seat_of(comm, trace_.context(receiver).member);
        const std::vector<uint64_t>& received = payload_in(trace_, receiver)->received;
        const auto blocks = static_cast<int32_t>(received.size());
        if (!call.primary() || blocks != block_count(call.op, Side::recv, seat)) return std::nullopt;
        const std::vector<int64_t> places = block_starts(call.recv ? *call.recv : *call.primary(), blocks);
        if (places.back() != std::ssize(result)) return std::nullopt;
        for (int32_t block = 0; block < blocks; ++block) {
            const auto [member, sent_block] = sender_of(call, seat, block, neighbors);
            const int64_t bytes = places[block + 1] - places[block];
            const CallRef sender = member >= 0 && member < comm.size() ? column[member] : CallRef{};
            const Payload* const payload = payload_in(trace_, sender);
            if (bytes == 0 || !payload || sent_block >= std::ssize(payload->sent)) continue;
            if (payload->sent[sent_block] == received[block]) continue;
            const std::optional<RecordedArray> input = recorded_array(trace_, sender, DataRole::input, read_data_);
            const Buffer* const buffer = trace_.fingerprint(sender).primary();
            const int64_t start = buffer ? block_starts(*buffer, sent_block).back() : 0;
            if (!input || start + bytes > std::ssize(input->packed)) return std::nullopt;
            std::copy_n(input->packed.begin() + start, bytes, result.begin() + places[block]);
        }
        return result;
    }

    const Trace& trace_;
    const Analysis& analysis_;
    const DataReader& read_data_;
};

}  // namespace

std::optional<Analysis> with_differing_values(const Excerpt& verdict, const DataReader& read_data) {
    std::optional<Analysis> analysis;
    for (size_t index = 0; index < verdict.analysis.findings.size(); ++index) {
        const Finding& plain = verdict.analysis.findings[index];
        if (plain.kind != Kind::payload_mismatch && plain.kind != Kind::buffer_modified) continue;
        const auto [process, array, other, subject] = Comparer{verdict, read_data}.of(plain);
        if (!array || !other) continue;
        const std::optional<BadElements> found = find_differences(array->values(), *other);
        if (!found) continue;
        if (!analysis) analysis = verdict.analysis;
        Finding& finding = analysis->findings[index];
        const int32_t rank = verdict.trace.processes[process].rank;
        finding.values = bad_values(rank, array->layout, *found);
        finding.message +=
            finding.suspects.size() > 1 ? " On rank " + std::to_string(rank) + ", between " : " Between ";
        finding.message += subject + ", ";
        finding.message += difference_text(array->values(), *other) + ".";
    }
    return analysis;
}

}  // namespace lockstep
