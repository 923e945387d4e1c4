#include "library/source.hpp"

#include <gemmery/text.hpp>

#include <limits>
#include <unordered_set>

namespace gemmery::library {
namespace {

constexpr std::string_view bench_command = "hipblaslt-bench";
constexpr std::string_view blanks = " \t\r";

/// The flags that follow the command's name at the start of `rest`, as far as a shell would pass them.
std::string flags_after(std::string_view rest) {
    std::string flags;
    for (bool continued = true; continued && !rest.empty();) {
        const std::size_t end = std::min(rest.find('\n'), rest.size());
        std::string_view line = rest.substr(0, end);
        rest.remove_prefix(std::min(end + 1, rest.size()));
        line = line.substr(0, std::min({line.find(bench_command), line.find(" 2>"), line.find_first_of("#|;>&\x1b")}));
        line = line.substr(0, line.find_last_not_of(blanks) + 1);
        continued = line.ends_with('\\');
        flags.append(line.substr(0, line.size() - (continued ? 1 : 0))).append(" ");
    }
    return flags;
}

} // namespace

void Source::attempt(const Place& place, const std::function<void()>& read) {
    try {
        read();
    } catch (const Error& error) {
        Diagnostic& refusal = refusals.emplace_back(error.diagnostics().front());
        if (refusal.place.line == 0)
            refusal.place = place;
    }
}

void read_log(std::string_view text, Source& source) {
    std::unordered_set<std::string> lines;
    std::set<GemmProblem> problems;
    std::uint32_t line = 1;
    std::size_t counted = 0;
    for (auto at = text.find(bench_command); at != std::string_view::npos; at = text.find(bench_command, at + 1)) {
        line += std::count(text.begin() + counted, text.begin() + at, '\n');
        counted = at;
        const std::string_view before = text.substr(0, at).substr(text.rfind('\n', at) + 1);
        const std::string flags = flags_after(text.substr(at + bench_command.size()));
        const std::size_t first = flags.find_first_not_of(blanks);
        const bool is_command = first != 0 && first != std::string::npos && flags[first] == '-';
        if (!is_command || before.substr(0, before.find_first_not_of(blanks) + 1).ends_with('#') ||
            !lines.insert(flags).second)
            continue;
        const Place place{source.file, line};
        source.attempt(place, [&] {
            const GemmProblem problem = parse_gemm(flags);
            if (problems.insert(problem).second)
                source.requests.push_back({place, {problem}, {}, {GemmSize::of(problem)}});
        });
    }
    if (source.requests.empty() && source.refusals.empty())
        throw bad_input(Place{source.file}, "there is no hipblaslt-bench command line here; {}",
                        text.find('\0') != std::string_view::npos
                            ? "the file is not UTF-8 text"
                            : "log with HIPBLASLT_LOG_MASK=32, or name a Tensile file *.yaml");
}

Source read_source(const SourceFile& file, std::span<const std::string> variants) {
    Source source{.file = file.name};
    if (const std::string name = lower_case(file.name); !name.ends_with(".yaml") && !name.ends_with(".yml")) {
        read_log(file.contents, source);
        return source;
    }
    const Document document(file);
    const Node& root = document.root();
    if (root.kind() == Node::Kind::list)
        read_logic(root, variants, source);
    else if (root.kind() == Node::Kind::map && !root.optional("BenchmarkProblems").is_off())
        read_config(root, variants, source);
    else
        throw bad_input(Place{file.name}, "this is neither a Tensile logic file, which is a list, nor a benchmark "
                                          "config, which has BenchmarkProblems");
    return source;
}

GemmSize size_of(std::span<const std::int64_t> numbers, const Place& place) {
    if (numbers.size() < 3)
        throw bad_input(place, "a size is [M, N, batch, K] or [M, N, K]");
    constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();
    for (const std::int64_t number : numbers.first(std::min<std::size_t>(numbers.size(), 4)))
        if (number < 0 || number > largest)
            throw bad_input(place, "a size must be from 0 to {}, not {}", largest, number);
    // A kernel for the empty problem is one for the smallest.
    const auto extent = [&](std::size_t index) { return std::max<std::int64_t>(numbers[index], 1); };
    if (numbers.size() == 3)
        return {extent(0), extent(1), numbers[2]};
    return {extent(0), extent(1), numbers[3], extent(2)};
}

GemmSize size_of(const Node& numbers) {
    std::vector<std::int64_t> values;
    for (const Node::Entry& number : numbers.list())
        values.push_back(number->integer());
    return size_of(values, numbers.place());
}

} // namespace gemmery::library
