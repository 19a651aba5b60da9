#include "viewer/remote/messages.hpp"

#include "viewer/remote/wire.hpp"

namespace lockstep::viewer {

static auto fields(Surface& it) { return std::tie(it.width, it.height, it.monitor_scale); }
static auto fields(FontFiles& it) { return std::tie(it.body, it.bold, it.mono); }
static auto fields(Request& it) {
    return std::tie(it.host, it.paths, it.compare, it.tab, it.finding, it.scale, it.sized, it.wait, it.describe,
                    it.screenshot, it.patience_s, it.surface, it.fonts, it.settings, it.suppressions, it.bookmark);
}
static auto fields(InputEvent& it) {
    return std::tie(it.kind, it.x, it.y, it.code, it.key, it.control, it.shift, it.alt, it.repeated);
}
static auto fields(Caption& it) { return std::tie(it.title, it.cursor, it.description, it.picture_path, it.bookmark); }
static auto fields(Atlas& it) { return std::tie(it.width, it.height, it.opacity); }
static auto fields(Frame& it) { return std::tie(it.caption, it.drawing, it.atlas); }
static auto fields(Shown&) { return std::tie(); }
static auto fields(Clipboard& it) { return std::tie(it.text); }
static auto fields(Remark& it) { return std::tie(it.text); }
static auto fields(KeptSettings& it) { return std::tie(it.text); }
static auto fields(Farewell& it) { return std::tie(it.error); }

namespace {

template <size_t index = 0>
LinkMessage blank_message(int64_t wanted) {
    if constexpr (index == std::variant_size_v<LinkMessage>) {
        throw Damaged{};
    } else {
        return wanted == index ? LinkMessage{std::in_place_index<index>} : blank_message<index + 1>(wanted);
    }
}

}  // namespace

std::string encode(LinkMessage message) {
    WireWriter writer;
    writer.put(message.index());
    std::visit([&](auto& content) { writer.put(content); }, message);
    return std::move(writer.bytes);
}

LinkMessage decode(std::string_view bytes) {
    WireReader reader{bytes};
    LinkMessage message = blank_message(reader.number());
    std::visit([&](auto& content) { reader.get(content); }, message);
    if (!reader.at_end()) throw Damaged{};
    if (const Frame* frame = std::get_if<Frame>(&message)) {
        const auto& [width, height, opacity] = frame->atlas;
        if (width < 0 || height < 0 || int64_t{width} * height != std::ssize(opacity)) throw Damaged{};
    }
    return message;
}

}  // namespace lockstep::viewer
