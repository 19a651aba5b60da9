#include "formats/import.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "formats/readers/analyser_table.hpp"
#include "formats/readers/analyser_text.hpp"
#include "formats/readers/detail_log.hpp"
#include "formats/readers/dump.hpp"
#include "formats/readers/input.hpp"
#include "formats/readers/nccl_log.hpp"
#include "formats/readers/scanner.hpp"
#include "formats/readers/watchdog_log.hpp"
#include "rules/meeting.hpp"

namespace lockstep {
namespace {

using namespace formats;
namespace fs = std::filesystem;

constexpr size_t most_listed_files = 5;

struct File {
    std::string path;
    bool named = false;  // by the user, as opposed to found in a folder
    uintmax_t bytes = 0;
};

void list_folder(const std::string& folder, std::vector<File>& files) {
    std::vector<std::string> paths;
    std::error_code error;
    fs::recursive_directory_iterator entry{folder, error};
    for (; !error && entry != fs::recursive_directory_iterator{}; entry.increment(error)) {
        std::error_code ignored;
        const std::string name = entry->path().filename();
        // Such as .git, editors' copies, and the resource forks in a macOS archive.
        if (name.starts_with('.') || name == "__MACOSX" || name == "lost+found") {
            entry.disable_recursion_pending();
        } else if (entry->is_regular_file(ignored)) {
            paths.push_back(entry->path());
        }
    }
    if (error) throw Error{fmt::format("cannot read the folder {}: {}", folder, error.message())};
    std::ranges::sort(paths);
    for (std::string& path : paths) files.push_back({std::move(path)});
}

// Each file once, however many paths lead to it.
std::vector<File> list_files(const std::vector<std::string>& paths) {
    std::vector<File> all;
    std::error_code error;
    for (const std::string& path : paths) {
        if (path != "-" && !fs::exists(path, error)) {
            throw Error{fmt::format("cannot read {}: {}", path, error ? error.message() : "there is no such file")};
        }
        if (path != "-" && fs::is_directory(path, error)) {
            list_folder(path, all);
        } else {
            all.push_back({path, true});
        }
    }
    std::vector<File> files;
    std::set<fs::path> seen;
    for (File& file : all) {
        const fs::path real = fs::canonical(file.path, error);
        if (!seen.insert(error ? fs::path{file.path} : real).second) continue;
        file.bytes = fs::file_size(file.path, error);
        if (error) file.bytes = 0;
        files.push_back(std::move(file));
    }
    return files;
}

enum class Content : uint8_t { text, pickle, json, archive, other };

Content content_of(std::string_view head) {
    using namespace std::string_view_literals;
    for (const std::string_view magic : {"PK\x03\x04"sv, "\x28\xb5\x2f\xfd"sv,
                                         "\xfd"
                                         "7zXZ"sv,
                                         "BZh9"sv, "\x1f\x8b"sv}) {
        if (head.starts_with(magic)) return Content::archive;
    }
    constexpr size_t tar_magic_offset = 257;
    if (head.size() > tar_magic_offset && head.substr(tar_magic_offset).starts_with("ustar")) return Content::archive;
    if (head.starts_with("SQLite format 3")) return Content::other;
    const bool has_dump_keys = contains(head, "pg_config") || contains(head, "profiling_name") ||
                               (contains(head, "entries") && contains(head, "version"));
    if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
        return has_dump_keys ? Content::pickle : Content::other;
    }
    if (contains(head, "CollectiveFingerPrint(") || contains(head, "CCL INFO ") || contains(head, "WorkNCCL("))
        return Content::text;
    const std::string_view start = json_start(head);
    const size_t first_key = start.find_first_not_of("[ \t\r\n");
    if (has_dump_keys && first_key != std::string_view::npos && start[first_key] == '{') return Content::json;
    const auto controls = std::ranges::count_if(head, [](char letter) { return letter > 0 && letter < '\a'; });
    return static_cast<size_t>(controls) * 100 > head.size() ? Content::other : Content::text;
}

std::string listing(const std::vector<std::string>& items, std::string_view separator) {
    std::string text;
    for (size_t index = 0; index < std::min(items.size(), most_listed_files); ++index) {
        text += (index > 0 ? separator : "");
        text += items[index];
    }
    if (items.size() > most_listed_files) text += fmt::format(" and {} more", items.size() - most_listed_files);
    return text;
}

class Importer {
public:
    explicit Importer(ImportSummary& summary) : summary_{summary} {}

    void read(const File& file, const std::function<void(size_t)>& on_read) {
        const std::string name = file.path == "-" ? "standard input" : file.path;
        const int64_t lines_before = summary_.lines;
        try {
            Input input{file.path, on_read};
            if (read_content(name, input, file.named)) {
                ++summary_.files;
            } else if (!input.cut_off()) {
                unused_.push_back(name);
            }
            if (input.cut_off()) cut_.push_back(name + ": its gzip data is cut off");
        } catch (const LimitExceeded& error) {
            throw Error{fmt::format("cannot import {}: {}", name, error.what())};
        } catch (const Error& error) {
            // Progress throws to cancel, and that is no fault of the file.
            if (cancelled) throw;
            end_file();
            (summary_.lines > lines_before ? cut_ : damaged_).push_back(fmt::format("{}: {}", name, error.what()));
        }
    }

    Trace finish(const std::vector<std::string>& paths) {
        const bool mismatch_reported = detail_.mismatch_reported();
        LoggedRun run = match();
        if (run.ranks.empty()) refuse(paths, mismatch_reported);
        const auto has_failed = [](const auto& rank) { return rank.second.failed_of_mismatch; };
        if (mismatch_reported && std::ranges::none_of(run.ranks, has_failed)) {
            LoggedRank& any = run.ranks.begin()->second;
            any.failure = "PyTorch detected a mismatch between collectives.";
            any.failed_of_mismatch = true;
        }

        summary_.notes = std::move(run.notes);
        if (!unused_.empty()) summary_.notes.push_back("No collective was found in " + listing(unused_, ", ") + ".");
        if (!damaged_.empty()) run.gaps.push_back({GapKind::untraced, "Not read: " + listing(damaged_, "; ") + "."});
        if (!cut_.empty()) {
            run.gaps.push_back({GapKind::cut_short, "Read only in part: " + listing(cut_, "; ") +
                                                        ". Any later calls are missing; copy it again."});
        }
        return build_trace(std::move(run));
    }

    bool cancelled = false;

private:
    // They would all describe the same calls, so the one that tells most is taken. With DETAIL on, only its log has the
    // call that it refused. The watchdog numbers calls as Flight Recorder does, so its lines add to those.
    LoggedRun match() {
        struct Source {
            bool present;
            const char* name;
            int64_t lines;
            bool joins_watchdog;
            std::function<LoggedRun()> match;
        };
        const Source sources[] = {
            {!detail_.empty(), "DETAIL's lines", detail_lines_, false,
             [&] { return match_detail_records(detail_.take_records()); }},
            {dumps_.show_calls(), "Flight Recorder dumps", 0, true, [&] { return match_dumps(std::move(dumps_)); }},
            {!report_.empty(), "the lines of fr_trace's report", report_lines_, true,
             [&] { return match_analysed_calls(report_.take_calls()); }},
            {!table_.empty(), "the rows of fr_trace's table", table_lines_, true, [&] { return table_.match(); }},
            {!nccl_.empty(), "NCCL's lines", nccl_lines_, false,
             [&] { return match_nccl_records(nccl_.take_records()); }},
        };
        LoggedRun run;
        bool joins_watchdog = true;
        std::vector<std::string> others;
        summary_.skipped_lines = summary_.lines - watchdog_lines_;
        for (const Source& source : sources) {
            if (!source.present) continue;
            if (!run.ranks.empty()) {
                others.emplace_back(source.name);
            } else if (LoggedRun matched = source.match(); !matched.ranks.empty()) {
                run = std::move(matched);
                joins_watchdog = source.joins_watchdog;
                summary_.skipped_lines = std::max<int64_t>(summary_.skipped_lines - source.lines, 0);
            }
        }
        if (joins_watchdog) {
            add_watchdog_calls(run, watchdog_.take_records());
        } else {
            add_watchdog_failure(run, watchdog_.take_records());
        }
        if (!others.empty()) {
            run.notes.push_back(
                sentence(listing(others, " and ") + " were left out, as one trace has one source; import them apart"));
        }
        return run;
    }

    bool read_content(const std::string& name, Input& input, bool named) {
        switch (content_of(input.head())) {
            case Content::text: return read_log(input);
            case Content::pickle: dumps_.add(name, parse_pickle(input.read_all())); return true;
            case Content::json: dumps_.add(name, parse_json(input.read_all())); return true;
            case Content::archive:
                if (named) throw Error{"it is an archive; unpack it first, as only plain gzip is read directly"};
                break;
            case Content::other: break;
        }
        return false;
    }

    bool read_log(Input& input) {
        const int64_t used_before = used_lines();
        input.read_lines([&](std::string_view line) {
            ++summary_.lines;
            if (detail_.read_line(line)) ++detail_lines_;
            if (nccl_.read_line(line)) ++nccl_lines_;
            if (watchdog_.read_line(line)) ++watchdog_lines_;
            if (report_.read_line(line)) ++report_lines_;
            if (table_.read_line(line)) ++table_lines_;
            detail_was_on_ |= contains(line, "debug level is set to DETAIL");
            analyser_ran_ |= contains(line, "this collective entry");
        });
        end_file();
        return used_lines() > used_before;
    }

    [[nodiscard]] int64_t used_lines() const {
        return detail_lines_ + nccl_lines_ + watchdog_lines_ + report_lines_ + table_lines_;
    }

    void end_file() {
        detail_.end_file();
        watchdog_.end_file();
        report_.end_file();
        table_.end_file();
    }

    [[noreturn]] void refuse(const std::vector<std::string>& paths, bool mismatch_reported) const {
        if (!damaged_.empty()) throw Error{"cannot import " + listing(damaged_, "; ")};
        if (!cut_.empty()) throw Error{"cannot import " + listing(cut_, "; ")};
        std::vector<std::string> names = paths;
        std::ranges::replace(names, std::string{"-"}, std::string{"standard input"});
        throw Error{fmt::format(
            "found no collective in {}: {}", listing(names, ", "),
            mismatch_reported
                ? "PyTorch detected a mismatch, but its line is cut off before it names a call; import the whole line"
                : remedy())};
    }

    [[nodiscard]] const char* remedy() const {
        if (report_lines_ > 0 || analyser_ran_)
            return "fr_trace's text names no call and its ranks; import the dumps that it read";
        if (!dumps_.all.empty()) return "the Flight Recorder dumps are empty; run with TORCH_FR_BUFFER_SIZE=2000";
        if (nccl_lines_ > 0) return "NCCL logs its calls only with NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,COLL";
        if (detail_was_on_) return "DETAIL was on, but logged no call; make sure that TORCH_CPP_LOG_LEVEL=INFO is set";
        return "it is no Lockstep trace, and no log of calls or of a watchdog's timeout. For PyTorch, set "
               "TORCH_DISTRIBUTED_DEBUG=DETAIL and "
               "TORCH_CPP_LOG_LEVEL=INFO, or keep Flight Recorder's dumps (TORCH_FR_BUFFER_SIZE=2000). For NCCL, set "
               "NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,COLL";
    }

    ImportSummary& summary_;
    DetailLog detail_;
    NcclLog nccl_;
    WatchdogLog watchdog_;
    AnalyserText report_;
    AnalyserTable table_;
    Dumps dumps_;
    int64_t watchdog_lines_ = 0;
    int64_t report_lines_ = 0;
    int64_t table_lines_ = 0;
    bool analyser_ran_ = false;
    int64_t detail_lines_ = 0;
    int64_t nccl_lines_ = 0;
    bool detail_was_on_ = false;
    std::vector<std::string> unused_;
    std::vector<std::string> damaged_;
    std::vector<std::string> cut_;
};

}  // namespace

Trace import_logs(const std::vector<std::string>& paths, const Progress& progress, ImportSummary* summary) {
    const std::vector<File> files = list_files(paths);
    double total_bytes = 1;
    for (const File& file : files) total_bytes += static_cast<double>(file.bytes);

    ImportSummary own_summary;
    Importer importer{summary ? * summary = {} : own_summary};
    double done_bytes = 0;
    const auto on_read = [&](size_t bytes) {
        done_bytes += static_cast<double>(bytes);
        importer.cancelled = true;
        if (progress) progress("Importing", std::min(done_bytes / total_bytes, 1.0));
        importer.cancelled = false;
    };
    for (const File& file : files) importer.read(file, on_read);
    return importer.finish(paths);
}

}  // namespace lockstep
