#include "viewer/state/call_text.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep::viewer {
namespace {

// Lockstep makes up "MPI_COMM_WORLD/split3@2" and "dup-3fa9c1", and PyTorch "pg_7".
bool is_made_up(std::string_view name) {
    constexpr size_t digest_length = 6;
    const size_t dash = name.rfind('-');
    if (dash != std::string_view::npos && name.size() == dash + 1 + digest_length)
        return name.find_first_not_of("0123456789abcdef", dash + 1) == std::string_view::npos;
    const bool ends_in_number = std::isdigit(static_cast<unsigned char>(name.back())) != 0;
    return ends_in_number && (name.find('/') != std::string_view::npos || name.starts_with("pg_"));
}

}  // namespace

const std::string& operation_name(const Fingerprint& call) {
    constexpr size_t form_count = static_cast<size_t>(Form::persistent_start) + 1;
    static const auto names = [] {
        std::array<std::array<std::string, form_count>, op_count> all;
        for (size_t op = 0; op < op_count; ++op) {
            for (size_t form = 0; form < form_count; ++form) {
                all[op][form] = display_name(static_cast<Op>(op), static_cast<Form>(form));
            }
        }
        return all;
    }();
    return names[static_cast<size_t>(call.op)][static_cast<size_t>(call.form)];
}

std::string arguments_text(const Fingerprint& call) {
    return call.primary() != nullptr ? buffer_text(*call.primary()) : call.settings;
}

std::string caption_of(const Trace& trace, CallRef call) {
    const Subject* const subject = trace.fingerprint(call).subject.get();
    if (subject != nullptr && !subject->module.empty()) return subject->module;
    if (subject != nullptr && !subject->purpose.empty()) return subject->purpose;
    if (const LabelId label = trace.context(call).label; label != no_id) return trace.labels[label];
    // A framework's outer entries are the same for all its calls.
    const Path path = path_of(trace, call);
    return path.entries.empty() ? "" : path.entries.back()->function;
}

std::string short_comm_name(const Trace& trace, CommId id) {
    const Comm& comm = trace.comms[id];
    if (!comm.description.empty()) return comm.description;
    if (comm.name == "MPI_COMM_WORLD") return "world";
    if (comm.name == "MPI_COMM_SELF") return "self";
    if (!is_made_up(comm.name)) return comm.name;
    const bool has_line = comm.site != no_id && !trace.sites[comm.site].file.empty();
    return has_line ? std::string{made_at} + trace.sites[comm.site].location()
                    : comm.name.substr(comm.name.rfind('/') + 1);
}

std::string disputed_argument(const Trace& trace, CallRef call, Kind kind) {
    const Fingerprint& arguments = trace.fingerprint(call);
    const Buffer* buffer = arguments.primary();
    if (kind == Kind::root_mismatch) return "root " + root_text(arguments.root);
    if (kind == Kind::reduce_op_mismatch) return std::string{reduce_op_name(arguments.reduce_op)};
    if (kind == Kind::in_place_mismatch) return arguments.in_place ? "in place" : "not in place";
    if ((kind == Kind::site_mismatch || kind == Kind::call_mismatch) && trace.site(call) != nullptr) {
        const Path path = path_of(trace, call);
        return path.entries.empty() ? path.brief() : path.entries.back()->function + " at " + path.site->location();
    }
    if (kind == Kind::device_mismatch && buffer != nullptr) return device_name(buffer->device);
    if (kind == Kind::layout_mismatch && buffer != nullptr && buffer->tensor) return layout_text(*buffer->tensor);
    return arguments_text(arguments);
}

std::string culprit_text(const Run& run, int32_t finding_id) {
    const Trace& trace = run.verdict.trace;
    const Finding& finding = *run.finding_in_verdict(finding_id);
    if (finding.suspects.empty()) return {};
    std::string who = ranks_text(finding.suspects);
    const auto has_site = [&](int32_t rank) {
        const ProcessId process = run.process_of(finding.world, rank);
        return process != no_id && run.standing(process).site != no_id;
    };
    if (finding.kind == Kind::deadlock && has_site(finding.suspects.front())) {
        const auto line_of = [&](int32_t rank) {
            return at_site(trace, run.standing(run.process_of(finding.world, rank)).site);
        };
        const std::string line = line_of(finding.suspects.front());
        if (std::ranges::all_of(finding.suspects, [&](int32_t rank) { return line_of(rank) == line; }))
            return who + line;
        // Ranks that wait at different lines are each named with their own.
        std::string sites;
        for (const int32_t rank : std::span{finding.suspects}.first(std::min<size_t>(finding.suspects.size(), 2))) {
            const ProcessId process = run.process_of(finding.world, rank);
            sites += (sites.empty() ? "rank " : ", rank ") + std::to_string(rank) +
                     (process == no_id ? "" : at_site(trace, run.standing(process).site));
        }
        return finding.suspects.size() > 2 ? sites + " and " + grouped(std::ssize(finding.suspects) - 2) + " more"
                                           : sites;
    }
    if (finding.site != no_id) return who + " at " + trace.sites[finding.site].description();
    if (!finding.call || trace.site(finding.call) == nullptr) return who;
    const Path path = path_of(trace, finding.call);
    const std::string entry = path.entries.empty() ? "" : " (" + path.entries.front()->function + ")";
    const bool own_call = std::ranges::binary_search(finding.suspects, trace.rank(finding.call));
    const bool missed = finding.kind == Kind::missing_rank;
    return who +
           (own_call ? " at "
            : missed ? " missed the call at "
                     : ", call at ") +
           path.site->description() + entry;
}

std::string exchange_title(const Exchange& exchange) {
    const Posted& own = exchange.own;
    const std::string self = "rank " + std::to_string(own.origin->rank);
    return "Message " + (own.sends() ? "from " + self + " " + own.peer_text() : own.peer_text() + " to " + self) +
           (own.origin->comm_title.empty() ? "" : " on " + own.origin->comm_title);
}

std::string grouped(int64_t number) {
    std::string digits = std::to_string(number);
    for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
    return digits;
}

std::string quantity(int64_t number, std::string_view noun) {
    return grouped(number) + " " + std::string{noun} + (number == 1 ? "" : "s");
}

std::string capitalised(std::string text) {
    // Commands, files and functions keep their spelling.
    const std::string_view word = std::string_view{text}.substr(0, text.find(' '));
    const bool is_name =
        word == "lockstep" || word.substr(0, word.size() - 1).find_first_of("._/(") != std::string_view::npos;
    if (!text.empty() && !is_name) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
    return text;
}

}  // namespace lockstep::viewer
