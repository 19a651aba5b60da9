#include "viewer/desktop/desktop_window.hpp"

#define GL_GLEXT_PROTOTYPES
#define GLFW_INCLUDE_GLEXT
#include <GLFW/glfw3.h>
#include <fmt/core.h>
#include <imgui.h>
#include <imgui_impl_opengl3.h>
#include <png.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <utility>

#include "viewer/state/call_text.hpp"

namespace lockstep::viewer {
namespace {

using EventKind = InputEvent::Kind;

constexpr std::pair<int, const char*> named_keys[] = {
    {GLFW_KEY_LEFT, "Left"},    {GLFW_KEY_RIGHT, "Right"},    {GLFW_KEY_HOME, "Home"},
    {GLFW_KEY_END, "End"},      {GLFW_KEY_DELETE, "Delete"},  {GLFW_KEY_BACKSPACE, "Backspace"},
    {GLFW_KEY_ENTER, "Enter"},  {GLFW_KEY_KP_ENTER, "Enter"}, {GLFW_KEY_ESCAPE, "Esc"},
    {GLFW_KEY_TAB, "Tab"},      {GLFW_KEY_UP, "Up"},          {GLFW_KEY_DOWN, "Down"},
    {GLFW_KEY_PAGE_UP, "PgUp"}, {GLFW_KEY_PAGE_DOWN, "PgDn"}, {GLFW_KEY_F1, "F1"}};
constexpr std::pair<int, int> cursor_shapes[] = {{ImGuiMouseCursor_TextInput, GLFW_IBEAM_CURSOR},
                                                 {ImGuiMouseCursor_ResizeNS, GLFW_VRESIZE_CURSOR},
                                                 {ImGuiMouseCursor_ResizeEW, GLFW_HRESIZE_CURSOR},
                                                 {ImGuiMouseCursor_Hand, GLFW_HAND_CURSOR}};

std::string last_glfw_error() {
    const char* text = nullptr;
    glfwGetError(&text);
    return text != nullptr ? text : "no reason given";
}

// Empty for a key that comes as a character, or means nothing.
std::string name_of(int key, bool control) {
    for (const auto& [code, name] : named_keys) {
        if (code == key) return name;
    }
    if (!control) return {};
    // The key's letter in the user's layout, or in the US one if that is not Latin.
    const char* name = key == GLFW_KEY_UNKNOWN ? nullptr : glfwGetKeyName(key, 0);
    if (name != nullptr && name[0] > ' ' && name[1] == '\0') return {static_cast<char>(std::toupper(name[0]))};
    return key > ' ' && key <= '~' ? std::string{static_cast<char>(key)} : "";
}

InputEvent event_at(EventKind kind, double x, double y) {
    return {.kind = kind, .x = static_cast<float>(x), .y = static_cast<float>(y)};
}

// Of what was drawn last. Throws Error.
void write_png(const std::string& path) {
    const ImDrawData& drawn = *ImGui::GetDrawData();
    const auto width = static_cast<int>(drawn.DisplaySize.x * drawn.FramebufferScale.x);
    const auto height = static_cast<int>(drawn.DisplaySize.y * drawn.FramebufferScale.y);
    const int row_bytes = width * 3;
    std::vector<unsigned char> pixels(static_cast<size_t>(row_bytes) * height);
    glPixelStorei(GL_PACK_ALIGNMENT, 1);
    glReadPixels(0, 0, width, height, GL_RGB, GL_UNSIGNED_BYTE, pixels.data());
    png_image image{.version = PNG_IMAGE_VERSION,
                    .width = static_cast<png_uint_32>(width),
                    .height = static_cast<png_uint_32>(height),
                    .format = PNG_FORMAT_RGB};
    // OpenGL's rows run from the bottom up.
    if (png_image_write_to_file(&image, path.c_str(), 0, pixels.data(), -row_bytes, nullptr) == 0) {
        throw Error{fmt::format("cannot write {}: {}", path, image.message)};
    }
}

void replace_file(const std::string& path, const std::string& text) {
    const std::string draft = path + ".new";
    if (!(std::ofstream{draft} << text)) throw Error{"cannot write " + draft};
    std::rename(draft.c_str(), path.c_str());
}

}  // namespace

DesktopWindow::DesktopWindow(const Options& options, const Settings& settings)
    : Window{installed_fonts()}, options_{options} {
    if (glfwInit() == GLFW_FALSE) throw NoDisplay{"there is no display (" + last_glfw_error() + ")"};
    // From OpenGL 3.2 on, ImGui's back end can draw more than 65,536 vertices at once.
    glfwWindowHint(GLFW_CONTEXT_VERSION_MAJOR, 3);
    glfwWindowHint(GLFW_CONTEXT_VERSION_MINOR, 3);
    glfwWindowHint(GLFW_OPENGL_PROFILE, GLFW_OPENGL_CORE_PROFILE);
    glfwWindowHint(GLFW_DEPTH_BITS, 0);
    glfwWindowHint(GLFW_STENCIL_BITS, 0);
    glfwWindowHint(GLFW_VISIBLE, GLFW_FALSE);
    glfwWindowHintString(GLFW_X11_CLASS_NAME, "lockstep-viewer");
    window_ = glfwCreateWindow(640, 400, "Lockstep", nullptr, nullptr);
    if (window_ == nullptr) {
        const std::string reason = last_glfw_error();
        glfwTerminate();
        throw NoDisplay{"the display has no OpenGL 3.3 (" + reason + ")"};
    }
    glfwMakeContextCurrent(window_);
    glfwSwapInterval(1);
    glfwSetWindowUserPointer(window_, this);
    listen();
    options.screenshot.empty() ? resize(settings) : draw_off_screen();
}

DesktopWindow::~DesktopWindow() {
    if (is_drawing()) stop_drawing();
    glfwTerminate();
}

void DesktopWindow::resize(const Settings& settings) {
    int width = options_.width;
    int height = options_.height;
    if (width == 0) {
        const float scale = options_.scale_on(monitor_scale());
        width = static_cast<int>(settings.window_width * scale);
        height = static_cast<int>(settings.window_height * scale);
        GLFWmonitor* monitor = glfwGetPrimaryMonitor();
        if (const GLFWvidmode* mode = monitor != nullptr ? glfwGetVideoMode(monitor) : nullptr) {
            width = std::min(width, mode->width);
            height = std::min(height, mode->height);
        }
    }
    glfwSetWindowSize(window_, width, height);
    glfwSetWindowSizeLimits(window_, std::min(width, 640), std::min(height, 400), GLFW_DONT_CARE, GLFW_DONT_CARE);
}

void DesktopWindow::draw_off_screen() {
    const int width = options_.width != 0 ? options_.width : 1280;
    const int height = options_.width != 0 ? options_.height : 720;
    GLuint pixels = 0;
    GLuint target = 0;
    glGenRenderbuffers(1, &pixels);
    glBindRenderbuffer(GL_RENDERBUFFER, pixels);
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, width, height);
    glGenFramebuffers(1, &target);
    glBindFramebuffer(GL_FRAMEBUFFER, target);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, pixels);
    if (glCheckFramebufferStatus(GL_FRAMEBUFFER) != GL_FRAMEBUFFER_COMPLETE) {
        throw Error{fmt::format("OpenGL cannot draw a picture of {}x{}; choose a smaller --size", width, height)};
    }
    off_screen_ = {static_cast<float>(width), static_cast<float>(height), height >= 2000 ? 2.0F : 1.0F};
}

Surface DesktopWindow::surface() const {
    if (off_screen_) return *off_screen_;
    int width = 0;
    int height = 0;
    glfwGetWindowSize(window_, &width, &height);
    return {static_cast<float>(width), static_cast<float>(height), monitor_scale()};
}

float DesktopWindow::monitor_scale() const {
    float scale = 1;
    glfwGetWindowContentScale(window_, &scale, nullptr);
    // Wayland scales the frame buffer itself.
    int window_width = 0;
    int buffer_width = 0;
    glfwGetWindowSize(window_, &window_width, nullptr);
    glfwGetFramebufferSize(window_, &buffer_width, nullptr);
    if (buffer_width > window_width * 3 / 2) return 1;
    GLFWmonitor* monitor = glfwGetPrimaryMonitor();
    const GLFWvidmode* mode = monitor != nullptr ? glfwGetVideoMode(monitor) : nullptr;
    if (scale < 1.1F && mode != nullptr && std::min(mode->width, mode->height) >= 2000) return 2;
    return scale < 1.1F ? 1 : std::min(scale, 4.0F);
}

void DesktopWindow::start_drawing() {
    ImGui_ImplOpenGL3_Init("#version 330 core");
    ImGui_ImplOpenGL3_NewFrame();
}

void DesktopWindow::stop_drawing() { ImGui_ImplOpenGL3_Shutdown(); }

void DesktopWindow::listen() {
    static constexpr auto stir = [](GLFWwindow* window) -> DesktopWindow& {
        DesktopWindow& self = *static_cast<DesktopWindow*>(glfwGetWindowUserPointer(window));
        self.stirred_ = true;
        return self;
    };
    glfwSetKeyCallback(window_, [](GLFWwindow* window, int key, int, int action, int modifiers) {
        if (action == GLFW_RELEASE) return;
        DesktopWindow& self = stir(window);
        self.key_repeats_ = action == GLFW_REPEAT;
        const bool control = (modifiers & GLFW_MOD_CONTROL) != 0;
        const InputEvent event{.kind = EventKind::key,
                               .key = name_of(key, control),
                               .control = control,
                               .shift = (modifiers & GLFW_MOD_SHIFT) != 0,
                               .alt = (modifiers & GLFW_MOD_ALT) != 0,
                               .repeated = self.key_repeats_};
        if (!event.key.empty()) self.events.push_back(event);
    });
    glfwSetCharCallback(window_, [](GLFWwindow* window, unsigned int code) {
        DesktopWindow& self = stir(window);
        self.events.push_back({.kind = EventKind::character, .code = code, .repeated = self.key_repeats_});
    });
    glfwSetMouseButtonCallback(window_, [](GLFWwindow* window, int button, int action, int modifiers) {
        stir(window).events.push_back({.kind = action == GLFW_PRESS ? EventKind::button_down : EventKind::button_up,
                                       .code = static_cast<uint32_t>(button),
                                       .shift = (modifiers & GLFW_MOD_SHIFT) != 0});
    });
    glfwSetScrollCallback(window_, [](GLFWwindow* window, double x, double y) {
        InputEvent event = event_at(EventKind::wheel, x, y);
        event.shift = glfwGetKey(window, GLFW_KEY_LEFT_SHIFT) == GLFW_PRESS ||
                      glfwGetKey(window, GLFW_KEY_RIGHT_SHIFT) == GLFW_PRESS;
        stir(window).events.push_back(event);
    });
    glfwSetCursorEnterCallback(window_, [](GLFWwindow* window, int entered) {
        double x = 0;
        double y = 0;
        glfwGetCursorPos(window, &x, &y);
        stir(window).events.push_back(event_at(entered != 0 ? EventKind::pointer : EventKind::pointer_gone, x, y));
    });
    glfwSetCursorPosCallback(window_, [](GLFWwindow* window, double x, double y) {
        stir(window).events.push_back(event_at(EventKind::pointer, x, y));
    });
    glfwSetDropCallback(window_, [](GLFWwindow* window, int count, const char** paths) {
        stir(window).dropped_paths.assign(paths, paths + count);
    });
    glfwSetWindowCloseCallback(window_, [](GLFWwindow* window) { stir(window).close(); });
    glfwSetFramebufferSizeCallback(window_, [](GLFWwindow* window, int, int) { stir(window).needs_repainting = true; });
    glfwSetWindowContentScaleCallback(window_, [](GLFWwindow* window, float, float) { stir(window); });
    glfwSetWindowRefreshCallback(window_, [](GLFWwindow* window) { stir(window).needs_repainting = true; });
}

bool DesktopWindow::wait_for_events(double timeout_s) {
    if (stirred_ || timeout_s == 0) {
        glfwPollEvents();
    } else if (timeout_s > 0) {
        glfwWaitEventsTimeout(timeout_s);
    } else {
        glfwWaitEvents();
    }
    return stirred_.exchange(false);
}

void DesktopWindow::wake() {
    if (!stirred_.exchange(true)) glfwPostEmptyEvent();
}

void DesktopWindow::present(const Caption& caption) {
    ImDrawData& drawn = *ImGui::GetDrawData();
    if (!off_screen_) {
        if (caption.title != std::exchange(title_, caption.title)) glfwSetWindowTitle(window_, title_.c_str());
        if (!std::exchange(shown_, true)) glfwShowWindow(window_);
        set_cursor(caption.cursor);
        int width = 0;
        int buffer_width = 0;
        glfwGetWindowSize(window_, &width, nullptr);
        glfwGetFramebufferSize(window_, &buffer_width, nullptr);
        const float ratio = static_cast<float>(buffer_width) / static_cast<float>(std::max(width, 1));
        drawn.FramebufferScale = {ratio, ratio};
    }
    glClear(GL_COLOR_BUFFER_BIT);
    ImGui_ImplOpenGL3_RenderDrawData(&drawn);
    if (!caption.picture_path.empty())
        off_screen_ ? write_png(caption.picture_path) : save_picture(caption.picture_path);
    if (!off_screen_) glfwSwapBuffers(window_);
    needs_repainting = false;
    if (options_.describe) replace_file(options_.description_path, caption.description);
}

void DesktopWindow::save_picture(const std::string& path) {
    try {
        write_png(path);
        news = "Saved the picture as " + path;
    } catch (const Error& error) {
        news = capitalised(error.what());
    }
    wake();
}

void DesktopWindow::set_cursor(int cursor) {
    if (std::exchange(cursor_, cursor) == cursor) return;
    const auto* known = std::ranges::find(cursor_shapes, cursor, &std::pair<int, int>::first);
    GLFWcursor* shape = known != std::end(cursor_shapes) ? glfwCreateStandardCursor(known->second) : nullptr;
    glfwSetCursor(window_, shape);
    glfwDestroyCursor(std::exchange(cursor_shape_, shape));
}

std::string DesktopWindow::clipboard() {
    const char* text = glfwGetClipboardString(window_);
    return text != nullptr ? text : "";
}

void DesktopWindow::set_clipboard(const std::string& text) { glfwSetClipboardString(window_, text.c_str()); }

}  // namespace lockstep::viewer
