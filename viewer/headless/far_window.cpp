#include "viewer/headless/far_window.hpp"

#include <utility>

#include "viewer/remote/drawing.hpp"

namespace lockstep::viewer {

void Doorbell::ring() {
    const std::scoped_lock lock{mutex_};
    rung_ = true;
    changed_.notify_all();
}

void Doorbell::wait(double timeout_s) {
    std::unique_lock lock{mutex_};
    if (timeout_s < 0) {
        changed_.wait(lock, [&] { return rung_; });
    } else {
        changed_.wait_for(lock, std::chrono::duration<double>{timeout_s}, [&] { return rung_; });
    }
    rung_ = false;
}

bool FarWindow::wait_for_events(double timeout_s) {
    doorbell_.wait(woken_ ? 0 : timeout_s);
    bool stirred = woken_.exchange(false);
    if (link_.status().ended()) close();
    while (std::optional<LinkMessage> message = link_.receive()) stirred |= take(std::move(*message));
    send_frame_if_due();
    return stirred;
}

bool FarWindow::take(LinkMessage message) {
    if (const auto* event = std::get_if<InputEvent>(&message)) events.push_back(*event);
    if (const auto* resized = std::get_if<Surface>(&message)) surface_ = *resized;
    if (const auto* pasted = std::get_if<Clipboard>(&message)) clipboard_ = pasted->text;
    if (const auto* remark = std::get_if<Remark>(&message)) news = remark->text;
    if (!std::holds_alternative<Shown>(message)) return true;
    frame_in_flight_ = false;
    return false;
}

void FarWindow::wake() {
    woken_ = true;
    doorbell_.ring();
}

void FarWindow::start_drawing() {
    ImGuiIO& io = ImGui::GetIO();
    io.BackendFlags |= ImGuiBackendFlags_RendererHasVtxOffset;
    unsigned char* pixels = nullptr;
    io.Fonts->GetTexDataAsAlpha8(&pixels, &new_atlas_.width, &new_atlas_.height);
    new_atlas_.opacity.assign(reinterpret_cast<const char*>(pixels),
                              static_cast<size_t>(new_atlas_.width) * new_atlas_.height);
}

// On a slow link, a newer frame takes the place of one that waits.
void FarWindow::present(const Caption& caption) {
    std::string drawing = encode_drawing(*ImGui::GetDrawData());
    if (drawing == latest_.drawing && caption == latest_.caption && new_atlas_.opacity.empty()) return;
    const std::string unsaved = std::exchange(latest_.caption, caption).picture_path;
    if (caption.picture_path.empty()) latest_.caption.picture_path = unsaved;
    latest_.drawing = std::move(drawing);
    if (!new_atlas_.opacity.empty()) latest_.atlas = std::exchange(new_atlas_, {});
    latest_is_sent_ = false;
    send_frame_if_due();
}

void FarWindow::send_frame_if_due() {
    if (latest_is_sent_ || frame_in_flight_) return;
    link_.send(latest_);
    latest_.atlas = {};
    latest_.caption.picture_path.clear();
    latest_is_sent_ = frame_in_flight_ = true;
}

// The recent files are this host's, and all else is the desk's.
void FarWindow::keep(const Settings& settings) {
    link_.send(KeptSettings{settings.text()});
    Settings own = Settings::load();
    if (std::exchange(own.recent, settings.recent) != settings.recent) own.save();
}

void FarWindow::set_clipboard(const std::string& text) {
    clipboard_ = text;
    link_.send(Clipboard{text});
}

}  // namespace lockstep::viewer
