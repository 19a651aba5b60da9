#include "viewer/state/suppressing.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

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

}  // namespace

std::string rule_against(const Trace& trace, const Finding& finding) {
    std::string rule{kind_name(finding.kind)};
    const SiteId id = site_of(trace, finding);
    if (id == no_id) return rule;
    const Site& site = trace.sites[id];
    if (!site.file.empty()) return rule + " file=" + pattern_of(site.file) + ":" + std::to_string(site.line);
    if (!site.function.empty()) rule += " function=" + pattern_of(site.function);
    if (!site.module.empty()) rule += " library=" + pattern_of(site.module);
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
