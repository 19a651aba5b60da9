#include <fmt/core.h>

#include <algorithm>

#include "formats/diff.hpp"
#include "formats/output.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// "Allreduce #38 on MPI_COMM_WORLD"
std::string call_title(const Trace& trace, CallRef call) {
    const Fingerprint& fingerprint = trace.fingerprint(call);
    std::string name = display_name(fingerprint.op, fingerprint.form);
    const CommId comm = trace.context(call).comm;
    return comm == no_id ? name : fmt::format("{} #{} on {}", name, trace.seq(call), trace.comms[comm].title());
}

std::string call_line(const Trace& trace, CallRef call) {
    if (!call) return "no further call";
    const Fingerprint& fingerprint = trace.fingerprint(call);
    std::string line = call_title(trace, call);
    if (const Buffer* const buffer = fingerprint.primary()) line += "  " + buffer_text(*buffer);
    if (trace.site(call) != nullptr) line += "  " + path_of(trace, call).text();
    return line;
}

std::string optional_string(std::string_view text) { return text.empty() ? "null" : json_string(text); }

// The members that name a call.
std::string call_members(const Trace& trace, CallRef call) {
    const Fingerprint& fingerprint = trace.fingerprint(call);
    const CommId comm = trace.context(call).comm;
    const Site* const site = trace.site(call);
    return fmt::format(R"("comm": {}, "seq": {}, "op": {}, "site": {}, "path": {})",
                       optional_string(comm == no_id ? "" : trace.comms[comm].name),
                       comm == no_id ? "null" : std::to_string(trace.seq(call)),
                       json_string(op_name(fingerprint.op, fingerprint.form)),
                       optional_string(site ? site->location() : ""), optional_string(path_of(trace, call).text()));
}

std::string call_json(const Trace& trace, CallRef call) {
    if (!call) return "null";
    const Buffer* const buffer = trace.fingerprint(call).primary();
    const auto shape = buffer ? buffer->shape() : std::nullopt;
    const Dtype dtype = buffer ? buffer->dtype() : Dtype::unknown;
    return fmt::format(R"({{{}, "shape": {}, "dtype": {}}})", call_members(trace, call),
                       shape ? shape_text(*shape) : "null",
                       optional_string(dtype == Dtype::unknown ? "" : numpy_name(dtype)));
}

template <typename Item, typename Writer>
std::string json_array(const std::vector<Item>& items, Writer write) {
    std::string text = "[";
    for (const Item& item : items) text += (text.size() > 1 ? ", " : "") + write(item);
    return text + "]";
}

std::string values_json(const std::optional<ValueDifference>& values) {
    if (!values) return "null";
    return fmt::format(
        R"({{"buffer": "{}", "shape": {}, "first_index": {}, "count": {}, "elements": {}, "a": {}, "b": {}}})",
        name_of(values->role), shape_text(values->shape), shape_text(values->where.first_index), values->where.count,
        values->where.elements, json_string(values->a), json_string(values->b));
}

std::string first_json(const Trace& a, const Trace& b, const CallDifference& first, const std::vector<int32_t>& ranks) {
    const std::string fields = json_array(first.fields, [](const FieldDifference& field) {
        return fmt::format(R"({{"field": {}, "a": {}, "b": {}}})", json_string(field.field), json_string(field.a),
                           json_string(field.b));
    });
    return fmt::format(R"({{"world": {}, "rank": {}, "ranks": {}, {}, "fields": {}, "a": {}, "b": {}, "values": {}}})",
                       first.world, first.rank, json_array(ranks, [](int32_t rank) { return std::to_string(rank); }),
                       first.a ? call_members(a, first.a) : call_members(b, first.b), fields, call_json(a, first.a),
                       call_json(b, first.b), values_json(first.values));
}

}  // namespace

std::string difference_headline(const Trace& a, const Trace& b, const RunDifference& difference) {
    if (const std::optional<CallDifference>& first = difference.first) {
        return fmt::format("The runs first differ at {}, on {}{}",
                           first->a ? call_title(a, first->a) : call_title(b, first->b), ranks_text(difference.ranks),
                           first->world == 0 ? "" : fmt::format(" of world {}", first->world));
    }
    if (!difference.same()) return difference.sizes;
    return fmt::format("The runs are the same in all {} calls{}.", difference.calls,
                       difference.checksummed_calls > 0 ? " and their data" : "");
}

std::string field_text(FieldDifference field) {
    std::ranges::replace(field.field, '_', ' ');
    return fmt::format("{}: {} against {}", field.field, field.a, field.b);
}

std::string diff_text(const NamedTrace& a, const NamedTrace& b, const RunDifference& difference) {
    std::vector<std::string> lines{difference_headline(a.trace, b.trace, difference)};
    if (const std::optional<CallDifference>& first = difference.first) {
        lines.back() += ':';
        if (!difference.sizes.empty()) lines.insert(lines.begin(), difference.sizes);
        const size_t width = std::max(a.name.size(), b.name.size());
        lines.push_back(fmt::format("  {:{}}  rank {}  {}", a.name, width, first->rank, call_line(a.trace, first->a)));
        lines.push_back(fmt::format("  {:{}}  rank {}  {}", b.name, width, first->rank, call_line(b.trace, first->b)));
        for (const FieldDifference& field : first->fields) lines.push_back("  " + field_text(field));
        if (first->values) lines.push_back(fmt::format("  {}: {}", name_of(first->values->role), first->values->text));
    }
    for (const std::string& note : difference.notes) lines.push_back("note: " + note);
    if (difference.first) {
        std::string options;
        for (const std::string& line : lines_of(a.trace, b.trace, *difference.first))
            options.append(" --ignore ").append(shell_quoted(line));
        if (!options.empty()) lines.push_back("For the next difference, add" + options);
    }
    std::string text;
    for (const std::string& line : lines) text += printable(line) + '\n';
    return text;
}

std::string diff_json(const NamedTrace& a, const NamedTrace& b, const RunDifference& difference) {
    std::vector<std::string> notes = difference.notes;
    if (!difference.sizes.empty()) notes.insert(notes.begin(), difference.sizes);
    return fmt::format(R"({{"same": {}, "calls": {}, "checksummed_calls": {}, "first": {}, "notes": {}}})"
                       "\n",
                       difference.same(), difference.calls, difference.checksummed_calls,
                       difference.first ? first_json(a.trace, b.trace, *difference.first, difference.ranks) : "null",
                       json_array(notes, json_string));
}

}  // namespace lockstep
