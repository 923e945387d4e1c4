#pragma once

#include <gemmery/value.hpp>

#include <filesystem>
#include <map>
#include <vector>

namespace gemmery {

/// Reads capability tables and merges in what they extend.
class Tables {
public:
    /// A table that another extends is looked for beside that one, then in `directories`.
    explicit Tables(std::vector<std::filesystem::path> directories) : directories_(std::move(directories)) {}

    /// The keys of this file alone, which is read once.
    const Value& own(const std::filesystem::path& file);
    Value resolved(const std::filesystem::path& file) { return resolve({file}); }

private:
    /// Each file is extended by the one before it.
    using Chain = std::vector<std::filesystem::path>;

    Value resolve(const Chain& chain);
    Value inherited(const Value& extends, const Chain& chain);
    std::filesystem::path locate(const Value& name, const Chain& chain) const;

    std::vector<std::filesystem::path> directories_;
    std::map<std::string, Value> documents_;
};

} // namespace gemmery
