#include "spool/message_ring.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>

#include "spool/codec.hpp"

namespace lockstep::spool {
namespace {

// A message's state is stored after its other fields, so a second reading has all that the first one's state promises.
template <typename Read>
void take_copy(const MessageArea& area, const Read& read, MessageRing& copy) {
    MessageRing::Head before, after;
    MessageState states[MessageRing::most_messages];
    read(&before, sizeof before);
    read(&copy, area.bytes());
    for (size_t index = 0; index < area.capacity; ++index) states[index] = copy.messages[index].state;
    read(&copy, area.bytes());
    read(&after, sizeof after);
    if (copy.head.checksum != 0) return;
    for (size_t index = 0; index < area.capacity; ++index) copy.messages[index].state = states[index];
    copy.head = {before.posted, before.changes, after.posted + 1 - std::min(after.posted + 1, area.capacity)};
}

uint64_t checksum_of(const MessageArea& area, const MessageRing& ring) {
    const uint64_t sum = checksum({reinterpret_cast<const char*>(ring.messages), area.capacity * sizeof(Message)});
    return hash_of(sum, ring.head.posted, ring.head.changes, ring.head.first_whole, ring.head.calls_entered) | 1;
}

}  // namespace

void MessageArea::save(const MessageRing& ring, MessageRing& copy, uint64_t calls_entered,
                       int descriptor) const noexcept {
    const auto read = [&](void* bytes, size_t count) {
        std::memcpy(bytes, &ring, count);
        std::atomic_thread_fence(std::memory_order_acquire);
    };
    take_copy(*this, read, copy);
    copy.head.calls_entered = calls_entered;
    copy.head.checksum = checksum_of(*this, copy);
    static_cast<void>(overwrite_at(descriptor, start_byte, &copy, bytes()));
}

MessageArea::Glance MessageArea::glance(const File& file) const {
    MessageRing::Head head;
    Message last{.enter_ns = 0};
    if (capacity > 0) file.read(start_byte, &head, sizeof head);
    if (head.posted > 0)
        file.read(start_byte + sizeof head + (head.posted - 1) % capacity * sizeof last, &last, sizeof last);
    return {head.changes + head.checksum, static_cast<uint64_t>(last.enter_ns)};
}

std::optional<MessageArea::Content> MessageArea::read(const File& file) const {
    const auto copy = std::make_unique<MessageRing>();
    bool whole = true;
    take_copy(
        *this, [&](void* bytes, size_t count) { whole = file.read(start_byte, bytes, count) == count && whole; },
        *copy);
    const MessageRing::Head& head = copy->head;
    const bool saved = head.checksum != 0;
    if (!whole || (saved && head.checksum != checksum_of(*this, *copy)) || head.posted >= uint64_t{1} << 59)
        return std::nullopt;
    const uint64_t first = std::clamp(head.first_whole, head.posted - std::min(head.posted, capacity), head.posted);
    Content content{.first = static_cast<MessageNumber>(first)};
    if (saved) content.calls_entered = static_cast<int64_t>(head.calls_entered);
    for (uint64_t number = first; number < head.posted; ++number) {
        const Message& message = content.messages.emplace_back(copy->messages[number % capacity]);
        // As after a host's crash, which leaves pages of zeros.
        if (message.enter_ns == 0 || message.state > last_of(MessageState{})) return std::nullopt;
    }
    return content;
}

}  // namespace lockstep::spool
