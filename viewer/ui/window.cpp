#include "viewer/ui/window.hpp"

#define GL_GLEXT_PROTOTYPES
#define GLFW_INCLUDE_GLEXT
#include <GLFW/glfw3.h>
#include <fmt/core.h>
#include <imgui_impl_glfw.h>
#include <imgui_impl_opengl3.h>
#include <png.h>

#include <algorithm>
#include <utility>

#include "viewer/ui/theme.hpp"

namespace lockstep::viewer {
namespace {

std::string last_glfw_error() {
    const char* text = nullptr;
    glfwGetError(&text);
    return text != nullptr ? text : "no reason given";
}

}  // namespace

Window::Window() {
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
}

Window::~Window() {
    stop_imgui();
    glfwTerminate();
}

void Window::show(int width, int height, bool fit_monitor) {
    GLFWmonitor* monitor = glfwGetPrimaryMonitor();
    if (const GLFWvidmode* mode = monitor != nullptr && fit_monitor ? glfwGetVideoMode(monitor) : nullptr) {
        width = std::min(width, mode->width);
        height = std::min(height, mode->height);
    }
    glfwSetWindowSize(window_, width, height);
    glfwSetWindowSizeLimits(window_, std::min(width, 640), std::min(height, 400), GLFW_DONT_CARE, GLFW_DONT_CARE);
    glfwShowWindow(window_);
}

void Window::draw_off_screen(int width, int height) {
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
    picture_width_ = width;
    picture_height_ = height;
}

void Window::save_picture(const std::string& path) {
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

float Window::monitor_scale() const {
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

// Before 1.92 fonts are baked at one size. A new context is the one way to change it that suits every version.
void Window::set_scale(float scale) {
    if (scale == scale_) return;
    stop_imgui();
    scale_ = scale;
    ImGui::CreateContext();
    ImGuiIO& io = ImGui::GetIO();
    io.IniFilename = nullptr;
    io.ConfigInputTextCursorBlink = false;  // an idle window draws no frames
    load_fonts(scale);
    ImGui_ImplGlfw_InitForOpenGL(window_, false);
    ImGui_ImplOpenGL3_Init("#version 330 core");
    listen();
}

void Window::stop_imgui() {
    if (scale_ == 0) return;
    ImGui_ImplOpenGL3_Shutdown();
    ImGui_ImplGlfw_Shutdown();
    ImGui::DestroyContext();
}

void Window::listen() {
    static constexpr auto stir = [](GLFWwindow* window) -> Window& {
        Window& self = *static_cast<Window*>(glfwGetWindowUserPointer(window));
        self.stirred_ = true;
        return self;
    };
    glfwSetKeyCallback(window_, [](GLFWwindow* window, int key, int, int action, int modifiers) {
        stir(window).keyboard.on_key(key, action, modifiers);
    });
    glfwSetCharCallback(window_,
                        [](GLFWwindow* window, unsigned int code) { stir(window).keyboard.on_character(code); });
    glfwSetMouseButtonCallback(window_, [](GLFWwindow* window, int button, int action, int modifiers) {
        Window& self = stir(window);
        if (action == GLFW_PRESS) self.shift_at_click_ = (modifiers & GLFW_MOD_SHIFT) != 0;
        self.click_position_ = self.pointer_;
        self.frames_at_click_ = action == GLFW_PRESS ? 1 : 2;
        ImGui_ImplGlfw_MouseButtonCallback(window, button, action, modifiers);
    });
    glfwSetScrollCallback(window_, [](GLFWwindow* window, double x, double y) {
        stir(window).shift_at_click_ = glfwGetKey(window, GLFW_KEY_LEFT_SHIFT) == GLFW_PRESS ||
                                       glfwGetKey(window, GLFW_KEY_RIGHT_SHIFT) == GLFW_PRESS;
        ImGui_ImplGlfw_ScrollCallback(window, x, y);
    });
    glfwSetCursorEnterCallback(window_, [](GLFWwindow* window, int entered) {
        double x = 0;
        double y = 0;
        glfwGetCursorPos(window, &x, &y);
        stir(window).pointer_ = {static_cast<float>(x), static_cast<float>(y)};
        ImGui_ImplGlfw_CursorEnterCallback(window, entered);
    });
    glfwSetCursorPosCallback(window_, [](GLFWwindow* window, double x, double y) {
        stir(window).pointer_ = {static_cast<float>(x), static_cast<float>(y)};
#if IMGUI_VERSION_NUM >= 18700
        ImGui_ImplGlfw_CursorPosCallback(window, x, y);
#endif
    });
    glfwSetDropCallback(window_, [](GLFWwindow* window, int count, const char** paths) {
        stir(window).dropped_paths.assign(paths, paths + count);
    });
    glfwSetFramebufferSizeCallback(window_, [](GLFWwindow* window, int, int) { stir(window); });
    glfwSetWindowContentScaleCallback(window_, [](GLFWwindow* window, float, float) { stir(window); });
    glfwSetWindowRefreshCallback(window_, [](GLFWwindow* window) { stir(window); });
}

void Window::set_title(const std::string& title) {
    if (title != std::exchange(title_, title)) glfwSetWindowTitle(window_, title.c_str());
}

bool Window::wait_for_events(double timeout_s) {
    if (stirred_ || timeout_s == 0) {
        glfwPollEvents();
    } else if (timeout_s > 0) {
        glfwWaitEventsTimeout(timeout_s);
    } else {
        glfwWaitEvents();
    }
    return stirred_.exchange(false);
}

void Window::wake() {
    if (!stirred_.exchange(true)) glfwPostEmptyEvent();
}

bool Window::closing() const { return glfwWindowShouldClose(window_) == GLFW_TRUE; }

bool Window::shift_held() const { return shift_at_click_; }

void Window::begin_frame() {
    ImGui_ImplOpenGL3_NewFrame();
    if (picture_width_ == 0) {
        ImGui_ImplGlfw_NewFrame();
#if IMGUI_VERSION_NUM < 18700
        // It asks where the pointer is now, which after a slow frame is not where the click was.
        if (frames_at_click_ > 0) {
            --frames_at_click_;
            ImGui::GetIO().MousePos = click_position_;
        }
#endif

    } else {
        ImGui::GetIO().DisplaySize = {static_cast<float>(picture_width_), static_cast<float>(picture_height_)};
    }
}

void Window::draw() { ImGui_ImplOpenGL3_RenderDrawData(ImGui::GetDrawData()); }

void Window::present() { glfwSwapBuffers(window_); }

}  // namespace lockstep::viewer
