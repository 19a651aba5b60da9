#include "formats/export_otf2.hpp"

#include <filesystem>

#include "formats/otf2/timeline.hpp"
#include "model/error.hpp"

namespace lockstep {

namespace fs = std::filesystem;

void export_otf2(const CheckedRun& run, const std::string& output) {
    if constexpr (!LOCKSTEP_HAS_OTF2) {
        throw Error{
            "this build cannot write OTF2: install that library, 3.0 or later (libopen-trace-format2-dev on Debian), "
            "and build Lockstep again"};
    } else {
        const bool names_anchor = fs::path{output}.extension() == ".otf2";
        const fs::path anchor = names_anchor ? fs::path{output} : fs::path{output} / "traces.otf2";
        const fs::path folder = anchor.has_parent_path() ? anchor.parent_path() : ".";
        std::vector<fs::path> parts;
        std::error_code error;
        for (const char* const ending : {".otf2", ".def", ".marker", ""}) {
            const fs::path& part = parts.emplace_back(fs::path{anchor}.replace_extension(ending));
            if (fs::exists(fs::symlink_status(part, error)))
                throw Error{part.string() + " exists, and the archive needs that name; remove it, or change -o"};
        }
        if (!names_anchor) {
            if (fs::create_directory(folder, error)) parts.push_back(folder);
            if (error) throw Error{"cannot make the folder " + output + ": " + error.message()};
        }
        try {
            otf2::Timeline timeline = otf2::timeline_of(run, folder);
            otf2::write_archive(*run.verdict(), timeline, folder, anchor.stem());
        } catch (const std::exception&) {
            for (const fs::path& part : parts) fs::remove_all(part, error);
            throw;
        }
    }
}

}  // namespace lockstep
