#include "kernel_files.hpp"

#include <gemmery/core/json.hpp>

#include <boost/crc.hpp>

#include <algorithm>
#include <filesystem>

namespace gemmery::cli {
namespace {

namespace fs = std::filesystem;

std::string checksum(std::string_view contents) {
    boost::crc_32_type crc;
    crc.process_bytes(contents.data(), contents.size());
    return fmt::format("{:08x}", crc.checksum());
}

std::string ending_of(const std::string& path) { return fs::path(path).extension(); }

} // namespace

std::string launch_file_beside(const std::string& kernel_path) {
    return fs::path(kernel_path).replace_extension(".json");
}

bool is_our_launch_file(const SourceFile& file) {
    const Value launch = parse_json(file);
    return launch["target"].kind() == Value::Kind::text && launch["launches"].kind() == Value::Kind::list &&
           launch["buffers"].kind() == Value::Kind::table;
}

bool is_our_kernel_file(const SourceFile& file) {
    const Value launch = parse_json(read_file(launch_file_beside(file.name)));
    if (const Value* checksums = launch.find("checksums"))
        return (*checksums)[ending_of(file.name)].text() == checksum(file.contents);
    // The launch file of a single target has no checksums, but it names the kernels.
    return std::ranges::all_of(launch["launches"].items(), [&](const Value& each) {
        return file.contents.find(each["kernel"].text()) != std::string::npos;
    });
}

Value kernel_checksums(const std::string& kernel_path, std::optional<std::string_view> written, const Codec& codec) {
    Value checksums = Value::table();
    for (const std::string_view ending : {std::string_view(".s"), codec.text_ending(), codec.binary_ending()})
        if (const auto kept = read_if_ours(fs::path(kernel_path).replace_extension(ending), is_our_kernel_file))
            checksums.set(ending, checksum(kept->contents));
    if (written)
        checksums.set(ending_of(kernel_path), checksum(*written));
    return checksums;
}

} // namespace gemmery::cli
