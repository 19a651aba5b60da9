#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/checker/checker.hpp"
#include "analysis/finding_places.hpp"
#include "formats/html/markup.hpp"
#include "store/kept_source.hpp"

// The parts of the page. Each shows a bounded share of what it is given, so none comes near the page's own limit.
namespace lockstep::html {

[[nodiscard]] std::string_view style_sheet();

// A communicator's calls up to a column and just after it. Ranks that did the same share a column of the table.
// `finding` may be null.
[[nodiscard]] Markup aligned_calls(const Excerpt& verdict, CommId comm, uint32_t column, const Finding* finding);

// Frames, innermost first. Each opens to its source, and with `open` the first of those starts that way.
[[nodiscard]] Markup frame_list(std::span<const Site* const> frames, SourceFinder& source, bool open);

struct PageFacts {
    const Excerpt& verdict;
    const FindingPlaces places;
    SourceFinder& source;
    const std::string& trace_name;
};

// Its severity and title.
[[nodiscard]] Markup finding_heading(const Finding& finding);
[[nodiscard]] Markup finding_body(const PageFacts& facts, const Finding& finding);

}  // namespace lockstep::html
