#include "capture/mpi/known_messages.hpp"

#include <climits>
#include <string>

#include "capture/mpi/errors.hpp"
#include "capture/mpi/flaws.hpp"
#include "model/hash.hpp"

namespace lockstep::capture {
namespace {

constexpr size_t most_known_messages = 8192;

std::string_view function_of(const Hook& hook) {
    std::string_view function = hook.name;
    function.remove_prefix(std::string_view{"MPI_"}.size());
    if (function.ends_with("_c")) function.remove_suffix(2);
    return function;
}

uint32_t largest_tag() {
    static const uint32_t largest = [] {
        // A session has no world to ask.
        int initialised = 0, found = 0;
        int* bound = nullptr;
        PMPI_Initialized(&initialised);
        const ErrorsReturn tolerant;
        if (initialised != 0) PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
        return found != 0 ? *bound : INT_MAX;
    }();
    return largest;
}

KnownMessages& messages_of(const Invocation& invocation) {
    MpiThread& thread = mpi_thread(invocation);
    KnownMessages& messages = *thread.messages;
    if (messages.all.size() + messages.by_arguments.size() >= 2 * most_known_messages && thread.calls_in_progress == 0)
        thread.messages = std::make_unique<KnownMessages>();
    return *thread.messages;
}

KnownMessage outline(const MpiCommPtr& comm, Direction direction) {
    if (!comm) return {.direction = direction};
    const Members& members = *comm->members;
    return {.comm_end = comm->comm_end.get(),
            .world_ranks = members.world_ranks.data() + (members.in_second_group() ? 0 : members.first_group_size),
            .peers = static_cast<uint32_t>(members.peers()),
            .largest_tag = largest_tag(),
            .direction = direction,
            .comm = comm};
}

// MPI-4.1 3.2
std::string flaw_of(const KnownMessage& known, const MessageArguments& given) {
    if (!known.comm) return given.comm == MPI_COMM_NULL ? "MPI_COMM_NULL" : flaw_of_unknown(given.comm);
    const char* const role = given.direction == Direction::send ? "destination" : "source";
    if (!known.accepts_peer(given.peer)) return flaw_of_rank(role, given.peer, static_cast<int>(known.peers));
    if (given.tag < 0 && !known.accepts_tag(given.tag)) return flaw_if_negative("tag", given.tag);
    if (!known.accepts_tag(given.tag))
        return "the tag " + std::to_string(given.tag) + ", but MPI_TAG_UB is " + std::to_string(known.largest_tag);
    if (given.count <= 0) return flaw_if_negative("count", given.count);
    if (!known.buffer.type) return given.type == MPI_DATATYPE_NULL ? "MPI_DATATYPE_NULL" : bad_handle("a datatype");
    return known.buffer.null_address ? "a null buffer" : "";
}

}  // namespace

KnownMessage& known_message_on(const Invocation& invocation, const MpiCommPtr& comm, const MessageArguments& given) {
    const Thread& thread = *invocation.thread;
    const Settings& settings = host->settings();
    const bool sends = given.direction == Direction::send;
    KnownMessage known = outline(comm, given.direction);
    known.has_payload = settings.messages && settings.payload != PayloadMode::none && given.typed;
    if (given.typed && comm) {
        const Array* const array = thread.composite_depth > 0 ? nullptr : sends ? thread.outer.send : thread.outer.recv;
        known.buffer = describe_message(given.address, given.count, given.type, array, known.has_payload);
    }
    Fingerprint arguments{.flaw = flaw_of(known, given)};
    Buffer& side = (sends ? arguments.send : arguments.recv).emplace(known.buffer);
    side.count = side.tensor ? given.count : 1;
    // A known message keeps its communicator alive, so that address is not used again.
    const uint64_t key = hash_of(invocation.site, to_word(invocation.hook), to_word(comm.get()), arguments.identity(),
                                 thread.composite_depth > 0);
    Shared<KnownMessage>& entry = messages_of(invocation).all[key];
    if (entry) return *entry;
    const std::string_view function = function_of(*invocation.hook);
    known.item_bytes = side.type ? side.type->signature.bytes : 0;
    known.has_payload = known.has_payload && arguments.flaw.empty();
    known.may_be_changed = (function.starts_with('I') || function.ends_with("_init")) && !function.ends_with("replace");
    // Before MPI_Init and after MPI_Finalize there is nothing to say.
    if (comm || !arguments.flaw.empty())
        known.prepared =
            host->prepare_message(comm ? comm->comm_end : nullptr, function, arguments, invocation.caller());
    known.is_valid = comm && arguments.flaw.empty();
    return *(entry = Shared{std::move(known)});
}

KnownMessage& learn_message(const Invocation& invocation, const MessageArguments& given) {
    const KnownMessages::Raw raw = raw_message(invocation, given);
    const std::unique_ptr<KnownMessages>& messages = mpi_thread(invocation).messages;
    const auto earlier = messages->by_arguments.find(raw.key());
    if (earlier != messages->by_arguments.end() && earlier->second.raw == raw && earlier->second.holds_for(given))
        return *(messages->recent_for(raw) = earlier->second).known;
    KnownMessage& known = known_message_on(invocation, find_communicator(given.comm), given);
    // With CUDA loaded, an address may be host memory now and device memory next time.
    if (known.is_valid && (known.buffer.type || !given.typed) && !(known.has_payload && host->cuda_loaded()))
        messages->by_arguments[raw.key()] = messages->recent_for(raw) = {raw, &known};
    return known;
}

Prepared* learn_wait(const Invocation& invocation) {
    KnownMessages& messages = messages_of(invocation);
    Shared<KnownMessage>& entry = messages.all[hash_of(invocation.site, to_word(invocation.hook))];
    if (!entry)
        entry = Shared{
            KnownMessage{host->prepare_message(nullptr, function_of(*invocation.hook), {}, invocation.caller())}};
    messages.recent_for({invocation.site}) = {{invocation.site, invocation.hook}, &*entry};
    return entry->prepared.get();
}

}  // namespace lockstep::capture
