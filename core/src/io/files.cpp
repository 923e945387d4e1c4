#include <gemmery/core/files.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

namespace gemmery {
namespace {

namespace fs = std::filesystem;

struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

Error failure(const std::string& path, std::string_view action, int code = errno) {
    return bad_input(Place{.file = path}, "cannot {}: {}", action, std::generic_category().message(code));
}

/// New contents, written beside their file until `commit` renames them into place.
class Draft {
public:
    explicit Draft(std::string path) : path_(std::move(path)) {}
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft() {
        if (!draft_.empty())
            std::remove(draft_.c_str());
    }

    void write(std::string_view contents) {
        std::error_code absent;
        const fs::file_status old = fs::status(path_, absent);
        // Renaming would replace a device or a pipe, so those are written in place.
        if (!fs::exists(old) || fs::is_regular_file(old)) {
            destination_ = fs::exists(old) ? fs::canonical(path_) : fs::path(path_);
            draft_ = destination_.parent_path() / fmt::format(".gemmery-{:08x}", std::random_device{}());
        }
        File file(draft_.empty() ? std::fopen(path_.c_str(), "wbe") : std::fopen(draft_.c_str(), "wbxe"));
        if (!file || (!contents.empty() && std::fwrite(contents.data(), contents.size(), 1, file.get()) != 1) ||
            std::fclose(file.release()) != 0)
            throw failure(path_, "write");
        if (fs::is_regular_file(old))
            fs::permissions(draft_, old.permissions(), absent);
    }

    void commit() {
        if (!draft_.empty() && std::rename(draft_.c_str(), destination_.c_str()) != 0)
            throw failure(path_, "write");
        draft_.clear();
    }

private:
    std::string path_;
    fs::path destination_;
    fs::path draft_;
};

} // namespace

SourceFile read_file(const std::string& path, std::uint64_t limit) {
    const File file(std::fopen(path.c_str(), "rbe"));
    if (!file)
        throw failure(path, "read");
    const auto check_length = [&](std::uint64_t length) {
        if (length > limit)
            throw bad_input(Place{.file = path}, "the file is longer than the limit of {} bytes", limit);
    };
    std::error_code unknown;
    const std::uint64_t size = fs::file_size(path, unknown);
    check_length(unknown ? 0 : size);

    std::string contents;
    constexpr std::size_t pipe_chunk = 1 << 16;
    for (std::size_t chunk = unknown ? pipe_chunk : size + 1; std::feof(file.get()) == 0; chunk = pipe_chunk) {
        const std::size_t filled = contents.size();
        contents.resize(filled + chunk);
        contents.resize(filled + std::fread(contents.data() + filled, 1, chunk, file.get()));
        if (std::ferror(file.get()) != 0)
            throw failure(path, "read");
        check_length(contents.size());
    }
    return {path, std::move(contents)};
}

void write_files(std::span<const OutputFile> files) {
    std::deque<Draft> drafts;
    for (const OutputFile& file : files)
        drafts.emplace_back(file.path).write(file.contents);
    for (Draft& draft : drafts)
        draft.commit();
}

void write_file(const std::string& path, std::string_view contents) {
    const OutputFile file{path, contents};
    write_files({&file, 1});
}

} // namespace gemmery
