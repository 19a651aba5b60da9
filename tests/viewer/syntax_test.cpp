#include "viewer/state/syntax.hpp"

#include <gtest/gtest.h>

namespace lockstep::viewer {
namespace {

// A letter for each byte of the last line, in the order of Token.
std::string tokens_of(const std::string& path, const std::vector<std::string>& lines) {
    std::string letters;
    for (const Token token : Syntax{}.tokens(path, lines, lines.size() - 1))
        letters += ".kfnsc"[static_cast<int>(token)];
    return letters;
}

TEST(Syntax, KnowsCAndCpp) {
    EXPECT_EQ(tokens_of("a.c", {R"(if (f("\"//", 1.5f)) // x)"}), "kk..f.ssssss..nnnn...cccc");
    EXPECT_EQ(tokens_of("a.cpp", {"#define iffy 1'000 /* for */ int"}), "kkkkkkk......nnnnn.ccccccccc.kkk");
    EXPECT_EQ(tokens_of("a.cu", {"/* one", "two", "*/ do"}), "cc.kk");
    EXPECT_EQ(tokens_of("a.cc", {"s = R\"(\\", "\")\"; do"}), "sss..kk");
    EXPECT_EQ(tokens_of("a.h", {R"(s = "/*"; c = '"'; // /*)", "do"}), "kk");
}

TEST(Syntax, KnowsPython) {
    EXPECT_EQ(tokens_of("a.py", {"for x in f('#'): # if"}), "kkk...kk.f.sss...cccc");
    EXPECT_EQ(tokens_of("a.py", {R"("""It's)", R"(if""" if 7 // 2)"}), "sssss.kk.n....n");
    EXPECT_EQ(tokens_of("a.py", {"'open", "if"}), "kk");
}

TEST(Syntax, KnowsFortranInBothFormsAndAnyCase) {
    EXPECT_EQ(tokens_of("a.F90", {R"(CALL f('\', 1.and.x) ! y)"}), "kkkk.f.sss..n.kkk....ccc");
    EXPECT_EQ(tokens_of("a.f90", {"call f"}), "kkkk..");
    EXPECT_EQ(tokens_of("a.f", {"call f"}), "cccccc");
}

TEST(Syntax, LeavesOtherFilesPlain) {
    for (const char* path : {"a.rs", "Makefile", "a.c/x", "a.", "a.c h"})
        EXPECT_EQ(tokens_of(path, {"if 1"}), "....") << path;
}

}  // namespace
}  // namespace lockstep::viewer
