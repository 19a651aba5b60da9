#include "feed/socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "model/error.hpp"

namespace lockstep::feed {
namespace {

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

// An address has room for about a hundred letters, so it names the folder by a descriptor.
void use_address(int (*use)(int, const sockaddr*, socklen_t), int descriptor, const std::string& folder) {
    const int opened = open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    sockaddr_un address{.sun_family = AF_UNIX};
    std::snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/feed", opened);
    const int failure = use(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
    close(opened);
    if (failure != 0) throw Error{"cannot use a socket in " + folder + ": " + std::strerror(failure)};
}

bool receive_all(int descriptor, char* into, size_t bytes) {
    for (ssize_t got = 0; bytes > 0; into += got, bytes -= got) {
        got = TEMP_FAILURE_RETRY(recv(descriptor, into, bytes, 0));
        if (got <= 0) return false;
    }
    return true;
}

}  // namespace

Socket::Socket(int descriptor) : descriptor_{descriptor} {
    if (descriptor < 0) throw Error{std::string{"cannot make a socket: "} + std::strerror(errno)};
}

Socket::~Socket() {
    if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::listen_in(const std::string& folder) {
    Socket made{new_socket()};
    use_address(bind, made.descriptor_, folder);
    listen(made.descriptor_, SOMAXCONN);
    return made;
}

Socket Socket::connect_to(const std::string& folder) {
    Socket made{new_socket()};
    use_address(connect, made.descriptor_, folder);
    return made;
}

Socket Socket::accept() const { return Socket{accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC)}; }

bool Socket::send(std::string_view text) const {
    const uint64_t length = text.size();
    const std::string whole = std::string{reinterpret_cast<const char*>(&length), sizeof length}.append(text);
    for (std::string_view rest = whole; !rest.empty();) {
        const ssize_t sent = TEMP_FAILURE_RETRY(::send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL));
        if (sent <= 0) return false;
        rest.remove_prefix(sent);
    }
    return true;
}

std::optional<std::string> Socket::receive() const {
    uint64_t length = 0;
    if (!receive_all(descriptor_, reinterpret_cast<char*>(&length), sizeof length)) return std::nullopt;
    std::string text(length, '\0');
    return receive_all(descriptor_, text.data(), text.size()) ? std::optional{std::move(text)} : std::nullopt;
}

}  // namespace lockstep::feed
