// A live monitor for terminals. It only reads the trace, so the job never waits for it.
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <set>
#include <thread>
#include <utility>

#include "analysis/call_fields.hpp"
#include "analysis/pulse.hpp"
#include "analysis/report.hpp"
#include "analysis/text_table.hpp"
#include "cli/command.hpp"
#include "cli/open_trace.hpp"
#include "cli/suppress_option.hpp"
#include "launch/caught_signals.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct WatchOptions {
    std::string path;
    double interval_s = 0.5;
    bool once = false;
    SuppressOption suppress;
};

// The job at one moment.
struct Look {
    const Trace& trace;
    const Analysis& analysis;
    Pulse pulse;
};

Look look_at(const CheckedRun& run, PulseMeter& meter) {
    const auto& [trace, analysis] = *run.verdict();
    return {trace, analysis, meter.measure(trace, analysis.waits)};
}

std::string headline(const WatchOptions& options, const Look& look) {
    const std::string rate = fmt::format(", {:.0f} calls/s", look.pulse.calls_per_second);
    return fmt::format("{}: {}, {}{}\n", printable(options.path), counted(look.trace.rank_count(), "rank"),
                       counted(look.trace.call_count(), "call"), look.trace.running() ? rate : ", ended");
}

std::string standstill_banner(const Look& look, bool colour) {
    if (look.pulse.standstill_ns == 0) return {};
    return styled("STANDSTILL: no call for " + duration_text(look.pulse.standstill_ns), "1;7;33", colour) + "\n";
}

std::string ranks_table(const Look& look, size_t most_rows, bool colour) {
    const WaitGraph& waits = look.analysis.waits;
    const std::vector<Crowd> crowds = gather_crowds(look.trace, waits);
    TextTable table{"lrll"};
    for (const Crowd& crowd : std::span{crowds}.first(std::min(crowds.size(), most_rows))) {
        const ProcessId first = crowd.processes.front();
        std::vector<ProcessId> awaited;
        for (const ProcessId process : crowd.processes) {
            awaited.insert(awaited.end(), waits[process].waits_for.begin(), waits[process].waits_for.end());
        }
        std::ranges::sort(awaited);
        awaited.erase(std::unique(awaited.begin(), awaited.end()), awaited.end());
        const bool guilty = look.pulse.standstill_ns > 0 && (crowd.absent || waits[first].in_cycle);
        table.add({processes_text(look.trace, crowd.processes), duration_text(crowd.for_ns),
                   whereabouts(look.trace, waits, first),
                   awaited.empty() ? "" : "waits for " + processes_text(look.trace, awaited)},
                  guilty ? "1;31" : "");
    }
    const auto hidden = static_cast<int64_t>(crowds.size() - std::min(crowds.size(), most_rows));
    return table.text("  ", colour) + (hidden > 0 ? "  and ranks at " + counted(hidden, "other place") + "\n" : "");
}

bool is_alarm(const Finding& finding) { return finding.follows == 0 && finding.severity != Severity::note; }

std::string whole_picture(const WatchOptions& options, const Look& look, size_t most_rows, bool colour) {
    std::string text =
        headline(options, look) + standstill_banner(look, colour) + "\n" + ranks_table(look, most_rows, colour);
    for (const Finding& finding : look.analysis.findings) {
        if (is_alarm(finding)) text += "\n" + finding_text(look.trace, finding, {.colour = colour});
    }
    return text;
}

// Redraws in place on the terminal's second screen, and gives the first one back.
class Screen {
public:
    Screen() { emit("\033[?1049h\033[?25l\033[?7l"); }
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen() { emit("\033[0m\033[?7h\033[?25h\033[?1049l"); }

    [[nodiscard]] static size_t rows() {
        winsize size{};
        return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 2 ? size.ws_row : 24;
    }

    static void show(const std::string& text) {
        std::string frame = "\033[H";
        size_t start = 0;
        for (size_t row = 1; row < rows() && start < text.size(); ++row) {
            const size_t end = std::min(text.find('\n', start), text.size());
            frame += "\033[2K" + text.substr(start, end - start) + "\n";
            start = end + 1;
        }
        emit(frame + "\033[0m\033[J" + (start < text.size() ? "More: lockstep check. " : "") +
             "Ctrl-C stops watching.");
    }

private:
    static void emit(const std::string& text) {
        std::fputs(text.c_str(), stdout);
        std::fflush(stdout);
    }
};

// For a pipe or a file: findings and standstills as they arise, and where the ranks stand every few seconds.
class PipedWatch {
public:
    void note(const WatchOptions& options, const Look& look) {
        constexpr std::chrono::seconds between_tables{10};
        const bool standstill = look.pulse.standstill_ns > 0;
        if (standstill != std::exchange(standstill_, standstill) || Clock::now() >= next_table_) {
            print(headline(options, look) + standstill_banner(look, false) + ranks_table(look, 20, false));
            next_table_ = Clock::now() + between_tables;
        }
        for (const Finding& finding : look.analysis.findings) {
            // A stall's title says how long it has lasted, which is no news.
            const std::string news = finding.kind != Kind::stalled_rank
                                         ? finding.title
                                         : ranks_text(finding.suspects) + " #" + std::to_string(finding.seq);
            if (is_alarm(finding) && told_.insert(news).second) print(finding_text(look.trace, finding, {}));
        }
        std::fflush(stdout);
    }

private:
    bool standstill_ = false;
    Clock::time_point next_table_;
    std::set<std::string> told_;
};

// Between two launches of one run no process is running, but the run still holds its spool.
bool may_go_on(const WatchOptions& options, const Trace& trace) {
    return trace.running() || access((options.path + ".spool").c_str(), F_OK) == 0;
}

// Returns false if the user has had enough.
bool rest(Seconds duration) {
    const auto until = Clock::now() + duration;
    while (take_signals().empty()) {
        if (Clock::now() >= until) return true;
        std::this_thread::sleep_for(std::min<Seconds>(until - Clock::now(), Seconds{0.05}));
    }
    return false;
}

void follow(const WatchOptions& options, OpenedTrace& opened, PulseMeter& meter) {
    const char* terminal = std::getenv("TERM");
    std::optional<Screen> screen;
    if (isatty(STDOUT_FILENO) == 1 && terminal != nullptr && std::string_view{terminal} != "dumb") screen.emplace();
    PipedWatch piped;
    for (Clock::time_point start = Clock::now(); may_go_on(options, opened.verdict().trace);) {
        const Look look = look_at(opened.run(), meter);
        if (screen) {
            Screen::show(whole_picture(options, look, Screen::rows() / 2, wants_colour(STDOUT_FILENO)));
        } else {
            piped.note(options, look);
        }
        // However large the job, at least half of the time is left to it.
        if (!rest(std::max<Seconds>(Seconds{options.interval_s}, Clock::now() - start))) return;
        start = Clock::now();
        opened.refresh();
    }
}

int watch(const WatchOptions& options) {
    if (!(options.interval_s >= 0.05 && options.interval_s <= 3600))
        throw Error{"--interval takes 0.05 to 3600 seconds"};
    Suppressions suppressions = options.suppress.read();
    if (!options.once && is_starting(options.path)) {
        std::fputs("lockstep: waiting for the job to start\n", stderr);
        while (is_starting(options.path)) std::this_thread::sleep_for(Seconds{options.interval_s});
    }
    OpenedTrace opened{options.path, std::move(suppressions)};
    PulseMeter meter;
    if (opened.file() != nullptr && may_go_on(options, opened.verdict().trace)) {
        catch_signals();
        if (options.once) {
            // A rate takes two looks.
            look_at(opened.run(), meter);
            rest(Seconds{options.interval_s});
            opened.refresh();
        } else {
            follow(options, opened, meter);
        }
        stop_catching_signals();
    }

    const Look look = look_at(opened.run(), meter);
    const bool colour = wants_colour(STDOUT_FILENO);
    if (look.trace.running()) {
        print(whole_picture(options, look, 20, colour));
    } else {
        print(headline(options, look) + "\n" + ranks_table(look, 20, colour) + "\n" +
              report_text(look.trace, look.analysis, {.trace_path = options.path, .colour = colour}));
    }
    return look.analysis.count(Severity::error) > 0 ? exit_errors_found : exit_clean;
}

Action declare(Arguments& arguments) {
    const auto options = std::make_shared<WatchOptions>();
    arguments.required("TRACE", options->path, "The trace of a running job");
    arguments.option("--interval", options->interval_s, "SECONDS", "The time between looks; 0.5 by default");
    arguments.flag("--once", options->once, "Print how the job stands now, and exit");
    options->suppress.declare(arguments);
    return [options] { return watch(*options); };
}

const Command command{"watch", "Follow a running job in the terminal", declare};

}  // namespace
}  // namespace lockstep::cli
