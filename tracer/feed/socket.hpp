#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace lockstep::feed {

// A Unix socket in a folder that only its owner may enter. It carries whole texts.
class Socket {
public:
    // These throw Error.
    [[nodiscard]] static Socket listen_in(const std::string& folder);
    [[nodiscard]] static Socket connect_to(const std::string& folder);
    [[nodiscard]] Socket accept() const;

    Socket(Socket&& other) noexcept : descriptor_{std::exchange(other.descriptor_, -1)} {}
    Socket& operator=(Socket&&) = delete;
    ~Socket();

    [[nodiscard]] int descriptor() const { return descriptor_; }
    // Each fails once the other side has gone.
    bool send(std::string_view text) const;
    [[nodiscard]] std::optional<std::string> receive() const;

private:
    explicit Socket(int descriptor);

    int descriptor_;
};

}  // namespace lockstep::feed
