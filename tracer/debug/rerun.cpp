#include "debug/rerun.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <list>

#include "analysis/call_fields.hpp"
#include "analysis/checker/checked_run.hpp"
#include "debug/command.hpp"
#include "debug/obstacles.hpp"
#include "debug/session.hpp"
#include "feed/socket.hpp"
#include "launch/caught_signals.hpp"
#include "launch/command_line.hpp"
#include "launch/temporary_folder.hpp"
#include "model/text.hpp"

namespace lockstep::debug {
namespace {

using namespace std::chrono_literals;

constexpr int differs = 1, trouble = 2;

const Finding* finding_numbered(const Analysis& analysis, std::optional<int64_t> number) {
    if (!number) return nullptr;
    const auto found = std::ranges::find(analysis.findings, *number, &Finding::id);
    if (found != analysis.findings.end()) return &*found;
    throw Error{fmt::format("there is no finding {}; the trace has {}, which `lockstep check --all` lists", *number,
                            counted(std::ssize(analysis.findings), "finding"))};
}

// A run may have several launches. That of the finding counts, or else the first one's.
ProcessId process_of_rank(const Excerpt& verdict, int64_t rank, const Finding* finding) {
    if (finding == nullptr && !verdict.analysis.findings.empty()) finding = &verdict.analysis.findings.front();
    const int32_t world = finding != nullptr ? finding->world : 0;
    int32_t size = 0;
    for (ProcessId id = 0; id < verdict.trace.processes.size(); ++id) {
        const Process& process = verdict.trace.processes[id];
        if (process.world != world) continue;
        if (process.rank == rank) return id;
        size = std::max(size, process.world_size);
    }
    if (rank >= 0 && rank < size) throw Error{fmt::format("the trace has no record of rank {}", rank)};
    throw Error{
        fmt::format("there is no rank {}; the job had {}, numbered 0 to {}", rank, counted(size, "rank"), size - 1)};
}

struct Client {
    Client(feed::Socket accepted, const Record& record, const SessionOptions& options)
        : socket{std::move(accepted)}, session{record, options} {}

    feed::Socket socket;
    Session session;
    bool has_gone = false;
};

// Returns whether anything came.
bool serve_once(const feed::Socket& listener, std::list<Client>& clients, const Record& record,
                const SessionOptions& options) {
    std::vector<pollfd> watched{{listener.descriptor(), POLLIN}};
    for (const Client& client : clients) watched.push_back({client.has_gone ? -1 : client.socket.descriptor(), POLLIN});
    if (poll(watched.data(), watched.size(), 20) <= 0) return false;
    auto event = watched.begin();
    for (Client& client : clients) {
        if ((++event)->revents == 0) continue;
        const std::optional<std::string> question = client.socket.receive();
        client.has_gone =
            !question ||
            !client.socket.send(spool::encode(client.session.reply(spool::decode<feed::Question>(*question))));
    }
    if (watched.front().revents != 0) clients.emplace_back(listener.accept(), record, options);
    return true;
}

Ending ending_of(JobStatus status) {
    if (status.signal == 0) return {EndKind::exited, status.code};
    const bool is_crash = std::ranges::count(std::array{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}, status.signal) > 0;
    return {is_crash ? EndKind::crashed : EndKind::killed, status.signal};
}

// The program has ended by itself. The status is the debugger's, if there is one.
int conclude(const Record& record, const Session& session, const SessionOptions& options, JobStatus status) {
    const std::string rank = record.rank_text(), ended = ending_text(ending_of(status));
    if (ending_of(status).kind == EndKind::killed) {
        options.say(fmt::format("the rerun was {}.", ended));
        return status.exit_status();
    }
    // The user may have quit at any point.
    if (options.has_debugger && (session.next_step() || fate_after(record.process().ending) != Fate::finished))
        return session.course() == Course::as_recorded ? 0 : differs;
    if (const std::optional<Step> next = session.next_step()) {
        options.say(printable(
            fmt::format("the program differs from the record of {}: it {}, where the job's rank went on to {}.", rank,
                        ended, record.name(*next))));
        return status.exit_status() != 0 ? status.exit_status() : differs;
    }
    std::string text = fmt::format("{} made all its {} with the recorded arguments", rank, record.extent_text());
    text += session.other_inputs() > 0 ? fmt::format(", and {} with other data", session.other_inputs()) : " and data";
    if (!options.has_debugger) {
        const bool as_in_job = ended == ending_text(record.process().ending);
        text += fmt::format(". Then it {}{}", ended, as_in_job ? ", as in the job" : "; " + fate_text(record));
    }
    options.say(printable(text) + ".");
    const int own_status = options.has_debugger ? 0 : status.exit_status();
    return own_status == 0 && session.other_inputs() > 0 ? differs : own_status;
}

// Of a program that starts others, the one that got furthest counts; of a debugger's runs, the last.
int exit_status(const Record& record, const std::list<Client>& clients, const SessionOptions& options,
                JobStatus status) {
    const auto has_begun = [&](const Client& client) {
        return client.session.course() != Course::as_recorded || record.steps().empty() ||
               client.session.next_step() != record.steps().front();
    };
    const auto last = std::find_if(clients.rbegin(), clients.rend(), has_begun);
    if (last == clients.rend()) {
        options.say(
            fmt::format("the program {} before it made any call that Lockstep could see, so it was not fed. If it "
                        "does use MPI or torch.distributed, `lockstep doctor -- PROGRAM` may tell why.",
                        options.has_debugger ? "ended" : ending_text(ending_of(status))));
        return trouble;
    }
    const Session& session = last->session;
    if (session.course() == Course::cannot_feed) return trouble;
    const bool was_ended = session.course() > Course::other_values ||
                           (session.course() == Course::other_values && !options.has_debugger && !options.keep_going);
    return was_ended ? differs : conclude(record, session, options, status);
}

}  // namespace

int rerun(const TraceFile& file, const RerunOptions& options) {
    const Excerpt& verdict = *file.run().verdict();
    const Finding* const finding = finding_numbered(verdict.analysis, options.finding);
    const Record record{file, process_of_rank(verdict, options.rank, finding)};
    const Target target = find_target(record, finding);
    const bool stops = options.debugger != "none" && target.step && (finding != nullptr || *target.step > 0);
    const std::optional<Obstacle> obstacle = first_obstacle(record, stops ? target.step : std::nullopt);
    if (obstacle && !(stops && *target.step < obstacle->step)) {
        options.say(obstacle->text);
        return trouble;
    }
    const Debugger debugger = debugger_for(options.program, options.debugger);
    const TemporaryFolder folder{inherited("TMPDIR", "/tmp"), "lockstep-debug"};
    const SessionOptions session_options{target, folder.path(), debugger != Debugger::none, options.keep_going,
                                         options.say};

    options.say(
        printable(fmt::format("running {} alone as {} of {}. It will write its files again, as it did in the job.",
                              main_program(options.program), record.rank_text(), record.process().world_size)));
    if (obstacle) options.say("the rerun cannot reach the end of the record: " + obstacle->text);

    const feed::Socket listener = feed::Socket::listen_in(folder.path());
    std::list<Client> clients;
    catch_signals();
    Job job{job_for(record, options.program, debugger, target, folder.path())};
    for (;;) {
        // Ctrl-C is the debugger's, or has reached the program by itself.
        for (const CaughtSignal signal : take_signals()) {
            if (!signal.from_terminal) job.send(signal.number);
        }
        if (serve_once(listener, clients, record, session_options)) continue;
        const std::optional<JobStatus> status = job.wait_for(0ms);
        if (!status) continue;
        for (Client& client : clients) client.session.catch_up();
        return exit_status(record, clients, session_options, *status);
    }
}

}  // namespace lockstep::debug
