#include "trouble.hpp"

#include <set>

#include "bindings.hpp"

namespace lockstep::python {
namespace {

int raise_again(void* error) {
    std::unique_ptr<RaisedError> { static_cast<RaisedError*>(error) } -> restore();
    return -1;
}

}  // namespace

void note_hook_failure(const char* loss, std::string_view cause, GapKind kind) {
    static auto& reported = *new std::set<std::string_view>;
    if (reported.insert(loss).second)
        recorder().gap({kind, loss + (", because a hook failed (" + std::string{cause}) + ")."});
}

void absorb_error(const char* loss, GapKind kind) {
    auto raised = std::make_unique<RaisedError>();
    if (!raised->exception()) return;
    if (PyErr_GivenExceptionMatches(raised->exception(), PyExc_Exception) == 0) {
        Py_AddPendingCall(raise_again, raised.release());
        return;
    }
    const Owned text{PyObject_Repr(raised->exception())};
    PyErr_Clear();
    note_hook_failure(loss, text ? text_of(text.get()) : "", kind);
}

}  // namespace lockstep::python
