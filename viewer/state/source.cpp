#include "viewer/state/source.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "analysis/message_times.hpp"
#include "analysis/suppression.hpp"
#include "formats/import.hpp"
#include "launch/suppression_files.hpp"
#include "store/database.hpp"
#include "store/trace_file.hpp"

namespace lockstep::viewer {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct Cancelled {};

constexpr std::string_view reading_messages = "Reading messages";

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

class Source::Worker {
public:
    Worker(std::vector<std::string> paths, bool wait, Wake wake)
        : paths_{std::move(paths)}, wait_{wait}, wake_{std::move(wake)} {
        status_.task = "Opening";
    }

    void work() {
        try {
            load();
            serve();
        } catch (const Cancelled&) {
            // No one is left to tell.
        } catch (const std::bad_alloc&) {
            fail("there is not enough memory for this trace");
        } catch (const std::exception& error) {
            fail(error.what());
        }
    }

    void cancel() {
        const std::scoped_lock lock{mutex_};
        cancelled_ = true;
        changed_.notify_all();
    }

    SourceStatus status() const {
        const std::scoped_lock lock{mutex_};
        return status_;
    }

    void set_filter(const Filter& filter) {
        const std::scoped_lock lock{mutex_};
        if (filter == filter_) return;
        filter_ = filter;
        if (status_.error.empty() || status_.snapshot.run) status_.task = "Filtering";
        changed_.notify_all();
    }

    uint64_t request_part(PartChoice choice) {
        const std::scoped_lock lock{mutex_};
        choice_ = std::move(choice);
        if (status_.error.empty()) status_.task = "Loading";
        changed_.notify_all();
        return ++request_;
    }

    void stay_on(PartChoice choice) {
        const std::scoped_lock lock{mutex_};
        choice_ = std::move(choice);
    }

    // A view's width on either side leaves room to pan, and to zoom in once.
    void look_closer(TimeSpan view) {
        const std::scoped_lock lock{mutex_};
        if (!status_.error.empty() || (close_up_ && close_up_->covers(view) && close_up_->width() <= 6 * view.width()))
            return;
        const int64_t width_ns = view.to_ns - view.from_ns;
        close_up_ = {view.from_ns - width_ns, view.to_ns + width_ns};
        status_.task = reading_messages;
        changed_.notify_all();
    }

    std::optional<std::vector<std::byte>> read_data(uint64_t key) const {
        const std::scoped_lock lock{file_mutex_};
        return file_ ? file_->read_data(key) : std::nullopt;
    }

private:
    template <typename Change>
    void publish(const Change& change) {
        const std::scoped_lock lock{mutex_};
        if (cancelled_) throw Cancelled{};
        change();
        wake_();
    }

    void fail(const std::string& message) {
        const std::scoped_lock lock{mutex_};
        status_.error = message;
        status_.task.clear();
        if (!cancelled_) wake_();
    }

    void report(std::string_view task, double fraction) {
        publish([&] {
            status_.task = task;
            status_.fraction = fraction;
        });
    }

    Filter filter() const {
        const std::scoped_lock lock{mutex_};
        return filter_;
    }

    std::pair<PartChoice, uint64_t> latest_request() const {
        const std::scoped_lock lock{mutex_};
        return {choice_, request_};
    }

    // These two need the lock.
    bool is_outdated() const {
        return cancelled_ || request_ != shown_.request || (shown_.sheet && shown_.sheet->filter != filter_);
    }
    bool owes_messages() const {
        return shown_.timing && shown_.run->message_count > 0 &&
               (!shown_.traffic || (close_up_ && (!shown_.close_up || shown_.close_up->span != *close_up_)));
    }

    // Returns early for a new filter, a request for a part, and messages to be read.
    void pause(Clock::duration duration) {
        std::unique_lock lock{mutex_};
        changed_.wait_for(lock, duration, [&] { return is_outdated() || owes_messages(); });
        if (cancelled_) throw Cancelled{};
    }

    void load() {
        const std::string& path = paths_.front();
        suppressions_ = Suppressions{standing_suppression_files()};
        if (wait_) report("Waiting for the job to start", 0);
        while (wait_ && (!is_trace(path) || is_starting(path))) pause(100ms);

        // Each report costs frames, which without a GPU take time from the loading.
        Clock::time_point last_report = Clock::now();
        const Progress progress = [&](std::string_view task, double fraction) {
            if (Clock::now() - last_report < 500ms) return;
            last_report = Clock::now();
            report(task, fraction);
        };
        if (paths_.size() == 1 && is_trace(path)) {
            auto file = std::make_unique<TraceFile>(path, progress);
            checked_ = suppressions_.applied_to(file->run());
            const std::scoped_lock lock{file_mutex_};
            file_ = std::move(file);
        } else {
            ImportSummary summary;
            Trace trace = import_logs(paths_, progress, &summary);
            publish([&] { status_.notes = summary.notes; });
            report("Checking", 1);
            checked_ = suppressions_.applied_to(CheckedRun{std::move(trace)});
        }
        load_part();
        show("Measuring time");
        measure_time();
        show();
    }

    const CheckedRun& checked() const { return *checked_; }

    bool may_grow() const {
        const Trace& trace = checked().verdict()->trace;
        // Between two launches of one run no process is running, but the spool is there.
        return file_ && (trace.running() || exists(paths_.front() + ".spool") || (wait_ && trace.processes.empty()));
    }

    // Leaves the timing out.
    void load_part() {
        const auto [choice, request] = latest_request();
        const bool growing = may_grow();
        const Parts parts{checked(), growing};
        const size_t index = std::min(choice(parts), parts.last());
        auto run = std::make_shared<const Run>(parts.load(index), checked().verdict(), Part{index, parts.count()},
                                               MessageExtent{checked().message_count(), first_message_ns(checked())});
        auto kept_source = file_ ? std::make_shared<const KeptSource>(file_->read_source()) : nullptr;
        shown_ = {.run = run, .sheet = std::make_shared<Sheet>(*run, filter()), .pulse = pulse(), .request = request};
        shown_.kept_source = std::move(kept_source);
        following_ = growing && !refresh_failed_;
        const std::scoped_lock lock{mutex_};
        close_up_.reset();
    }

    // All of the part first, and then a close-up. It gives way to whatever else is asked for. Returns whether any was
    // due.
    bool read_messages() {
        std::unique_lock lock{mutex_};
        if (!owes_messages()) return false;
        const std::optional<TimeSpan> close_up = shown_.traffic ? close_up_ : std::nullopt;
        lock.unlock();
        const Run& run = *shown_.run;
        const TimeSpan of_part{run.part.index == 0 ? TimeSpan{}.from_ns : run.earliest_ns,
                               run.part.is_last() ? TimeSpan{}.to_ns : run.last_ns};
        const auto is_wanted = [&] {
            const std::scoped_lock held{mutex_};
            return !is_outdated() && (!close_up || close_up == close_up_);
        };
        try {
            if (auto traffic = read_traffic(run, checked(), *shown_.timing, close_up.value_or(of_part), is_wanted))
                (close_up ? shown_.close_up : shown_.traffic) = std::move(traffic);
        } catch (const store::Busy&) {
            // They stay owed, so the next turn reads them.
        }
        return true;
    }

    void measure_time() { shown_.timing = std::make_shared<Timing>(*shown_.run, checked()); }

    Pulse pulse() { return meter_.measure(checked().verdict()->trace, checked().verdict()->analysis.waits); }

    void show(std::string_view next_task = {}) {
        publish([&] {
            status_.snapshot = shown_;
            status_.task = shown_.request != request_        ? "Loading"
                           : shown_.sheet->filter != filter_ ? "Filtering"
                           : owes_messages()                 ? reading_messages
                                                             : next_task;
        });
    }

    void serve() {
        // The job may share this machine, and comes first.
        if (following_) setpriority(PRIO_PROCESS, gettid(), 5);
        for (Clock::duration rest = 200ms;;) {
            pause(following_ ? rest : 1h);
            const Clock::time_point start = Clock::now();
            if (following_) refresh();
            if (shown_.run->verdict_owner != checked().verdict() || shown_.request != latest_request().second) {
                reload();
            } else if (following_) {
                show_if_slowed();
            }
            if (const Filter wanted = filter(); wanted != shown_.sheet->filter) {
                shown_.sheet = std::make_shared<Sheet>(*shown_.run, wanted);
                show();
            } else if (status().task == "Filtering") {
                show();
            }
            if (read_messages()) show();
            rest = std::max<Clock::duration>(200ms, Clock::now() - start);
        }
    }

    void refresh() {
        try {
            const std::scoped_lock lock{file_mutex_};
            if (file_->refresh()) checked_ = suppressions_.applied_to(file_->run());
        } catch (const std::exception& error) {
            following_ = false;
            refresh_failed_ = true;
            fail(std::string{"stopped following the job: "} + error.what());
        }
    }

    void reload() {
        try {
            load_part();
        } catch (const store::Busy&) {
            // The job's fold holds the file. The snapshot stays outdated, so the next turn loads the part.
            return;
        }
        measure_time();
        // Or a running job's arrows would flicker.
        if (shown_.run->running) read_messages();
        show();
    }

    void show_if_slowed() {
        const Pulse before = std::exchange(shown_.pulse, pulse());
        if (before.calls_per_second != shown_.pulse.calls_per_second) show();
    }

    const std::vector<std::string> paths_;
    const bool wait_;
    const Wake wake_;

    // The worker's own.
    Snapshot shown_;
    PulseMeter meter_;
    Suppressions suppressions_;
    std::optional<CheckedRun> checked_;  // without the suppressed findings
    bool following_ = false;
    bool refresh_failed_ = false;

    mutable std::mutex file_mutex_;
    std::unique_ptr<TraceFile> file_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    SourceStatus status_;
    Filter filter_;
    PartChoice choice_ = &Parts::to_open;
    uint64_t request_ = 0;
    std::optional<TimeSpan> close_up_;
    bool cancelled_ = false;
};

Source::Source(std::vector<std::string> paths, bool wait, Wake wake)
    : worker_{std::make_shared<Worker>(std::move(paths), wait, std::move(wake))} {
    std::thread{[worker = worker_] { worker->work(); }}.detach();
}

Source::~Source() { worker_->cancel(); }

SourceStatus Source::status() const { return worker_->status(); }

void Source::set_filter(const Filter& filter) { worker_->set_filter(filter); }

uint64_t Source::request_part(PartChoice choice) { return worker_->request_part(std::move(choice)); }

void Source::stay_on(PartChoice choice) { worker_->stay_on(std::move(choice)); }

void Source::look_closer(TimeSpan view) { worker_->look_closer(view); }

DataReader Source::data_reader() const {
    return [worker = worker_](uint64_t key) { return worker->read_data(key); };
}

}  // namespace lockstep::viewer
