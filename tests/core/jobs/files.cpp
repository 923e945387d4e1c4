#include "support/errors.hpp"
#include "support/support.hpp"

#include <gemmery/core/files.hpp>
#include <gemmery/core/json.hpp>
#include <gemmery/core/npy.hpp>
#include <gemmery/core/toml.hpp>

#include <cmath>

using namespace gemmery;
using namespace std::string_literals;

namespace {

SourceFile npy_file(std::string_view descr, std::string_view order, std::string_view shape, const std::string& data) {
    const std::string header =
        fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", descr, order, shape);
    return {"x.npy", "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data};
}

std::vector<double> values_of(const SourceFile& file) { return to_array(parse_npy(file)).values; }

} // namespace

TEST_CASE("one failed file leaves all as they were") {
    const test::ScratchDirectory scratch;
    const std::string kept = scratch.write("caf\xc3\xa9 one", "old");
    const std::vector<OutputFile> files{{kept, "new"}, {scratch.path("absent/two"), "new"}};
    CHECK_REFUSED(write_files(files), "absent/two: cannot write");
    CHECK(read_file(kept).contents == "old");
    CHECK(std::distance(std::filesystem::directory_iterator(scratch.path()), {}) == 1);
    CHECK_REFUSED(write_file(scratch.path(), "new"), "Is a directory");
}

TEST_CASE("writing goes through a link, and reading has a limit") {
    const test::ScratchDirectory scratch;
    const std::string real = scratch.write("real", "old");
    std::filesystem::create_symlink(real, scratch.path("link"));
    write_file(scratch.path("link"), "newer");
    CHECK(read_file(real).contents == "newer");
    CHECK_REFUSED(read_file(real, 4), "longer than the limit of 4 bytes");
    CHECK_REFUSED(read_file(scratch.path()), "Is a directory");
}

TEST_CASE("an output may not be an input or another output, however it is spelt") {
    namespace fs = std::filesystem;
    const test::ScratchDirectory scratch;
    const std::string file = scratch.write("file", "old");
    fs::create_directory(scratch.path("folder"));
    fs::create_directory_symlink(scratch.path(), scratch.path("here"));
    fs::create_symlink("file", scratch.path("soft"));
    fs::create_hard_link(file, scratch.path("hard"));
    for (const char* name : {"file", "./file", "folder/../file", "here/file", "soft", "hard"}) {
        CAPTURE(name);
        FileGuard reader;
        reader.reads(file);
        reader.reads(scratch.path(name));
        CHECK_REFUSED(reader.writes(scratch.path(name)), "this output is also an input");
        FileGuard writer;
        writer.updates(file, scratch.path(name));
        CHECK_REFUSED(writer.reads(file), "this output is also an input");
        CHECK_REFUSED(writer.writes(file), "this output is also another output");
    }

    fs::create_symlink("new", scratch.path("dangling"));
    for (const char* name : {"new", "folder/../new", "here/new", "dangling"}) {
        const std::vector<OutputFile> files{{fs::relative(scratch.path()) / "new", "1"}, {scratch.path(name), "2"}};
        CHECK_REFUSED(write_files(files), "this output is also another output");
    }
    CHECK(!fs::exists(scratch.path("new")));
    write_files(std::vector<OutputFile>{{"/dev/null", "1"}, {"/dev/null", "2"}, {scratch.path("dangling"), "3"}});
    CHECK(read_file(scratch.path("new")).contents == "3");
}

TEST_CASE("a read-only file is kept, and so is one that neither the user named nor we wrote") {
    const test::ScratchDirectory scratch;
    const auto is_ours = [](const SourceFile& file) { return parse_json(file).find("ours") != nullptr; };
    FileGuard guard;
    guard.writes_unnamed(scratch.path("absent"), is_ours);
    guard.writes_unnamed(scratch.write("ours", R"({"ours": 1})"), is_ours);
    CHECK_REFUSED(guard.writes_unnamed(scratch.write("other", "{}"), is_ours), "Gemmery did not write it");
    CHECK_REFUSED(guard.writes_unnamed(scratch.write("no json", "{"), is_ours), "Gemmery did not write it");

    const std::string locked = scratch.write("locked", "old");
    std::filesystem::permissions(locked, std::filesystem::perms::owner_read);
    CHECK_REFUSED(write_file(locked, "new"), "locked: cannot write: the file is read-only");
    CHECK(read_file(locked).contents == "old");
}

TEST_CASE(".npy files of other dtypes, orders and byte orders") {
    CHECK(values_of(npy_file("|i1", "True", "(2, 3)", "\1\4\2\5\3\xfa")) == std::vector<double>{1, 2, 3, 4, 5, -6});
    CHECK(values_of(npy_file("|u1", "True", "(2, 2, 2)", "\0\4\2\6\1\5\3\xff"s)) ==
          std::vector<double>{0, 1, 2, 3, 4, 5, 6, 255});
    CHECK(values_of(npy_file(">i2", "False", "(1,)", "\1\2")) == std::vector<double>{258});
    CHECK(values_of(npy_file("<f2", "False", "()", "\0\x3e"s)) == std::vector{1.5});
}

TEST_CASE("a .npy file reads back, and no part of one does") {
    const Array array{{2, 2}, {1, -2.5, 3, 4}};
    const std::string bytes = to_bytes(to_npy(array, DType::f16));
    CHECK(bytes.size() == 128 + 16);
    CHECK(values_of({"x.npy", bytes}) == array.values);
    for (std::size_t size = 0; size < bytes.size(); ++size)
        CHECK_REFUSED(parse_npy({"x.npy", bytes.substr(0, size)}), "x.npy: ");
    CHECK_REFUSED(parse_npy(npy_file("<c8", "False", "(1,)", "12345678")), "dtype \"<c8\" is not supported");
    CHECK_REFUSED(parse_npy(npy_file("<f4", "False", "(-1,)", "")), "'shape'");
    CHECK_REFUSED(parse_npy(npy_file("<f4", "False", "(4294967296, 4294967296)", "")), "too large");
}

TEST_CASE("users' text stays text in JSON") {
    const Value value = Value::table({{"name", "a\"\n\xff"}, {"limit", INFINITY}, {"on", true}});
    CHECK(to_json(value, -1) == "{\"name\":\"a\\\"\\n\xef\xbf\xbd\",\"limit\":\"inf\",\"on\":true}\n");
    CHECK(parse_json({"x", to_json(value)})["on"].boolean());
    CHECK_REFUSED(parse_json({"x.json", std::string(100'000, '[') + std::string(100'000, ']')}), "nest at most");
}

TEST_CASE("TOML keeps its order and places, and its depth is limited") {
    const Value table = parse_toml({"t.toml", "z = 1\n[a]\nlist = [1, 'two']\n"});
    CHECK(table.items().front().key() == "z");
    CHECK_REFUSED(table["a"]["list"].items()[1].integer(), "t.toml:3:12: 'list' must be an integer, not text");
    CHECK_REFUSED(table["z"].count(2), "t.toml:1:1: 'z' must be at least 2");
    CHECK(to_json(parse_toml({"again", to_toml(table)})["a"]) == to_json(table["a"]));
    std::string deep;
    while (deep.size() < 500'000)
        deep += "a.";
    CHECK_REFUSED(parse_toml({"t.toml", deep + "a = 1"}), "t.toml:1: a line may hold at most");

    std::string opened, closed, wide;
    for (int level = 0; level < 120; ++level) {
        opened += deep.substr(0, 398) + "a = [\n{";
        closed += "}]";
    }
    CHECK_REFUSED(parse_toml({"t.toml", opened + closed}), "may nest at most 64 deep");
    for (int key = 0; key < 5000; ++key)
        wide += fmt::format("{} = 1\n", key);
    CHECK_REFUSED(parse_toml({"t.toml", wide}), "at most 4096 keys");
}
