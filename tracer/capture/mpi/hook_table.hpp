#pragma once

#include <mpi.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "capture/front/back_end.hpp"

// A hook is a function of the Invocation and of as many of the MPI function's leading arguments as it needs.
namespace lockstep::capture {

inline Host* host = nullptr;

template <typename Value>
[[nodiscard]] Value from_word(Word word) {
    if constexpr (std::is_pointer_v<Value>) {
        return reinterpret_cast<Value>(word);
    } else {
        return static_cast<Value>(word);
    }
}

// Handles are pointers in Open MPI and ints in MPICH.
template <typename Value>
[[nodiscard]] Word to_word(Value value) {
    if constexpr (std::is_pointer_v<Value>) {
        return reinterpret_cast<Word>(value);
    } else {
        return static_cast<Word>(value);
    }
}

template <auto function, typename... Parameters, size_t... positions>
[[gnu::always_inline]] inline int unpack(int (*)(Invocation&, Parameters...), Invocation& invocation,
                                         std::index_sequence<positions...>) {
    return function(invocation, from_word<Parameters>(invocation.words[positions])...);
}

template <typename... Parameters>
constexpr auto positions_of(int (*)(Invocation&, Parameters...)) {
    return std::index_sequence_for<Parameters...>{};
}

template <auto function>
int handle(Invocation& invocation) {
    return unpack<function>(function, invocation, positions_of(function));
}

using Handler = int (*)(Invocation&);

struct HookRow {
    Handler handler;
    Op op = Op::unknown;
    Form form = Form::blocking;
    Handler large_count_handler = nullptr;  // for the function with _c
    std::string_view name;                  // without MPI_; by default the name of the operation in this form
    bool needs_path = false;                // though it is no collective
};

void attach(std::span<const HookRow> rows);

void attach_collective_hooks();
void attach_communicator_hooks();
void attach_file_and_window_hooks();
void attach_lifetime_hooks();
void attach_point_to_point_hooks();
void attach_completion_hooks();

// For functions that the library's version may lack.
template <typename Function>
[[nodiscard]] Function* optional_function(const char* name) {
    return reinterpret_cast<Function*>(host->mpi_symbol(name));
}

}  // namespace lockstep::capture
