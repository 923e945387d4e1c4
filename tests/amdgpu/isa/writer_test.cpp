#include <amdgpu/support/llvm_judge.hpp>
#include <isa/code_object.hpp>

namespace gemmery::amdgpu {
namespace {

const Chip& chip() { return dynamic_cast<const GpuTarget&>(test::target()).chip(); }
const Codec& codec() { return *test::target().codec(); }

/// A loop with a way out at its top, which uses registers up to `highest`.
Kernel looping_kernel(std::string name, int highest = 7, int wave_size = chip().wave_size) {
    const Isa& isa = chip().isa(wave_size);
    Kernel kernel{.name = std::move(name), .threads = 128, .shared_bytes = 1024};
    kernel.attributes.set(attribute::wave_size, wave_size);
    kernel.arguments = {
        {"N", ArgumentType::u32, 0, 4}, {"D", ArgumentType::buffer, 8, 8}, {"inf", ArgumentType::f32, 16, 4}};
    kernel.blocks = {
        {"", isa.parse("s_load_dwordx2 s[2:3], s[0:1], 0")},
        {"loop", isa.parse("s_cmp_eq_u32 s2, 0\ns_cbranch_scc1 0")},
        {"", isa.parse(fmt::format("v_mov_b32 v{}, 0x1234\ns_mov_b32 s{}, 0\ns_branch 0", highest, highest % 100))},
        {"", isa.parse("s_endpgm")}};
    kernel.blocks[1].instructions.back().set(Operand::block(role::target, 3));
    kernel.blocks[2].instructions.back().set(Operand::block(role::target, 1));
    return kernel;
}

} // namespace

TEST_SUITE("gpu") {
    TEST_CASE("LLVM makes our code object of our assembly") {
        for (const int count : {1, 2, 37}) {
            Module module;
            for (int i = 0; i < count; ++i)
                module.kernels.push_back(looping_kernel(fmt::format("kernel_{}", i), 255 - 7 * i));
            test::check_against_llvm(test::target(), module);
        }
    }

    TEST_CASE("the descriptor follows the registers and the entry state") {
        Kernel kernel = looping_kernel("k", 41);
        if (chip().registers.agprs != 0)
            kernel.blocks[0].instructions.push_back(chip().isa().parse("v_accvgpr_write_b32 a9, 0").at(0));
        if (chip().registers.vgprs > 256)
            kernel.blocks[2].instructions[0].set(Operand::of(role::vdst, vgpr(900), Access::write));
        const int preloaded = chip().entry.preloads_arguments ? 5 : 0;
        kernel.attributes.set(attribute::preloaded_dwords, preloaded);
        const Module module{{kernel}};
        test::check_against_llvm(test::target(), module);

        for (const std::string& file : {codec().encode(module), codec().print(module)}) {
            const CodeObject object = load_code_object(chip(), {"k", file});
            const Descriptor& descriptor = object.kernel("k").descriptor;
            CHECK(descriptor.vgprs == (chip().registers.agprs != 0 ? 44 : chip().registers.vgprs > 256 ? 912 : 48));
            CHECK(descriptor.agprs == (chip().registers.agprs != 0 ? 12 : 0));
            CHECK(descriptor.user_sgprs == std::max(2 + preloaded, chip().entry.min_user_sgprs));
            CHECK(descriptor.lds_bytes == 1024);
            CHECK(descriptor.argument_bytes == 20);
            CHECK(descriptor.wave_size == chip().wave_size);
            CHECK(object.kernel("k").arguments->at(1).value_kind == "global_buffer");
            const int prologue = preloaded != 0 ? chip().entry.preload_prologue_bytes : 0;
            const auto first = chip().isa().decode(object.image.substr(object.kernel("k").entry + prologue, 8));
            CHECK(
                chip().isa().info(first->instruction.opcode).mnemonic.starts_with(prologue != 0 ? "s_cmp" : "s_load"));
            CHECK((codec().print(module).find("firmware") != std::string::npos) == (prologue != 0));
        }
    }

    TEST_CASE("a kernel survives a round trip through either form") {
        const Module module{{looping_kernel("first"), looping_kernel("second", 99)}};
        const std::string object = codec().encode(module);
        for (const std::string& file : {object, codec().print(module)}) {
            const Module read = codec().read({"k", file}, {});
            CHECK(read.gaps.empty());
            REQUIRE(read.kernels.size() == 2);
            CHECK(read.kernels[1].name == "second");
            CHECK(read.kernels[1].threads == 128);
            CHECK(read.kernels[1].arguments.at(1).type == ArgumentType::buffer);
            REQUIRE(read.kernels[1].blocks.size() == 4);
            CHECK(read.kernels[1].blocks[2].instructions.back().immediate(role::target) == 1);
            const auto code = [](const std::string& bytes) {
                const CodeObject loaded = load_code_object(chip(), {"k", bytes});
                return loaded.image.substr(loaded.kernel("first").entry, 512);
            };
            CHECK(code(codec().encode(read)) == code(object));
        }
    }

    TEST_CASE("the linker takes kernels in any order") {
        const auto linker = codec().linker();
        linker->add(looping_kernel("b"));
        linker->add(looping_kernel("a", 20));
        CHECK(linker->finish() == codec().encode({{looping_kernel("a", 20), looping_kernel("b")}}));
    }

    TEST_CASE("names and comments stay text") {
        Kernel kernel = looping_kernel("données; // 1 'x' #");
        kernel.summary = "one\n.error \"two\"\r.error \"three\"";
        kernel.register_map = {{"a\n.error", vgpr(0, 4)}};
        kernel.comments = {"*/\n.error"};
        kernel.blocks[0].instructions[0].comment = 1;
        kernel.blocks[1].label = "two words:\n";
        kernel.arguments[0].name = "\"; é\n.end_amdgpu_metadata";
        test::check_against_llvm(test::target(),
                                 {{kernel, looping_kernel("n"), looping_kernel("12"), looping_kernel("v0")}});

        CHECK_THROWS_AS(codec().print({{looping_kernel("a\"b")}}), Error);
        CHECK_THROWS_WITH(codec().encode({{looping_kernel("a"), looping_kernel("a")}}), "two kernels are named a");
    }

    TEST_CASE("a branch that cannot reach is refused") {
        Kernel kernel = looping_kernel("far");
        std::vector<Instruction>& body = kernel.blocks[2].instructions;
        body.insert(body.begin(), 16'400, body.front());
        CHECK_THROWS_WITH(codec().encode({{kernel}}), doctest::Contains("128 KiB"));
    }
}

TEST_SUITE("gfx1201") {
    TEST_CASE("LLVM agrees in the other wave size") {
        test::check_against_llvm(test::target(), {{looping_kernel("k", 70, 64)}});
    }
}

TEST_SUITE("gfx950") {
    TEST_CASE("LLVM agrees on target features") {
        const auto target = test::registry().target("gfx950:xnack-:sramecc+");
        const Module module{{looping_kernel("k", 97)}};
        test::check_against_llvm(*target, module);
        CHECK(test::registry().identify({"k", target->codec()->encode(module)}) == "gfx950:sramecc+:xnack-");
        CHECK(test::registry().identify({"k", target->codec()->print(module)}) == "gfx950:sramecc+:xnack-");
    }
}

} // namespace gemmery::amdgpu
