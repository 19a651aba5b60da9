#include "viewer/state/suppressing.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "analysis/suppression.hpp"
#include "model/error.hpp"

namespace lockstep::viewer {
namespace {

// A pattern that matches this text. What a rule cannot hold stands as a wildcard.
std::string pattern_of(std::string_view text) {
    std::string pattern;
    for (const char letter : text) {
        if (std::string_view{"*?[\\\"'"}.find(letter) != std::string_view::npos) pattern += '\\';
        pattern += letter > ' ' && letter <= '~' ? letter : '?';
    }
    return pattern;
}

SiteId site_of(const Trace& trace, const Finding& finding) {
    std::vector<SiteId> sites{finding.site};
    if (finding.call) sites.push_back(trace.context(finding.call).site);
    if (finding.kind == Kind::comm_leak) sites.push_back(trace.comms[finding.comm].site);
    for (const RankGroup& group : finding.groups) {
        if (group.call) sites.push_back(trace.context(group.call).site);
        if (group.message) sites.push_back(group.message->site);
        sites.insert(sites.end(), group.stack.begin(), group.stack.end());
    }
    std::erase(sites, no_id);
    const auto own = std::ranges::find(sites, FrameRole::own, [&](SiteId site) { return trace.sites[site].role; });
    return own != sites.end() ? *own : sites.empty() ? no_id : sites.front();
}

// The finding's stack that has this site as the user's innermost line. A call's inner frames depend on --stacks.
std::vector<SiteId> stack_through(const Trace& trace, const Finding& finding, SiteId site) {
    const auto role_of = [&](SiteId frame) { return trace.sites[frame].role; };
    std::vector<std::vector<SiteId>> stacks;
    const auto add_path = [&](StackId stack) {
        if (stack == no_id) return;
        std::erase_if(stacks.emplace_back(trace.stacks[stack]),
                      [&](SiteId frame) { return role_of(frame) == FrameRole::inner; });
    };
    stacks.reserve(finding.groups.size());
    for (const RankGroup& group : finding.groups) stacks.push_back(group.stack);
    if (finding.call) add_path(trace.context(finding.call).stack);
    for (const RankGroup& group : finding.groups) {
        if (group.call) add_path(trace.context(group.call).stack);
        if (group.message) add_path(group.message->stack);
    }
    for (const std::vector<SiteId>& stack : stacks) {
        const auto own = std::ranges::find(stack, FrameRole::own, role_of);
        if (own != stack.end() && *own == site) return stack;
    }
    return {site};
}

// A library's lines change with its version, and its functions' names do not.
std::string conditions_for(const Site& frame, bool with_folder) {
    if (!frame.file.empty() && (frame.role == FrameRole::own || frame.function.empty())) {
        const std::string file = with_folder ? frame.file : frame.file.substr(frame.file.rfind('/') + 1);
        return " file=" + pattern_of(file) + ":" + std::to_string(frame.line);
    }
    const std::string function = frame.function.empty() ? "" : " function=" + pattern_of(frame.function);
    const bool names_library = !frame.module.empty() && (with_folder || function.empty());
    return function + (names_library ? " library=" + pattern_of(frame.module) : "");
}

}  // namespace

std::string rule_against(const Trace& trace, const Finding& finding) {
    std::string rule{kind_name(finding.kind)};
    const SiteId site = site_of(trace, finding);
    if (site == no_id) return rule;
    rule += conditions_for(trace.sites[site], true);
    const std::vector<SiteId> stack = stack_through(trace, finding, site);
    std::set<SiteId> named{site};
    for (const SiteId frame : stack) {
        const bool narrows = frame == stack.front() || trace.sites[frame].role == FrameRole::own;
        if (narrows && named.insert(frame).second) rule += conditions_for(trace.sites[frame], false);
    }
    return rule;
}

void suppress(const Excerpt& verdict, int32_t finding, const std::string& rule, const std::string& file) {
    Suppressions trial;
    trial.add(rule, "rule");
    const Analysis left = trial.applied_to(verdict.trace, Analysis{.findings = verdict.analysis.findings});
    if (std::ranges::count(left.findings, finding, &Finding::id) > 0)
        throw Error{"this rule does not hide finding " + std::to_string(finding)};

    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path{file}.parent_path(), ignored);
    std::ifstream earlier{file};
    const bool ends_in_a_line = earlier.seekg(-1, std::ios::end) && earlier.get() != '\n';
    std::ofstream rules{file, std::ios::app};
    rules << (ends_in_a_line ? "\n" : "") << rule << '\n';
    rules.close();
    if (!rules) throw Error{"cannot write " + file + ": " + std::strerror(errno)};
}

}  // namespace lockstep::viewer
