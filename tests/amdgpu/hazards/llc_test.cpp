// LLVM's wait and hazard passes are the outside judge. llc protects every pair of the instructions in pairs/,
// adjacent and with others between. What it inserted is taken out again, and protect must put back the same.

#include "listing.hpp"

#include <gemmery/core/protect.hpp>
#include <gemmery/text.hpp>

#include <fmt/format.h>

#include <fnmatch.h>
#include <map>
#include <random>
#include <set>

using namespace gemmery;

namespace {

using Lines = std::vector<std::string>;

/// A pair whose listing matches `pattern` may differ from LLVM in the words that start with `word`.
struct Exception {
    const char* pattern;
    std::string_view word;
    bool llvm_is_stricter;
    std::string_view why;
};

// clang-format off
const std::vector<Exception> exceptions{
    {"gfx950*_@(load|read|atomic)_*_dpp*", "s_nop", true, "LLVM pads DPP after a load, which the ISA guide asks only after a VALU"},
    {"gfx950*_@(load|atomic)_*s_nop 0; @(*_store_|*_atomic_|*_load_lds_)*", "s_nop", true,
     "LLVM ends a run before any store; that rule applies here to xnack+ alone"},
    {"gfx950*v_dot*v_@(mfma|smfmac)*", "s_nop", false, "LLVM leaves an MFMA out of the ISA guide's rule for dot products"},
    {"gfx950*buffer_store_dwordx4*s16 offen*", "s_nop", false, "llvm-project 197267"},
    {"gfx950*v_@(mfma|smfmac)_*v[[]32:*v_@(mfma|smfmac)_*v[[]32:*", "s_nop", false, "llvm-project 218363"},
    {"gfx1250*v_@(wmma|swmmac)*v_@(exp|rcp)_*", "v_nop", false, "llvm-project 186269"},
    {"gfx1250*v[[]32:39]; *v_*", "v_nop", false, "llvm-project 222932"},
    {"gfx1250*v_nop; global_load_async_*", "v_nop", true, "LLVM 22 takes an async load for a VALU instruction; later versions do not"},
    {"gfx1250*global_load_async_*", "depctr_v", false, "the same, in expert scheduling"},
    {"gfx1250*global_load_async_*; *", "xcnt", false, "LLVM does not count the translation of an async load"},
    {"gfx1250*global_load_async_*", "asynccnt", false, "LLVM does not wait for an async load before s_endpgm"},
    {"gfx1250*global_atomic_*", "xcnt", false, "LLVM drains XCNT before an atomic in an earlier pass, SIMemoryLegalizer"},
    {"gfx1250*s_wait_xcnt 0x0; s_load_*", "xcnt", true, "LLVM waits although, by its own model, a scalar load drains vector memory first"},
};
// clang-format on

Lines read_lines(const std::string& name) {
    const std::string path = "tests/amdgpu/hazards/pairs/" + name + ".mir";
    const std::string text = std::filesystem::exists(path) ? test::read_file(path) : "";
    Lines lines;
    for (const std::string_view line : split(text, "\n"))
        if (!line.starts_with('#'))
            lines.emplace_back(line);
    return lines;
}

std::string tuple(std::string_view file, int first, int count) {
    std::string name;
    for (int index = first; index < first + count; ++index)
        name += fmt::format("{}{}{}", name.empty() ? "$" : "_", file, index);
    return name;
}

/// Replaces the placeholders of pairs/gfx950.mir.
std::string with_registers(std::string_view text, int wave_size) {
    std::map<char, int> fresh{{'v', 64}, {'s', 32}};
    std::string bound;
    for (std::size_t open = 0; (open = text.find('{')) != std::string_view::npos;) {
        const std::string_view word = text.substr(open + 1, text.find('}') - open - 1);
        const int count = parse_number<int>(word.substr(1)).value_or(wave_size / 32);
        const char file = word == "M" ? 's' : lower_case(word[0]);
        bound += text.substr(0, open);
        if (word[0] == file)
            bound += tuple(file == 'v' ? "vgpr" : "sgpr", std::exchange(fresh[file], fresh[file] + (count + 3) / 4 * 4),
                           count);
        else
            bound += tuple(file == 'v' ? "vgpr" : "sgpr", file == 'v' ? 32 : 16, count);
        text.remove_prefix(open + word.size() + 2);
    }
    return bound += text;
}

std::string machine_ir(const Lines& instructions, int wave_size) {
    const Lines fillers{"$sgpr0 = S_MOV_B32 7", "$vgpr8 = V_MOV_B32_e32 7, implicit $exec"};
    std::mt19937 random(1);
    std::string declarations = "--- |\n";
    std::string functions;
    int count = 0;
    for (const std::string& producer : instructions)
        for (const std::string& consumer : instructions) {
            std::string text = producer;
            for (unsigned between = random() % 3 == 0 ? random() % 6 : 0; between > 0; --between)
                text += "; " + fillers[random() % fillers.size()];
            const std::string body = with_registers(text + "; " + consumer + "; S_ENDPGM 0", wave_size);
            declarations += fmt::format("  define amdgpu_cs void @f{}() {{ ret void }}\n", count);
            functions += fmt::format(
                "---\nname: f{}\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n  bb.0:\n     {}\n...\n",
                count++, fmt::join(split(body, ";"), "\n    "));
        }
    return declarations + "...\n" + functions;
}

std::vector<Lines> run_llc(const std::string& ir, std::string_view flags) {
    const test::ScratchDirectory directory;
    const test::CommandResult result = test::shell(
        fmt::format("llc-22 -mtriple=amdgcn -O1 -start-before=si-insert-waitcnts -amdgpu-enable-delay-alu=0 "
                    "-asm-verbose=0 -mcpu={} {} '{}' -o -",
                    test::target().name(), flags, directory.write("pairs.mir", ir)));
    REQUIRE(result.status == 0);
    std::vector<Lines> functions(1);
    for (const std::string_view line : split(result.output, "\n")) {
        if (line.starts_with("\ts_endpgm"))
            functions.emplace_back();
        else if (line.starts_with('\t') && !line.starts_with("\t.") && !line.starts_with("\ts_clause"))
            functions.back().emplace_back(line.substr(1));
    }
    functions.pop_back();
    return functions;
}

/// A listing as its own instructions, and what was inserted before each, such as "2 vmcnt" = 1.
struct Protection {
    Lines code;
    std::map<std::string, int> amounts;

    explicit Protection(const Lines& lines) {
        for (const std::string& line : lines)
            if (!add(split(line, " \t,()")))
                code.push_back(line);
    }

private:
    bool add(const std::vector<std::string_view>& words) {
        const auto amount = [&](std::string_view word) -> int& {
            return amounts[fmt::format("{} {}", word, code.size())];
        };
        const auto number = [&](std::size_t index) { return std::stoi(std::string(words.at(index)), nullptr, 0); };
        if (words[0] == "s_nop")
            amount("s_nop") += number(1) + 1;
        else if (words[0] == "v_nop")
            amount("v_nop") += 1;
        else if ((words[0] == "v_mov_b32_e32" && words[1] == words[2]) || (words.size() > 1 && words[1] == "null"))
            amount("valu") += 1;
        else if (words[0] == "s_wait_loadcnt_dscnt")
            amount("loadcnt") = number(1) >> 8, amount("dscnt") = number(1) & 63;
        else if (words[0].starts_with("s_wait") && words.size() == 2)
            amount(words[0].substr(7)) = number(1);
        else if (words[0].starts_with("s_wait"))
            for (std::size_t index = 1; index < words.size(); index += 2)
                amount(words[index]) = number(index + 1);
        else
            return false;
        return true;
    }
};

/// How much an amount protects: more nops, or a lower count.
int strength(const Protection& protection, const std::string& key) {
    const auto found = protection.amounts.find(key);
    if (found == protection.amounts.end())
        return 0;
    return key.find("nop") != std::string::npos || key.starts_with("valu") ? found->second : 100 - found->second;
}

std::vector<Lines> run_protect(const std::vector<Lines>& functions, int wave_size) {
    // LLVM's waits assume the multi-group replay that an earlier pass turns on.
    const std::string prologue =
        test::target().name() == "gfx1250" ? "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 25, 1), 1; " : "";
    std::vector<Lines> results;
    for (const Lines& function : functions) {
        const std::string text = prologue + fmt::to_string(fmt::join(Protection(function).code, "; "));
        Kernel kernel = test::read_listing(text, test::target(), wave_size).kernels.at(0);
        protect(kernel, test::target());
        Lines& lines = results.emplace_back();
        for (const Instruction& instruction :
             std::span(kernel.blocks.at(0).instructions).subspan(prologue.empty() ? 0 : 1))
            lines.push_back(test::target().codec()->print(kernel, instruction));
    }
    return results;
}

void compare(const Lines& instructions, int wave_size, std::string_view flags, int least_agreed) {
    const std::vector<Lines> theirs = run_llc(machine_ir(instructions, wave_size), flags);
    REQUIRE(theirs.size() == instructions.size() * instructions.size());
    const std::vector<Lines> ours = run_protect(theirs, wave_size);

    int agreed = 0;
    std::map<std::string_view, int> excused;
    for (std::size_t index = 0; index < theirs.size(); ++index) {
        const Protection llvm(theirs[index]);
        const Protection gemmery(ours[index]);
        agreed += llvm.amounts == gemmery.amounts && !llvm.amounts.empty() ? 1 : 0;

        std::map<std::string, int> both = llvm.amounts;
        both.insert(gemmery.amounts.begin(), gemmery.amounts.end());
        const std::string listing = fmt::format("{}: {}", test::target().name(), fmt::join(theirs[index], "; "));
        for (const auto& entry : both) {
            const int difference = strength(llvm, entry.first) - strength(gemmery, entry.first);
            if (difference == 0)
                continue;
            const auto exception = std::ranges::find_if(exceptions, [&](const Exception& each) {
                return each.llvm_is_stricter == (difference > 0) && entry.first.starts_with(each.word) &&
                       fnmatch(each.pattern, listing.c_str(), FNM_EXTMATCH) == 0;
            });
            if (exception != exceptions.end())
                ++excused[exception->why];
            else
                FAIL_CHECK(
                    fmt::format("{} is {} than in {}", entry.first, difference > 0 ? "weaker" : "stronger", listing));
        }
    }
    CHECK(agreed >= least_agreed);
    MESSAGE(fmt::format("wave{} {}: {} pairs, {} with a hazard and in exact agreement", wave_size, flags, theirs.size(),
                        agreed));
    for (const auto& [why, count] : excused)
        MESSAGE(count, " excused: ", why);
}

Lines rdna_instructions(int wave_size) {
    Lines lines = read_lines("rdna");
    std::ranges::move(read_lines(fmt::format("{}-wave{}", test::target().name(), wave_size)),
                      std::back_inserter(lines));
    return lines;
}

} // namespace

TEST_CASE("pairs agree with llc" * doctest::test_suite("gfx950")) { compare(read_lines("gfx950"), 64, "", 300); }

TEST_CASE("pairs agree with llc in both wave sizes" * doctest::test_suite("gfx1100")) {
    compare(rdna_instructions(32), 32, "", 240);
    compare(rdna_instructions(64), 64, "-mattr=+wavefrontsize64", 300);
}

TEST_CASE("pairs agree with llc in both wave sizes" * doctest::test_suite("gfx1201")) {
    compare(rdna_instructions(32), 32, "", 240);
    compare(rdna_instructions(64), 64, "-mattr=+wavefrontsize64", 300);
}

TEST_CASE("pairs agree with llc, in expert scheduling too" * doctest::test_suite("gfx1250")) {
    compare(rdna_instructions(32), 32, "", 300);
    compare(rdna_instructions(32), 32, "-amdgpu-expert-scheduling-mode", 300);
}
