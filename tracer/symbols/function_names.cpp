#include "symbols/function_names.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace lockstep::symbols {
namespace {

constexpr size_t nowhere = std::string_view::npos;
constexpr std::string_view unnamed_scope = "(anonymous namespace)::";

// Fortran's compilers write names in lower case, so their marks in capitals stand out.
bool has_capitals(std::string_view name) {
    return std::ranges::any_of(name, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
}

std::string_view without_suffix(std::string_view symbol) { return symbol.substr(0, symbol.find_first_of(".@")); }

// Empty for any other symbol.
std::string module_procedure(std::string_view symbol) {
    struct Scheme {
        std::string_view start, middle, end;
    };
    // Those of gfortran, Flang and Intel.
    for (const auto& [start, middle, end] : {Scheme{"__", "_MOD_"}, {"_QM", "P"}, {"", "_mp_", "_"}}) {
        const size_t at = symbol.find(middle, start.size());
        if (!symbol.starts_with(start) || at == nowhere) continue;
        const std::string_view module = without_suffix(symbol.substr(start.size(), at - start.size()));
        std::string_view procedure = without_suffix(symbol.substr(at + middle.size()));
        if (!procedure.ends_with(end) || has_capitals(module) || has_capitals(procedure)) continue;
        procedure.remove_suffix(end.size());
        return std::string{module} + "::" + std::string{procedure};
    }
    return "";
}

}  // namespace

std::string readable_name(std::string_view symbol) {
    std::string plain{without_suffix(symbol)};
    if (!plain.starts_with("_Z")) {
        const std::string procedure = module_procedure(symbol);
        return procedure.empty() ? plain : procedure;
    }
    const std::unique_ptr<char, decltype(&std::free)> demangled{
        abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr), std::free};
    if (!demangled) return plain;
    std::string name = demangled.get();
    int depth = 0;
    for (size_t at = name.rfind(')') + 1; at-- > 0;) {
        depth += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
        if (depth == 0) return name.substr(0, at);
    }
    return name;
}

std::string short_name(std::string_view readable) {
    std::string name;
    int depth = 0;
    for (size_t at = 0; at < readable.size(); ++at) {
        // An operator's name may have brackets and spaces of its own.
        if (depth == 0 && (name == "operator" || name.ends_with("::operator"))) {
            return name + std::string{readable.substr(at, readable.find('<', at + 2) - at)};
        }
        if (readable.substr(at).starts_with(unnamed_scope)) {
            at += unnamed_scope.size() - 1;
            continue;
        }
        const char letter = readable[at];
        depth += letter == '<' || letter == '(' || letter == '[' ? 1 : 0;
        if (depth == 0) name += letter;
        depth -= letter == '>' || letter == ')' || letter == ']' ? 1 : 0;
        // What came before was the type of the result.
        if (name.ends_with(' ') && !readable.substr(at).starts_with(" const::")) name.clear();
    }
    if (name.ends_with('_') && !name.starts_with('_') && !has_capitals(name) && name.find(':') == nowhere)
        name.pop_back();
    return name;
}

}  // namespace lockstep::symbols
