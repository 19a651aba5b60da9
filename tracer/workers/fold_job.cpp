#include "workers/fold_job.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "launch/command_line.hpp"
#include "launch/own_mpi_job.hpp"
#include "spool/location.hpp"
#include "store/folder.hpp"
#include "store/lock_folder.hpp"
#include "store/open.hpp"
#include "store/spool_folder.hpp"

namespace lockstep::workers {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr const char* nothing_is_lost = "Nothing is lost: the next fold goes on where this one stopped";

// An empty file beside the trace, into which the writer puts its report.
class Token {
public:
    explicit Token(const std::string& trace) {
        const std::string prefix = trace + ".fold-";
        std::error_code ignored;
        for (fs::directory_iterator entry{fs::path{trace}.parent_path(), ignored}; entry != fs::directory_iterator{};
             entry.increment(ignored)) {
            const std::string& path = entry->path().native();
            if (path.starts_with(prefix) && !store::process_lives(path.substr(prefix.size())).value_or(true))
                unlink(path.c_str());
        }
        path_ = prefix + store::own_process_name() + "report";
        if (!spool::File{path_, O_WRONLY | O_CREAT | O_TRUNC})
            throw Error{fmt::format("cannot write beside {}: {}", trace, spool::error_text(errno))};
    }
    Token(const Token&) = delete;
    Token& operator=(const Token&) = delete;
    ~Token() { unlink(path_.c_str()); }

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::optional<Report> report() const {
        try {
            const std::string bytes = spool::read_start(path_, 1 << 24);
            return bytes.empty() ? std::nullopt : std::optional{store::unpack<Report>(bytes)};
        } catch (const spool::Damage&) {
            return std::nullopt;
        }
    }

private:
    std::string path_;
};

// Launchers differ in what they do to spaces and quotes on the way to another host.
std::string argument_for(const Orders& orders) {
    std::string digits;
    for (const unsigned char byte :
         spool::encode(std::vector{orders.trace, orders.token, std::to_string(orders.wait_seconds),
                                   std::string{orders.job_ended ? "ended" : ""}}))
        digits += fmt::format("{:02x}", byte);
    return digits;
}

std::string library_in_spool_file(const std::string& path) {
    const store::OpenedSpool opened = store::open_spool_file(path, false);
    if (!opened.reader) return "";
    opened.reader->seek(opened.reader->oldest());
    // Each segment names it among its first records.
    spool::Item item;
    for (int records = 0; records < 16 && opened.reader->next(item); ++records) {
        if (item.slot.tag() == spool::Tag::record && item.kind() == spool::RecordKind::library)
            return spool::decode<spool::LibraryRecord>(item.body).library;
    }
    return "";
}

// Empty if this host has no sign of it.
std::string recorded_library(const std::string& trace) {
    try {
        const std::vector<std::string> files = store::spool_files(spool::folder_of(trace));
        if (!files.empty()) return library_in_spool_file(files.front());
        const auto database = store::open_trace_database(trace, store::OldFormat::migrate_copy);
        store::Rows row = database->query("SELECT library FROM processes");
        return row.next() ? row.text() : "";
    } catch (const Error&) {
        // The workers will tell what is wrong with the files.
        return "";
    }
}

Error failure_of(const FoldJob& job, JobStatus status, std::string output) {
    if (const size_t mark = output.find(complaint_mark); mark != std::string::npos) {
        const size_t start = mark + std::string_view{complaint_mark}.size();
        return Error{output.substr(start, output.find('\n', start) - start)};
    }
    // Launchers frame their messages with rules and blank lines.
    constexpr size_t most_letters = 600;
    std::ranges::replace(output, '\n', ' ');
    const auto repeats = [](char one, char next) { return one == next && (one == ' ' || one == '='); };
    output.erase(std::unique(output.begin(), output.end(), repeats), output.end());
    for (size_t rule = 0; (rule = output.find("---", rule)) != std::string::npos;)
        output.erase(rule, output.find_first_not_of("- ", rule) - rule);
    output.erase(0, output.find_first_not_of(' '));
    output.resize(std::min(output.find_last_not_of(" .") + 1, most_letters));
    return Error{fmt::format("the workers did not finish: `{}` ended with status {}{}{}. {}",
                             command_text(job.launcher), status.exit_status(),
                             output.empty() ? "" : ", and said: ", output, nothing_is_lost)};
}

}  // namespace

Report run(const FoldJob& job) {
    const std::string trace = fs::absolute(store::trace_named_by(job.trace));
    require_program(job.launcher.at(0));
    const Token token{trace};
    JobOptions options =
        job_options_for({.program = "fold",
                         .without_mpi = "leave out --launcher",
                         .argument = argument_for({trace, token.path(), job.job_ended, job.wait_seconds}),
                         .launcher = job.launcher,
                         .mpi = job.mpi,
                         .recorded_library = recorded_library(trace)});
    // The workers are part of this command, for the terminal and for the scheduler.
    options.own_session = false;
    // Or srun would let the others wait for a worker that has died.
    options.environment["SLURM_KILL_BAD_EXIT"] = "1";

    Job workers{options};
    std::optional<JobStatus> status;
    while (!(status = workers.wait_for(200ms))) {
        if (!job.is_cancelled()) continue;
        workers.end(3s);
        throw Error{fmt::format("the fold was interrupted. {}", nothing_is_lost)};
    }
    const std::string output = workers.standard_error() + workers.standard_output();
    workers.end(3s);
    const std::optional<Report> report = token.report();
    if (!report) throw failure_of(job, *status, output);
    if (!report->error.empty()) throw Error{report->error};
    // Opening it fills the view of findings.
    if (report->processes > 0) static_cast<void>(TraceFile{trace, TraceFile::AsFolded{}});
    return *report;
}

Orders orders_in(const std::string& argument) {
    std::string bytes(argument.size() / 2, '\0');
    for (size_t index = 0; index < bytes.size(); ++index)
        bytes[index] = static_cast<char>(std::stoi(argument.substr(2 * index, 2), nullptr, 16));
    const auto words = spool::decode<std::vector<std::string>>(bytes);
    return {words.at(0), words.at(1), !words.at(3).empty(), std::stod(words.at(2))};
}

void leave_report(const Orders& orders, const Report& report) {
    const std::string bytes = store::pack(report);
    const spool::File token{orders.token, O_WRONLY};
    // Whoever started the job may have been killed, and then nobody wants to know.
    if (token && !token.write(0, bytes.data(), bytes.size()))
        throw Error{report.error.empty() ? "cannot write " + orders.token + ": " + spool::error_text(errno)
                                         : report.error};
}

}  // namespace lockstep::workers
