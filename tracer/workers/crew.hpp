#pragma once

#include <string>

namespace lockstep::workers {

// The workers of one fold, as one of them reaches the others. Messages between two of them keep their order.
class Crew {
public:
    virtual ~Crew() = default;

    [[nodiscard]] virtual int size() const = 0;
    [[nodiscard]] virtual int rank() const = 0;
    // Waits only until that worker has taken the message before.
    virtual void send(int worker, std::string message) = 0;
    // Whether that worker has yet to take the last message.
    [[nodiscard]] virtual bool is_sending(int worker) = 0;
    [[nodiscard]] virtual std::string receive(int worker) = 0;
};

}  // namespace lockstep::workers
