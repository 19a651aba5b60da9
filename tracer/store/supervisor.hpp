#pragma once

#include <string>

#include "spool/file.hpp"

namespace lockstep::store {

// A file in the spool that tells other folds that more launches may come. A lock would not show on every host.
class Supervisor {
public:
    static constexpr const char* file_suffix = ".supervisor";

    explicit Supervisor(const std::string& trace);
    Supervisor(const Supervisor&) = delete;
    Supervisor& operator=(const Supervisor&) = delete;
    ~Supervisor();

    void show_life() const;
    // Where the spool is now, if it has been moved or renamed. Empty if it has been deleted.
    [[nodiscard]] std::string spool_folder() const;

private:
    std::string name_;
    std::string first_folder_;
    spool::File file_;
};

// Whether a Supervisor has the trace. One on another host counts until it has been silent for a minute.
[[nodiscard]] bool is_supervised(const std::string& trace);

}  // namespace lockstep::store
