#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "analysis/device_queue.hpp"
#include "formats/export.hpp"
#include "formats/perfetto_events.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

using perfetto::Members;
using perfetto::micros;
using perfetto::Track;

// What a context's calls share.
struct SharedText {
    std::string name;
    Members arguments;
};

SharedText shared_text(const Trace& trace, const CallContext& context) {
    const Fingerprint& call = trace.fingerprints[context.fingerprint];
    SharedText shared{json_string(display_name(call.op, call.form))};
    Members& arguments = shared.arguments;
    if (context.comm != no_id) arguments.text("comm", trace.comms[context.comm].name);
    if (const Buffer* const buffer = call.primary()) {
        arguments.text("data", buffer_text(*buffer)).text("device", device_name(buffer->device));
        arguments.number("bytes", buffer->bytes());
    }
    if (call.send && call.recv) arguments.text("recv", buffer_text(*call.recv));
    arguments.text("root", root_text(call.root)).text("reduce_op", reduce_op_name(call.reduce_op));
    if (context.label != no_id) arguments.text("label", trace.labels[context.label]);
    if (call.subject) arguments.text("module", call.subject->text());
    if (context.site != no_id) arguments.text("site", trace.sites[context.site].description());
    if (context.stack != no_id) arguments.text("path", path_of(trace, context.site, context.stack).text());
    return shared;
}

class PerfettoWriter {
public:
    PerfettoWriter(const CheckedRun& run, const TextSink& sink)
        : run_{run},
          trace_{run.verdict()->trace},
          analysis_{run.verdict()->analysis},
          sink_{sink},
          events_{run, sink},
          threads_(trace_.processes.size()),
          steps_(trace_.processes.size()) {}

    void write() {
        Members about;
        about.number("ranks", trace_.rank_count()).text("command", trace_.command).text("source", trace_.source);
        sink_(fmt::format(R"({{"displayTimeUnit":"ns","otherData":{},"traceEvents":[)", about.object()));
        for (ProcessId id = 0; id < trace_.processes.size(); ++id) write_process_name(id);
        for (size_t index = 0; index < run_.page_count(); ++index) {
            const std::shared_ptr<const Trace> page = run_.calls_of(index);
            for (ProcessId id = 0; id < trace_.processes.size(); ++id) {
                write_calls(*page, id);
                write_steps(page->processes[id], id);
            }
        }
        perfetto::write_messages(run_, events_);
        for (ProcessId id = 0; id < trace_.processes.size(); ++id) write_waits(id);
        for (const Finding& finding : analysis_.findings) write_finding(finding);
        sink_("\n]}\n");
    }

private:
    void instant(Track track, int64_t time_ns, char scope, std::string_view rest) {
        events_.write(
            'i', track,
            fmt::format(R"("s":"{}","ts":{},{})", scope, micros(events_.aligned(track.process, time_ns)), rest));
    }

    // Spans on a thread's own track must nest. Any other goes on a track of its own.
    void span(Track track, int64_t start_ns, int64_t end_ns, bool nests, std::string_view name, std::string_view args) {
        if (!nests) return span_apart(track, "pending", start_ns, end_ns, name, args);
        const int64_t start = events_.aligned(track.process, start_ns);
        const int64_t end = std::max(events_.aligned(track.process, end_ns), start);
        events_.write('X', track,
                      fmt::format(R"("cat":"collective","name":{},"ts":{},"dur":{},"args":{})", name, micros(start),
                                  micros(end - start), args));
    }

    void span_apart(Track track, std::string_view category, int64_t start_ns, int64_t end_ns, std::string_view name,
                    std::string_view args) {
        const int64_t start = events_.aligned(track.process, start_ns);
        const int64_t end = std::max(events_.aligned(track.process, end_ns), start);
        const std::string common =
            fmt::format(R"("cat":"{}","name":{},"id2":{{"local":"{:#x}"}})", category, name, ++spans_apart_);
        events_.write('b', track, fmt::format(R"({},"ts":{},"args":{})", common, micros(start), args));
        events_.write('e', track, fmt::format(R"({},"ts":{})", common, micros(end)));
    }

    void write_process_name(ProcessId id) {
        const Process& process = trace_.processes[id];
        const std::string name = fmt::format("rank {}{}{}{}", process.rank,
                                             process.world == 0 ? "" : fmt::format(" of world {}", process.world),
                                             process.host.empty() ? "" : " on ", process.host);
        events_.write('M', {id}, fmt::format(R"("name":"process_name","args":{{"name":{}}})", json_string(name)));
        events_.write('M', {id},
                      fmt::format(R"("name":"process_sort_index","args":{{"sort_index":{}}})",
                                  int64_t{process.world} * trace_.rank_count() + process.rank));
    }

    // Until when a thread's track is taken: by a single call or a composite, and by a part of that composite.
    struct Occupation {
        int64_t outer_until_ns = std::numeric_limits<int64_t>::min();
        int64_t part_until_ns = std::numeric_limits<int64_t>::min();

        bool admits(Nesting nesting, int64_t start_ns, int64_t end_ns) {
            const bool inside = nesting == Nesting::part && start_ns >= part_until_ns && end_ns <= outer_until_ns;
            if (!inside && start_ns < outer_until_ns) return false;
            (inside ? part_until_ns : outer_until_ns) = end_ns;
            return true;
        }
    };

    void write_calls(const Trace& page, ProcessId id) {
        const Process& process = page.processes[id];
        std::vector<SharedText> shared;
        std::map<uint32_t, Occupation>& threads = threads_[id];
        for (const CallContext& context : process.contexts) {
            shared.push_back(shared_text(page, context));
            if (!threads.try_emplace(context.thread).second) continue;
            events_.write('M', {id, context.thread},
                          fmt::format(R"("name":"thread_name","args":{{"name":"thread {}"}})", context.thread));
        }
        for (CallRef call{id, 0}; call.index < process.calls.size(); ++call.index) {
            const CallContext& context = page.context(call);
            const SharedText& text = shared[process.calls.context(call.index)];
            const std::string arguments = arguments_of(page, call, text.arguments);
            const int64_t start_ns = page.enter_ns(call);
            if (!process.exits_known) {
                instant({id, context.thread}, start_ns, 't',
                        fmt::format(R"("cat":"collective","name":{},"args":{})", text.name, arguments));
                continue;
            }
            if (has_started(page, call)) {
                span_apart({id, context.thread}, "gpu", begun_ns(page, call),
                           page.exit_ns(call).value_or(process.last_seen_ns), text.name, arguments);
            }
            // A log does not have the host's return.
            const int64_t end_ns = (process.imported ? page.exit_ns(call) : page.returned_ns(call))
                                       .value_or(std::max(process.last_seen_ns, start_ns));
            const Form form = page.fingerprint(call).form;
            const bool blocks = form != Form::nonblocking && form != Form::persistent_start;
            const bool nests = blocks && threads[context.thread].admits(context.nesting, start_ns, end_ns);
            span({id, context.thread}, start_ns, end_ns, nests, text.name, arguments);
        }
    }

    [[nodiscard]] static std::string arguments_of(const Trace& page, CallRef call, Members arguments) {
        const Process& process = page.processes[call.process];
        const int64_t seq = page.seq(call);
        arguments.number("rank", process.rank).number("seq", seq == no_seq ? std::nullopt : std::optional{seq});
        if (process.exits_known && !process.calls.finished(call.index)) {
            arguments.text("unfinished", ending_text(process.ending));
        }
        if (page.fingerprint(call).only_enqueued && !has_started(page, call))
            arguments.text("gpu_times",
                           page.followed(call) && !page.exit_ns(call) ? "no start was reported" : "unknown");
        arguments.number("step", page.step(call));
        const CallDetail* const detail = page.detail(call);
        if (detail && detail->error) arguments.text("error", detail->error->text);
        return arguments.object();
    }

    void write_waits(ProcessId id) {
        const Process& process = trace_.processes[id];
        for (const Wait& wait : process.waits) {
            Members arguments;
            arguments.text("unfinished", ending_text(process.ending));
            if (wait.site != no_id) arguments.text("site", trace_.sites[wait.site].description());
            if (wait.stack != no_id) arguments.text("path", path_of(trace_, wait.site, wait.stack).text());
            span({id, wait.thread}, wait.since_ns, process.last_seen_ns, false, json_string(wait.function),
                 arguments.object());
        }
    }

    void write_steps(const Process& process, ProcessId id) {
        for (const Step& step : process.steps) {
            instant({id}, step.time_ns, 'p',
                    fmt::format(R"("cat":"step","name":"step","args":{{"step":{}}})", ++steps_[id]));
        }
    }

    // At its call, or else at the last of its messages.
    [[nodiscard]] std::pair<ProcessId, int64_t> moment_of(const Finding& finding) const {
        if (const CallRef call = finding.call)
            return {call.process, events_.aligned(call.process, trace_.enter_ns(call))};
        std::pair<ProcessId, int64_t> last{0, 0};
        for (const RankGroup& group : finding.groups) {
            if (!group.message) continue;
            const int64_t time_ns = events_.aligned(group.message->process, group.message->enter_ns);
            if (time_ns >= last.second) last = {group.message->process, time_ns};
        }
        return last;
    }

    void write_finding(const Finding& finding) {
        Members arguments;
        arguments.number("id", finding.id).text("kind", kind_name(finding.kind));
        arguments.text("severity", severity_name(finding.severity)).text("suspects", rank_ranges(finding.suspects));
        arguments.text("message", finding.message).text("help", finding.help);
        if (finding.follows != 0) arguments.number("follows", finding.follows);
        const std::string name = fmt::format("{}: {}", severity_name(finding.severity), finding.title);
        const auto [process, time_ns] = moment_of(finding);
        events_.write('i', {process},
                      fmt::format(R"("s":"g","ts":{},"cat":"finding","name":{},"args":{})", micros(time_ns),
                                  json_string(name), arguments.object()));
    }

    const CheckedRun& run_;
    const Trace& trace_;  // the verdict's
    const Analysis& analysis_;
    const TextSink& sink_;
    perfetto::Events events_;
    std::vector<std::map<uint32_t, Occupation>> threads_;  // these two go by ProcessId
    std::vector<int64_t> steps_;
    uint64_t spans_apart_ = 0;
};

}  // namespace

void export_perfetto(const CheckedRun& run, const TextSink& sink) { PerfettoWriter{run, sink}.write(); }

}  // namespace lockstep
