#include "library/build.hpp"

#include <gemmery/core/files.hpp>
#include <gemmery/core/json.hpp>
#include <gemmery/core/pipeline.hpp>

#include <algorithm>
#include <filesystem>

namespace gemmery {
namespace {

void write_library(library::Build& build, const std::map<const library::Shelf*, std::vector<library::Solution>>& stock,
                   const std::filesystem::path& directory) {
    library::IndexWriter index;
    std::deque<std::string> contents;
    std::vector<OutputFile> files;
    for (library::Shelf& shelf : build.shelves) {
        const auto solutions = stock.find(&shelf);
        if (solutions == stock.end())
            continue;
        std::string name = shelf.id + std::string(codec_of(*shelf.target).binary_ending());
        std::ranges::replace(name, ':', '_');
        index.add_target(*shelf.target, shelf.id, name, solutions->second);
        const OutputFile& file =
            files.emplace_back(OutputFile{directory / name, contents.emplace_back(shelf.kernels.finish())});

        std::size_t sizes = 0;
        for (const library::Solution& solution : solutions->second)
            sizes += solution.sizes.size();
        build.report.code_objects.push_back(
            {shelf.id, file.path, shelf.kernels.size(), shelf.verified, sizes, file.contents.size()});
    }
    files.push_back({directory / library::index_name, contents.emplace_back(index.finish())});

    std::error_code error;
    std::filesystem::create_directories(directory, error);
    if (error)
        throw bad_input(Place{directory}, "cannot make this directory: {}", error.message());
    write_files(files);
}

} // namespace

LibraryReport build_library(const Registry& registry, std::span<const std::string> files, const std::string& directory,
                            const LibraryOptions& options) {
    for (const std::string& variant : options.variants)
        parse_gemm(variant);
    library::Build build{options};
    library::take_orders(build, registry, files);
    const auto stock = library::fill_orders(build);
    if (build.found_wrong)
        build.tally.add({.message = "no library was written, since a kernel is wrong", .rule = "verify"});
    else if (!stock.empty())
        write_library(build, stock, directory);
    else if (build.report.status == Status::ok)
        throw bad_input("the files ask for no kernel");
    build.report.diagnostics = build.tally.diagnostics();
    return std::move(build.report);
}

Value LibraryReport::describe() const {
    Value inputs = Value::list();
    for (const SourceSummary& source : sources)
        inputs.push(Value::table({{"file", source.file},
                                  {"target", source.target},
                                  {"variants", Value::list(source.variants)},
                                  {"built", source.built},
                                  {"retiled", source.retiled},
                                  {"dropped", source.dropped},
                                  {"refused", source.refused},
                                  {"passed_over", source.passed_over}}));
    Value outputs = Value::list();
    for (const CodeObjectSummary& object : code_objects)
        outputs.push(Value::table({{"target", object.target},
                                   {"path", object.path},
                                   {"kernels", object.kernels},
                                   {"verified", object.verified},
                                   {"sizes", object.sizes},
                                   {"bytes", object.bytes}}));
    return Value::table({{"status", static_cast<int>(status)},
                         {"sources", inputs},
                         {"code_objects", outputs},
                         {"diagnostics", to_value(diagnostics)}});
}

} // namespace gemmery
