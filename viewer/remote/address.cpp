#include "viewer/remote/address.hpp"

#include <unistd.h>

#include <algorithm>

#include "model/error.hpp"
#include "model/text.hpp"

namespace lockstep::viewer {
namespace {

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// The ProxyCommand of an ssh configuration hands both to a shell.
bool is_name(const std::string& name) {
    return !name.empty() && name.front() != '-' && std::ranges::none_of(name, [](unsigned char letter) {
        return letter <= ' ' || std::string_view{"'\"`$;&|<>(){}[]\x7f"}.find(letter) != std::string_view::npos;
    });
}

}  // namespace

std::optional<Address> far_address(const std::string& word) {
    size_t colon = word.find(':');
    const size_t bracket = word.starts_with('[') ? 0 : word.find("@[");
    if (const size_t closed = word.find("]:"); bracket < colon && closed != std::string::npos) colon = closed + 1;
    // A job that is starting has only its spool.
    if (colon == 0 || colon >= word.find('/') || exists(word) || exists(word + ".spool")) return std::nullopt;

    const std::string host = word.substr(0, colon);
    const std::string user = host.substr(0, host.rfind('@') + 1);
    std::string machine = host.substr(user.size());
    if (machine.starts_with('[') && machine.ends_with(']')) machine = machine.substr(1, machine.size() - 2);
    if (!is_name(machine) || !is_name(user + machine)) {
        throw Error{"there is no file " + shell_quoted(word) + ", and " + shell_quoted(host) + " is not a host's name"};
    }
    return Address{host, user + machine, word.substr(colon + 1)};
}

}  // namespace lockstep::viewer
