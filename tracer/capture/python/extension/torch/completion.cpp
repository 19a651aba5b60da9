#include "completion.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <limits>
#include <mutex>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <unordered_map>

#include "../script_sites.hpp"
#include "../trouble.hpp"
#include "errors.hpp"

namespace lockstep::python::torch {
namespace {

constexpr int64_t shortest_pause_ns = 1'000'000;
constexpr int64_t longest_pause_ns = 50'000'000;
constexpr int64_t pauses_per_call = 20;
// Waking the poller costs a call more than all else, so it stays up for this long after one.
constexpr int64_t lingering_ns = 20'000'000;
// An output may be read only where it is waited for, so --payload leaves a call to its wait for this long.
constexpr int64_t held_for_payload_ns = 5'000'000'000;
constexpr int64_t never = std::numeric_limits<int64_t>::max();

int64_t now_ns() { return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count(); }

// Python's part, from lockstep/hooks/torch_distributed/completion.py.
PyObject* plain_wait = nullptr;
PyObject* plain_is_completed = nullptr;
PyObject* other_wait = nullptr;
PyObject* poll_due_works = nullptr;

// No Python runs while its mutex is held, and no Pending is destroyed.
class Works {
public:
    void add(const void* work, Pending&& pending) {
        const std::lock_guard lock{mutex_};
        if (pending.waiter == Waiter::at_once) {
            pending.next_poll_ns = never;
        } else {
            pending.since_ns = latest_ns_ = now_ns();
            const bool held = pending.has_output && pending.waiter != Waiter::unseen;
            poll_at(pending, latest_ns_ + (held ? held_for_payload_ns : shortest_pause_ns));
        }
        pending_.try_emplace(work, std::move(pending));
    }

    std::optional<Pending> take(const void* work) {
        const std::lock_guard lock{mutex_};
        return take(pending_.find(work));
    }

    std::optional<Pending> take_behind(const void* result) {
        const std::lock_guard lock{mutex_};
        return take(std::ranges::find_if(
            pending_, [&](const auto& each) { return std::ranges::count(each.second.results, result) > 0; }));
    }

    bool contains(const void* work) {
        const std::lock_guard lock{mutex_};
        return pending_.contains(work);
    }

    void forgo_output(const void* work) {
        const std::lock_guard lock{mutex_};
        if (const auto found = pending_.find(work); found != pending_.end()) {
            found->second.has_output = false;
            poll_at(found->second, now_ns() + shortest_pause_ns);
        }
    }

    // Each of those that are due gets a later time, so that polling makes a call's end late by a share of its length.
    std::vector<std::function<Owned()>> list(bool only_due) {
        const std::lock_guard lock{mutex_};
        const int64_t now = now_ns();
        std::vector<std::function<Owned()>> listed;
        for (auto& [address, pending] : pending_) {
            const bool due = pending.next_poll_ns <= now;
            if (due || !only_due) listed.push_back(pending.work);
            const int64_t pause = (now - pending.since_ns) / pauses_per_call;
            if (due) pending.next_poll_ns = now + std::clamp(pause, shortest_pause_ns, longest_pause_ns);
        }
        return listed;
    }

    // A thread that is inside PyTorch when the interpreter shuts down aborts the process.
    void stop_polling() {
        std::unique_lock lock{mutex_};
        stopped_ = true;
        std::thread poller = std::move(poller_);
        lock.unlock();
        woken_.notify_one();
        if (poller.joinable()) poller.join();
    }

private:
    using Map = std::unordered_map<const void*, Pending>;

    std::optional<Pending> take(Map::iterator found) {
        if (found == pending_.end()) return std::nullopt;
        return std::move(pending_.extract(found).mapped());
    }

    void poll_at(Pending& pending, int64_t time_ns) {
        pending.next_poll_ns = time_ns;
        if (time_ns >= wakes_at_ns_ || stopped_) return;
        wakes_at_ns_ = time_ns;
        woken_.notify_one();
        try {
            if (!poller_.joinable()) poller_ = std::thread{&Works::poll, this};
        } catch (const std::system_error&) {
            stopped_ = true;
            recorder().gap({GapKind::detail, "Some of PyTorch's calls end late, because no thread could be started."});
        }
    }

    void poll() {
        for (std::unique_lock lock{mutex_}; !stopped_;) {
            const int64_t now = now_ns();
            wakes_at_ns_ = now - latest_ns_ < lingering_ns ? now + shortest_pause_ns : never;
            for (const auto& [address, pending] : pending_) wakes_at_ns_ = std::min(wakes_at_ns_, pending.next_poll_ns);
            if (wakes_at_ns_ == never) {
                woken_.wait(lock);
            } else if (wakes_at_ns_ > now) {
                woken_.wait_for(lock, std::chrono::nanoseconds{wakes_at_ns_ - now});
            } else {
                lock.unlock();
                poll_in_python();
                lock.lock();
            }
        }
    }

    static void poll_in_python() {
        const Gil gil;
        if (!Owned{PyObject_CallObject(poll_due_works, nullptr)}) absorb_error("Some of PyTorch's calls end late");
    }

    std::mutex mutex_;
    std::condition_variable woken_;
    Map pending_;
    std::thread poller_;
    int64_t latest_ns_ = 0;
    int64_t wakes_at_ns_ = never;
    bool stopped_ = false;
};

// Never destroyed, as the interpreter may be gone by then.
Works* works = new Works;

CallError error_of(const RaisedError& raised) { return torch_error(raised.exception(), false); }

bool is_completed(PyObject* work) {
    const Owned completed{PyObject_CallFunctionObjArgs(plain_is_completed, work, nullptr)};
    PyErr_Clear();
    return completed.get() != Py_False;
}

PyObject* call_method(PyObject* function, PyObject* self, PyObject* positional, PyObject* keywords) {
    if (PyTuple_Size(positional) == 0 && !keywords) return PyObject_CallFunctionObjArgs(function, self, nullptr);
    const Owned first{checked(PyTuple_Pack(1, self))};
    const Owned all{checked(PySequence_Concat(first.get(), positional))};
    return PyObject_Call(function, all.get(), keywords);
}

// Shows the hang report what the thread waits for.
class LateWait {
public:
    explicit LateWait(const Pending& pending) : late_{pending.waiter == Waiter::program} {
        if (!late_) return;
        Owned script_site;
        try {
            script_site = script_site_of(Py_None);
        } catch (const PythonError&) {
            absorb_error("Some waits have no line");
            script_site.reset(none());
        }
        const capture::Awaited target{
            .kind = WaitKind::collective, .comm_end = pending.comm_end.get(), .call = pending.call};
        recorder().begin_wait(
            {.function = "wait", .caller = {script_site_in(script_site.get())}, .targets = {&target, 1}});
    }
    LateWait(const LateWait&) = delete;
    LateWait& operator=(const LateWait&) = delete;
    ~LateWait() {
        if (late_) recorder().end_wait();
    }

    [[nodiscard]] Ending ending() const { return late_ ? Ending::completed_in_wait : Ending::completed; }

private:
    bool late_;
};

PyObject* hooked_wait(PyObject* work, PyObject* positional, PyObject* keywords) {
    return guarded([&] {
        // While this thread waits, the poller leaves the call alone.
        std::optional<Pending> pending = works->take(address_of_work(work));
        if (!pending) return call_method(other_wait, work, positional, keywords);
        const LateWait wait{*pending};
        if (PyObject* const result = call_method(plain_wait, work, positional, keywords)) {
            end_call(*pending, nullptr, wait.ending());
            return result;
        }
        RaisedError raised;
        if ((PyTuple_Size(positional) > 0 || keywords) && !is_completed(work)) {
            works->add(address_of_work(work), std::move(*pending));  // only the wait timed out
        } else {
            const CallError error = error_of(raised);
            end_call(*pending, &error, wait.ending());
        }
        return raised.restore();
    });
}

PyObject* hook_work_wait(Arguments arguments) {
    static PyMethodDef method{"wait", as_method(hooked_wait), METH_VARARGS | METH_KEYWORDS, nullptr};
    if (!PyType_Check(arguments[0])) throw std::invalid_argument{"expected a class"};
    plain_wait = retained(arguments[1]).release();
    plain_is_completed = retained(arguments[2]).release();
    other_wait = retained(arguments[3]).release();
    poll_due_works = retained(arguments[4]).release();
    return PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(arguments[0]), &method);
}

PyObject* unfinished_works(Arguments arguments) {
    Owned listed{checked(PyList_New(0))};
    for (const auto& work : works->list(truth_of(arguments[0]))) {
        if (PyList_Append(listed.get(), work().get()) != 0) throw PythonError{};
    }
    return listed.release();
}

PyObject* is_unfinished(Arguments arguments) { return PyBool_FromLong(works->contains(address_of_work(arguments[0]))); }

PyObject* end_work(Arguments arguments) {
    const bool failed = arguments[1] != Py_None;
    const CallError error = failed ? torch_error(arguments[1], false) : CallError{};
    const Ending ending = truth_of(arguments[2]) ? Ending::completed : Ending::completed_unseen;
    if (const auto pending = works->take(address_of_work(arguments[0])))
        end_call(*pending, failed ? &error : nullptr, ending);
    return none();
}

PyObject* forgo_output(Arguments arguments) {
    works->forgo_output(address_of_work(arguments[0]));
    return none();
}

PyObject* wait_for_result(Arguments arguments) {
    const std::optional<Pending> pending = take_work_behind(address_of(arguments[0]));
    PyObject* const result = PyObject_CallObject(arguments[1], nullptr);
    if (!pending) return result;
    if (result) {
        end_call(*pending, nullptr, Ending::completed);
        return result;
    }
    RaisedError raised;
    const CallError error = error_of(raised);
    end_call(*pending, &error, Ending::completed);
    return raised.restore();
}

PyObject* stop_polling(Arguments) {
    PyThreadState* const thread = PyEval_SaveThread();
    works->stop_polling();
    PyEval_RestoreThread(thread);
    return none();
}

// A forked child has neither the poller nor gloo's threads, and may not free device memory.
PyObject* set_works_aside(Arguments) {
    works = new Works;
    return none();
}

}  // namespace

const void* (*address_of_work)(PyObject*) = [](PyObject* work) -> const void* { return work; };

void end_call(const Pending& pending, const CallError* error, Ending ending) {
    if (error) recorder().fail(pending.call, *error);
    if (pending.on_end) {
        const bool readable = pending.has_output && !error && ending != Ending::completed_unseen;
        if (!Owned{PyObject_CallFunctionObjArgs(pending.on_end.get(), readable ? Py_True : Py_False, nullptr)})
            absorb_error("Some of PyTorch's calls have no payload");
    }
    switch (ending) {
        case Ending::queued: return recorder().end_queueing(pending.call);
        case Ending::completed_in_wait: return recorder().exit_after_wait(pending.call);
        default: return recorder().exit(pending.call);
    }
}

void watch(const void* work, Pending pending) { works->add(work, std::move(pending)); }

std::optional<Pending> take_work_behind(const void* result) {
    return result ? works->take_behind(result) : std::nullopt;
}

PyMethodDef completion_methods[] = {
    method<hook_work_wait, 5>("hook_work_wait"),
    method<unfinished_works, 1>("unfinished_works"),
    method<is_unfinished, 1>("is_unfinished"),
    method<end_work, 3>("end_work"),
    method<forgo_output, 1>("forgo_output"),
    method<wait_for_result, 2>("wait_for_result"),
    method<stop_polling, 0>("stop_polling"),
    method<set_works_aside, 0>("set_works_aside"),
    {},
};

}  // namespace lockstep::python::torch
