#include "capture/front/call_sites.hpp"

#include <algorithm>
#include <atomic>

#include "capture/front/hooks.hpp"
#include "capture/front/process_recorder.hpp"
#include "capture/front/python_frames.hpp"
#include "capture/stacks/failures.hpp"

namespace lockstep::capture {
namespace {

// About 30 MB. A thread that reaches it starts afresh.
constexpr size_t most_frames = 1 << 17;
constexpr uint64_t top_bit = uint64_t{1} << 63;

constinit std::atomic<ExtensionListener> extension_listener = nullptr;

size_t bytes_of(const spool::Frame& frame) {
    constexpr size_t numbers = 16;
    return numbers + frame.site.file.size() + frame.site.function.size() + frame.site.module.size() +
           frame.build_id.size();
}

}  // namespace

inline const CallSites::Recent* CallSites::candidate_at(uint64_t key) {
    const Recent& recent = recent_[key >> 56];
    return recent.key == key ? &recent : recall(key);
}

const CallSites::Recent* CallSites::recall(uint64_t key) {
    const auto found = stacks_.find(key);
    if (found == stacks_.end()) return nullptr;
    const Stack& stack = found->second;
    return &(recent_[key >> 56] = {key, std::span{stack.slots}.subspan(stack.shared_slots),
                                   stack.from_python ? 0 : stack.known.key, &stack});
}

const CallSites::Known& CallSites::search(const void* return_address, uint64_t key) {
    if (frames_ > most_frames) forget_all();
    const Recent* candidate = candidate_at(key);
    std::span<const ReturnSlot> matched;
    ReturnSlot turn;
    while (candidate != nullptr) {
        const ReturnSlot* const changed = candidate->first_changed();
        if (changed == nullptr) break;
        matched = {candidate->stack->slots.data(), changed};
        turn = {changed->place, *changed->place};
        key = branch(key, turn.place);
        const uint64_t by_word = branch(key, reinterpret_cast<const void*>(turn.word));
        candidate = candidate_at(by_word);
        if (candidate != nullptr) {
            key = by_word;
        } else {
            candidate = candidate_at(key);
        }
    }
    const Stack* const stack = candidate != nullptr ? candidate->stack : &learn(return_address, key, matched, turn);
    if (!stack->from_python) return stack->known;
    // A copy, since the listener may run code that makes calls of its own.
    const Known native = stack->known;
    if (const ExtensionListener listener = extension_listener.load(std::memory_order_relaxed)) listener();
    return with_python_frames(native);
}

// Beside an array of variable length, the word at the turn may be no return address but the program's data. Such a
// stack is filed under the place of the word alone.
const CallSites::Stack& CallSites::learn(const void* return_address, uint64_t key, std::span<const ReturnSlot> matched,
                                         const ReturnSlot& turn) {
    const KeptErrno kept;
    NativeStack unwound = unwind_from(return_address);
    if (std::ranges::count(unwound.slots, turn) > 0) key = branch(key, reinterpret_cast<const void*>(turn.word));
    const auto shared = static_cast<size_t>(std::ranges::mismatch(matched, unwound.slots).in1 - matched.begin());
    Stack stack{std::move(unwound.slots), shared, remember(spool::frames_at(unwound.return_addresses)),
                unwound.from_python};
    return stacks_[key] = std::move(stack);
}

// Apart from `search`, whose frame would otherwise have room for all of this.
[[gnu::noinline]] void CallSites::forget_all() { *this = {}; }

const CallSites::Known& CallSites::with_python_frames(const Known& native) {
    const uint64_t key = native.key * spread + own_python_key();
    if (const auto found = under_python_.find(key); found != under_python_.end()) return found->second;
    const KeptErrno kept;
    std::vector<spool::Frame> frames = native.call_site ? native.call_site->frames : std::vector<spool::Frame>{};
    for (Site& site : own_python_frames()) frames.push_back({.site = std::move(site)});
    Known known = remember(std::move(frames));
    return under_python_[key] = std::move(known);
}

CallSites::Known CallSites::remember(std::vector<spool::Frame> frames) {
    frames_ += frames.size() + 1;
    spool::CallSitePtr call_site = fitting_call_site(std::move(frames));
    return {call_site ? call_site->identity & ~top_bit : 0, std::move(call_site)};
}

uint64_t path_key(const void* return_address) noexcept {
    if (this_thread.outer.script_site != nullptr) return this_thread.outer.script_site->key;
    const void* const depth = __builtin_frame_address(0);
    return recorder().safely([&] { return recorder().thread_log().call_sites.key_of(return_address, depth); });
}

spool::CallSitePtr fitting_call_site(std::vector<spool::Frame> frames) {
    size_t bytes = 0;
    for (const spool::Frame& frame : frames) bytes += bytes_of(frame);
    while (frames.size() > 2 && bytes > recorder().settings().most_call_site_bytes) {
        const auto middle = frames.begin() + static_cast<ptrdiff_t>(frames.size() / 2);
        bytes -= bytes_of(*middle);
        frames.erase(middle);
    }
    return spool::make_call_site(std::move(frames));
}

}  // namespace lockstep::capture

void lockstep_listen_to_extensions(lockstep::capture::ExtensionListener listener) noexcept {
    lockstep::capture::extension_listener = listener;
}
