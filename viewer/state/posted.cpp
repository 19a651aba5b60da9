#include "viewer/state/posted.hpp"

#include <algorithm>

#include "analysis/message_fields.hpp"
#include "analysis/message_times.hpp"
#include "model/path.hpp"
#include "model/text.hpp"

namespace lockstep::viewer {

std::string Posted::amount_text() const {
    Buffer buffer = origin->buffer;
    buffer.count = count;
    return buffer.type ? buffer_text(buffer) : "";
}

std::string Posted::peer_text() const {
    return (sends() ? "to " : "from ") + (knows_peer ? "rank " + std::to_string(peer) : "any rank");
}

std::string Posted::tag_text() const {
    if (!knows_tag) return "any tag";
    return origin->has_tags || tag != 0 ? "tag " + std::to_string(tag) : "";
}

std::string Posted::text() const {
    const std::string amount = amount_text(), tagged = tag_text();
    return origin->place->function + (amount.empty() ? "" : " of " + amount) + " " + peer_text() +
           (tagged.empty() ? "" : " with " + tagged);
}

std::string Posted::outcome_text(bool running) const {
    std::string words{state_name(state)};
    if (state == MessageState::open) words = running ? "not done yet" : "never seen done";
    if (state == MessageState::released) words = "its end was not seen";
    if (short_bytes != unknown_bytes) words += ", with only " + bytes_text(short_bytes);
    if (unmatched) words += std::string{"; no "} + (sends() ? "receive" : "send") + " for it" + (running ? " yet" : "");
    return words;
}

void PostedMaker::forget_trace() {
    known_places_.clear();
    origins_.clear();
}

const std::shared_ptr<const CodePlace>& PostedMaker::place_of(const Trace& trace, const MessageContext& context) {
    std::shared_ptr<const CodePlace>& known = known_places_[&context];
    if (known) return known;
    const Path path = path_of(trace, context.site, context.stack);
    std::shared_ptr<const CodePlace>& place = places_[{context.function, path.text()}];
    if (!place) {
        place = std::make_shared<CodePlace>(
            CodePlace{context.function, path.text(), path.site != nullptr ? std::optional{*path.site} : std::nullopt});
    }
    return known = place;
}

Posted PostedMaker::make(const Trace& trace, const MessagePairs& pairs, MessageRef ref) {
    const Messages& messages = *trace.messages;
    const Message& message = messages[ref];
    const MessageContext& context = messages.context(ref);
    std::shared_ptr<const MessageOrigin>& origin = origins_[&context];
    if (!origin) {
        const Comm* const comm = context.comm == no_id ? nullptr : &trace.comms[context.comm];
        origin = std::make_shared<MessageOrigin>(
            MessageOrigin{.place = place_of(trace, context),
                          .direction = context.direction(),
                          .buffer = messages.buffer(ref),
                          .comm = comm != nullptr ? std::optional{comm->number} : std::nullopt,
                          .comm_title = comm != nullptr ? comm->title() : "",
                          .rank = trace.processes[ref.process()].rank,
                          .has_tags = !tag_text(trace, ref).empty()});
    }
    const int64_t offset_ns = clock_offset_ns(with_clocks_, ref.process());
    const int32_t peer = peer_rank(trace, ref);
    const Payload* const payload = messages.payload(ref);
    const bool sends = context.direction() == Direction::send;
    return {.origin = origin,
            .enter_ns = message.enter_ns + offset_ns,
            .exit_ns = message.exit_ns == no_time ? no_time : message.exit_ns + offset_ns,
            .count = message.count,
            .tag = message.tag,
            .short_bytes = message.unfilled_bytes > 0 ? messages.bytes(ref).value_or(unknown_bytes) : unknown_bytes,
            .data_key = payload == nullptr ? 0
                        : sends            ? payload->input_key
                                           : payload->output_key,
            .process = ref.process(),
            .peer = peer != unknown_rank ? peer : message.peer,
            .state = message.state,
            .knows_peer = message.knows_peer(),
            .knows_tag = message.knows_tag(),
            .unmatched = is_unmatched(trace, pairs, ref)};
}

bool passes(const Filter& filter, const MessageOrigin& origin, const CodePlace& place) {
    const auto meets = [](const std::vector<std::string>& terms, std::string_view text) {
        return terms.empty() ||
               std::ranges::any_of(terms, [&](const std::string& term) { return contains_ignoring_case(text, term); });
    };
    const auto is_anywhere = [&](const std::string& word) {
        return contains_ignoring_case(origin.comm_title, word) || contains_ignoring_case(place.function, word) ||
               contains_ignoring_case(place.path, word);
    };
    return (!filter.comm || filter.comm == origin.comm) && filter.labels.empty() &&
           meets(filter.comms, origin.comm_title) && meets(filter.ops, place.function) &&
           meets(filter.sites, place.path) && std::ranges::all_of(filter.words, is_anywhere);
}

const ShownMessage* leading_message(const Finding& finding) {
    const ShownMessage* first = nullptr;
    if (finding.call) return first;
    for (const RankGroup& group : finding.groups) {
        if (!group.message) continue;
        if (std::ranges::binary_search(finding.suspects, group.ranks.front())) return &*group.message;
        if (first == nullptr) first = &*group.message;
    }
    return first;
}

}  // namespace lockstep::viewer
