#include "debug/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/checker/checked_run.hpp"
#include "analysis/recorded_values.hpp"
#include "analysis/text_table.hpp"
#include "model/back_ends.hpp"
#include "model/path.hpp"
#include "model/text.hpp"
#include "rules/compare.hpp"

namespace lockstep::debug {
namespace {

using Cells = std::vector<std::string>;
constexpr size_t most_rows_of_others = 6;

const Comm* comm_of(const Trace& trace, const Record& record, const Attempt& attempt) {
    const auto found = std::ranges::find_if(trace.comms, [&](const Comm& comm) {
        return comm.identity == attempt.comm && comm.world == record.process().world;
    });
    return found != trace.comms.end() ? &*found : nullptr;
}

Cells cells_of_call(const Fingerprint& arguments) {
    Trace alone{.processes = {Process{.contexts = {CallContext{}}}}, .fingerprints = {arguments}};
    const CallRef call = alone.add_call(0, 0, no_seq, 0);
    const CallFields fields = call_fields(alone, call);
    Cells cells = argument_cells(alone, call, fields);
    cells.insert(cells.begin(), fields[Field::operation]);
    cells.insert(cells.end(), {fields[Field::in_place], fields[Field::layout], fields[Field::settings]});
    return cells;
}

Cells cells_of(const Attempt& attempt) {
    if (!attempt.message) return cells_of_call(attempt.arguments);
    const feed::Address& message = *attempt.message;
    Buffer buffer = attempt.arguments.primary() != nullptr ? *attempt.arguments.primary() : Buffer{};
    buffer.count = message.count;
    Cells cells(cells_of_call({}).size());
    cells[0] = message.function;
    cells[1] = buffer.type ? buffer_text(buffer) : "";
    cells[2] = fmt::format("{} {}", attempt.arguments.recv ? "from" : "to",
                           (message.wildcards & Message::any_peer) != 0 ? "any" : std::to_string(message.peer));
    cells[3] = (message.wildcards & Message::any_tag) != 0 ? "any tag" : fmt::format("tag {}", message.tag);
    return cells;
}

void add_row(TextTable& table, const std::string& who, Cells cells, const Comm* comm, const std::string& place) {
    cells.insert(cells.begin(), who);
    cells.insert(cells.end(), {comm != nullptr ? comm->title() : "", place});
    table.add(std::move(cells));
}

// The calls that this one would meet lie near the rank's own, or in a finding.
std::shared_ptr<const Excerpt> surroundings(const Record& record, std::optional<Step> recorded) {
    const CheckedRun& run = record.file().run();
    CallNumber call = record.process().calls.size();
    if (recorded) {
        call = recorded->call ? key_of(record.trace(), recorded->call).number
                              : (*record.trace().messages)[recorded->message].next_call;
    }
    const size_t page = run.page_of(CallKey{record.id(), call});
    return run.pages_with_verdict(page, std::min(page + 2, run.page_count()));
}

// Adds the other members' calls with this one's number, and returns whether it agrees with them in a sentence.
std::string add_others(TextTable& table, const Record& record, const Attempt& now, const Trace& trace) {
    const Comm* const comm = comm_of(trace, record, now);
    if (comm == nullptr) return "";
    std::vector<Participant> participants;
    std::vector<int32_t> others;
    std::map<std::pair<Cells, std::string>, std::vector<int32_t>> rows;
    for (const Member& member : comm->members) {
        const bool is_own = member.process == record.id();
        participants.push_back({is_own ? &now.arguments : nullptr, member.neighbors.get(), member.world_rank});
        const std::optional<uint32_t> position = member.calls.position_of_seq(now.seq);
        if (is_own || !position) continue;
        const CallRef call{member.process, member.calls.calls()[*position]};
        participants.back().call = &trace.fingerprint(call);
        others.push_back(member.world_rank);
        rows[{cells_of_call(trace.fingerprint(call)), site_and_callers(trace, call)}].push_back(member.world_rank);
    }
    if (others.empty()) return "";
    size_t shown = 0;
    for (auto& [row, ranks] : rows) {
        std::ranges::sort(ranks);
        if (++shown <= most_rows_of_others) add_row(table, ranks_text(ranks), row.first, comm, row.second);
    }
    const std::vector<Fault> faults =
        compare_calls({participants, comm->first_group_size, !comm->cartesian_dims.empty()});
    if (!faults.empty() && faults.front().severity == Severity::error)
        return "Beside what the others passed, this is an error. " + faults.front().message;
    std::ranges::sort(others);
    return sentence(fmt::format("in this call, {} now agrees with {}", record.rank_text(), ranks_text(others)));
}

bool fits(const Attempt& now, const ShownMessage& partner) {
    const feed::Address& own = *now.message;
    const Buffer* const buffer = now.arguments.primary();
    if (buffer == nullptr || !buffer->type || !partner.buffer.type) return false;
    const Signature ours = buffer->type->signature.times(own.count);
    const Signature theirs = partner.buffer.type->signature.times(partner.buffer.count);
    const auto& [sent, room] = now.arguments.send ? std::pair{ours, theirs} : std::pair{theirs, ours};
    const bool is_shorter = back_end_of(now.arguments).allows_short_messages && sent.dtype == room.dtype &&
                            sent.dtype != Dtype::mixed && sent.elements < room.elements;
    return (sent == room || is_shorter) &&
           ((own.wildcards & Message::any_tag) != 0 || partner.tag.value_or(own.tag) == own.tag);
}

// Adds the other end of a message that a finding is about, and returns a sentence if the two ends fit now.
std::string add_partner(TextTable& table, const Record& record, const Attempt& now, Step step) {
    const Attempt then = record.attempt(step);
    const bool has_same_route = now.message && now.comm == then.comm && now.message->peer == then.message->peer &&
                                now.arguments.send.has_value() == then.arguments.send.has_value();
    std::string verdict;
    const MessageNumber number = record.trace().messages->number(step.message);
    const auto shows_it = [&](const RankGroup& group) {
        return group.message && group.message->log == step.message.log && group.message->number == number;
    };
    for (const Finding& finding : record.file().run().verdict()->analysis.findings) {
        if (finding.kind != Kind::message_mismatch || std::ranges::none_of(finding.groups, shows_it)) continue;
        for (const RankGroup& group : finding.groups) {
            if (shows_it(group)) continue;
            table.add({ranks_text(group.ranks), group.remark});
            if (has_same_route && group.message && fits(now, *group.message))
                verdict = sentence(fmt::format("in tag, type and size, {} now agrees with {}", record.rank_text(),
                                               ranks_text(group.ranks)));
        }
    }
    return verdict;
}

}  // namespace

std::string comparison_text(const Record& record, const Attempt& now, const std::string& place,
                            std::optional<Step> recorded) {
    const Trace& own = record.trace();
    const std::shared_ptr<const Excerpt> around = surroundings(record, recorded);
    TextTable table;
    std::string verdict;
    add_row(table, "now", cells_of(now), comm_of(around->trace, record, now), place);
    if (recorded) {
        const Attempt then = record.attempt(*recorded);
        const MessageContext* const context = recorded->call ? nullptr : &own.messages->context(recorded->message);
        const Path path =
            context != nullptr ? path_of(own, context->site, context->stack) : path_of(own, recorded->call);
        add_row(table, "recorded", cells_of(then), comm_of(own, record, then), path.text());
        if (context != nullptr) verdict = add_partner(table, record, now, *recorded);
    }
    if (!now.message && now.nesting != Nesting::part) verdict = add_others(table, record, now, around->trace);
    return table.text("  ", false) + (verdict.empty() ? "" : "  " + printable(verdict) + "\n");
}

std::string other_input_text(const Record& record, Step step, std::string_view data) {
    const DataReader read_data = [&](uint64_t key) { return record.file().read_data(key); };
    const std::optional<RecordedArray> recorded =
        step.call ? recorded_array(record.trace(), step.call, DataRole::input, read_data)
                  : recorded_array(record.trace(), step.message, read_data);
    const std::span now = std::as_bytes(std::span{data});
    const std::string text = recorded ? difference_text({recorded->layout, now}, recorded->packed) : "";
    return text.empty() || now.empty() ? "Its checksum differs." : sentence(text + " in the record");
}

}  // namespace lockstep::debug
