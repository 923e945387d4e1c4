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
