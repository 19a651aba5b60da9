#include "cli/recording_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "interface/repair_names.hpp"
#include "interface/selector.hpp"
#include "interface/variables.hpp"
#include "launch/command_line.hpp"
#include "spool/location.hpp"

namespace lockstep::cli {
namespace {

constexpr double default_hang_after_seconds = 60;

[[noreturn]] void refuse(std::string_view option, std::string_view variable_name, std::string_view value,
                         std::string_view wanted) {
    throw Error{fmt::format("{} ({}) takes {}, not '{}'", option, variable_name, wanted, value)};
}

bool switched_on(const char* name) {
    const std::string value = inherited(name, "0");
    if (value != "0" && value != "1") throw Error{fmt::format("{} takes 0 or 1, not '{}'", name, value)};
    return value == "1";
}

std::vector<std::string> split_list(const std::string& list, char separator = ',') {
    std::vector<std::string> items;
    std::istringstream stream{list};
    for (std::string item; std::getline(stream, item, separator);) items.push_back(item);
    return items;
}

std::string full_path(const std::string& path) { return std::filesystem::absolute(path).lexically_normal(); }

bool is_run_id(const std::string& text) {
    return text.size() <= 32 && std::ranges::all_of(text, [](unsigned char letter) {
               return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
           });
}

}  // namespace

void RecordingOptions::declare(Arguments& arguments) {
    arguments.option("-o,--output", trace, "TRACE", "The trace file [lockstep-PROGRAM-ID.db]");
    arguments.choice("--payload", payload, {"hash", "full"}, "Also record checksums of the data, or the data");
    arguments.option("--payload-only", payload_only, "LIST",
                     "Keep the data of these ranks or calls only: rank=N, site=FILE:LINE, label=TEXT, seq=FIRST-LAST");
    arguments.option("--own", own, "PATH", "Code in this file or folder is yours, though it is installed; repeatable");
    arguments.flag("--stacks", stacks, "Keep every frame of each call's stack, not only its path");
    arguments.flag("--messages", messages, "Keep every send and receive under MPI, not only the last 256");
    arguments.flag("--guard", guard, "Stop the job before a mismatched call runs");
    arguments.flag_with_value("--repair", repair, "1", "Send repairable calls through the corrected collectives");
    arguments.option("--max-size", max_size, "SIZE", "Cap per process; the newest calls are kept [1G]");
    arguments.option("--hang-after", hang_after, "SECONDS", "Diagnose a standstill after this long [60]");
    arguments.option("--run-id", run_id, "ID", "The same id on each host makes their launches one run");
}

void RecordingOptions::inherit() {
    // Inside another `lockstep run`, the variables are that one's and not the user's.
    if (!inherited(variable::supervised).empty()) return;
    for (const auto& [value, name] : {std::pair{&trace, variable::trace},
                                      {&run_id, variable::run_id},
                                      {&payload, variable::payload},
                                      {&payload_only, variable::payload_only},
                                      {&repair, variable::repair},
                                      {&max_size, variable::max_size},
                                      {&hang_after, variable::hang_after}}) {
        if (value->empty()) *value = inherited(name);
    }
    if (own.empty()) own = split_list(inherited(variable::own), ':');
    std::erase(own, "");
    if (repair == "0") repair.clear();
    stacks = stacks || switched_on(variable::stacks);
    messages = messages || switched_on(variable::messages);
    guard = guard || switched_on(variable::guard);
}

void RecordingOptions::validate() const {
    if (!payload.empty() && payload != "hash" && payload != "full") {
        refuse("--payload", variable::payload, payload, "hash or full");
    }
    if (!payload_only.empty() && payload == "hash")
        throw Error{"--payload-only chooses data to keep, so it needs --payload full"};
    for (const std::string& item : split_list(payload_only)) {
        if (SelectorItems selector; !add_selector_item(selector, item)) {
            refuse("--payload-only", variable::payload_only, item,
                   "rank=N, site=FILE:LINE, label=TEXT or seq=FIRST-LAST");
        }
    }
    for (const std::string& name : split_list(repair)) {
        if (name == "1" || std::ranges::count(lockstep::repair::names, name) > 0) continue;
        std::string known;
        for (const std::string_view other : lockstep::repair::names) known += fmt::format(" {}", other);
        refuse("--repair", variable::repair, name, "names joined by commas, out of" + known);
    }
    for (const std::string& path : own) {
        std::error_code ignored;
        if (!std::filesystem::exists(path, ignored))
            refuse("--own", variable::own, path, "a file or folder that exists");
        if (const std::string full = full_path(path); full.find(':') != std::string::npos) {
            refuse("--own", variable::own, full, "a path without a colon");
        }
    }
    if (!max_size.empty()) std::ignore = spool::parse_max_size(max_size);
    if (const double seconds = hang_after_seconds(); !std::isfinite(seconds) || seconds <= 0) {
        refuse("--hang-after", variable::hang_after, hang_after, "a number of seconds above 0");
    }
    if (!is_run_id(run_id)) refuse("--run-id", variable::run_id, run_id, "up to 32 letters, digits, '-', '_' and '.'");
}

double RecordingOptions::hang_after_seconds() const {
    if (hang_after.empty()) return default_hang_after_seconds;
    char* end = nullptr;
    const double seconds = std::strtod(hang_after.c_str(), &end);
    return *end == '\0' ? seconds : NAN;
}

EnvironmentChanges RecordingOptions::variables() const {
    std::string own_paths;
    for (const std::string& path : own) own_paths += (own_paths.empty() ? "" : ":") + full_path(path);
    EnvironmentChanges changes{
        // Ranks may start in another folder.
        {variable::trace, trace.empty() ? "" : std::filesystem::absolute(trace).string()},
        {variable::run_id, run_id},
        {variable::payload, payload_only.empty() ? payload : "full"},
        {variable::payload_only, payload_only},
        {variable::own, own_paths},
        {variable::stacks, stacks ? "1" : ""},
        {variable::messages, messages ? "1" : ""},
        {variable::guard, guard ? "1" : ""},
        {variable::repair, repair},
        {variable::max_size, max_size},
        {variable::hang_after, hang_after},
    };
    // These have no option, but remote ranks need them too.
    for (const char* name : {"LOCKSTEP_SPOOL_MODE", "LOCKSTEP_CLOCK"}) changes[name] = inherited(name);
    for (auto& [name, value] : changes) {
        if (value == "") value.reset();
    }
    return changes;
}

}  // namespace lockstep::cli
