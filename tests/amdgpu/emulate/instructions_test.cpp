// Instructions that clang does not emit by itself, or that have no equivalent on the host. The values are worked out
// from AMD's ISA guides.

#include "harness.hpp"

#include "emulate/minifloat.hpp"

#include <cmath>
#include <mutex>
#include <set>
#include <thread>

namespace gemmery::test {
namespace {

Words run(const std::string& body, const Words& in = counting(1024)) {
    const Outcome outcome = Trial{.in = in, .output_words = 1024}.run(body);
    REQUIRE(outcome.text() == "");
    return outcome.out;
}

/// The value of v2 in lane 0, with v3, v4 and v5 set before.
std::uint32_t value(const std::string& line, std::uint32_t a = 0, std::uint32_t b = 0, std::uint32_t c = 0) {
    return run(
        fmt::format("v_mov_b32 v2, 0xaaaabbbb\nv_mov_b32 v3, {}\nv_mov_b32 v4, {}\nv_mov_b32 v5, {}\n{}\nresult v2", a,
                    b, c, line))[0];
}

/// Checks result number `index` in every lane.
template <typename Expected> void check_lanes(const Words& out, int index, Expected expected) {
    Words wanted;
    for (int lane = 0; lane < chip().wave_size; ++lane)
        wanted.push_back(expected(lane));
    const auto first = out.begin() + index * std::ssize(wanted);
    CHECK(Words(first, first + std::ssize(wanted)) == wanted);
}

/// Element i of LDS is i, cut to `bits`; lane l then points at `bytes` of them, from byte l * `bytes`.
void check_transposing_load(std::string_view mnemonic, int bits, int bytes, int (*source_lane)(int lane, int element)) {
    const int elements = bytes * 8 / bits;
    const auto code = [=](int index) { return (index * 7U + index / 16 * 3 + index / 256) & ((1U << bits) - 1); };
    Words in(1024);
    for (int index = 0; index < chip().wave_size * elements; ++index)
        in[index * bits / 32] |= code(index) << index * bits % 32;
    const Words out =
        run(fmt::format("v_mul_u32_u24 v2, {0}, v0\nglobal_load_dwordx{1} v[4:{2}], v2, s[4:5]\nwait_loads 0\n"
                        "ds_write_b{3} v2, v[4:{2}]\n{4} v[8:{5}], v2\nwait_lds 0\nresult v8\nresult v{5}",
                        bytes, bytes / 4, 3 + bytes / 4, bytes * 8, mnemonic, 7 + bytes / 4),
            in);
    for (const int index : {0, 1})
        check_lanes(out, index, [&](int lane) {
            std::uint32_t word = 0;
            for (int part = 0; part < 32 / bits; ++part)
                word |= code(source_lane(lane, index * (elements - 32 / bits) + part) * elements + lane % elements)
                        << part * bits;
            return word;
        });
}

TEST_SUITE("gpu") {

    TEST_CASE("small floats convert as the SDK's, for every code and around every tie") {
        using namespace amdgpu::emulate;
        const std::pair<DType, Minifloat> formats[]{{DType::f16, binary16},       {DType::f8, e4m3}, {DType::bf8, e5m2},
                                                    {DType::f8_fnuz, e4m3_fnuz},  {DType::f6, e2m3}, {DType::bf6, e3m2},
                                                    {DType::bf8_fnuz, e5m2_fnuz}, {DType::f4, e2m1}};
        for (const auto& [type, format] : formats) {
            int wrong = 0;
            for (u32 code = 0; code < 1U << format.bits; ++code) {
                const auto exact = static_cast<float>(decode(type, code));
                wrong += std::isnan(exact) ? !std::isnan(widen(code, format))
                                           : bits_of(widen(code, format)) != bits_of(exact);
                if (code >= format.largest)
                    continue;
                const float tie = (exact + widen(code + 1, format)) / 2;
                for (const float x : {exact, tie, -tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 1e9F)})
                    wrong += narrow(x, format) != encode(type, x);
            }
            CHECK_MESSAGE(wrong == 0, name_of(type));
        }
    }

    TEST_CASE("a buffer access is range-checked dword by dword") {
        const Outcome loaded = Trial{.in = counting(256, 1)}.run(
            "describe 4, 22\ns_mov_b32 s10, 0\nv_lshlrev_b32 v2, 4, v0\nbuffer_load_dwordx4 v[4:7], v2, s[12:15], s10 "
            "offen\n"
            "buffer_load_ushort v8, v1, s[12:15], s10 offen\nwait_loads 0\nresult v4\nresult v5\nresult v8");
        check_lanes(loaded.out, 0, [](int lane) { return lane < 2 ? 4 * lane + 1 : 0; });
        check_lanes(loaded.out, 1, [](int lane) { return lane < 1 ? 2 : 0; });
        check_lanes(loaded.out, 2, [](int lane) { return lane < 6 ? lane + 1 : 0; });
        CHECK(loaded.read.read == 20 + 12);

        const Outcome stored =
            Trial{}.run("describe 6, 14\ns_mov_b32 s10, 0\nv_lshlrev_b32 v2, 3, v0\nv_mov_b32 v4, 7\n"
                        "v_mov_b32 v5, 8\nbuffer_store_dwordx2 v[4:5], v2, s[12:15], s10 offen");
        CHECK(Words(stored.out.begin(), stored.out.begin() + 5) == Words{7, 8, 7, 0, 0});
        CHECK(stored.written.written == 12);
    }

    TEST_CASE("a d16 load keeps the other half only on chips without SRAM ECC") {
        CHECK(value("global_load_short_d16_hi v2, v1, s[4:5] offset:20\nwait_loads 0") ==
              (is({"gfx1100", "gfx1201"}) ? 0x0005'bbbb : 0x0005'0000));
    }

    TEST_CASE("clamp turns NaN into 0, unless the chip has DX10_CLAMP and it is off") {
        constexpr std::uint32_t nan = 0x7fc0'0000;
        const std::string clamp = "v_add_f32_e64 v2, v3, v3 clamp";
        CHECK(value(clamp, nan) == 0);
        CHECK(value("s_setreg_imm32_b32 hwreg(1, 8, 1), 0\n" + clamp, nan) == (is({"gfx1201", "gfx1250"}) ? 0 : nan));
    }

    TEST_CASE("modifiers") {
        CHECK(value("v_add_f32_e64 v2, -|v3|, v4 mul:2", 0xc000'0000, 0x3f80'0000) == 0xc000'0000);
        CHECK(value("v_add_f32_e64 v2, v3, v3 clamp", 0x4000'0000) == 0x3f80'0000);
        CHECK(value("v_add_f16 v2, v3, v3", 0x1234'3c00) == (is_cdna() ? 0x4000 : 0xaaaa'4000));
        CHECK(value("v_pk_add_f16 v2, v3, v4 op_sel:[1,0] op_sel_hi:[0,1] neg_hi:[0,1]", 0x4400'4000, 0x3c00'3c00) ==
              0x3c00'4500);
        CHECK(value("v_fma_mixhi_f16 v2, v3, -v4, v5 op_sel:[1,0,0] op_sel_hi:[1,0,0]", 0x4000'0000, 0x3f80'0000, 0) ==
              0xc000'bbbb);
        CHECK(value("v_perm_b32 v2, v3, v4, v5", 0x1122'3344, 0x5566'8788, 0x0d0c'0806) == 0xff00'ff22);
        if (!is({"gfx1250"}))
            CHECK(value("v_dot2_f32_f16 v2, v3, v4, v5 neg_hi:[1,0,0]", 0x4000'3c00, 0x4400'4200, 0x3f80'0000) ==
                  0xc080'0000);
    }

    TEST_CASE("MODE decides on denormals and overflow") {
        const auto mode = [](int first, int count, int bits) {
            return fmt::format("s_setreg_imm32_b32 hwreg(1, {}, {}), {}\n", first, count, bits);
        };
        CHECK(value(mode(4, 2, 3) + "v_add_f32 v2, v3, v3", 1) == 2);
        CHECK(value(mode(4, 2, 0) + "v_add_f32 v2, v3, v3", 1) == 0);
        CHECK(Trial{}.run(mode(0, 2, 3) + "v_add_f32 v2, v0, v0").rule() == "unsupported");
        if (is({"gfx90a", "gfx1100"}))
            return;
        constexpr std::uint32_t thousand = 0x447a'0000;
        const bool fnuz = target().capabilities().fnuz_fp8;
        CHECK(value("v_cvt_pk_fp8_f32 v2, v3, v4", 0x3f80'0000, thousand) == (fnuz ? 0xaaaa'8040 : 0xaaaa'7f38));
        CHECK(value(mode(23, 1, 1) + "v_cvt_pk_fp8_f32 v2, v3, v4 op_sel:[0,0,1]", 0x3f80'0000, thousand) ==
              (fnuz ? 0x7f40'bbbb : 0x7e38'bbbb));
    }

    TEST_CASE("the trace gives the path and LDS addresses of each wave of the first workgroup") {
        std::array<std::vector<Words>, 4> addresses;
        const auto trace = [&](const TraceStep& step) {
            addresses.at(step.wave).emplace_back(step.shared_addresses.begin(), step.shared_addresses.end());
            return true;
        };
        Trial{.groups = 3, .threads = 128, .options = {.trace = trace}}.run(
            "v_cmpx_gt_u32 2, v0\nds_write_b32 v1, v0 offset:8");
        REQUIRE(addresses[0].size() == 8);
        CHECK(addresses[1].size() == 8);
        CHECK(Words(addresses[0][6].begin(), addresses[0][6].begin() + 3) == Words{8, 12, ~0U});
    }

    TEST_CASE("a traced launch runs on the calling thread alone") {
        std::mutex mutex;
        std::set<std::thread::id> callers;
        const auto trace = [&](const TraceStep&) {
            std::this_thread::yield();
            const std::scoped_lock lock(mutex);
            callers.insert(std::this_thread::get_id());
            return true;
        };
        Trial{.groups = 2000, .options = {.threads = 4, .trace = trace, .traced_workgroups = 2000}}.run("s_nop 0");
        CHECK(callers == std::set{std::this_thread::get_id()});
    }

} // TEST_SUITE

TEST_SUITE("gfx950") {

    TEST_CASE("SDWA selects, extends and merges") {
        CHECK(value("v_add_u32_sdwa v2, sext(v3), v4 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_1 "
                    "src1_sel:WORD_1",
                    0xfe00, 0x0005'0000) == 0xaa03'bbbb);
        CHECK(value("v_mov_b32_sdwa v2, v3 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:DWORD", 0x80) == 0xffff'8000);
    }

    TEST_CASE("lanes swap and shift across rows") {
        const Words out = run("v_mov_b32 v2, v0\nadd v3, 100, v0\nv_permlane32_swap_b32 v2, v3\nresult v2\nresult v3\n"
                              "v_mov_b32 v4, -1\nv_mov_b32_dpp v4, v0 wave_shr:1 row_mask:0xd\nresult v4");
        check_lanes(out, 0, [](int lane) { return lane < 32 ? lane : 68 + lane; });
        check_lanes(out, 1, [](int lane) { return lane < 32 ? lane + 32 : 100 + lane; });
        check_lanes(out, 2, [](int lane) { return lane / 16 == 1 ? -1 : lane - 1; });
    }

    TEST_CASE("a direct load fills LDS from M0 on, with zeros for what is out of range") {
        const Words out =
            run("describe 4, 40\ns_mov_b32 m0, 100\nbuffer_load_dword v1, s[12:15], 0 offen offset:8 lds\n"
                "wait_loads 0\nds_read_b32 v2, v1 offset:108\nwait_lds 0\nresult v2");
        check_lanes(out, 0, [](int lane) { return lane < 8 ? lane + 2 : 0; });
    }

    TEST_CASE("transposing loads") {
        check_transposing_load("ds_read_b64_tr_b16", 16, 8,
                               [](int l, int e) { return l / 16 * 16 + 4 * e + l % 16 / 4; });
        check_transposing_load("ds_read_b64_tr_b8", 8, 8,
                               [](int l, int e) { return l / 16 * 16 + 2 * e + l % 16 / 8; });
        check_transposing_load("ds_read_b64_tr_b4", 4, 8, [](int l, int e) { return l / 16 * 16 + e; });
    }

} // TEST_SUITE

TEST_SUITE("gfx1100") {

    TEST_CASE("both halves of a dual instruction read before either writes") {
        CHECK(value("v_dual_mov_b32 v3, v2 :: v_dual_mov_b32 v2, v3", 7) == 7);
        CHECK(value("v_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2\nv_mov_b32 v2, v3", 7) == 0xaaaa'bbbb);
    }

    TEST_CASE("a shift amount may be the high half of a register") {
        CHECK(value("v_alignbit_b32 v2, v3, v4, v5.h", 0xab, 0x1234'5678, 0x0008'0004) == 0xab12'3456);
    }

    TEST_CASE("DPP8 and permlanex16") {
        const Words out = run("v_mov_b32_dpp v2, v0 dpp8:[7,6,5,4,3,2,1,0]\nresult v2\ns_mov_b32 s10, 0x76543210\n"
                              "v_mov_b32 v3, 0\nv_permlanex16_b32 v3, v0, s10, 0\nresult v3");
        check_lanes(out, 0, [](int lane) { return lane ^ 7; });
        check_lanes(out, 1, [](int lane) { return (~lane & 16) + (lane % 16 < 8 ? lane % 16 : 0); });
    }

} // TEST_SUITE

TEST_SUITE("gfx1250") {

    TEST_CASE("an async store copies LDS to memory, and reads it until it is waited for") {
        const std::string store = "v_xor_b32 v2, 4, v1\nglobal_store_async_from_lds_b32 v2, v1, s[6:7]\n";
        const std::string fill = "ds_store_b32 v1, v0\n";
        check_lanes(run(fill + "wait_lds 0\n" + store + "s_wait_asynccnt 0\n" + fill), 0,
                    [](int lane) { return lane ^ 1; });
        CHECK(Trial{}.run(fill + store).rule() == "lds-race");
        CHECK(Trial{}.run(fill + "wait_lds 0\n" + store + fill).rule() == "lds-race");
        CHECK(Trial{}.run(store).rule() == "undefined-value");
    }

    TEST_CASE("the tensor mover copies a tile, with zeros past the tensor's edges and padding in LDS") {
        // Four rows of four dwords, of a tensor of three rows of three that lie ten apart.
        const auto move = [](std::string_view mnemonic, int pointer, int options) {
            return fmt::format("s_mov_b32 s12, 1\ns_mov_b32 s13, 0\ns_mov_b32 s14, s{}\ns_or_b32 s15, s{}, 0x80000000\n"
                               "s_mov_b32 s16, 2 << 16 | {}\ns_mov_b32 s17, 3 << 16\ns_mov_b32 s18, 3 << 16\n"
                               "s_mov_b32 s19, 4 << 16\ns_mov_b32 s20, 4\ns_mov_b32 s21, 10\ns_mov_b64 s[22:23], 0\n"
                               "{} s[12:15], s[16:23]\n",
                               pointer, pointer + 1, options, mnemonic);
        };
        const std::string fill = "v_mov_b32 v2, 99\nds_store_b32 v1, v2\nwait_lds 0\n";
        const std::string read = "ds_load_b32 v2, v1\nwait_lds 0\nresult v2";
        const std::string load = move("tensor_load_to_lds", 4, 1 << 20 | 1 << 22); // a dword after every four
        const Words loaded = run(fill + load + "s_wait_tensorcnt 0\n" + read);
        CHECK(Words(loaded.begin(), loaded.begin() + 20) ==
              Words{0, 1, 2, 0, 99, 10, 11, 12, 0, 99, 20, 21, 22, 0, 99, 0, 0, 0, 0, 99});
        CHECK(Trial{}.run(fill + load + read).rule() == "lds-race");

        const Outcome stored = Trial{}.run("ds_store_b32 v1, v0\nwait_lds 0\n" + move("tensor_store_from_lds", 6, 0));
        CHECK(Words(stored.out.begin() + 20, stored.out.begin() + 24) == Words{8, 9, 10, 0});
        CHECK(stored.written.written == 36);
        const std::string padded_store = move("tensor_store_from_lds", 6, 1 << 20 | 1 << 22);
        CHECK(Trial{}.run("ds_store_b32 v1, v0\nwait_lds 0\n" + padded_store).out == stored.out);
        CHECK(Trial{}.run(move("tensor_load_to_lds", 4, 1 << 19)).rule() == "unsupported");
        const std::string untyped = "\ns_bitset0_b32 s15, 31\ntensor_load_to_lds";
        CHECK(Trial{}.run(move(untyped, 4, 0)).read.read == 0);
        CHECK(Trial{}.run(move("tensor_load_to_lds", 4, 0)).read.read == 36);
    }

    // llvm-project 183487 and 209861
    TEST_CASE("a bf16 source finds an inline constant in the high half") {
        const auto two_times = [](std::string_view constant_and_selects) {
            return value(fmt::format("v_fma_mix_f32_bf16 v2, v3, {}", constant_and_selects), 0x4000, 0x4120'0000);
        };
        CHECK(two_times("1.0, v4 op_sel:[0,1,0] op_sel_hi:[1,1,0]") == 0x4140'0000); // 2 * 1 + 10
        CHECK(two_times("1.0, v4 op_sel_hi:[1,1,0]") == 0x4120'0000);
        CHECK(two_times("-4.0, v4 op_sel_hi:[1,0,0]") == 0x4000'0000);
        CHECK(value("v_pk_add_bf16 v2, v3, 1.0 op_sel:[0,1]", 0x4040'4000) == 0x4080'4040);
    }

    TEST_CASE("an f32 source of a mixed FMA takes an inline constant as f32") {
        CHECK(value("v_fma_mix_f32 v2, v3, 0.5, v4 op_sel_hi:[1,0,0]", 0x4000, 0x4120'0000) == 0x4130'0000);
        CHECK(value("v_fma_mix_f32 v2, v3, 0.5, v4 op_sel_hi:[1,1,0]", 0x4000, 0x4120'0000) == 0x4130'0000);
    }

    // triton-lang/triton#9761
    TEST_CASE("an async load fetches nothing for a lane whose LDS address is masked") {
        const auto far_load = [](std::string_view lds_address) {
            return Trial{}
                .run(fmt::format("v_mov_b32 v2, {}\nv_mov_b32 v3, 0x1000000\n"
                                 "global_load_async_to_lds_b32 v2, v3, s[4:5]\ns_wait_asynccnt 0",
                                 lds_address))
                .rule();
        };
        CHECK(far_load("0x7fffffff") == "none");
        CHECK(far_load("v1") == "out-of-bounds");
    }

    TEST_CASE("eight values are scaled and packed at once") {
        // 1, 2, 3, 4, -6, 0, 0 and 12, to be halved.
        const std::string halves =
            "v_mov_b32 v8, 0x40003c00\nv_mov_b32 v9, 0x44004200\nv_mov_b32 v10, 0xc600\nv_mov_b32 v11, 0x4a000000\n";
        CHECK(value(halves + "v_cvt_scalef32_pk8_fp4_f16 v2, v[8:11], 2.0") == 0x700d'4321);
        CHECK(value(halves + "v_cvt_scalef32_pk8_fp8_f16 v[2:3], v[8:11], v4", 0, 0x4000'0000) == 0x403c'3830);
        CHECK(value(halves + "v_cvt_scalef32_pk8_bf8_f16 v[2:3], v[8:11], 2.0\nv_mov_b32 v2, v3") == 0x4600'00c2);
    }

    TEST_CASE("s_set_vgpr_msb picks each operand's bank") {
        const Assembly code{.body = "s_set_vgpr_msb 0x40\nv_mov_b32 v2, 30\ns_set_vgpr_msb 0x80\nv_mov_b32 v2, 7\n"
                                    "s_set_vgpr_msb 0x09\nv_sub_nc_u32 v2, v2, v2\ns_set_vgpr_msb 0\nresult v2",
                            .vgprs = 528};
        CHECK(Trial{}.run(code.file()).out[0] == 23);
        CHECK(Trial{}.run(code.body).rule() == "register-limit");
    }

    TEST_CASE("transposing loads") {
        check_transposing_load("ds_load_tr16_b128", 16, 16, [](int l, int e) { return l / 8 * 8 + e; });
        check_transposing_load("ds_load_tr8_b64", 8, 8,
                               [](int l, int e) { return l / 16 * 16 + l % 16 / 8 * 4 + e / 4 * 8 + e % 4; });
    }

} // TEST_SUITE

} // namespace
} // namespace gemmery::test
