#include "model/site.hpp"

#include <charconv>

namespace lockstep {
namespace {

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

std::string Site::location() const {
    if (!file.empty()) return base_name(file) + (line > 0 || !file.starts_with('<') ? ":" + std::to_string(line) : "");
    char digits[16];
    char* const end = std::to_chars(std::begin(digits), std::end(digits), offset, 16).ptr;
    return (function.empty() ? base_name(module) : function) + "+0x" + std::string{digits, end};
}

std::string Site::description() const {
    if (function.empty() || (file.empty() && module.empty())) return location();
    return location() + " in " + (file.empty() ? base_name(module) : function);
}

}  // namespace lockstep
