#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "store/database.hpp"

// Rows on their way from one process to another of the same build, in pieces of a bounded size. Each has a kind.
namespace lockstep::store {

class RowSender {
public:
    using Send = std::function<void(std::string piece)>;
    explicit RowSender(Send send) : send_{std::move(send)} {}

    void put(uint8_t kind, std::span<const Parameter> values);
    // Ends the stream, and sends what is left of it.
    void finish();
    [[nodiscard]] size_t bytes() const { return sent_ + piece_.size(); }

private:
    Send send_;
    std::string piece_;
    size_t sent_ = 0;
};

class RowReceiver {
public:
    using Receive = std::function<std::string()>;
    explicit RowReceiver(Receive receive) : receive_{std::move(receive)} {}

    // False at the stream's end.
    [[nodiscard]] bool next();
    [[nodiscard]] uint8_t kind() const { return kind_; }
    // Their texts last until the next row.
    [[nodiscard]] std::span<Parameter> values() { return values_; }

private:
    template <typename Number>
    Number take_number();
    std::string_view take(size_t count);

    Receive receive_;
    std::string piece_;
    std::string_view rest_;
    uint8_t kind_ = 0;
    std::vector<Parameter> values_;
};

}  // namespace lockstep::store
