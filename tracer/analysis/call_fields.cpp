#include "analysis/call_fields.hpp"

#include <algorithm>

#include "model/path.hpp"
#include "model/text.hpp"
#include "rules/compare.hpp"

namespace lockstep {
namespace {

std::string counts_text(const PeerBlocks& blocks) {
    constexpr int32_t most_shown = 8;
    std::string text = " in blocks of ";
    for (int32_t peer = 0; peer < std::min(blocks.peers(), most_shown); ++peer) {
        text += (peer > 0 ? "," : "") + std::to_string(blocks.at(peer).count);
    }
    return blocks.peers() == 0 ? "" : blocks.peers() > most_shown ? text + ",..." : text;
}

std::string side_text(const Fingerprint& call, const Buffer& buffer) {
    if (call.object) return buffer.bytes() ? "object, " + bytes_text(*buffer.bytes()) : "object";
    std::string text = buffer_text(buffer);
    if (buffer.tensor && !buffer.tensor->name.empty()) text = buffer.tensor->name + ": " + text;
    return buffer.blocks ? text + counts_text(*buffer.blocks) : text;
}

// One text if both sides share it.
std::string both_sides(const std::string& input, const std::string& output) {
    return input.empty() || input == output ? output : output.empty() ? input : input + " -> " + output;
}

std::string layout_of(const std::optional<Buffer>& buffer) {
    return buffer && buffer->tensor && buffer->tensor->shape.size() > 1 ? layout_text(*buffer->tensor) : "";
}

// A bucket may have hundreds of parameters.
std::string module_text(const Subject& subject) {
    const std::vector<std::string>& names = subject.parameters;
    if (!subject.module.empty() || names.size() <= 2) return subject.text();
    return names.front() + " and " + counted(std::ssize(names) - 1, "more parameter");
}

std::string name_with(const Trace& trace, CallRef call, std::optional<int64_t> step) {
    const Fingerprint& arguments = trace.fingerprint(call);
    std::string name = operation_text(arguments), aside;
    if (const CommId comm = trace.context(call).comm; comm != no_id)
        name += " #" + std::to_string(trace.seq(call)) + " on " + trace.comms[comm].title();
    if (const Subject* const subject = arguments.subject.get())
        aside =
            subject->purpose + (subject->purpose.empty() || subject->module.empty() ? "" : " of ") + subject->module;
    if (step) aside += (aside.empty() ? "" : ", ") + step_text(*step);
    return aside.empty() ? name : name + " (" + aside + ")";
}

}  // namespace

CallFields call_fields(const Trace& trace, CallRef call) {
    const Fingerprint& arguments = trace.fingerprint(call);
    const CallContext& context = trace.context(call);
    const auto& [send, recv] = std::tie(arguments.send, arguments.recv);
    CallFields fields;
    fields[Field::operation] = operation_text(arguments);
    if (send) fields[Field::input] = side_text(arguments, *send);
    if (recv) fields[Field::output] = side_text(arguments, *recv);
    fields[Field::reduce_op] = reduce_op_name(arguments.reduce_op);
    fields[Field::root] = root_text(arguments.root);
    if (arguments.in_place) fields[Field::in_place] = "in place";
    fields[Field::device] = both_sides(send ? device_name(send->device) : "", recv ? device_name(recv->device) : "");
    fields[Field::layout] = both_sides(layout_of(send), layout_of(recv));
    fields[Field::settings] = arguments.settings;
    if (context.label != no_id) fields[Field::label] = trace.labels[context.label];
    if (arguments.subject) fields[Field::module] = module_text(*arguments.subject);
    if (const std::optional<int64_t> step = trace.step(call)) fields[Field::step] = std::to_string(*step);
    fields[Field::site] = site_and_callers(trace, call);
    return fields;
}

std::vector<std::string> argument_cells(const Trace& trace, CallRef call, const CallFields& fields) {
    const std::string& input = fields[Field::input];
    const std::string& output = fields[Field::output];
    const bool one_buffer = output.empty() || (input == output && info(trace.fingerprint(call).op).reduces());
    std::string device = fields[Field::device];
    std::erase_if(device, [](char letter) { return letter == ':' || (letter >= '0' && letter <= '9'); });
    return {one_buffer ? input : (input.empty() ? "" : input + " ") + "-> " + output, fields[Field::reduce_op],
            fields[Field::root].empty() ? "" : "root " + fields[Field::root],         device,
            fields[Field::label].empty() ? "" : "\"" + fields[Field::label] + "\"",   fields[Field::module]};
}

std::vector<SiteId> callers_of(const Trace& trace, CallRef call) {
    const CallContext& context = trace.context(call);
    if (context.stack == no_id) return {};
    std::vector<SiteId> frames = trace.stacks[context.stack];
    // A library's own frames may lie below the site.
    const std::string place = context.site == no_id ? "" : trace.sites[context.site].location();
    const auto site =
        std::ranges::find_if(frames, [&](SiteId frame) { return trace.sites[frame].location() == place; });
    if (site != frames.end()) frames.erase(frames.begin(), site + 1);
    return frames;
}

std::string site_and_callers(const Trace& trace, CallRef call) { return path_of(trace, call).text(); }

std::string call_name(const Trace& trace, CallRef call) { return name_with(trace, call, std::nullopt); }

std::string call_title(const Trace& trace, CallRef call) { return name_with(trace, call, trace.step(call)); }

std::string step_text(int64_t step) { return "step " + std::to_string(step); }

std::string at_site(const Trace& trace, SiteId site) {
    return site == no_id ? "" : " at " + trace.sites[site].location();
}

std::string at_path(const Trace& trace, SiteId site, StackId stack) {
    const Path path = path_of(trace, site, stack);
    return !path.site ? "" : (path.entries.empty() ? " at " : " through ") + path.brief();
}

std::string at_path(const Trace& trace, CallRef call) {
    return at_path(trace, trace.context(call).site, trace.context(call).stack);
}

std::string call_name_and_site(const Trace& trace, CallRef call) {
    return call_name(trace, call) + at_path(trace, call);
}

std::string counted(int64_t count, std::string_view noun) {
    return std::to_string(count) + " " + std::string{noun} + (count == 1 ? "" : "s");
}

}  // namespace lockstep
