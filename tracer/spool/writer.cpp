#include "spool/writer.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <mutex>

#include "spool/compress.hpp"
#include "spool/heartbeat.hpp"
#include "spool/identify.hpp"
#include "spool/journal.hpp"

namespace lockstep::spool {
namespace {

bool variable_is(const char* name, std::string_view wanted) {
    const char* value = std::getenv(name);
    return value != nullptr && value == wanted;
}

// Keeps a signal handler that calls MPI from waiting for the lock that its own thread holds.
thread_local bool holds_the_lock = false;

}  // namespace

struct Writer::State {
    State(WriterOptions writer_options, bool use_counter, Window& window)
        : options{std::move(writer_options)},
          log{folder_of(options.trace),
              identify(options),
              use_counter,
              options.avoid_mapping || variable_is("LOCKSTEP_SPOOL_MODE", "write"),
              window,
              options.copier},
          journal{log, use_counter, {options.library, options.threads_call}} {
        log.thaw();
        const std::lock_guard lock{Registry::get().mutex};
        Registry::get().states.push_back(this);
    }
    ~State() {
        const std::lock_guard lock{Registry::get().mutex};
        std::erase(Registry::get().states, this);
    }

    // Runs `work` with the log to itself, unless the recording has stopped. The job's errno is kept.
    template <typename Work>
    void exclusively(const Work& work) noexcept {
        if (stopped || holds_the_lock) return;
        const int jobs_errno = errno;
        int failure = 0;
        holds_the_lock = true;
        if (const std::lock_guard lock{mutex}; !stopped) {
            failure = attempt(work);
            if (failure != 0) stopped = true;
        }
        holds_the_lock = false;
        if (failure != 0) report(failure);
        errno = jobs_errno;
    }

    // A log that stays frozen sends every thread to the slow path, which does nothing any more.
    template <typename Work>
    int attempt(const Work& work) noexcept {
        try {
            log.freeze();
            work();
            if (!stopped) log.thaw();
            // The process may be gone the next moment, and its copier with it.
            if (ended) log.flush();
            return 0;
        } catch (const Failure& failure) {
            return failure.error_number;
        } catch (const std::exception&) {
            return ENOMEM;
        }
    }

    void report(int failure) noexcept {
        log.set(Live::failure, failure);
        try {
            if (failure == ENOMEM) return out_of_memory();
            if (!options.warn || !first_to_warn(options.trace, options.rank)) return;
            options.warn("cannot write to " + log.path() + ": " + failure_text(failure) +
                         ". The job goes on without being recorded.");
        } catch (const std::bad_alloc&) {
            out_of_memory();
        }
    }

    void out_of_memory() const noexcept {
        if (options.out_of_memory) options.out_of_memory();
    }

    // Looks at the file without the lock, and stops the recording if there is trouble.
    void watch(void (Log::*look)()) noexcept {
        try {
            (log.*look)();
        } catch (const Failure& failure) {
            exclusively([&] { throw failure; });
        }
    }

    // The writers that a forked child must let go of.
    struct Registry {
        std::mutex mutex;
        std::vector<State*> states;

        static Registry& get() {
            static Registry& registry = *[] {
                auto* const made = new Registry;
                pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, disown_all);
                return made;
            }();
            return registry;
        }
        static void disown_all() {
            for (State* state : std::exchange(get().states, {})) {
                state->stopped = true;
                state->log.disown();
                // Their threads do not exist here, so they cannot be joined.
                static_cast<void>(state->lookout.exchange(nullptr));
                static_cast<void>(state->heartbeat.exchange(nullptr));
            }
            get().mutex.unlock();
        }
    };

    WriterOptions options;
    Log log;
    Journal journal;
    uint64_t samples_saved = 0;
    Bell heartbeat_bell;
    Bell lookout_bell;
    std::mutex mutex;
    std::atomic<bool> stopped = false;
    std::atomic<bool> ended = false;
    std::atomic<Heartbeat*> heartbeat = nullptr;
    std::atomic<Heartbeat*> lookout = nullptr;
    int64_t steps_ended = 0;
    std::map<ObservationKind, int64_t> observed;
};

Writer::Writer(WriterOptions options)
    : use_counter_{has_steady_counter() && !variable_is("LOCKSTEP_CLOCK", "monotonic")},
      state_{std::make_unique<State>(std::move(options), use_counter_, window_)},
      stopped_{&state_->stopped} {
    const auto beat = [this] {
        if (state_->options.on_beat && recording()) state_->options.on_beat();
        state_->watch(&Log::beat);
    };
    state_->heartbeat = new Heartbeat{beat, Heartbeat::Descriptors::shared, state_->heartbeat_bell};
}

std::unique_ptr<Writer> Writer::open(WriterOptions options) {
    const WriterOptions wanted = std::move(options);
    const std::string folder = folder_of(wanted.trace);
    if (wanted.rank < 0 || wanted.rank >= wanted.world_size || wanted.world_size > most_ranks) {
        throw Error{"cannot record rank " + std::to_string(wanted.rank) + " of " + std::to_string(wanted.world_size) +
                    " in " + folder};
    }
    // The fold of an earlier launch may remove the folder at this very moment.
    for (int attempt = 0;; ++attempt) {
        try {
            if (!claim(wanted.trace, wanted.run_id)) throw Error{wanted.trace + " belongs to another run"};
            return std::unique_ptr<Writer>{new Writer{wanted}};
        } catch (const Failure& failure) {
            if (failure.error_number == ENOENT && attempt < 3) continue;
            throw Error{"cannot write to " + folder + ": " + failure_text(failure.error_number)};
        }
    }
}

Writer::~Writer() { close(); }

int Writer::copier_error() const noexcept { return state_->log.copier_error(); }

CommEndPtr Writer::open_comm_end(CommEnd comm_end) noexcept {
    CommEndPtr opened;
    state_->exclusively([&] {
        opened = std::make_shared<CommEnd>(std::move(comm_end));
        state_->journal.open(opened);
    });
    return opened;
}

void Writer::rename_comm_end(CommEnd& comm_end, std::string_view name) noexcept {
    state_->exclusively([&] {
        comm_end.name = name;
        state_->journal.announce(comm_end);
    });
}

Position Writer::enter_slowly(Context& context, int64_t seq, uint64_t when) noexcept {
    Position position = no_position;
    state_->exclusively([&] {
        position = state_->journal.enter(context, seq, when);
        window_.count_call();
    });
    return position;
}

bool Writer::define_slowly(Context& context) noexcept {
    bool defined = false;
    state_->exclusively([&] {
        state_->journal.define(context);
        defined = true;
    });
    return defined;
}

double Writer::ns_per_tick() const noexcept {
    return std::bit_cast<double>(state_->log.header().get(Live::ns_per_tick));
}

MessageRing* Writer::open_message_ring() noexcept {
    MessageRing* ring = nullptr;
    if (message_area().capacity > 0) state_->exclusively([&] { ring = state_->log.open_message_ring(); });
    return ring;
}

const MessageArea& Writer::message_area() const noexcept { return state_->log.message_area(); }

void Writer::write(RecordKind kind, const std::string& body) noexcept {
    state_->exclusively([&] { state_->journal.write(kind, body); });
}

void Writer::mark_slowly(Tag tag, Position call, uint64_t when) noexcept {
    state_->exclusively([&] { state_->journal.mark(tag, call, when); });
}

void Writer::define_slowly(const CallSite& call_site) noexcept {
    state_->exclusively([&] { state_->journal.define(call_site); });
}

void Writer::fail(Position call, const CallError& error) noexcept {
    if (call == no_position) return;
    state_->exclusively([&] { state_->journal.write(RecordKind::error, encode(AboutCall<CallError>{call, error})); });
}

[[gnu::flatten]] void Writer::payload(Position call, const Payload& payload) noexcept {
    if (call == no_position) return;
    state_->exclusively([&] {
        Encoder encoder;
        encoder(AboutCall<const Payload&>{call, payload});
        state_->journal.write(RecordKind::payload, encoder.finish());
    });
}

void Writer::advance(Position call, Stage stage, int64_t monotonic_ns) noexcept {
    if (call == no_position) return;
    state_->exclusively([&] {
        state_->journal.write(RecordKind::progress, encode(AboutCall<ProgressRecord>{call, {stage, monotonic_ns}}));
    });
}

void Writer::amend(Position call, Context& context) noexcept {
    if (call != no_position) state_->exclusively([&] { state_->journal.amend(call, context); });
}

uint64_t Writer::store_data(std::span<const std::byte> data) noexcept {
    const std::string_view bytes{reinterpret_cast<const char*>(data.data()), data.size()};
    const uint64_t key = data_key(bytes);
    bool stored = false;
    state_->exclusively([&] { stored = state_->journal.has_data(key); });
    if (stored) return key;
    if (!recording()) return 0;

    // A call's input and result must both fit, beside the calls themselves.
    const Ring& ring = state_->log.ring();
    const uint64_t piece_bytes = std::min(largest_data_piece, ring.segment_slots * sizeof(Slot) / 8);
    auto allowance = static_cast<int64_t>(state_->log.history_bytes() / 5 * 2);
    std::vector<DataPiece> pieces;
    try {
        for (uint64_t offset = 0; offset < bytes.size() || pieces.empty(); offset += piece_bytes) {
            std::optional<std::string> frame = compress(bytes.substr(offset, piece_bytes));
            if (!frame) throw Error{"No data was recorded, because libzstd.so.1 could not be loaded."};
            allowance -= static_cast<int64_t>(frame->size() + 4 * sizeof(Slot));
            if (allowance < 0)
                throw Error{"Data too large for the size cap was left out; raise --max-size to keep it."};
            pieces.push_back({{key}, offset, bytes.size(), std::move(*frame)});
        }
    } catch (const Error& error) {
        state_->exclusively([&] { state_->journal.add_gap({GapKind::detail, error.what()}); });
        return 0;
    } catch (const std::bad_alloc&) {
        return 0;
    }
    state_->exclusively([&] { state_->journal.store_data(pieces); });
    return key;
}

void Writer::step() noexcept {
    state_->exclusively([&] {
        state_->journal.write(RecordKind::step, encode(StepRecord{monotonic_ns(), ++state_->steps_ended}));
    });
}

void Writer::observe(ObservationRecord observation, const CallSite* call_site) noexcept {
    state_->exclusively([&] {
        observation.ordinal = state_->observed[observation.kind]++;
        observation.monotonic_ns = monotonic_ns();
        state_->journal.observe(std::move(observation), call_site);
    });
}

void Writer::gap(const Gap& gap) noexcept {
    state_->exclusively([&] { state_->journal.add_gap(gap); });
}

void Writer::add_library(std::string_view library, bool threads_call) noexcept {
    state_->exclusively([&] { state_->journal.add_library(library, threads_call); });
}

void Writer::give_up(int error_number) noexcept {
    state_->exclusively([&] {
        state_->log.set(Live::failure, error_number);
        state_->stopped = true;
    });
}

void Writer::start_lookout(std::function<void()> look) {
    if (!recording() || state_->lookout != nullptr) return;
    const auto beat = [this, look = std::move(look)] {
        if (recording()) look();
    };
    state_->lookout = new Heartbeat{beat, Heartbeat::Descriptors::own, state_->lookout_bell};
}

bool Writer::wake_lookout() noexcept {
    state_->lookout_bell.ring();
    return recording() && state_->lookout != nullptr;
}

uint64_t Writer::wait_activity() const noexcept { return state_->log.header().wait_activity(); }

void Writer::set_busy_threads(uint64_t bits) noexcept { state_->log.header().word(Live::busy_threads) = bits; }

// Closing the file sends the samples to a file server.
void Writer::save(Samples samples) noexcept try {
    const File file{state_->log.path(), O_WRONLY};
    if (file && recording())
        state_->log.snapshots().write(file.descriptor(), state_->samples_saved++, std::move(samples));
} catch (const std::bad_alloc&) {
    // The last ones stand.
}

void Writer::save(RawFailure failure) noexcept try {
    if (recording()) state_->log.snapshots().write(state_->log.restore_descriptor(), std::move(failure));
} catch (const std::bad_alloc&) {
    // The ending is recorded all the same.
}

void Writer::clear_failure() noexcept {
    if (recording()) state_->log.snapshots().clear_failure(state_->log.restore_descriptor());
}

WaitSlot* Writer::take_wait_slot(uint32_t thread) noexcept {
    for (WaitSlot& slot : state_->log.header().waits) {
        uint64_t nobody = 0;
        if (slot.words_[WaitSlot::owner].compare_exchange_strong(nobody, uint64_t{thread} + 1)) return &slot;
    }
    return nullptr;
}

void Writer::verify() noexcept {
    if (recording()) state_->watch(&Log::verify);
}

void Writer::end(Ending ending) noexcept {
    if (state_->ended.exchange(true)) return;
    const int jobs_errno = errno;
    state_->log.restore_descriptor();
    state_->log.note_signs_of_life();
    state_->log.set(Live::ending, static_cast<uint64_t>(ending.kind) << 32 | static_cast<uint32_t>(ending.code));
    errno = jobs_errno;
}

void Writer::retract_end() noexcept {
    const int jobs_errno = errno;
    state_->log.set(Live::ending, 0);
    state_->ended = false;
    errno = jobs_errno;
}

bool Writer::absorb_fault(const void* address) noexcept { return state_->log.absorb_fault(address); }

void Writer::close() noexcept {
    // The beating thread may be waiting for the lock that this one holds.
    if (holds_the_lock) return;
    const Heartbeat* heartbeat = state_->heartbeat.exchange(nullptr);
    if (heartbeat == nullptr) return;
    delete state_->lookout.exchange(nullptr);
    delete heartbeat;
    state_->log.restore_descriptor();
    state_->watch(&Log::beat);
    verify();
    state_->exclusively([&] { state_->stopped = true; });
    state_->log.set(Live::closed, 1);
}

}  // namespace lockstep::spool
