#pragma once

#include <zstd.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

// Messages in a stream of bytes. Each is compressed against all that came before it, so a frame costs about as much as
// has changed in it.
namespace lockstep::viewer {

class Packer {
public:
    Packer();
    [[nodiscard]] std::string pack(std::string_view message);

private:
    std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_;
};

class Unpacker {
public:
    Unpacker();
    // Takes a packet off the front, if it has arrived whole. Throws Damaged.
    [[nodiscard]] std::optional<std::string> unpack(std::string& arrived);

private:
    std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_;
};

}  // namespace lockstep::viewer
