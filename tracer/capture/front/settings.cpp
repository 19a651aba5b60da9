#include "capture/front/settings.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "capture/front/launcher.hpp"
#include "capture/front/source_lines.hpp"
#include "interface/selector.hpp"
#include "interface/variables.hpp"
#include "model/error.hpp"

namespace lockstep::capture {
namespace {

bool is_same_file(std::string_view path, std::string_view named) {
    return path == named || (path.ends_with(named) && path[path.size() - named.size() - 1] == '/');
}

std::vector<std::string> split(const std::string& list, char separator) {
    std::vector<std::string> items;
    for (size_t start = 0; start < list.size(); start += items.back().size() + 1) {
        items.push_back(list.substr(start, list.find(separator, start) - start));
    }
    return items;
}

bool lies_in(const std::vector<std::pair<int64_t, int64_t>>& ranges, int64_t number) {
    return std::ranges::any_of(ranges,
                               [&](const auto& range) { return range.first <= number && number <= range.second; });
}

}  // namespace

bool Selector::names_place(const spool::CallSite& call_site) const {
    if (sites.empty()) return false;
    const auto is_named = [&](const Site& here) {
        return std::ranges::any_of(sites, [&](const SourceLine& site) {
            return site.line == here.line && is_same_file(here.file, site.file);
        });
    };
    return std::ranges::any_of(source_lines_of(call_site), is_named);
}

bool Selector::selects(bool at_named_place, std::string_view label, int64_t seq) const {
    return selects_all_calls() || at_named_place || std::ranges::count(labels, label) > 0 || lies_in(seq_ranges, seq);
}

bool Selector::selects_rank(int32_t rank) const { return rank_ranges.empty() || lies_in(rank_ranges, rank); }

Configuration read_configuration() {
    Configuration result;
    Settings& settings = result.settings;
    const auto complain = [&](const char* name, const std::string& value, const char* wanted) {
        result.complaints.push_back(std::string{name} + " takes " + wanted + ", so '" + value + "' is ignored.");
    };
    const auto switched_on = [&](const char* name) {
        const std::string value = environment(name);
        if (!value.empty() && value != "0" && value != "1") complain(name, value, "0 or 1");
        return value == "1";
    };
    settings.stacks = switched_on(variable::stacks);
    settings.messages = switched_on(variable::messages);
    settings.guard = switched_on(variable::guard);
    settings.supervised = switched_on(variable::supervised);
    if (const std::string repair = environment(variable::repair); repair != "0") settings.repair = repair;

    result.paths.cut = !settings.stacks;
    for (const std::string& path : split(environment(variable::own), ':')) {
        char absolute[PATH_MAX];
        if (realpath(path.c_str(), absolute) != nullptr) {
            result.paths.own.emplace_back(absolute);
        } else if (path.starts_with('/')) {
            // Sources need not be on the host where the program runs.
            result.paths.own.push_back(path);
        } else if (!path.empty()) {
            complain(variable::own, path, "files and folders joined by colons");
        }
    }

    const std::string only = environment(variable::payload_only);
    for (const std::string& item : split(only, ',')) {
        if (!add_selector_item(result.selector, item)) {
            complain(variable::payload_only, item, "rank=N, site=FILE:LINE, label=TEXT or seq=FIRST-LAST");
        }
    }
    const std::string payload = environment(variable::payload);
    if (payload == "full" || (payload.empty() && !only.empty())) {
        settings.payload = PayloadMode::full;
    } else if (payload == "hash") {
        settings.payload = PayloadMode::hash;
    } else if (!payload.empty()) {
        complain(variable::payload, payload, "hash or full");
    }

    if (const std::string seconds = environment(variable::hang_after); !seconds.empty()) {
        constexpr double longest_seconds = 1e9;
        char* end = nullptr;
        const double value = std::strtod(seconds.c_str(), &end);
        if (*end == '\0' && value > 0) {
            settings.hang_after_ns = static_cast<int64_t>(std::min(value, longest_seconds) * 1e9);
        } else {
            complain(variable::hang_after, seconds, "a number of seconds above 0");
        }
    }
    if (const std::string size = environment(variable::max_size); !size.empty()) {
        try {
            result.max_bytes = spool::parse_max_size(size);
        } catch (const Error&) {
            complain(variable::max_size, size, "a size from 64K up, such as 200M");
        }
    }
    // A segment must hold a call's stack, that of its communicator, and much else.
    settings.most_call_site_bytes = std::min<size_t>(settings.most_call_site_bytes, result.max_bytes / 256);
    return result;
}

}  // namespace lockstep::capture
