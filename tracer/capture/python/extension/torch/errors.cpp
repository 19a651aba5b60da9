#include "errors.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

namespace lockstep::python::torch {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

CallError error_from_text(std::string_view type_and_text, bool when_queueing) {
    const std::string_view line = type_and_text.substr(0, type_and_text.find('\n'));
    const std::string_view type = line.substr(0, line.find(": "));
    const std::string_view text = line.substr(std::min(type.size() + 2, line.size()));
    // A back end may name itself, as in "ProcessGroupGloo::allgather: invalid ...".
    const size_t first_space = text.find(' ');
    const bool names_function = text.starts_with("ProcessGroup") && text.find("::") < first_space &&
                                first_space != std::string_view::npos && text[first_space - 1] == ':';
    // NCCL's back end gives plain messages. It has not waited for anything, so all else is the arguments' fault.
    const bool is_about_arguments =
        mentions(type, {"ValueError", "TypeError", "IndexError", "NotImplementedError"}) ||
        (type == "RuntimeError" &&
         !mentions(text, {"CUDA error", "NCCL error", "NCCL Error", "NCCL communicator", "out of memory", "imeout",
                          "imed out", "onnection", "Broken pipe", "gloo/transport"}));
    const bool refused = names_function || (when_queueing && is_about_arguments);
    return {.error_class = refused ? ErrorClass::argument : ErrorClass::other, .text = std::string{line}};
}

// The class that PyTorch will give it in Python.
std::string python_class_of(const std::exception& error) {
    const std::unique_ptr<char, decltype(&std::free)> readable{
        abi::__cxa_demangle(typeid(error).name(), nullptr, nullptr, nullptr), std::free};
    const std::string_view name = readable ? readable.get() : "";
    if (name.starts_with("c10::") && name != "c10::Error") return std::string{name.substr(name.rfind(':') + 1)};
    if (name == "std::invalid_argument" || name == "std::length_error") return "ValueError";
    if (name == "std::out_of_range") return "IndexError";
    if (name == "std::bad_alloc") return "MemoryError";
    // This one came from Python, and its text begins with its class.
    return name == "pybind11::error_already_set" ? "" : "RuntimeError";
}

}  // namespace

CallError torch_error(const std::exception& error, bool when_queueing) {
    const std::string type = python_class_of(error);
    return error_from_text(type.empty() ? error.what() : type + ": " + error.what(), when_queueing);
}

CallError torch_error(PyObject* exception, bool when_queueing) {
    const Owned type{checked(PyObject_GetAttrString(reinterpret_cast<PyObject*>(Py_TYPE(exception)), "__name__"))};
    const Owned message{PyObject_Str(exception)};
    PyErr_Clear();
    const std::string text = message ? text_of(message.get()) : "";
    const size_t start = text.find_first_not_of(" \n");
    return error_from_text(text_of(type.get()) + (start == std::string::npos ? "" : ": " + text.substr(start)),
                           when_queueing);
}

}  // namespace lockstep::python::torch
