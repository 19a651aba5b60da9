#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "viewer/remote/address.hpp"
#include "viewer/remote/drawing.hpp"
#include "viewer/remote/messages.hpp"
#include "viewer/remote/packets.hpp"
#include "viewer/remote/wire.hpp"

namespace lockstep::viewer {
namespace {

std::string read_as(const std::string& word) {
    const std::optional<Address> address = far_address(word);
    return address ? address->destination + " | " + address->path : "local";
}

TEST(FarAddress, IsReadAsScpReadsIt) {
    EXPECT_EQ(read_as("login:job.db"), "login | job.db");
    EXPECT_EQ(read_as("ada@lab@login.example:/runs/a:b.db"), "ada@lab@login.example | /runs/a:b.db");
    EXPECT_EQ(read_as("[::1]:~/job.db"), "::1 | ~/job.db");
    EXPECT_EQ(read_as("ada@[fe80::1%eth0]:-x"), "ada@fe80::1%eth0 | -x");
    EXPECT_EQ(read_as("login:a@[1]:b"), "login | a@[1]:b");
    EXPECT_EQ(read_as("login:"), "login | ");
    for (const char* word : {"job.db", "./a:b.db", "/runs/12:30.db", "runs/a:b", ":job.db", "[1].db", ""})
        EXPECT_EQ(read_as(word), "local") << word;
}

TEST(FarAddress, HasNoHostThatIsAnOptionOrACommand) {
    for (const char* word : {"-oProxyCommand=x:a", "ada@-v:a", "-l@host:a", "[-v]:a", "a b:c", "$(id):a", "a;b:c",
                             "`id`@host:a", "a\nb:c", "ada@:a", "[]:a"})
        EXPECT_THROW(std::ignore = far_address(word), Error) << word;
}

// Rectangles in several clip rectangles, moved sideways by `shift`.
class Scene {
public:
    Scene() {
        ImGui::CreateContext();
        ImGuiIO& io = ImGui::GetIO();
        io.IniFilename = nullptr;
        io.DisplaySize = {4000, 4000};
        io.BackendFlags |= ImGuiBackendFlags_RendererHasVtxOffset;
        io.Fonts->Build();
    }
    Scene(const Scene&) = delete;
    Scene& operator=(const Scene&) = delete;
    ~Scene() { ImGui::DestroyContext(); }

    static const ImDrawData& draw(int rectangles, float shift = 0) {
        ImGui::NewFrame();
        ImDrawList& list = *ImGui::GetBackgroundDrawList();
        std::mt19937 random{1};
        for (int index = 0; index < rectangles; ++index) {
            if (index == 10) list.PushClipRect({5, 6}, {700, 800});
            const ImVec2 corner{static_cast<float>(random() % 8000) / 4 + shift, static_cast<float>(random() % 2000)};
            list.AddRectFilled(corner, {corner.x + 9, corner.y + 7}, random() | IM_COL32_A_MASK);
        }
        list.PopClipRect();
        ImGui::Render();
        return *ImGui::GetDrawData();
    }
};

using Corner = std::tuple<float, float, float, float, ImU32, float, float>;

Corner corner_of(const ImDrawVert& vertex, float clip_left, float clip_bottom) {
    return {vertex.pos.x, vertex.pos.y, vertex.uv.x, vertex.uv.y, vertex.col, clip_left, clip_bottom};
}

TEST(Drawing, ArrivesAsItWasDrawnAlsoBeyond65536Vertices) {
    const Scene scene;
    const ImDrawData& drawn = Scene::draw(20'000);
    std::vector<Corner> sent;
    const ImDrawList& list = *drawn.CmdLists[0];
    for (const ImDrawCmd& command : list.CmdBuffer) {
        for (unsigned int index = 0; index < command.ElemCount; ++index) {
            const ImDrawVert& vertex = list.VtxBuffer[command.VtxOffset + list.IdxBuffer[command.IdxOffset + index]];
            sent.push_back(corner_of(vertex, command.ClipRect.x, command.ClipRect.w));
        }
    }
    std::vector<Corner> received;
    for (const TriangleBatch& batch : decode_drawing(encode_drawing(drawn))) {
        for (const uint16_t corner : batch.corners)
            received.push_back(corner_of(batch.vertices.at(corner), batch.clip_min.x, batch.clip_max.y));
    }
    EXPECT_EQ(sent.size(), 120'000);
    EXPECT_TRUE(sent == received);
}

TEST(Drawing, CostsLittleWhenItHasOnlyMoved) {
    const Scene scene;
    Packer packer;
    const size_t first = packer.pack(encode_drawing(Scene::draw(2000))).size();
    EXPECT_LT(packer.pack(encode_drawing(Scene::draw(2000, 37))).size(), first / 50);
}

TEST(Frame, WithDamageIsRefusedOrStaysWithinItsVerticesAndItsAtlas) {
    const Scene scene;
    const std::string whole = encode(Frame{{.title = "job"}, encode_drawing(Scene::draw(20)), {3, 2, "abcdef"}});
    std::mt19937 random{2};
    int refused = 0;
    constexpr int trials = 5000;
    for (int trial = 0; trial < trials; ++trial) {
        std::string bytes = trial % 10 == 0 ? whole.substr(0, 1 + random() % whole.size()) : whole;
        for (int change = 0; change <= trial % 3; ++change)
            bytes[random() % bytes.size()] = static_cast<char>(random());
        try {
            const LinkMessage message = decode(bytes);
            const Frame* frame = std::get_if<Frame>(&message);
            if (frame == nullptr) continue;
            ASSERT_EQ(frame->atlas.width * frame->atlas.height, frame->atlas.opacity.size());
            for (const TriangleBatch& batch : decode_drawing(frame->drawing))
                ASSERT_LT(std::ranges::max(batch.corners), batch.vertices.size());
        } catch (const Damaged&) {
            ++refused;
        }
    }
    EXPECT_GT(refused, trials / 2);
    EXPECT_LT(refused, trials);
}

TEST(Packets, ComeOutWholeHoweverTheyAreCutUp) {
    std::mt19937 random{3};
    std::vector<std::string> sent{"", "short", std::string(1 << 17, 'x'), std::string(500'000, ' '), "", "short"};
    for (char& letter : sent[3]) letter = static_cast<char>(random());
    Packer packer;
    std::string stream;
    for (const std::string& message : sent) stream += packer.pack(message);

    Unpacker unpacker;
    std::vector<std::string> received;
    std::string arrived;
    for (size_t start = 0, size = 1; start < stream.size(); start += size++) {
        arrived += stream.substr(start, size);
        while (const std::optional<std::string> message = unpacker.unpack(arrived)) received.push_back(*message);
    }
    EXPECT_TRUE(received == sent);
}

TEST(Packets, WithAnyByteChangedAreRefusedAtOnce) {
    const std::string packet = Packer{}.pack("a frame of the viewer");
    for (size_t index = 0; index < packet.size(); ++index) {
        std::string damaged = packet;
        damaged[index] ^= 0x10;
        EXPECT_THROW(std::ignore = Unpacker{}.unpack(damaged), Damaged) << index;
    }
}

}  // namespace
}  // namespace lockstep::viewer
