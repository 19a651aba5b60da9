#include "analysis/suppression.hpp"

#include <gtest/gtest.h>

#include <csignal>

#include "arguments/paths.hpp"
#include "model/error.hpp"

namespace lockstep::test {
namespace {

// "2 count_mismatch; (3 died_in_call); hidden 1", with consequences in brackets
std::string shown(const Trace& trace, std::string_view rules) {
    Suppressions suppressions;
    suppressions.add(rules, "rules");
    const Analysis analysis = suppressions.applied_to(trace, analyse(trace));
    std::string text;
    for (const Finding& finding : analysis.findings) {
        const std::string words = std::to_string(finding.id) + " " + std::string{kind_name(finding.kind)};
        text += (finding.follows == 0 ? words : "(" + words + ")") + "; ";
    }
    return text + "hidden " + std::to_string(analysis.suppressed.size());
}

std::string complaint(std::string_view rules) {
    try {
        Suppressions{}.add(rules, "rules");
    } catch (const Error& error) {
        return error.what();
    }
    return "none";
}

Trace mismatch_in_library() {
    Scene scene{3};
    odd_one_out(scene, allreduce(items(4)), allreduce(items(3)), 5);
    scene.finish();
    give_path(
        scene.trace(), 5,
        {entry("VecNorm", "/usr/lib/libpetsc.so.3"), {"/src/lib/norm.c", 7, "residual"}, {"/src/main.c", 36, "main"}});
    return std::move(scene.trace());
}

TEST(Suppressions, GoByKindAndByAnyFrame) {
    const Trace trace = mismatch_in_library();
    for (const char* rule :
         {"count_mismatch", "*", "* function=Vec*", "* function=main", "* library=libpetsc*", "* library=/usr/lib/*",
          "* file=norm.c", "* file=lib/norm.c:7", "* file=main.c function=VecNorm"})
        EXPECT_EQ(shown(trace, rule), "hidden 1") << rule;
    for (const char* rule : {"", "deadlock", "deadlock function=VecNorm", "* function=Vec", "* file=orm.c",
                             "* file=norm.c:8", "* library=norm.c", "* file=main.c function=VecDot"})
        EXPECT_EQ(shown(trace, rule), "1 count_mismatch; hidden 0") << rule;
}

TEST(Suppressions, ReadFilesAsEditorsSaveThem) {
    const Trace trace = mismatch_in_library();
    for (const char* text : {"\xEF\xBB\xBF* function=VecNorm", "deadlock\r\n* function=VecNorm\r\n", "deadlock\r*\r",
                             "\n # known\n\t*\tfunction=VecNorm  # harmless \xE9\n"})
        EXPECT_EQ(shown(trace, text), "hidden 1") << text;
}

TEST(Suppressions, NameTheBadLine) {
    using namespace std::string_view_literals;
    for (const auto& [text, words] : {std::pair{"# one\r\n\r\ncount_mismach"sv, "rules:3: 'count_mismach' is no kind"},
                                      {"*\n* fuction=main", "rules:2: 'fuction=main' is not function=PATTERN"},
                                      {"* file=", "rules:1: 'file=' is not"},
                                      {"* file=my solver.c", "rules:1: 'solver.c' is not"},
                                      {"* file=\"a.c\"", "rules:1: a pattern takes no quotes"},
                                      {"* file=caf\xE9.c", "rules:1: 'file=caf\\xe9.c' is not UTF-8"},
                                      {"\xFF\xFE*\0\n\0"sv, "rules is not UTF-8 text"}})
        EXPECT_TRUE(complaint(text).starts_with(words)) << complaint(text);
}

TEST(Suppressions, TakeAlongACrashInTheSameCall) {
    Scene scene{3};
    odd_one_out(scene, allreduce(items(4)), allreduce(items(3)), 5, {.returns = false});
    scene.process(2).ending = {EndKind::crashed, SIGSEGV};
    EXPECT_EQ(shown(scene.trace(), ""), "1 count_mismatch; (2 died_in_call); hidden 0");
    EXPECT_EQ(shown(scene.trace(), "count_mismatch"), "hidden 2");
}

TEST(Suppressions, UncoverWhatMerelyCameLater) {
    Scene scene{3};
    odd_one_out(scene, allreduce(items(4)), allreduce(items(3)), 5);
    odd_one_out(scene, bcast(items(4)), bcast(items(3)), 6);
    scene.all(bcast(items(9)), 7, {.returns = false});
    scene.process(2).ending = {EndKind::crashed, SIGSEGV};
    EXPECT_EQ(shown(scene.trace(), ""), "1 count_mismatch; (2 count_mismatch); (3 died_in_call); hidden 0");
    EXPECT_EQ(shown(scene.trace(), "* file=a.c:5"), "2 count_mismatch; 3 died_in_call; hidden 1");
}

}  // namespace
}  // namespace lockstep::test
