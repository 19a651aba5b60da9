#include "messages.hpp"

#include <utility>

#include "../descriptions.hpp"
#include "capture/rerun/answer_log.hpp"
#include "errors.hpp"
#include "model/member_as_peer.hpp"

namespace lockstep::python::torch {
namespace {

using namespace capture;

// What the messages of one line have in common, or the waits of one.
struct Line {
    PreparedPtr prepared;
    CommEndPtr comm_end;
    std::string function;
    Fingerprint arguments;
};
using LinePtr = std::shared_ptr<const Line>;

// A message from its posting to its end. The GIL guards it.
class Posted {
public:
    // `address` is null unless the data is to be read.
    Posted(LinePtr line, Envelope envelope, Owned world_ranks, const void* address)
        : line_{std::move(line)}, envelope_{envelope}, world_ranks_{std::move(world_ranks)} {
        if (!line_->prepared) return;
        call_ = recorder().post(*line_->prepared, envelope_);
        if (address && sends()) recorder().record_input(call_, payload_, region_at(address));
        if (address && !sends()) claim_memory(address);
    }
    Posted(const Posted&) = delete;
    Posted& operator=(const Posted&) = delete;
    // A device runs its queue whether or not the program keeps the Work.
    ~Posted() {
        if (!is_queued()) end({.state = MessageState::released});
        std::erase(receiving(), this);
    }

    [[nodiscard]] bool may_yet_end() const { return static_cast<bool>(call_); }
    [[nodiscard]] const Line& line() const { return *line_; }

    void note_accepted() {
        if (is_queued()) end({.state = MessageState::queued});
    }

    void begin_wait(const Line& wait) const {
        const int32_t world_rank = world_rank_of(envelope_.peer);
        const bool names_member = world_rank == unknown_rank && line_->arguments.flaw.empty();
        const Awaited target{.kind = sends() ? WaitKind::send : WaitKind::receive,
                             .peer = is_wildcard()  ? unknown_rank
                                     : names_member ? member_as_peer(envelope_.peer)
                                                    : world_rank,
                             .tag = is_queued() ? -1 : static_cast<int32_t>(envelope_.tag),
                             .comm_end = line_->comm_end.get()};
        recorder().begin_wait({.function = wait.function,
                               .targets = {&target, 1},
                               .call = wait.prepared.get(),
                               .since_post = &wait == line_.get()});
    }

    // Waiting for a queued message only makes a stream wait, so it tells nothing.
    void note_waited_for(PyObject* work, const void* address) {
        if (!is_queued()) complete(work, address, true);
    }

    void complete(PyObject* work, const void* address, bool waited) {
        const Envelope matched{is_wildcard() ? source_of(work) : envelope_.peer, 0, envelope_.tag};
        if (matched.peer < 0) return end({.state = MessageState::released});
        if (address && shares_memory_ && recorder().feed() == nullptr) {
            if (AnswerLog* const log = recorder().answer_log()) log->note_result(call_, payload_, region_at(address));
        } else if (address) {
            const Region data = region_at(address);
            recorder().record_output(call_, payload_, sends() ? Region{} : data, sends() ? data : Region{});
        }
        recorder().held_up_by(world_rank_of(matched.peer), waited);
        end({.matched = is_wildcard() ? &matched : nullptr, .waited = waited});
    }

    // What the back end has refused reaches no peer.
    void fail(const CallError& error, bool waited) {
        recorder().fail(call_, error);
        const bool refused = !waited && line_->arguments.flaw.empty();
        end({.state = refused ? MessageState::cancelled : MessageState::failed, .waited = waited});
    }

private:
    [[nodiscard]] bool sends() const { return line_->arguments.send.has_value(); }
    [[nodiscard]] bool is_queued() const { return line_->arguments.only_enqueued; }
    [[nodiscard]] bool is_wildcard() const { return envelope_.wildcards != 0; }
    [[nodiscard]] Region region_at(const void* address) const { return {address, line_->arguments.primary()}; }

    [[nodiscard]] int32_t world_rank_of(int32_t member) const {
        if (member < 0 || member >= PyList_Size(world_ranks_.get())) return unknown_rank;
        return static_cast<int32_t>(PyLong_AsLong(PyList_GetItem(world_ranks_.get(), member)));
    }

    // The open receives whose data is to be read. It is never destroyed, as Works may outlive it.
    static std::vector<Posted*>& receiving() {
        static auto& all = *new std::vector<Posted*>;
        return all;
    }

    // PyTorch's pipelines greet both neighbours with one scratch tensor, which then holds either's data.
    void claim_memory(const void* address) {
        first_byte_ = reinterpret_cast<uintptr_t>(address);
        end_byte_ = first_byte_ + static_cast<uintptr_t>(line_->arguments.primary()->bytes().value_or(0));
        std::erase_if(receiving(), [](const Posted* other) { return !other->may_yet_end(); });
        for (Posted* const other : receiving()) {
            if (other->first_byte_ < end_byte_ && first_byte_ < other->end_byte_)
                shares_memory_ = other->shares_memory_ = true;
        }
        receiving().push_back(this);
    }

    static int32_t source_of(PyObject* work) {
        const Owned source{PyObject_CallMethod(work, "_source_rank", nullptr)};
        const auto member = static_cast<int32_t>(source ? PyLong_AsLong(source.get()) : -1);
        PyErr_Clear();
        return member;
    }

    // A forked child drops its parent's Works too, but records nothing.
    void end(MessageEnd end) {
        end.posted = envelope_;
        if (call_ && recorder().recording()) recorder().end_message(call_, *line_->prepared, end);
        if (!lockstep::may_yet_end(end.state)) call_ = {};
    }

    LinePtr line_;
    Envelope envelope_;
    Owned world_ranks_;  // a list, by member; empty where they are not known
    Call call_;
    Payload payload_;
    uintptr_t first_byte_ = 0;
    uintptr_t end_byte_ = 0;
    bool shares_memory_ = false;
};
using PostedPtr = std::unique_ptr<Posted>;

PyObject* make_message_line(Arguments arguments) {
    Line line{.comm_end = comm_end_in(arguments[0]),
              .function = text_of(arguments[1]),
              .arguments = fingerprint_from(arguments[2])};
    line.arguments.flaw = text_of(arguments[3]);
    line.prepared =
        recorder().prepare_message(line.comm_end, line.function, line.arguments, {script_site_in(arguments[4])});
    return handle_for(LinePtr{std::make_shared<const Line>(std::move(line))});
}

PyObject* post_message(Arguments arguments) {
    const LinePtr& line = value_in<LinePtr>(arguments[0]);
    const bool any_peer = arguments[1] == Py_None;
    const Envelope envelope{.peer = any_peer ? 0 : int32_of(arguments[1]),
                            .wildcards = static_cast<uint8_t>(any_peer ? Message::any_peer : 0),
                            .tag = integer_of(arguments[2]),
                            .count = line->arguments.primary()->count};
    auto message = std::make_unique<Posted>(line, envelope, retained(arguments[3]), address_of(arguments[4]));
    OuterCall& outer = recorder().outer_call();
    ++outer.suppressed;
    const Owned work{PyObject_Call(arguments[5], arguments[6], arguments[7])};
    --outer.suppressed;
    if (work) {
        message->note_accepted();
        return PyTuple_Pack(2, work.get(), Owned{handle_for(std::move(message))}.get());
    }
    RaisedError raised;
    const CallError error = torch_error(raised.exception(), true);
    // A connection that is already lost fails the call at once, where a moment later it would have failed the wait.
    const bool is_lost = error.error_class == ErrorClass::other && line->arguments.flaw.empty();
    if (is_lost) {
        message->begin_wait(*line);
        recorder().end_wait();
    }
    message->fail(error, is_lost);
    return raised.restore();
}

PyObject* wait_for_message(Arguments arguments) {
    Posted& message = *value_in<PostedPtr>(arguments[0]);
    const LinePtr* const own_line = optional_in<LinePtr>(arguments[1]);
    const void* const address = address_of(arguments[2]);
    PyObject* const work = checked(PyTuple_GetItem(arguments[4], 0));
    if (!message.may_yet_end()) return PyObject_Call(arguments[3], arguments[4], arguments[5]);
    message.begin_wait(own_line ? **own_line : message.line());
    PyObject* const result = PyObject_Call(arguments[3], arguments[4], arguments[5]);
    recorder().end_wait();
    if (result) {
        // False stands for a Work that was aborted.
        if (result != Py_False) message.note_waited_for(work, address);
        return result;
    }
    // The wait's own arguments may be wrong.
    if (PyErr_ExceptionMatches(PyExc_TypeError) != 0) return nullptr;
    RaisedError raised;
    message.fail(torch_error(raised.exception(), false), true);
    return raised.restore();
}

PyObject* complete_message(Arguments arguments) {
    Posted& message = *value_in<PostedPtr>(arguments[0]);
    if (message.may_yet_end()) message.complete(arguments[1], address_of(arguments[2]), false);
    return none();
}

}  // namespace

PyMethodDef message_methods[] = {
    method<make_message_line, 5>("make_message_line"),
    method<post_message, 8>("post_message"),
    method<wait_for_message, 6>("wait_for_message"),
    method<complete_message, 3>("complete_message"),
    {},
};

}  // namespace lockstep::python::torch
