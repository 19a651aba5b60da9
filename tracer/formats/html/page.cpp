#include <fmt/chrono.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/call_fields.hpp"
#include "analysis/outcome.hpp"
#include "analysis/report.hpp"
#include "analysis/stack_groups.hpp"
#include "analysis/wording/places.hpp"
#include "formats/export_html.hpp"
#include "formats/html/parts.hpp"
#include "model/text.hpp"
#include "rules/meeting.hpp"

namespace lockstep {
namespace html {
namespace {

// With the rest, which takes under 100 kB, the page stays below 1 MB. One finding takes under 450 kB at worst.
constexpr size_t bytes_for_findings = 560'000;
constexpr size_t bytes_for_titles = 100'000;
constexpr size_t bytes_for_stacks = 150'000;

constexpr size_t most_whole_findings = 40;
constexpr size_t most_open_findings = 2;
constexpr size_t most_stacks = 20;
constexpr size_t most_table_rows = 10;

// The page needs nothing from anywhere, and the browser is told to refuse it too.
constexpr std::string_view page_start = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)";

std::string without_stop(std::string words) {
    words = sentence(std::move(words));
    if (words.ends_with('.')) words.pop_back();
    return words;
}

Markup card(std::string_view title, const Markup& content) {
    return content.empty() ? content : element(R"(section class="card")", element("h2", title) + content);
}

class Page {
public:
    Page(const CheckedRun& run, const std::string& trace_name, SourceFinder& source)
        : run_{run},
          trace_{run.verdict()->trace},
          analysis_{run.verdict()->analysis},
          facts_{*run.verdict(), FindingPlaces{*run.verdict()}, source, trace_name},
          outcome_{job_outcome(trace_)},
          lead_{find_lead()} {}

    [[nodiscard]] std::string whole() const {
        const Markup content = findings() + card("Where the ranks stood", stacks()) + last_calls() +
                               card("Where the time went", times()) + card("The run", run_facts());
        return fmt::format("{}{}\n<style>{}</style>\n</head>\n{}\n</html>\n", page_start,
                           element("title", headline() + " - Lockstep", Room::word).html(), style_sheet(),
                           element("body", banner() + element("main", content)).html());
    }

private:
    [[nodiscard]] bool went_badly() const { return !bad_outcome_text(outcome_).empty(); }

    // A mere warning must not seem to be why a job failed.
    [[nodiscard]] const Finding* find_lead() const {
        const auto lead = std::ranges::find_if(analysis_.findings, [&](const Finding& finding) {
            const bool may_lead = !went_badly() || traits_of(finding.kind).is_outcome;
            return finding.follows == 0 &&
                   (finding.severity == Severity::error || (finding.severity == Severity::warning && may_lead));
        });
        return lead == analysis_.findings.end() ? nullptr : &*lead;
    }

    [[nodiscard]] std::string headline() const {
        if (lead_ != nullptr) return without_stop(lead_->title);
        if (went_badly()) return without_stop(std::string{bad_outcome_text(outcome_)});
        return outcome_ == JobOutcome::succeeded ? "No errors"
               : outcome_ == JobOutcome::running ? "No errors so far"
                                                 : "No errors in what was recorded";
    }

    [[nodiscard]] Markup banner() const {
        const std::string_view look = went_badly()                        ? "error"
                                      : lead_ != nullptr                  ? severity_name(lead_->severity)
                                      : outcome_ == JobOutcome::succeeded ? "fine"
                                                                          : "note";
        Markup content = element(R"(p class="brand")", element("b", "Lockstep") + text(" " + facts_.trace_name)) +
                         element("h1", headline(), Room::word);
        if (lead_ != nullptr && !lead_->suspects.empty()) {
            Markup where = text("Look at ") + element("b", ranks_text(lead_->suspects));
            std::set<std::string> sites;
            for (const FindingPlace& place : facts_.places.of(*lead_)) {
                if (place.at_fault && place.path.site != nullptr) sites.insert(place.path.site->description());
            }
            if (sites.size() == 1) where += text(", at ") + element("code", *sites.begin(), Room::word);
            content += element(R"(p class="where")", where);
        }
        content += element(R"(p class="summary")", summary_sentence(trace_, analysis_));
        return element(fmt::format(R"(header class="{}")", look), element("div", content));
    }

    // As many as fit are whole, and the next have only their titles.
    [[nodiscard]] Markup findings() const {
        const std::vector<Finding>& all = analysis_.findings;
        Markup whole, titles;
        size_t next = 0;
        for (; next < std::min(all.size(), most_whole_findings); ++next) {
            const Finding& finding = all[next];
            const bool open = &finding == lead_ || (next < most_open_findings && finding.follows == 0);
            const std::string start_tag = fmt::format(R"(details id="finding-{}" class="card finding {}{}"{})",
                                                      finding.id, severity_name(finding.severity),
                                                      finding.follows != 0 ? " consequence" : "", open ? " open" : "");
            Markup heading = finding_heading(finding);
            if (finding.follows != 0)
                heading += element(R"(span class="dim")", fmt::format(", a consequence of {}", finding.follows));
            const Markup content = element("summary", heading) + finding_body(facts_, finding);
            if (!whole.add_within(bytes_for_findings, element(start_tag, content))) break;
        }
        for (; next < all.size(); ++next) {
            const std::string start_tag = fmt::format(R"(li class="{}")", severity_name(all[next].severity));
            if (!titles.add_within(bytes_for_titles, element(start_tag, finding_heading(all[next])))) break;
        }
        if (next < all.size()) {
            titles +=
                element(R"(li class="dim")", "and " + counted(static_cast<int64_t>(all.size() - next), "more finding") +
                                                 ", which lockstep check --all lists");
        }
        return titles.empty() ? whole : whole + card("More findings", element(R"(ul class="titles")", titles));
    }

    [[nodiscard]] std::string who(const StackGroup& group) const {
        std::vector<int32_t> ranks;
        ranks.reserve(group.processes.size());
        for (const ProcessId id : group.processes) ranks.push_back(trace_.processes[id].rank);
        return (group.leading ? "" : "a thread of ") + ranks_text(ranks) +
               (group.world > 0 ? " of world " + std::to_string(group.world) : "");
    }

    // The wait graph knows what a stack does not: in which call a rank is, or after which.
    [[nodiscard]] std::string state_of(const StackGroup& group) const {
        const ProcessId first = group.processes.front();
        const auto stands_alike = [&](ProcessId id) { return analysis_.waits[id].text == analysis_.waits[first].text; };
        const auto is_blocked = [&](ProcessId id) { return analysis_.waits[id].blocked; };
        if (!group.leading || group.failure != nullptr) return group.state;
        // A rank that waits in MPI spins, which its samples take for computing.
        const bool all_wait = std::ranges::all_of(group.processes, is_blocked);
        if (group.thread != nullptr && !all_wait) return group.state;
        if (std::ranges::all_of(group.processes, stands_alike))
            return fate_and_place(trace_.processes[first], analysis_.waits[first]);
        return group.thread != nullptr ? "waiting in different calls" : group.state;
    }

    [[nodiscard]] Markup stacks() const {
        if (outcome_ == JobOutcome::succeeded) return {};
        std::vector<StackGroup> groups = group_stacks(trace_, analysis_, false);
        // The odd ones come first, and the crowd must not be what is cut.
        if (groups.size() > most_stacks) {
            std::iter_swap(groups.begin() + most_stacks - 1,
                           std::ranges::max_element(groups.begin() + most_stacks - 1, groups.end(), {},
                                                    [](const StackGroup& group) { return group.processes.size(); }));
        }
        Markup places;
        size_t shown = 0;
        for (; shown < std::min(groups.size(), most_stacks); ++shown) {
            const StackGroup& group = groups[shown];
            Markup heading = element("b", who(group)) + text(" " + state_of(group));
            if (const Process& only = trace_.processes[group.processes.front()];
                group.processes.size() == 1 && !only.imported) {
                heading +=
                    element(R"(span class="dim")", fmt::format(" ({}, pid {})", only.host, only.pid), Room::word);
            }
            const std::vector<const Site*> frames{group.frames.rbegin(), group.frames.rend()};
            const Markup content = element("h4", heading) + frame_list(frames, facts_.source, lead_ == nullptr);
            const char* const start_tag = group.failure ? R"(div class="place fault error")" : R"(div class="place")";
            if (!places.add_within(bytes_for_stacks, element(start_tag, content))) break;
        }
        if (shown < groups.size()) {
            places += element(R"(p class="caveat")",
                              "lockstep stacks --all shows " +
                                  counted(static_cast<int64_t>(groups.size() - shown), "more place") + ".");
        }
        return places;
    }

    // For a verdict that has no call to show.
    [[nodiscard]] Markup last_calls() const {
        if (lead_ != nullptr && lead_->call) return {};
        CommId widest = no_id;
        const auto weight = [&](CommId id) {
            return std::tuple{trace_.comms[id].world, trace_.comms[id].size(), analysis_.alignments[id].columns()};
        };
        for (CommId id = 0; id < trace_.comms.size(); ++id) {
            if (analysis_.alignments[id].columns() > 0 && (widest == no_id || weight(id) > weight(widest))) widest = id;
        }
        if (widest == no_id) return {};
        return card("The last calls on " + trace_.comms[widest].title(),
                    aligned_calls(facts_.verdict, widest, analysis_.alignments[widest].columns() - 1, nullptr));
    }

    [[nodiscard]] Markup times() const {
        const auto has_times = [](const Process& process) { return process.exits_known && process.times_known; };
        if (!std::ranges::all_of(trace_.processes, has_times)) return {};
        std::vector<TimeRow> sites = run_.statistics().by_site;
        std::erase_if(sites, [](const TimeRow& row) { return row.total_ns <= 0; });
        if (sites.empty()) return {};
        sites.resize(std::min(sites.size(), most_table_rows));
        Markup rows = element(
            "tr", element("th", "Site") + element("th", "Calls") + element("th", "Time") + element("th", "Waiting"));
        for (const TimeRow& site : sites) {
            const double share = static_cast<double>(site.total_ns) / static_cast<double>(sites.front().total_ns);
            const Markup bar = element(fmt::format(R"(div class="bar" style="width:{:.0f}%")", 100 * share), Markup{});
            rows += element("tr", element("td", element("code", site.name, Room::word) + bar) +
                                      element("td", std::to_string(site.calls)) +
                                      element("td", duration_text(site.total_ns)) +
                                      element("td", duration_text(site.waiting_ns)));
        }
        return element(R"(table class="times")", rows) +
               element(R"(p class="caveat")",
                       "Sums over all ranks. Waiting is the time in a call before its last member came.");
    }

    [[nodiscard]] Markup endings() const {
        std::map<std::pair<int32_t, std::string>, std::vector<int32_t>> ranks_by_ending;
        for (const Process& process : trace_.processes)
            ranks_by_ending[{-process.world, ending_text(process.ending)}].push_back(process.rank);
        Markup lines;
        size_t shown = 0;
        for (auto& [ending, ranks] : ranks_by_ending) {
            if (++shown > most_table_rows) return lines + element("div", "and more");
            std::ranges::sort(ranks);
            const std::string world = ending.first == 0 ? "" : fmt::format(" of world {}", -ending.first);
            lines += element("div", fmt::format("{}{}: {}", ranks_text(ranks), world, ending.second));
        }
        return lines;
    }

    // The first few of the processes' different values.
    [[nodiscard]] Markup values_of(std::string Process::*field) const {
        constexpr size_t most_values = 4;
        std::set<std::string_view> values;
        for (const Process& process : trace_.processes) values.insert(process.*field);
        values.erase("");
        Markup list;
        size_t shown = 0;
        for (const std::string_view value : values) {
            if (shown == most_values) return list + text(fmt::format(" and {} more", values.size() - shown));
            list += text(shown++ == 0 ? "" : ", ") + text(value, Room::word);
        }
        return list;
    }

    [[nodiscard]] Markup run_facts() const {
        Markup list;
        const auto add = [&](std::string_view name, const Markup& value) {
            if (!value.empty()) list += element("div", element("dt", name) + element("dd", value));
        };
        add("Command", element("code", trace_.command, Room::paragraph));
        add("Imported from", text(trace_.source));
        if (trace_.start_unix_ns > 0) {
            const std::time_t seconds = trace_.start_unix_ns / 1'000'000'000;
            add("Started", text(fmt::format("{:%Y-%m-%d %H:%M:%S} UTC", fmt::gmtime(seconds))));
        }
        add("Hosts", values_of(&Process::host));
        add("Library", values_of(&Process::library));
        add("Endings", endings());
        return element(R"(dl class="facts")", list);
    }

    const CheckedRun& run_;
    const Trace& trace_;
    const Analysis& analysis_;
    const PageFacts facts_;
    const JobOutcome outcome_;
    const Finding* const lead_;  // what the page is headed with
};

}  // namespace
}  // namespace html

void export_html(const CheckedRun& run, const std::string& trace_name, SourceFinder& source, const TextSink& sink) {
    sink(html::Page{run, trace_name, source}.whole());
}

}  // namespace lockstep
