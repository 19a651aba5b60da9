#include "subjects.hpp"

#include <deque>

namespace lockstep::python {
namespace {

struct Subjects {
    KnownSubject of_every_call;
    std::deque<KnownSubject> in_turn;
};

thread_local Subjects subjects;

PyObject* handle_or_none(const KnownSubject& known) { return known.subject ? handle_for(known) : none(); }

Subjects subjects_from(PyObject* given) {
    if (given == Py_None || PyCapsule_CheckExact(given)) return {.of_every_call = subject_in(given)};
    const Items items{given};
    Subjects listed;
    for (Py_ssize_t index = 0; index < items.size(); ++index) listed.in_turn.push_back(subject_in(items[index]));
    return listed;
}

PyObject* to_python(const Subjects& left) {
    if (left.in_turn.empty()) return handle_or_none(left.of_every_call);
    Owned tuple{checked(PyTuple_New(std::ssize(left.in_turn)))};
    for (Py_ssize_t index = 0; index < std::ssize(left.in_turn); ++index) {
        PyTuple_SetItem(tuple.get(), index, handle_or_none(left.in_turn[static_cast<size_t>(index)]));
    }
    return tuple.release();
}

}  // namespace

KnownSubject take_subject() {
    Subjects& left = subjects;
    if (left.in_turn.empty()) return left.of_every_call;
    KnownSubject next = std::move(left.in_turn.front());
    left.in_turn.pop_front();
    return next;
}

KnownSubject subject_in(PyObject* handle) {
    const KnownSubject* const known = optional_in<KnownSubject>(handle);
    return known ? *known : KnownSubject{};
}

PyObject* make_subject(PyObject* const* arguments) {
    Subject subject{.module = text_of(arguments[0]), .purpose = text_of(arguments[1])};
    const Items parameters{arguments[2]};
    for (Py_ssize_t index = 0; index < parameters.size(); ++index) {
        subject.parameters.push_back(text_of(parameters[index]));
    }
    const uint64_t identity = subject.identity();
    return handle_for(KnownSubject{std::make_shared<const Subject>(std::move(subject)), identity});
}

PyObject* set_subject(PyObject* const* arguments) {
    return to_python(std::exchange(subjects, subjects_from(arguments[0])));
}

}  // namespace lockstep::python
