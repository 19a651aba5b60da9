#include "viewer/state/filter.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "analysis/checker/checked_run.hpp"
#include "model/error.hpp"

namespace lockstep::viewer {
namespace {

constexpr size_t form_count = static_cast<size_t>(Form::persistent_start) + 1;
constexpr size_t most_words = 16;

enum Condition : uint32_t { chosen_comm = 1, comm_term = 2, op_term = 4, site_term = 8, label_term = 16, word = 32 };

std::vector<std::string> split_terms(std::string_view text) {
    std::vector<std::string> terms(1);
    bool quoted = false;
    for (const char letter : text) {
        if (letter == '"') {
            quoted = !quoted;
        } else if (letter == ' ' && !quoted) {
            terms.emplace_back();
        } else {
            terms.back() += letter;
        }
    }
    std::erase(terms, "");
    return terms;
}

}  // namespace

RankRanges parse_rank_ranges(std::string_view text) {
    const char* next = text.data();
    const char* const end = next + text.size();
    const auto skip = [&](char letter) {
        while (next != end && *next == ' ') ++next;
        const bool found = next != end && *next == letter;
        if (found) ++next;
        while (next != end && *next == ' ') ++next;
        return found;
    };
    const auto complaint = [&] { return Error{"'" + std::string{text} + "' is no list of ranks like 0-3,7"}; };
    const auto number = [&] {
        int32_t value = 0;
        const auto result = std::from_chars(next, end, value);
        if (result.ec != std::errc{} || value < 0) throw complaint();
        next = result.ptr;
        return value;
    };
    RankRanges ranges;
    do {
        const int32_t first = number();
        const int32_t last = skip('-') ? number() : first;
        if (last < first) throw complaint();
        ranges.emplace_back(first, last);
    } while (skip(',') && next != end);
    if (next != end) throw complaint();
    return ranges;
}

bool contains_ignoring_case(std::string_view text, std::string_view part) {
    const auto alike = [](unsigned char one, unsigned char other) { return std::tolower(one) == std::tolower(other); };
    return part.empty() || std::search(text.begin(), text.end(), part.begin(), part.end(), alike) != text.end();
}

Filter Filter::parse(std::string_view text) {
    Filter filter;
    const std::pair<std::string_view, std::vector<std::string>*> keys[] = {
        {"comm:", &filter.comms}, {"op:", &filter.ops}, {"site:", &filter.sites}, {"label:", &filter.labels}};
    for (const std::string& term : split_terms(text)) {
        const std::string value = term.substr(term.find(':') + 1);
        const auto* key = std::ranges::find_if(keys, [&](const auto& each) { return term.starts_with(each.first); });
        if (term.starts_with("rank:") || term.starts_with("ranks:")) {
            if (value.empty()) continue;
            for (const auto& range : parse_rank_ranges(value)) filter.ranks.push_back(range);
        } else if (key == std::end(keys)) {
            filter.words.push_back(term);
        } else if (!value.empty()) {
            key->second->push_back(value);
        }
    }
    if (filter.words.size() > most_words) throw Error{"a filter takes at most 16 words"};
    return filter;
}

CommId Filter::only_comm(const Trace& trace) const { return comm ? comm_numbered(trace, *comm) : no_id; }

Sieve::Sieve(const Trace& trace, const Filter& filter) : trace_{trace}, ranks_{filter.ranks} {
    const auto want = [&](bool wanted, Conditions condition) { wanted_ |= wanted ? condition : 0; };
    const CommId only_comm = filter.only_comm(trace);
    want(only_comm != no_id, chosen_comm);
    want(!filter.comms.empty(), comm_term);
    want(!filter.ops.empty(), op_term);
    want(!filter.sites.empty(), site_term);
    want(!filter.labels.empty(), label_term);
    for (size_t index = 0; index < filter.words.size(); ++index) wanted_ |= word << index;
    if (wanted_ == 0) return;

    const auto met_by = [&](std::string_view text, const std::vector<std::string>& terms, Conditions term) {
        const auto found = [&](const std::string& part) { return contains_ignoring_case(text, part); };
        Conditions met = std::ranges::any_of(terms, found) ? term : 0;
        for (size_t index = 0; index < filter.words.size(); ++index) {
            if (found(filter.words[index])) met |= word << index;
        }
        return met;
    };
    for (const Comm& comm : trace.comms) comms_.push_back(met_by(comm.name, filter.comms, comm_term));
    if (only_comm != no_id) comms_[only_comm] |= chosen_comm;
    for (const Site& site : trace.sites) {
        const std::string text = site.role == FrameRole::own ? site.description() : site.function;
        sites_.push_back(site.role == FrameRole::inner ? 0 : met_by(text, filter.sites, site_term));
    }
    for (const std::vector<SiteId>& stack : trace.stacks) {
        Conditions& met = stacks_.emplace_back();
        for (const SiteId frame : stack) met |= sites_[frame];
    }
    for (const std::string& label : trace.labels) labels_.push_back(met_by(label, filter.labels, label_term));
    for (const CollectiveInfo& row : collective_table) {
        for (size_t form = 0; form < form_count; ++form) {
            ops_.push_back(met_by(display_name(row.op, static_cast<Form>(form)), filter.ops, op_term));
        }
    }
}

bool Sieve::passes(const Process& process) const {
    return ranks_.empty() || std::ranges::any_of(ranks_, [&](const auto& range) {
               return range.first <= process.rank && process.rank <= range.second;
           });
}

bool Sieve::passes(const CallContext& context) const {
    if (wanted_ == 0) return true;
    const Fingerprint& call = trace_.fingerprints[context.fingerprint];
    Conditions met = ops_[static_cast<size_t>(call.op) * form_count + static_cast<size_t>(call.form)];
    if (context.comm != no_id) met |= comms_[context.comm];
    if (context.site != no_id) met |= sites_[context.site];
    if (context.stack != no_id) met |= stacks_[context.stack];
    if (context.label != no_id) met |= labels_[context.label];
    return (met & wanted_) == wanted_;
}

}  // namespace lockstep::viewer
