#include "spool/compress.hpp"

#include <dlfcn.h>
#include <zstd.h>

namespace lockstep::spool {

std::optional<std::string> compress(std::string_view bytes) {
    static const auto zstd_compress = [] {
        void* const library = dlopen("libzstd.so.1", RTLD_NOW | RTLD_LOCAL);
        return reinterpret_cast<decltype(&ZSTD_compress)>(library != nullptr ? dlsym(library, "ZSTD_compress")
                                                                             : nullptr);
    }();
    if (zstd_compress == nullptr) return std::nullopt;
    std::string frame(ZSTD_COMPRESSBOUND(bytes.size()), '\0');
    constexpr int fastest_level = 1;
    const size_t size = zstd_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), fastest_level);
    if (size > frame.size()) return std::nullopt;
    return frame.substr(0, size);
}

}  // namespace lockstep::spool
