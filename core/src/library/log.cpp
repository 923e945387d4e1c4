// hipblaslt-bench command lines, among the other lines of a log or a shell script.

#include "library/source.hpp"

#include <algorithm>
#include <unordered_set>

namespace gemmery::library {
namespace {

constexpr std::string_view command_name = "hipblaslt-bench";
constexpr std::string_view blanks = " \t";

/// Takes the next line off `text`, joined with those that a backslash continues, and counts them.
std::string take_line(std::string_view& text, std::uint32_t& number) {
    std::string line;
    while (!text.empty()) {
        const auto* end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
        line.append(text.begin(), end);
        text = {end, text.end()};
        text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
        ++number;
        line.erase(line.find_last_not_of(blanks) + 1);
        if (!line.ends_with('\\'))
            break;
        line.back() = ' ';
    }
    return line;
}

/// The flags of each command, as far as a shell would pass them. Threads can log two on one line.
std::vector<std::string_view> commands_in(std::string_view line) {
    std::vector<std::string_view> commands;
    if (const std::size_t first = line.find_first_not_of(blanks); first == std::string_view::npos || line[first] == '#')
        return commands;
    for (std::size_t at = line.find(command_name); at != std::string_view::npos;) {
        line.remove_prefix(at + command_name.size());
        at = line.find(command_name);
        std::string_view flags = line.substr(0, at);
        flags = flags.substr(0, std::min(flags.find(" 2>"), flags.find_first_of("#|;>&\x1b")));
        const std::size_t first = flags.find_first_not_of(blanks);
        if (first != 0 && first != std::string_view::npos && flags[first] == '-')
            commands.push_back(flags);
    }
    return commands;
}

} // namespace

void read_log(std::string_view text, Source& source) {
    std::unordered_set<std::string> seen;
    std::set<GemmProblem> problems;
    std::uint32_t next_line = 1;
    for (std::string_view rest = text; !rest.empty();) {
        const std::uint32_t number = next_line;
        const std::string line = take_line(rest, next_line);
        for (const std::string_view flags : commands_in(line)) {
            if (!seen.insert(std::string(flags)).second)
                continue;
            const Place place{source.file, number};
            source.attempt(place, [&] {
                const GemmProblem problem = parse_gemm(flags);
                if (problems.insert(problem).second)
                    source.requests.push_back({place, {problem}, {}, {GemmSize::of(problem)}});
            });
        }
    }
    if (seen.empty())
        throw bad_input(Place{source.file}, "there is no hipblaslt-bench command line here; {}",
                        text.find('\0') != std::string_view::npos
                            ? "the file is not UTF-8 text"
                            : "log with HIPBLASLT_LOG_MASK=32, or name a Tensile file *.yaml");
}

} // namespace gemmery::library
