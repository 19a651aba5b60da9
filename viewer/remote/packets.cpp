#include "viewer/remote/packets.hpp"

#include <endian.h>

#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "viewer/remote/wire.hpp"

namespace lockstep::viewer {
namespace {

constexpr int history_log = 23;
constexpr size_t largest_message = size_t{1} << 27;

// ssh guards its bytes, but a program that a login script left running may write among them. A wrong size must show at
// once, and not when that many bytes have come.
struct Header {
    uint32_t size = 0;
    uint32_t inverted_size = 0;
    uint32_t checksum = 0;
};

uint32_t checksum_of(std::string_view bytes) { return htole32(XXH32(bytes.data(), bytes.size(), 0)); }

}  // namespace

Packer::Packer() : context_{ZSTD_createCCtx(), ZSTD_freeCCtx} {
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 7);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_windowLog, history_log);
    // A frame repeats itself so much that the usual search loses sight of the frame before.
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_enableLongDistanceMatching, 1);
}

std::string Packer::pack(std::string_view message) {
    std::string body;
    ZSTD_inBuffer input{message.data(), message.size(), 0};
    for (size_t unflushed = message.size(); unflushed > 0;) {
        const size_t written = body.size();
        body.resize(written + ZSTD_CStreamOutSize());
        ZSTD_outBuffer output{body.data(), body.size(), written};
        unflushed = ZSTD_compressStream2(context_.get(), &output, &input, ZSTD_e_flush);
        if (ZSTD_isError(unflushed) != 0) throw Error{std::string{"cannot compress: "} + ZSTD_getErrorName(unflushed)};
        body.resize(output.pos);
    }
    const uint32_t size = htole32(body.size());
    const Header header{size, ~size, checksum_of(body)};
    return std::string{reinterpret_cast<const char*>(&header), sizeof header} + body;
}

Unpacker::Unpacker() : context_{ZSTD_createDCtx(), ZSTD_freeDCtx} {
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, history_log);
}

std::optional<std::string> Unpacker::unpack(std::string& arrived) {
    Header header;
    if (arrived.size() < sizeof header) return std::nullopt;
    std::memcpy(&header, arrived.data(), sizeof header);
    const size_t size = le32toh(header.size);
    if (header.inverted_size != ~header.size || size > largest_message) throw Damaged{};
    if (arrived.size() < sizeof header + size) return std::nullopt;
    const std::string_view body = std::string_view{arrived}.substr(sizeof header, size);
    if (checksum_of(body) != header.checksum) throw Damaged{};

    std::string message;
    ZSTD_inBuffer input{body.data(), body.size(), 0};
    for (bool more = size > 0; more;) {
        const size_t written = message.size();
        message.resize(written + ZSTD_DStreamOutSize());
        ZSTD_outBuffer output{message.data(), message.size(), written};
        if (ZSTD_isError(ZSTD_decompressStream(context_.get(), &output, &input)) != 0 || output.pos > largest_message)
            throw Damaged{};
        more = input.pos < input.size || output.pos == output.size;
        message.resize(output.pos);
    }
    arrived.erase(0, sizeof header + size);
    return message;
}

}  // namespace lockstep::viewer
