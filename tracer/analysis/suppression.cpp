#include "analysis/suppression.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <set>
#include <sstream>

#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

constexpr std::array<std::string_view, 3> field_names{"function", "file", "library"};

std::string quoted(const std::string& word) {
    constexpr size_t most_shown = 60;
    return "'" + printable(word.substr(0, most_shown)) + (word.size() > most_shown ? "...'" : "'");
}

std::string text_of_file(const std::string& path) {
    constexpr size_t most_bytes = size_t{1} << 20;
    const std::unique_ptr<FILE, int (*)(FILE*)> file{std::fopen(path.c_str(), "rbe"), std::fclose};
    std::string text(most_bytes + 1, '\0');
    if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
    if (!file || std::ferror(file.get()) != 0)
        throw Error{"cannot read the suppressions in " + path + ": " + std::strerror(errno)};
    if (text.size() > most_bytes) throw Error{path + " is larger than 1 MiB, so it is no file of suppressions"};
    return text;
}

std::optional<Kind> kind_from(const std::string& word) {
    if (word == "*") return std::nullopt;
    const auto* const row = std::ranges::find(kind_table, word, &KindInfo::name);
    if (row != std::end(kind_table)) return row->kind;
    throw Error{quoted(word) +
                " is no kind of finding. A line starts with a kind as in lockstep check --json, such as " +
                "count_mismatch, or with *"};
}

bool matches(const std::string& pattern, const char* text) { return fnmatch(pattern.c_str(), text, 0) == 0; }

// The whole path, or what follows any of its slashes.
bool matches_end_of_path(const std::string& pattern, const std::string& path) {
    for (size_t start = 0; start < path.size(); start = std::min(path.find('/', start), path.size()) + 1) {
        if (matches(pattern, &path[start])) return true;
    }
    return false;
}

std::set<SiteId> frames_of(const Trace& trace, const Finding& finding) {
    std::set<SiteId> frames{finding.site};
    const auto add_path = [&](const auto& made) {
        frames.insert(made.site);
        if (made.stack != no_id) frames.insert(trace.stacks[made.stack].begin(), trace.stacks[made.stack].end());
    };
    if (finding.call) add_path(trace.context(finding.call));
    for (const RankGroup& group : finding.groups) {
        if (group.call) add_path(trace.context(group.call));
        if (group.message) add_path(*group.message);
        frames.insert(group.stack.begin(), group.stack.end());
    }
    if (finding.kind == Kind::comm_leak) frames.insert(trace.comms[finding.comm].site);
    frames.erase(no_id);
    return frames;
}

// A report lets whatever goes wrong after an error follow from it, to be short. The user who hides that error holds it
// to be harmless, so only what is tied to it goes with it.
bool is_tied_to(const Trace& trace, const Finding& effect, const Finding& cause) {
    const KindTraits& traits = traits_of(cause.kind);
    if (traits.is_outcome || cause.kind == Kind::coverage_gap) return true;
    if (cause.comm == no_id) return effect.call && effect.call == cause.call;
    const auto in_its_call = [&](CommId comm, int64_t seq) {
        if (comm == no_id) return false;
        const Comm& request = trace.comms[comm];
        if (request.kind == CommKind::persistent_request && request.parent == cause.comm)
            return request.parent_seq == cause.seq;
        // Once the calls are out of step, the job may come to a stop in any of the later ones.
        return comm == cause.comm && (seq == cause.seq || (traits.breaks_order && traits_of(effect.kind).is_outcome));
    };
    return in_its_call(effect.comm, effect.seq) || std::ranges::any_of(effect.groups, [&](const RankGroup& group) {
               return group.call && in_its_call(trace.context(group.call).comm, trace.seq(group.call));
           });
}

}  // namespace

Suppressions::Suppressions(const std::vector<std::string>& files) {
    for (const std::string& file : files) add(text_of_file(file), file);
}

void Suppressions::add(std::string_view text, const std::string& file_name) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text.find('\0') != std::string_view::npos)
        throw Error{file_name + " is not UTF-8 text. If it is UTF-16, save it again as UTF-8"};
    for (int number = 1; !text.empty(); ++number) {
        // Files that were joined with cat have one each.
        if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
        const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
        text.remove_prefix(line.size());
        text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
        try {
            if (std::optional<Rule> rule = parse(line)) rules_.push_back(std::move(*rule));
        } catch (const Error& error) {
            throw Error{file_name + ":" + std::to_string(number) + ": " + error.what()};
        }
    }
}

std::optional<Suppressions::Rule> Suppressions::parse(std::string_view line) {
    std::istringstream words{std::string{line}};
    std::optional<Rule> rule;
    for (std::string word; words >> word && !word.starts_with('#');) {
        // Either would make a pattern that looks right and never matches.
        if (printable(word) != word) throw Error{quoted(word) + " is not UTF-8 text; save the file as UTF-8"};
        if (word.find("\xC2\xA0") != std::string::npos) throw Error{quoted(word) + " holds a no-break space"};
        if (!rule) {
            rule = Rule{kind_from(word)};
            continue;
        }
        const std::string name = word.substr(0, word.find('='));
        const auto* const field = std::ranges::find(field_names, name);
        if (field == field_names.end() || name.size() + 1 >= word.size()) {
            throw Error{quoted(word) + " is not function=PATTERN, file=PATTERN or library=PATTERN. " +
                        "For a space in a pattern, write ?"};
        }
        const std::string pattern = word.substr(name.size() + 1);
        if (pattern.starts_with('"') || pattern.starts_with('\''))
            throw Error{"a pattern takes no quotes. For a space in it, write ?"};
        rule->conditions.push_back({static_cast<Field>(field - field_names.begin()), pattern});
    }
    return rule;
}

bool Suppressions::Condition::holds_for(const Site& frame) const {
    if (field == Field::library) return matches_end_of_path(pattern, frame.module);
    if (field == Field::function) return !frame.function.empty() && matches(pattern, frame.function.c_str());
    return !frame.file.empty() && (matches_end_of_path(pattern, frame.file) ||
                                   matches_end_of_path(pattern, frame.file + ":" + std::to_string(frame.line)));
}

bool Suppressions::names(const Trace& trace, const Finding& finding) const {
    const std::set<SiteId> frames = frames_of(trace, finding);
    const auto holds = [&](const Condition& condition) {
        return std::ranges::any_of(frames, [&](SiteId frame) { return condition.holds_for(trace.sites[frame]); });
    };
    return std::ranges::any_of(rules_, [&](const Rule& rule) {
        return rule.kind.value_or(finding.kind) == finding.kind && std::ranges::all_of(rule.conditions, holds);
    });
}

Analysis Suppressions::applied_to(const Trace& trace, Analysis analysis) const {
    std::vector<Finding>& hidden = analysis.suppressed;
    // Causes come before their consequences.
    for (Finding& finding : std::exchange(analysis.findings, {})) {
        const auto cause = std::ranges::find(hidden, finding.follows, &Finding::id);
        if (names(trace, finding) || (cause != hidden.end() && is_tied_to(trace, finding, *cause))) {
            hidden.push_back(std::move(finding));
            continue;
        }
        if (cause != hidden.end()) finding.follows = 0;
        analysis.findings.push_back(std::move(finding));
    }
    std::ranges::stable_sort(analysis.findings, {}, [](const Finding& finding) {
        return std::pair{finding.follows != 0, finding.severity};
    });
    return analysis;
}

CheckedRun Suppressions::applied_to(const CheckedRun& run) const {
    const Excerpt& verdict = *run.verdict();
    const auto is_named = [&](const Finding& finding) { return names(verdict.trace, finding); };
    if (rules_.empty() || std::ranges::none_of(verdict.analysis.findings, is_named)) return run;
    return run.with_analysis(applied_to(verdict.trace, verdict.analysis));
}

}  // namespace lockstep
