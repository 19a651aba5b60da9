// A batch is its clip rectangle, its number of triangles, and their corners. A corner says how many vertices back its
// own was given, or is 0 and gives a new one. Places count from the vertex before, so that what has only moved, as in
// scrolling, has the same bytes as in the last frame.
#include "viewer/remote/drawing.hpp"

#include <algorithm>
#include <span>

#include "viewer/remote/wire.hpp"

namespace lockstep::viewer {
namespace {

// OpenGL itself rounds to about this.
constexpr double steps_per_pixel = 256;
constexpr double steps_per_atlas = 65536;
constexpr int64_t farthest = int64_t{1} << 40;
// Their corners fit in 16 bits.
constexpr size_t most_triangles = 16384;

int64_t in_steps(float value, double steps) {
    return std::isnan(value) ? 0 : std::llrint(std::clamp<double>(value * steps, -farthest, farthest));
}

float read_steps(WireReader& reader, double steps) {
    return static_cast<float>(static_cast<double>(reader.number(-farthest, farthest)) / steps);
}

struct Pen {
    int64_t x = 0;
    int64_t y = 0;
    ImU32 colour = 0;
};

void put_vertex(WireWriter& writer, Pen& pen, const ImDrawVert& vertex) {
    const Pen next{in_steps(vertex.pos.x, steps_per_pixel), in_steps(vertex.pos.y, steps_per_pixel), vertex.col};
    writer.put(next.x - pen.x);
    writer.put(next.y - pen.y);
    writer.put(next.colour ^ pen.colour);
    writer.put(in_steps(vertex.uv.x, steps_per_atlas));
    writer.put(in_steps(vertex.uv.y, steps_per_atlas));
    pen = next;
}

ImDrawVert read_vertex(WireReader& reader, Pen& pen) {
    pen.x += reader.number(-farthest - pen.x, farthest - pen.x);
    pen.y += reader.number(-farthest - pen.y, farthest - pen.y);
    pen.colour ^= static_cast<ImU32>(reader.number());
    const auto place = [](int64_t steps) { return static_cast<float>(static_cast<double>(steps) / steps_per_pixel); };
    return {{place(pen.x), place(pen.y)},
            {read_steps(reader, steps_per_atlas), read_steps(reader, steps_per_atlas)},
            pen.colour};
}

void put_list(WireWriter& writer, const ImDrawList& list) {
    std::vector<int64_t> number_of_vertex(list.VtxBuffer.Size, -1);
    int64_t given = 0;
    for (const ImDrawCmd& command : list.CmdBuffer) {
        std::span<const ImDrawIdx> corners{list.IdxBuffer.Data + command.IdxOffset, command.ElemCount};
        while (!corners.empty()) {
            const size_t taken = std::min(corners.size(), 3 * most_triangles);
            const ImVec4& clip = command.ClipRect;
            for (const float edge : {clip.x, clip.y, clip.z, clip.w}) writer.put(in_steps(edge, steps_per_pixel));
            writer.put(taken / 3);
            const int64_t first_of_batch = given;
            Pen pen;
            for (const ImDrawIdx corner : corners.first(taken)) {
                const size_t vertex = command.VtxOffset + corner;
                const bool known = number_of_vertex[vertex] >= first_of_batch;
                writer.put(known ? given - number_of_vertex[vertex] : 0);
                if (known) continue;
                number_of_vertex[vertex] = given++;
                put_vertex(writer, pen, list.VtxBuffer.Data[vertex]);
            }
            corners = corners.subspan(taken);
        }
    }
}

}  // namespace

std::string encode_drawing(const ImDrawData& drawn) {
    WireWriter writer;
    for (int list = 0; list < drawn.CmdListsCount; ++list) put_list(writer, *drawn.CmdLists[list]);
    return std::move(writer.bytes);
}

Drawing decode_drawing(std::string_view bytes) {
    Drawing drawing;
    for (WireReader reader{bytes}; !reader.at_end();) {
        TriangleBatch& batch = drawing.emplace_back();
        batch.clip_min = {read_steps(reader, steps_per_pixel), read_steps(reader, steps_per_pixel)};
        batch.clip_max = {read_steps(reader, steps_per_pixel), read_steps(reader, steps_per_pixel)};
        Pen pen;
        for (int64_t left = 3 * reader.number(1, most_triangles); left > 0; --left) {
            const int64_t back = reader.number(0, std::ssize(batch.vertices));
            if (back == 0) batch.vertices.push_back(read_vertex(reader, pen));
            batch.corners.push_back(static_cast<uint16_t>(std::ssize(batch.vertices) - std::max<int64_t>(back, 1)));
        }
    }
    return drawing;
}

}  // namespace lockstep::viewer
