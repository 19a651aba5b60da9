#include "analysis/report.hpp"

#include <algorithm>
#include <map>

#include "analysis/call_fields.hpp"
#include "analysis/finding_places.hpp"
#include "analysis/message_fields.hpp"
#include "analysis/next_steps.hpp"
#include "analysis/outcome.hpp"
#include "analysis/text_table.hpp"
#include "analysis/whereabouts.hpp"
#include "analysis/wording/places.hpp"
#include "model/path.hpp"
#include "model/text.hpp"
#include "rules/meeting.hpp"

namespace lockstep {
namespace {

constexpr size_t most_rows = 12;

std::string_view style_of(Severity severity) {
    return severity == Severity::error ? "1;31" : severity == Severity::warning ? "1;33" : "1;36";
}

// The fields worth a column: the arguments, and of the rest those that differ or that the finding is about.
std::vector<std::vector<std::string>> row_cells(const Trace& trace, const Finding& finding,
                                                std::span<const RankGroup> groups) {
    std::vector<CallFields> rows;
    for (const RankGroup& group : groups) {
        if (group.call && finding.kind != Kind::deadlock) rows.push_back(call_fields(trace, group.call));
    }
    const auto differs = [&](Field field) {
        return std::ranges::any_of(rows, [&](const CallFields& row) { return row[field] != rows.front()[field]; });
    };
    const bool about_order =
        finding.kind == Kind::missing_rank || finding.kind == Kind::extra_call || names_message(finding);
    std::vector<std::vector<std::string>> cells;
    auto row = rows.begin();
    for (const RankGroup& group : groups) {
        std::vector<std::string>& line = cells.emplace_back(1, ranks_text(group.ranks) + " ");
        if (group.call && finding.kind != Kind::deadlock) {
            const CallFields& fields = *row++;
            const auto shown_if = [&](bool wanted, Field field) { return wanted ? fields[field] : ""; };
            line.push_back(shown_if(about_order || differs(Field::operation), Field::operation));
            for (std::string& cell : argument_cells(trace, group.call, fields)) line.push_back(std::move(cell));
            line.insert(line.end(),
                        {shown_if(finding.kind == Kind::in_place_mismatch, Field::in_place),
                         shown_if(finding.kind == Kind::layout_mismatch, Field::layout),
                         shown_if(differs(Field::settings), Field::settings), site_and_callers(trace, group.call)});
        }
        if (!group.remark.empty()) line.push_back(group.remark);
    }
    return cells;
}

// Carets under the first difference of a row from the reference, whole words and numbers at a time.
std::vector<std::string> caret_cells(const std::vector<std::string>& reference, const std::vector<std::string>& row) {
    for (size_t column = 1; column < std::min(reference.size(), row.size()) && row.size() > 2 && reference.size() > 2;
         ++column) {
        const std::string ours = printable(row[column]), theirs = printable(reference[column]);
        if (ours == theirs || ours.empty()) continue;
        const auto [first, end] = differing_words(ours, theirs);
        std::vector<std::string> cells(column + 1);
        cells.back() = std::string(text_width(ours.substr(0, first)), ' ') +
                       std::string(text_width(ours.substr(first, end - first)), '^');
        return cells;
    }
    return {};
}

void add_rows(const Trace& trace, const Finding& finding, FindingParts& parts) {
    // Suspects come last, and must not be the ones that are cut.
    size_t shown[2] = {};
    const auto suspect_groups = static_cast<size_t>(
        std::ranges::count_if(finding.groups, [&](const RankGroup& group) { return is_suspect(finding, group); }));
    const size_t room[2] = {most_rows - std::min(suspect_groups, most_rows - 4), most_rows - 4};
    for (const RankGroup& group : finding.groups) {
        if (!group.stack.empty()) continue;
        const bool suspect = is_suspect(finding, group);
        if (++shown[suspect] <= room[suspect]) {
            parts.groups.push_back(group);
        } else {
            parts.hidden_ranks += group.ranks.size();
        }
    }
    parts.cells = row_cells(trace, finding, parts.groups);
    parts.rows_should_agree = traits_of(finding.kind).rows_should_agree && finding.call &&
                              info(trace.fingerprint(finding.call).op).blocks == Blocks::equal;
}

std::string groups_text(const Finding& finding, const FindingParts& parts, bool colour) {
    const std::vector<RankGroup>& groups = parts.groups;
    TextTable table;
    for (size_t row = 0; row < groups.size(); ++row)
        table.add(parts.cells[row], is_suspect(finding, groups[row]) ? "1" : "");
    if (parts.hidden_ranks > 0) table.add({"and " + counted(static_cast<int64_t>(parts.hidden_ranks), "more rank")});
    if (parts.rows_should_agree && parts.hidden_ranks == 0 && groups.size() > 1 && is_suspect(finding, groups.back())) {
        std::vector<std::string> carets = caret_cells(parts.cells.front(), parts.cells.back());
        if (!carets.empty()) table.add(std::move(carets), std::string{style_of(finding.severity)});
    }
    return table.text("  ", colour);
}

// A group with a stack is a paragraph, and no row.
std::string stacks_text(const Trace& trace, const Finding& finding, bool colour) {
    std::string text;
    size_t shown = 0;
    for (const RankGroup& group : finding.groups) {
        if (group.stack.empty() || ++shown > most_rows) continue;
        text += "  " + styled(printable(ranks_text(group.ranks) + " " + group.remark), "1", colour) + ":\n";
        for (const SiteId frame : group.stack) text += "    " + printable(trace.sites[frame].description()) + "\n";
    }
    return text;
}

// The job hangs, but not for anything that a replay of its calls would show.
bool agrees_so_far(const Finding& finding) {
    return finding.kind == Kind::stalled_rank || finding.kind == Kind::stuck_call;
}

// A log may tell too little of a call to make it again.
bool is_described(const Trace& trace, CallRef call) {
    const Fingerprint& arguments = trace.fingerprint(call);
    const bool lacks_dtype = arguments.primary() && arguments.primary()->dtype() == Dtype::unknown;
    return trace.source.empty() || (arguments.op != Op::unknown && !lacks_dtype);
}

std::vector<std::string> next_steps(const Trace& trace, const Finding& finding, const std::string& trace_path) {
    const std::string path = printable(shell_quoted(trace_path));
    std::vector<std::string> commands{"lockstep view " + path};
    const bool any_stacks =
        std::ranges::any_of(trace.processes, [](const Process& each) { return each.snapshot && !each.imported; });
    if (any_stacks && traits_of(finding.kind).is_outcome) commands.push_back("lockstep stacks " + path);
    const bool died_finalizing =
        finding.kind == Kind::died_in_call && finding.call && trace.fingerprint(finding.call).op == Op::finalize;
    const bool has_call = finding.call && is_described(trace, finding.call) && !died_finalizing;
    if ((has_call || names_message(finding)) && !agrees_so_far(finding))
        commands.push_back("lockstep replay " + path + " --finding " + std::to_string(finding.id));
    if (const CallDetail* const detail = finding.values && finding.call ? trace.detail(finding.call) : nullptr;
        detail && detail->payload && detail->payload->input_key != 0)
        commands.push_back("lockstep export " + path + " --to npy --finding " + std::to_string(finding.id) +
                           " -o bad.npy");
    if (const auto debug = debug_command(trace, finding, trace_path)) commands.push_back(printable(*debug));
    return commands;
}

std::string summary_text(const Trace& trace, const Analysis& analysis, const ReportOptions& options) {
    const std::string outcome{bad_outcome_text(job_outcome(trace))};
    const bool unexplained = !outcome.empty() && analysis.count(Severity::error) == 0;
    std::string text;
    for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
        const int count = analysis.count(severity);
        if (count > 0) text += (text.empty() ? "" : ", ") + counted(count, severity_name(severity));
        if (count == 0 && severity == Severity::error && !unexplained) text = "no errors";
    }
    if (unexplained) text = outcome + "; " + (text.empty() ? "no cause is shown" : text);
    text += " in " + extent_text(trace, trace.call_count()) + " on " + counted(trace.rank_count(), "rank");
    if (trace.running()) text += " so far";
    if (!outcome.empty() && !unexplained) text += "; " + outcome;
    const auto consequences =
        std::ranges::count_if(analysis.findings, [](const Finding& finding) { return finding.follows != 0; });
    if (consequences > 0 && !options.all) text += "; --all adds " + counted(consequences, "consequence");
    if (const int64_t hidden = suppressed_count(analysis); hidden > 0)
        text += "; " + counted(hidden, "finding") + " suppressed";
    return sentence(text);
}

// "in no collective; is sleeping at halo.c:13 in relax"
std::string absent_text(const Trace& trace, ProcessId id, const Standing& standing) {
    const std::vector<const ThreadStack*> threads = telling_threads(trace, id);
    const Path path = threads.empty() ? Path{} : path_of(trace, no_id, threads.front()->stack);
    if (standing.last_unseen && !is_seen_apart_from_device(trace, id))
        return standing.text + "; whether that finished is unknown";
    if (!path.site) return "in no collective; last seen " + standing.text;
    return "in no collective; " + activity_text({.activity = threads.front()->activity}, true, false) +
           (path.entries.empty() ? " at " : " in ") + path.text();
}

// Without an error to explain it, a rank's bad end would go unmentioned.
std::string bad_endings_text(const Trace& trace, const Analysis& analysis) {
    std::map<std::string, std::vector<int32_t>> by_text;
    for (ProcessId id = 0; id < trace.processes.size() && by_text.size() < most_rows; ++id) {
        const Process& process = trace.processes[id];
        const Standing& standing = analysis.waits[id];
        if (ended_badly(standing.fate))
            by_text[ending_text(process.ending) + " " + standing.text].push_back(process.rank);
    }
    std::string text;
    for (auto& [what, ranks] : by_text) {
        std::ranges::sort(ranks);
        text += printable(sentence(ranks_text(ranks) + " " + what)) + "\n";
    }
    return text;
}

}  // namespace

int64_t suppressed_count(const Analysis& analysis) {
    return std::ranges::count(analysis.suppressed, 0, &Finding::follows);
}

std::pair<size_t, size_t> differing_words(std::string_view ours, std::string_view theirs) {
    // A character of several bytes is never parted.
    const auto in_word = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '_' || letter > 0x7f;
    };
    size_t first = std::ranges::mismatch(ours, theirs).in1 - ours.begin();
    size_t end =
        ours.size() - (std::mismatch(ours.rbegin(), ours.rend(), theirs.rbegin(), theirs.rend()).first - ours.rbegin());
    first = std::min(first, ours.size() - 1);
    end = std::max(end, first);
    while (first > 0 && in_word(ours[first - 1])) --first;
    while (end < ours.size() && (end == first || in_word(ours[end]))) ++end;
    return {first, end};
}

FindingParts finding_parts(const Trace& trace, const Finding& finding, const ReportOptions& options) {
    FindingParts parts{.remarks = finding.notes};
    add_rows(trace, finding, parts);
    const auto line = [&](std::string words) { parts.remarks.push_back(std::move(words)); };
    if (finding.repeats > 0) {
        const bool all_seen =
            std::ranges::all_of(trace.processes, [](const Process& each) { return each.losses.empty(); });
        line((all_seen ? "It happened " : "It happened at least ") + counted(finding.repeats, "more time") +
             " at this place.");
    }
    if (std::ranges::any_of(trace.processes, [](const Process& process) { return process.world > 0; }) &&
        !finding.suspects.empty()) {
        line("This is in world " + std::to_string(finding.world) + " of the run.");
    }
    if (finding.follows != 0) line("This follows from finding " + std::to_string(finding.follows) + ".");
    const bool is_grave = finding.severity == Severity::error || agrees_so_far(finding) || finding.values;
    if (!options.trace_path.empty() && is_grave && finding.follows == 0)
        parts.commands = next_steps(trace, finding, options.trace_path);
    return parts;
}

std::string finding_text(const Trace& trace, const Finding& finding, const ReportOptions& options) {
    const FindingParts parts = finding_parts(trace, finding, options);
    std::string text =
        styled(std::string{severity_name(finding.severity)} + ":", style_of(finding.severity), options.colour) + " " +
        styled(printable(finding.title), "1", options.colour) + "\n";
    text += groups_text(finding, parts, options.colour) + stacks_text(trace, finding, options.colour);
    const auto line = [&](const std::string& words) { text += "  " + printable(words) + "\n"; };
    // Two shapes above each other say it all.
    const bool rows_say_it =
        finding.kind == Kind::shape_mismatch && finding.call && info(trace.fingerprint(finding.call).op).reduces();
    if (!rows_say_it && !finding.message.empty()) line(finding.message);
    for (const std::string& remark : parts.remarks) line(remark);
    text += "  " + styled("help:", "1;32", options.colour) + " " + printable(finding.help) + "\n";
    for (const std::string& command : parts.commands)
        text += "  " + styled("next:", "1;32", options.colour) + " " + command + "\n";
    return text;
}

std::string summary_sentence(const Trace& trace, const Analysis& analysis) {
    return summary_text(trace, analysis, {.all = true});
}

std::string report_text(const Trace& trace, const Analysis& analysis, const ReportOptions& options) {
    std::string text;
    for (const Finding& finding : analysis.findings) {
        if (options.all || finding.follows == 0) text += finding_text(trace, finding, options) + "\n";
    }
    const bool explained = analysis.count(Severity::error) > 0 ||
                           std::ranges::count(analysis.findings, Kind::died_in_call, &Finding::kind) > 0;
    if (!explained) text += bad_endings_text(trace, analysis);
    return text + summary_text(trace, analysis, options) + "\n";
}

std::string standstill_text(const Trace& trace, const Analysis& analysis) {
    struct Row {
        std::vector<int32_t> ranks;
        int64_t for_ns = 0;
        bool blocked = false;
    };
    std::map<std::pair<std::string, std::string>, Row> rows;
    for (ProcessId id = 0; id < trace.processes.size(); ++id) {
        const Process& process = trace.processes[id];
        const Standing& standing = analysis.waits[id];
        // Earlier launches of the run are over.
        const bool exited = standing.fate == Fate::finished || standing.fate == Fate::failed;
        if (exited && process.world != trace.processes.back().world) continue;
        std::vector<int32_t> awaited;
        for (const ProcessId other : standing.waits_for) awaited.push_back(trace.processes[other].rank);
        std::ranges::sort(awaited);
        const std::string where = !is_alive(standing.fate) ? ending_text(process.ending) + " " + standing.text
                                  : standing.blocked       ? standing.text
                                                           : absent_text(trace, id, standing);
        Row& row = rows[{where, awaited.empty()
                                    ? ""
                                    : std::string{"waits for "} +
                                          (standing.any && awaited.size() > 1 ? "any of " : "") + ranks_text(awaited)}];
        row.ranks.push_back(process.rank);
        row.for_ns = std::max(row.for_ns, standing.for_ns);
        row.blocked = standing.blocked;
    }
    // The absent come first: they are what the others wait for.
    std::vector<decltype(rows)::value_type*> ordered;
    for (auto& entry : rows) std::ranges::sort(ordered.emplace_back(&entry)->second.ranks);
    std::ranges::stable_sort(ordered, {}, [](const auto* entry) {
        return std::pair{entry->second.blocked, entry->second.ranks.front()};
    });
    TextTable table{"lr"};
    for (size_t index = 0; index < std::min(ordered.size(), 2 * most_rows); ++index) {
        const auto& [texts, row] = *ordered[index];
        table.add({ranks_text(row.ranks), duration_text(row.for_ns),
                   texts.first + (texts.second.empty() ? "" : "; ") + texts.second});
    }
    if (ordered.size() > 2 * most_rows) table.add({"and more"});
    return table.text("  ", false);
}

}  // namespace lockstep
