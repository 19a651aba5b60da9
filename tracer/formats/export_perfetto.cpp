#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "analysis/device_queue.hpp"
#include "formats/export.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep {
namespace {

// The format counts in microseconds.
std::string micros(int64_t nanoseconds) { return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000); }

// A JSON object's members, each with a comma behind it.
class Members {
public:
    Members& text(std::string_view key, std::string_view value) {
        if (!value.empty()) written_ += fmt::format(R"("{}":{},)", key, json_string(value));
        return *this;
    }
    Members& number(std::string_view key, std::optional<int64_t> value) {
        if (value) written_ += fmt::format(R"("{}":{},)", key, *value);
        return *this;
    }
    [[nodiscard]] std::string object() const { return "{" + written_.substr(0, written_.size() - 1) + "}"; }

private:
    std::string written_;
};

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
          threads_(trace_.processes.size()),
          steps_(trace_.processes.size()) {
        // Perfetto drops events before time zero.
        for (ProcessId id = 0; id < trace_.processes.size(); ++id) {
            const CallLog& calls = trace_.processes[id].calls;
            if (!calls.empty()) origin_ns_ = std::min(origin_ns_, calls.enter_ns(0) + analysis_.clocks[id].offset_ns);
        }
    }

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
        for (ProcessId id = 0; id < trace_.processes.size(); ++id) write_waits(id);
        for (const Finding& finding : analysis_.findings) write_finding(finding);
        sink_("\n]}\n");
    }

private:
    struct Track {
        ProcessId process = 0;
        uint32_t thread = 0;
    };

    // Perfetto takes the id 0 for the idle task, and a thread with its process's id for the main one.
    void event(char phase, Track track, std::string_view rest) {
        const uint64_t pid = track.process + 1;
        const uint64_t tid = pid + uint64_t{track.thread} * trace_.processes.size();
        sink_(fmt::format(R"({}{{"ph":"{}","pid":{},"tid":{},{}}})", separator_, phase, pid, tid, rest));
        separator_ = ",\n";
    }

    [[nodiscard]] int64_t aligned(ProcessId process, int64_t time_ns) const {
        return std::max<int64_t>(time_ns + analysis_.clocks[process].offset_ns - origin_ns_, 0);
    }

    void instant(Track track, int64_t time_ns, char scope, std::string_view rest) {
        event('i', track, fmt::format(R"("s":"{}","ts":{},{})", scope, micros(aligned(track.process, time_ns)), rest));
    }

    // Spans on a thread's own track must nest. Any other goes on a track of its own.
    void span(Track track, int64_t start_ns, int64_t end_ns, bool nests, std::string_view name, std::string_view args) {
        if (!nests) return span_apart(track, "pending", start_ns, end_ns, name, args);
        const int64_t start = aligned(track.process, start_ns);
        const int64_t end = std::max(aligned(track.process, end_ns), start);
        event('X', track,
              fmt::format(R"("cat":"collective","name":{},"ts":{},"dur":{},"args":{})", name, micros(start),
                          micros(end - start), args));
    }

    void span_apart(Track track, std::string_view category, int64_t start_ns, int64_t end_ns, std::string_view name,
                    std::string_view args) {
        const int64_t start = aligned(track.process, start_ns);
        const int64_t end = std::max(aligned(track.process, end_ns), start);
        const std::string common =
            fmt::format(R"("cat":"{}","name":{},"id2":{{"local":"{:#x}"}})", category, name, ++spans_apart_);
        event('b', track, fmt::format(R"({},"ts":{},"args":{})", common, micros(start), args));
        event('e', track, fmt::format(R"({},"ts":{})", common, micros(end)));
    }

    void write_process_name(ProcessId id) {
        const Process& process = trace_.processes[id];
        const std::string name = fmt::format("rank {}{}{}{}", process.rank,
                                             process.world == 0 ? "" : fmt::format(" of world {}", process.world),
                                             process.host.empty() ? "" : " on ", process.host);
        event('M', {id}, fmt::format(R"("name":"process_name","args":{{"name":{}}})", json_string(name)));
        event('M', {id},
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
            event('M', {id, context.thread},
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

    void write_finding(const Finding& finding) {
        Members arguments;
        arguments.number("id", finding.id).text("kind", kind_name(finding.kind));
        arguments.text("severity", severity_name(finding.severity)).text("suspects", rank_ranges(finding.suspects));
        arguments.text("message", finding.message).text("help", finding.help);
        if (finding.follows != 0) arguments.number("follows", finding.follows);
        const std::string name = fmt::format("{}: {}", severity_name(finding.severity), finding.title);
        const int64_t time_ns = finding.call ? aligned(finding.call.process, trace_.enter_ns(finding.call)) : 0;
        event('i', {finding.call ? finding.call.process : 0},
              fmt::format(R"("s":"g","ts":{},"cat":"finding","name":{},"args":{})", micros(time_ns), json_string(name),
                          arguments.object()));
    }

    const CheckedRun& run_;
    const Trace& trace_;  // the verdict's
    const Analysis& analysis_;
    const TextSink& sink_;
    std::vector<std::map<uint32_t, Occupation>> threads_;  // these two go by ProcessId
    std::vector<int64_t> steps_;
    int64_t origin_ns_ = 0;
    uint64_t spans_apart_ = 0;
    std::string_view separator_ = "\n";
};

}  // namespace

void export_perfetto(const CheckedRun& run, const TextSink& sink) { PerfettoWriter{run, sink}.write(); }

}  // namespace lockstep
