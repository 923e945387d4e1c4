#pragma once

#include "library/source.hpp"

#include <gemmery/launch.hpp>

#include <map>

namespace gemmery::library {

inline constexpr std::string_view index_name = "index.json";

/// Kernels that together do one kind of GEMM, at any size that their recipe allows.
struct Solution {
    std::string kind;
    std::string parameters;
    LaunchRecipe recipe;
    std::vector<GemmSize> sizes; ///< for which it is the choice
};

/// The types, transposes and epilogue of a problem, as flags. `program` is made of it.
std::string kind_of(const GemmProblem& problem, const Program& program, bool fnuz_fp8);

/// Puts an index together. Solutions share equal lists of arguments, which are most of a recipe.
class IndexWriter {
public:
    void add_target(const Target& target, const std::string& id, const std::string& file,
                    std::span<const Solution> solutions);
    std::string finish() const;

private:
    std::string text_of(const Solution& solution);

    std::map<std::string, std::size_t> argument_lists_;
    std::string argument_text_;
    std::string target_text_;
};

/// Nothing if the recipe cannot take the sizes of `program`.
std::optional<std::vector<Launch>> try_resolve(const LaunchRecipe& recipe, const Program& program);

/// Equal for equal recipes, whatever their kernels are called.
std::string signature_of(const LaunchRecipe& recipe);

} // namespace gemmery::library
