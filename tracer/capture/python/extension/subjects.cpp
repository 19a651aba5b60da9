#include "subjects.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "bindings.hpp"

namespace lockstep::python {
namespace {

thread_local KnownSubject subject_of_thread;

// DDP reduces its buckets from C++, on whichever thread runs the backward pass.
class Buffers {
public:
    using Key = std::pair<const void*, int64_t>;

    void set(Key key, KnownSubject known) {
        const std::lock_guard lock{mutex_};
        if (known.subject) {
            subjects_[key] = std::move(known);
        } else {
            subjects_.erase(key);
        }
        is_empty_ = subjects_.empty();
    }

    [[nodiscard]] KnownSubject find(Key key) {
        if (is_empty_) return {};
        const std::lock_guard lock{mutex_};
        const auto found = subjects_.find(key);
        return found == subjects_.end() ? KnownSubject{} : found->second;
    }

private:
    std::mutex mutex_;
    std::map<Key, KnownSubject> subjects_;
    std::atomic<bool> is_empty_ = true;
};

// Other threads may still call while the process exits.
Buffers& buffers() {
    static Buffers& only = *new Buffers;
    return only;
}

}  // namespace

KnownSubject subject_of_call(const void* input, int64_t elements) {
    return subject_of_thread.subject ? subject_of_thread : buffers().find({input, elements});
}

KnownSubject subject_in(PyObject* handle) {
    const KnownSubject* const known = optional_in<KnownSubject>(handle);
    return known ? *known : KnownSubject{};
}

PyObject* make_subject(PyObject* const* arguments) {
    Subject subject{.module = text_of(arguments[0]),
                    .purpose = text_of(arguments[1]),
                    .naming = static_cast<uint64_t>(integer_of(arguments[3]))};
    const Items parameters{arguments[2]};
    for (Py_ssize_t index = 0; index < parameters.size(); ++index) {
        subject.parameters.push_back(text_of(parameters[index]));
    }
    const uint64_t identity = subject.identity();
    return handle_for(KnownSubject{std::make_shared<const Subject>(std::move(subject)), identity});
}

PyObject* set_subject(PyObject* const* arguments) {
    KnownSubject before = std::exchange(subject_of_thread, subject_in(arguments[0]));
    return before.subject ? handle_for(std::move(before)) : none();
}

PyObject* set_subject_of_buffer(PyObject* const* arguments) {
    buffers().set({address_of(arguments[0]), integer_of(arguments[1])}, subject_in(arguments[2]));
    return none();
}

}  // namespace lockstep::python
