#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>

#include "analysis/call_fields.hpp"
#include "analysis/delays.hpp"
#include "analysis/message_fields.hpp"
#include "analysis/pulse.hpp"
#include "analysis/statistics.hpp"
#include "analysis/text_table.hpp"
#include "cli/command.hpp"
#include "cli/open_trace.hpp"
#include "model/error.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep::cli {
namespace {

struct Options {
    std::string path;
    bool json = false;
    int64_t top = 10;
};

// These two go by DeviceTimes.
constexpr std::string_view device_times_names[] = {"not_needed", "none", "some", "all"};
constexpr std::string_view device_times_texts[] = {
    "", "The trace has no GPU times, so the calls that ran on a GPU count no time.\n",
    "Calls on a GPU count from their start there to their finish. Some have no GPU times, and count no time.\n",
    "Calls on a GPU count from their start there to their finish.\n"};

std::string table_text(const std::string& heading, const std::vector<TimeRow>& rows, size_t top, bool colour) {
    if (rows.empty()) return "";
    TextTable table{"lrrrrr"};
    table.add({heading, "calls", "data", "time", "waiting", "longest"}, "1");
    for (const TimeRow& row : std::span{rows}.first(std::min(top, rows.size()))) {
        table.add({row.name, std::to_string(row.calls), bytes_text(row.bytes), duration_text(row.total_ns),
                   duration_text(row.waiting_ns), duration_text(row.longest_ns)});
    }
    if (rows.size() > top) table.add({fmt::format("and {} more", rows.size() - top)});
    return table.text("", colour) + "\n";
}

// The ranks that held the others up longest come first.
std::vector<ProcessId> by_delay_caused(const Statistics& statistics) {
    std::vector<ProcessId> order(statistics.ranks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](ProcessId id) { return statistics.ranks[id].caused_ns; });
    return order;
}

std::string statistics_text(const Trace& trace, const Statistics& statistics, size_t top) {
    const bool colour = wants_colour(STDOUT_FILENO);
    std::string text =
        fmt::format("{} on {}", extent_text(trace, calls_ever_recorded(trace)), counted(trace.rank_count(), "rank"));
    if (statistics.span_ns > 0)
        text += fmt::format(" over {}. Times are sums over all ranks", duration_text(statistics.span_ns));
    text += ".\n\n";
    text += table_text("operation", statistics.by_op, top, colour) +
            table_text("communicator", statistics.by_comm, top, colour) +
            table_text("site", statistics.by_site, top, colour);
    const std::vector<ProcessId> order = by_delay_caused(statistics);
    const bool any_blocked =
        std::ranges::any_of(statistics.ranks, [](const RankTime& rank) { return rank.blocked_ns > 0; });
    TextTable table{"llrrrrr"};
    table.add(
        {"rank", "host", "time", "waiting", "came last", "held others up", any_blocked ? "blocked in messages" : ""},
        "1");
    for (const ProcessId id : std::span{order}.first(std::min(top, order.size()))) {
        const RankTime& rank = statistics.ranks[id];
        table.add({std::to_string(trace.processes[id].rank), trace.processes[id].host, duration_text(rank.total_ns),
                   duration_text(rank.waiting_ns), std::to_string(rank.last_arrivals), duration_text(rank.caused_ns),
                   any_blocked ? duration_text(rank.blocked_ns) : ""});
    }
    if (order.size() > top) table.add({fmt::format("and {} more", order.size() - top)});
    text += table.text("", colour) + "\n";
    if (!order.empty() && statistics.ranks[order.front()].caused_ns > 0) {
        text += fmt::format("The others waited most for rank {}: {}.\n", trace.processes[order.front()].rank,
                            duration_text(statistics.ranks[order.front()].caused_ns));
        if (const auto& loss = statistics.ranks[order.front()].loss) text += printable(loss_text(trace, *loss)) + "\n";
    }
    if (statistics.clock_error_ns > 0) {
        text +=
            fmt::format("The hosts' clocks are aligned to within {}. Shorter waits between hosts are not counted.\n",
                        duration_text(statistics.clock_error_ns));
    }
    if (!std::ranges::all_of(trace.processes,
                             [](const Process& process) { return process.exits_known && process.times_known; })) {
        text += "The source does not say when calls returned, so their time is not counted.\n";
    }
    return text + std::string{device_times_texts[static_cast<size_t>(statistics.device_times)]};
}

using Json = nlohmann::ordered_json;

Json peers_json(const Process& process) {
    Json peers = Json::array();
    if (!process.time_spent) return peers;
    for (const auto& [rank, ns] : process.time_spent->blocked) peers.push_back({{"rank", rank}, {"ns", ns}});
    return peers;
}

Json loss_json(const Trace& trace, const TimeSpent::InStretch& loss) {
    const auto& [from_site, from_stack, to_site, to_stack] = loss.stretch;
    return {{"from", from_site == no_id ? Json{} : Json(path_of(trace, from_site, from_stack).text())},
            {"to", path_of(trace, to_site, to_stack).text()},
            {"ns", loss.ns}};
}

std::string statistics_json(const Trace& trace, const Statistics& statistics) {
    const auto rows_json = [](const std::vector<TimeRow>& rows) {
        Json list = Json::array();
        for (const TimeRow& row : rows) {
            list.push_back({{"name", row.name},
                            {"calls", row.calls},
                            {"bytes", row.bytes},
                            {"total_ns", row.total_ns},
                            {"waiting_ns", row.waiting_ns},
                            {"longest_ns", row.longest_ns}});
        }
        return list;
    };
    Json ranks = Json::array();
    for (const ProcessId id : by_delay_caused(statistics)) {
        const Process& process = trace.processes[id];
        const RankTime& rank = statistics.ranks[id];
        ranks.push_back({{"world", process.world},
                         {"rank", process.rank},
                         {"host", process.host},
                         {"total_ns", rank.total_ns},
                         {"waiting_ns", rank.waiting_ns},
                         {"last_arrivals", rank.last_arrivals},
                         {"caused_ns", rank.caused_ns},
                         {"blocked_ns", rank.blocked_ns},
                         {"blocked_on", peers_json(process)},
                         {"lost", rank.loss ? loss_json(trace, *rank.loss) : Json{}}});
    }
    const Json json{{"span_ns", statistics.span_ns},
                    {"clock_error_ns", statistics.clock_error_ns},
                    {"gpu_times", device_times_names[static_cast<size_t>(statistics.device_times)]},
                    {"operations", rows_json(statistics.by_op)},
                    {"comms", rows_json(statistics.by_comm)},
                    {"sites", rows_json(statistics.by_site)},
                    {"ranks", std::move(ranks)}};
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

int stats(const Options& options) {
    if (options.top < 1) throw Error{"--top must be at least 1"};
    const OpenedTrace opened{options.path};
    const Trace& trace = opened.verdict().trace;
    const Statistics statistics = opened.run().statistics();
    print(options.json ? statistics_json(trace, statistics) : statistics_text(trace, statistics, options.top));
    return exit_clean;
}

Action declare(Arguments& arguments) {
    auto options = std::make_shared<Options>();
    arguments.required("TRACE", options->path, "A trace, or logs that `lockstep import` reads");
    arguments.flag("--json", options->json, "Print every row, as JSON");
    arguments.option("--top", options->top, "N", "Rows per table (10)");
    return [options] { return stats(*options); };
}

const Command command{"stats", "Show where the time goes, and which rank the others wait for", declare};

}  // namespace
}  // namespace lockstep::cli
