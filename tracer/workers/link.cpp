#include "workers/link.hpp"

namespace lockstep::workers {
namespace {

// A message's last byte.
constexpr char data_mark = 'd';
constexpr char error_mark = 'e';

}  // namespace

void Link::send_bytes(std::string bytes) const {
    bytes.push_back(data_mark);
    if (traffic_ != nullptr) *traffic_ += std::ssize(bytes);
    crew_.send(peer_, std::move(bytes));
}

std::string Link::receive_bytes() const {
    std::string bytes = crew_.receive(peer_);
    if (traffic_ != nullptr) *traffic_ += std::ssize(bytes);
    const bool is_data = bytes.ends_with(data_mark);
    if (!bytes.empty()) bytes.pop_back();
    if (!is_data) throw Error{"worker " + std::to_string(peer_) + " " + bytes};
    return bytes;
}

void Link::send_error(const std::string& message) const { crew_.send(peer_, message + error_mark); }

}  // namespace lockstep::workers
