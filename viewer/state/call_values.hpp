#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "viewer/state/session.hpp"
#include "viewer/state/task.hpp"
#include "viewer/state/value_grid.hpp"

namespace lockstep::viewer {

// 0 where that data was not recorded.
[[nodiscard]] uint64_t data_key(const Trace& trace, CallRef call, DataRole side);

// The recorded data of the selected call, beside that of other ranks in its collective, or of a message's ends. It is
// read in the background.
class CallValues {
public:
    explicit CallValues(Wake wake) : wake_{std::move(wake)} {}

    // The selection must be a call with data.
    void update(const Session& session);
    void update(const Session& session, const std::vector<Posted>& messages);

    [[nodiscard]] bool reading() const { return task_ != nullptr; }
    // Null while it is being read, and if there is none.
    [[nodiscard]] ValueView* view() { return reading() || !read_->view ? nullptr : &*read_->view; }
    [[nodiscard]] const std::string& error() const { return error_; }
    // How many ranks have this side's data, shown or not.
    [[nodiscard]] size_t ranks_with_data() const { return read_->ranks_with_data; }
    [[nodiscard]] DataRole side() const { return wanted_.side; }

    std::optional<DataRole> chosen_side;

private:
    struct Request {
        CallKey call;
        DataRole side = DataRole::input;
        uint64_t key = 0;
        bool operator==(const Request&) const = default;
    };
    struct Read {
        std::optional<ValueView> view;
        size_t ranks_with_data = 0;
    };

    // Fills in a Read, unless it is cancelled.
    using Reading = std::function<void(Read&, const std::atomic<bool>& cancelled)>;

    // Returns whether the wanted data has to be read now.
    [[nodiscard]] bool is_due();
    void start(Reading reading);

    Wake wake_;
    Request wanted_;
    Request started_;
    std::string error_;
    std::shared_ptr<Read> read_ = std::make_shared<Read>();
    std::unique_ptr<Task> task_;
};

}  // namespace lockstep::viewer
