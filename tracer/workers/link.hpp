#pragma once

#include <cstdint>
#include <string>

#include "spool/codec.hpp"
#include "workers/crew.hpp"

namespace lockstep::workers {

// The line between the writer and one helper.
class Link {
public:
    // It adds the bytes that pass to `traffic`, if there is that.
    Link(Crew& crew, int peer, int64_t* traffic = nullptr) : crew_{crew}, peer_{peer}, traffic_{traffic} {}

    void send_bytes(std::string bytes) const;
    // Throws an Error that the peer has sent.
    [[nodiscard]] std::string receive_bytes() const;
    void send_error(const std::string& message) const;
    [[nodiscard]] bool is_sending() const { return crew_.is_sending(peer_); }

    template <typename Value>
    void send(const Value& value) const {
        send_bytes(spool::encode(value));
    }
    template <typename Value>
    [[nodiscard]] Value receive() const {
        return spool::decode<Value>(receive_bytes());
    }

private:
    Crew& crew_;
    int peer_;
    int64_t* traffic_;
};

}  // namespace lockstep::workers
