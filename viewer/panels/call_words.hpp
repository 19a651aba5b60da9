#pragma once

#include <map>
#include <span>
#include <string>
#include <tuple>

#include "viewer/state/landmarks.hpp"
#include "viewer/ui/paint.hpp"

// What is written on a call's cell or box.
namespace lockstep::viewer {

// The caption is the first of three lines, or of two if there is no room for more. It may be empty.
struct Words {
    std::string caption;
    std::string operation;
    std::string detail;

    [[nodiscard]] const std::string& name() const { return caption.empty() ? operation : caption; }
};

// Keeps calls' words for one frame.
class Glossary {
public:
    explicit Glossary(const Trace& trace) : trace_{trace} {}

    // The detail is the call's arguments.
    [[nodiscard]] const Words& of(CallRef call);
    // "KSPSolve, VecDot": what a process's first calls in a loop are called. A loop inside it counts as one call.
    [[nodiscard]] std::string names_in(const Loop& loop, const Landmarks& landmarks, ProcessId process,
                                       std::span<const Cell> cells);

private:
    const Trace& trace_;
    std::map<std::tuple<FingerprintId, SiteId, StackId, LabelId>, Words> words_;
};

// "in Recv" of "in Recv, for a message from rank 0"
[[nodiscard]] std::string first_clause(const std::string& text);

[[nodiscard]] bool has_room_for_three_lines(const Rect& rect);
// `font` is that of the first line.
void paint_words(Rect rect, const Words& words, Colour ink, Colour lesser_ink, Font font);

}  // namespace lockstep::viewer
