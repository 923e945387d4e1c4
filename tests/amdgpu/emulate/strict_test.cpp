// Each rule, with its near misses.

#include "harness.hpp"
#include "support/errors.hpp"

#include <amdgpu/support/edited_target.hpp>

namespace gemmery::test {
namespace {

std::string rule(const std::string& body, std::uint32_t waves = 1) {
    return Trial{.threads = waves * chip().wave_size}.run(body).rule();
}

/// Only the wave with this index runs the lines.
std::string in_wave(int wave, std::string_view lines) {
    return fmt::format("v_readfirstlane_b32 s10, v0\ns_cmp_eq_u32 s10, {}\ns_cbranch_scc0 1f\n{}\n1:\n",
                       wave * chip().wave_size, lines);
}

/// The finding for a direct load, on the chip as it is shipped and then with an alignment in its table.
std::string shipped_and_strict(const std::string& body) {
    return rule(body) + " " + Trial{.executor = strict_target().executor()}.run(body).rule();
}

const std::string filled_lds = "ds_write_b32 v1, v0\nwait_lds 0\nbarrier\nv_mov_b32 v2, 0\n";

TEST_SUITE("gpu") {

    TEST_CASE("a load must be waited for, by its own counter and far enough") {
        const std::string loads = "global_load_dword v2, v1, s[4:5]\nglobal_load_dword v3, v1, s[4:5]\n";
        CHECK(rule(loads + "result v2") == "missing-wait");
        CHECK(rule(loads + "wait_lds 0\nresult v2") == "missing-wait");
        CHECK(rule(loads + "wait_loads 1\nresult v2") == "none");
        CHECK(rule(loads + "wait_loads 1\nresult v3") == "missing-wait");
        CHECK(rule(loads + "v_mov_b32 v3, 0") == "missing-wait");
        CHECK(rule(loads + "barrier\nresult v2") == "missing-wait");
        CHECK(rule(loads + "global_load_dword v3, v1, s[4:5]") ==
              (is_cdna() || is({"gfx1100"}) ? "none" : "missing-wait"));
        CHECK(rule(filled_lds + "ds_read_b32 v3, v1\nwait_loads 0\nresult v3") == "missing-wait");
        CHECK(rule(filled_lds + "ds_bpermute_b32 v3, v1, v0\nresult v3") == "missing-wait");
    }

    TEST_CASE("scalar loads finish in any order") {
        const std::string loads = "s_load_dword s10, s[4:5], 0\ns_load_dword s11, s[4:5], 4\n";
        const std::string one_left = is_cdna() || is({"gfx1100"}) ? "s_waitcnt lgkmcnt(1)\n" : "s_wait_kmcnt 1\n";
        CHECK(rule(loads + one_left + "s_mov_b32 s12, s10") == "missing-wait");
        CHECK(rule(loads + "wait_scalar\ns_mov_b32 s12, s10") == "none");
    }

    TEST_CASE("a finding names the kernel, both instructions, the workgroup and the wave") {
        const Outcome outcome = Trial{.groups = 5, .threads = 2U * chip().wave_size}.run(
            "global_load_dword v2, v1, s[4:5]\ns_cmp_lt_u32 s9, 3\ns_cbranch_scc1 1f\n" +
            in_wave(1, "v_not_b32 v3, v2"));
        REQUIRE(outcome.execution.status == Status::wrong);
        const Diagnostic& finding = outcome.execution.findings.at(0);
        for (const char* part : {"test+0x", "v_not_b32", "workgroup (3,0,0)", "wave 1", "v2 is read"})
            CHECK_MESSAGE(finding.message.find(part) != std::string::npos, finding.message);
        CHECK(finding.place.line == finding.notes.at(0).place.line + 6);
    }

    TEST_CASE("waves race in LDS unless a wait and then a barrier lie between") {
        const std::string write = in_wave(0, "ds_write_b32 v2, v0");
        const std::string read = in_wave(1, "ds_read_b32 v3, v2");
        for (const auto& [first, second] :
             {std::pair{write, read}, {read, write}, {write, in_wave(1, "ds_write_b32 v2, v0")}}) {
            CHECK(rule(filled_lds + first + "wait_lds 0\n" + second, 2) == "lds-race");
            CHECK(rule(filled_lds + first + "barrier\nwait_lds 0\n" + second, 2) == "lds-race");
            CHECK(rule(filled_lds + first + "wait_lds 0\nbarrier\n" + second, 2) == "none");
        }
        CHECK(rule(filled_lds + "ds_read_b32 v3, v2", 2) == "none");
        CHECK(rule(filled_lds + "ds_add_u32 v2, v0", 2) == "none");
        CHECK(rule(filled_lds + "ds_add_u32 v2, v0\n" + read, 2) == "lds-race");
    }

    TEST_CASE("equal bytes written twice are no race") {
        const std::string same = "v_mov_b32 v3, 7\nds_write_b32 v2, v3\n";
        CHECK(rule(filled_lds + same + "ds_read_b32 v4, v2", 4) == "none");
        CHECK(rule(filled_lds + in_wave(0, same) + in_wave(1, "v_mov_b32 v3, 0x107\nds_write_b32 v2, v3"), 2) ==
              "lds-race");
    }

    TEST_CASE("an LDS address near 2^31 switches a lane off") {
        CHECK(rule("v_mov_b32 v2, 0x7fffffff\nds_write_b32 v2, v0") == "none");
        CHECK(rule("v_mov_b32 v2, -4\nds_write_b32 v2, v0") == "lds-limit");
    }

    TEST_CASE("races are judged to the byte") {
        const std::string wide_read = in_wave(0, "ds_read_b64 v[4:5], v2");
        CHECK(rule(filled_lds + wide_read + in_wave(1, "ds_write_b8 v2, v0 offset:7"), 2) == "lds-race");
        CHECK(rule(filled_lds + wide_read + in_wave(1, "ds_write_b8 v2, v0 offset:8"), 2) == "none");
        CHECK(rule(filled_lds + in_wave(0, "ds_write_b8 v2, v0") + in_wave(1, "ds_write_b16 v2, v0 offset:1"), 2) ==
              "none");
    }

    TEST_CASE("never-written values may be computed with, but not stored or steered by") {
        CHECK(rule("result v9") == "undefined-value");
        CHECK(rule("v_mul_f32 v2, 0, v9\nresult v2") == "undefined-value");
        CHECK(rule("v_mov_b32 v2, s20\nresult v2") == "undefined-value");
        CHECK(rule("global_load_dword v2, v9, s[4:5]") == "undefined-value");
        CHECK(rule("s_cmp_eq_u32 s20, 0\ns_cbranch_scc0 1f\n1:") == "undefined-value");
        CHECK(rule("s_cmp_eq_u32 s20, 12345\ns_cbranch_scc0 1f\n1:") == "undefined-value");
        CHECK(rule("v_cmpx_eq_u32 0x1234, v9\nglobal_store_dword v1, v0, s[6:7]") == "undefined-value");
        const std::string steered = "v_mov_b32 v2, 0\ns_mov_b32 exec_lo, s20\nv_mov_b32 v2, 1\ns_mov_b32 exec_lo, -1\n";
        CHECK(rule(steered + "result v2") == "undefined-value");
        CHECK(rule(steered + "result v0") == "none");
        CHECK(rule("ds_read_b32 v2, v1\nwait_lds 0\nresult v2") == "undefined-value");
        CHECK(rule("ds_write_b32 v1, v9\nds_read_b32 v2, v1\nwait_lds 0\nresult v2") == "undefined-value");
        CHECK(rule("ds_write_b16 v1, v0\nds_read_b32 v2, v1\nwait_lds 0\nresult v2") == "undefined-value");

        CHECK(rule("v_add_f32 v2, v9, v10\nds_write_b32 v1, v2") == "none");
        CHECK(rule("v_and_b32 v2, 0, v9\nresult v2") == "none");
        CHECK(rule("v_lshl_or_b32 v2, v9, 16, v0\nv_and_b32 v2, 0xffff, v2\nresult v2") == "none");
        CHECK(rule("ds_write_b16 v1, v0\nds_read_b32 v2, v1\nwait_lds 0\nglobal_store_short v1, v2, s[6:7]") == "none");
    }

    TEST_CASE("never-written values are followed lane by lane") {
        const char* vcc = chip().wave_size == 64 ? "vcc" : "vcc_lo";
        const auto select = [&](int written) {
            return fmt::format(
                "v_cmp_gt_u32 {0}, {1}, v0\nv_cndmask_b32 v2, v9, v0, {0}\nv_cmpx_gt_u32 8, v0\nresult v2", vcc,
                written);
        };
        CHECK(rule(select(8)) == "none");
        CHECK(Trial{}.run(select(7)).text().find("lane 7: v2 is used as an output") != std::string::npos);
    }

    TEST_CASE("an access must lie inside a buffer") {
        const std::string last = fmt::format("offset:{}", 1024 - 4 * chip().wave_size);
        CHECK(rule("global_load_dword v2, v1, s[4:5] " + last) == "none");
        CHECK(rule("global_load_dwordx2 v[2:3], v1, s[4:5] " + last) == "out-of-bounds");
        CHECK(rule("global_store_byte v1, v0, s[6:7] offset:-1") == "out-of-bounds");
        CHECK(rule("global_store_dword v1, v0, s[0:1]") == "out-of-bounds");
        CHECK(rule("s_load_dword s10, s[4:5], 1024") == "out-of-bounds");
        CHECK(rule("s_mov_b32 s10, 1024\ndescribe 4, 2048\nbuffer_load_dword v2, v1, s[12:15], s10 offen") ==
              "out-of-bounds");
    }

    TEST_CASE("a range check may not depend on soffset") {
        const auto load = [](int bytes, int soffset) {
            return fmt::format("describe 4, {}\ns_mov_b32 s10, {}\nbuffer_load_dword v2, v1, s[12:15], s10 offen",
                               bytes, soffset);
        };
        const int all = 4 * chip().wave_size;
        CHECK(rule(load(all + 8, 8)) == "none");
        CHECK(rule(load(all + 4, 8)) == "soffset-range");
        CHECK(rule(load(0, 8)) == "none");
    }

    TEST_CASE("a kernel keeps within its descriptor") {
        CHECK(rule("v_mov_b32 v127, 0") == "none");
        CHECK(rule("v_mov_b32 v128, 0") == "register-limit");
        CHECK(rule("s_mov_b32 s90, 0") == (is_cdna() ? "register-limit" : "none"));
        const std::string past_lds = "v_mov_b32 v2, 1021\nds_write_b32 v2, v0";
        CHECK(rule(past_lds) == "lds-limit");
        CHECK(Trial{.dynamic_lds = 1}.run(past_lds).rule() == "none");
        CHECK_THROWS_AS(Trial{.dynamic_lds = 1 << 20}.run(past_lds), Error);
        CHECK_THROWS_AS(Trial{.threads = 1025}.run(""), Error);
    }

    TEST_CASE("every wave must reach a barrier") {
        CHECK(rule(in_wave(0, "barrier"), 2) == "barrier-divergence");
        CHECK(rule(in_wave(1, "barrier") + "barrier", 3) == "barrier-divergence");
        CHECK(rule(in_wave(0, "barrier") + in_wave(1, "barrier"), 2) == "none");
        if (is({"gfx1201", "gfx1250"})) {
            CHECK(rule("s_barrier_wait -1", 2) == "barrier-divergence");
            CHECK(rule("s_barrier_signal -1\nbarrier", 2) == "barrier-divergence");
            CHECK(rule(filled_lds + in_wave(0, "ds_write_b32 v2, v0") + "wait_lds 0\ns_barrier_signal -1\n" +
                           in_wave(1, "ds_read_b32 v3, v2") + "s_barrier_wait -1",
                       2) == "lds-race");
        }
    }

    TEST_CASE("endless loops end, and waiting for another workgroup is not one") {
        const std::string spin =
            "2: s_load_dword s10, s[6:7], 0\nwait_scalar\ns_cmp_eq_u32 s10, 0\ns_cbranch_scc1 2b\n";
        const std::string last_sets_flag =
            "s_cmp_eq_u32 s9, 6\ns_cbranch_scc0 2f\nv_mov_b32 v2, 1\nresult v2\ns_endpgm\n";
        for (const unsigned threads : {1, 3}) {
            const Outcome stuck = Trial{.groups = 7, .options = {.threads = threads}}.run(spin);
            CHECK(stuck.rule() == "endless-loop");
            CHECK(stuck.text().find("workgroup (0,0,0)") != std::string::npos);
            // The run ends, and only then is the flag found to have no scope.
            CHECK(Trial{.groups = 7, .options = {.threads = threads}}.run(last_sets_flag + spin).rule() ==
                  "global-race");
        }
        CHECK(Trial{.threads = 128}.run("2: barrier\ns_branch 2b").rule() == "endless-loop");
        CHECK(Trial{.options = {.max_instructions = 100000}}.run("2: s_add_u32 s8, s8, 1\ns_branch 2b").rule() ==
              "endless-loop");
    }

    TEST_CASE("run takes the limit on instructions that its message names") {
        const auto run_with = [](int most) {
            return gemmery(
                fmt::format("run --target {} -m 8 -n 8 -k 8 --max-instructions {} 2>&1", target().name(), most));
        };
        CHECK_SAYS(run_with(10).output, "raise --max-instructions");
        CHECK(run_with(1'000'000).status == 0);
    }

    TEST_CASE("the first failing workgroup is reported on any number of threads") {
        // Later workgroups fail sooner.
        const std::string body = "s_sub_u32 s10, 64, s9\ns_lshl_b32 s10, s10, 10\n2: s_sub_u32 s10, s10, 1\n"
                                 "s_cbranch_scc0 2b\ns_cmp_lt_u32 s9, 20\ns_cbranch_scc1 1f\nresult v9\n1:";
        const std::string alone = Trial{.groups = 64, .options = {.threads = 1}}.run(body).text();
        CHECK(alone.find("workgroup (20,0,0)") != std::string::npos);
        CHECK(Trial{.groups = 64, .options = {.threads = 8}}.run(body).text() == alone);
    }

    TEST_CASE("what is not covered stops the run by name") {
        const Outcome outcome = Trial{}.run("v_cubeid_f32 v2, v0, v0, v0");
        CHECK(outcome.execution.status == Status::incomplete);
        CHECK(outcome.text().find("v_cubeid_f32 is not emulated") != std::string::npos);
        CHECK(rule("s_branch 1f\nv_cubeid_f32 v2, v0, v0, v0\n1:") == "none");
        CHECK(rule("s_trap 2") == "trap");
    }

    TEST_CASE("a rule can be switched off") {
        const Outcome outcome = Trial{.in = counting(256), .options = {.disabled = {"missing-wait"}}}.run(
            "global_load_dword v2, v1, s[4:5]\nresult v2");
        CHECK(outcome.out[5] == 5);
        // Waves then keep in step, so each reads what the other wrote one instruction before.
        const Outcome raced = Trial{.threads = 128, .options = {.disabled = {"lds-race"}}}.run(
            "v_xor_b32 v2, 0x100, v1\nds_write_b32 v1, v0\nds_read_b32 v3, v2\nwait_lds 0\nresult v3");
        CHECK(raced.out[1] == 65);
        CHECK_THROWS_AS(Trial{.options = {.disabled = {"out-of-bounds"}}}.run(""), Error);
    }

} // TEST_SUITE

TEST_SUITE("gfx950") {

    TEST_CASE("a direct load from an odd address is reported only if the table asks") {
        const std::string load = "describe 4, 1024\ns_mov_b32 m0, 0\nbuffer_load_dword v1, s[12:15], 0 offen lds";
        CHECK(shipped_and_strict("add v1, 1, v1\n" + load) == "none direct-load-alignment");
        CHECK(shipped_and_strict("add v1, 2, v1\n" + load) == "none none");
    }

    // HazyResearch/HipKittens#67
    TEST_CASE("a direct load races with the wave's own LDS accesses") {
        const std::string start = filled_lds + "describe 4, 1024\ns_mov_b32 m0, 0\n";
        const std::string refill = "buffer_load_dword v1, s[12:15], 0 offen lds\n";
        const std::string read = "ds_read_b128 v[4:7], v2\n";
        CHECK(rule(start + read + refill) == "lds-race");
        CHECK(rule(start + read + "wait_lds 0\n" + refill) == "none");
        CHECK(rule(start + refill + "wait_lds 0\n" + read) == "lds-race");
        CHECK(rule(start + refill + "wait_loads 0\n" + read) == "none");
    }

} // TEST_SUITE

TEST_SUITE("gfx1250") {

    const std::string async_load = "global_load_async_to_lds_b32 v2, v2, s[4:5]\n";

    TEST_CASE("an async load from within a dword is reported only if the table asks") {
        const std::string load = "global_load_async_to_lds_b32 v1, v2, s[4:5]";
        CHECK(shipped_and_strict("add v2, 2, v1\n" + load) == "none direct-load-alignment");
        CHECK(shipped_and_strict("add v2, 4, v1\n" + load) == "none none");
    }

    // ROCm/rocm-libraries#10653
    TEST_CASE("an async load races with a read that only asynccnt was waited for") {
        const auto body = [](std::string_view wait) {
            return filled_lds + in_wave(0, "ds_read_b32 v3, v2") + std::string(wait) + "barrier\n" +
                   in_wave(1, async_load);
        };
        CHECK(rule(body("s_wait_asynccnt 0\n"), 2) == "lds-race");
        CHECK(rule(body("s_wait_asynccnt 0\ns_wait_dscnt 0\n"), 2) == "none");
    }

    // ROCm/rocm-systems#8830
    TEST_CASE("an async load races only with what touches its bytes") {
        CHECK(rule(filled_lds + async_load + "ds_store_b32 v2, v0 offset:128") == "none");
        const Outcome outcome = Trial{}.run(filled_lds + async_load + "ds_store_b32 v2, v0");
        CHECK(outcome.rule() == "lds-race");
        CHECK(outcome.execution.findings.size() == 1);
        CHECK(Trial{.in = counting(256)}
                  .run(filled_lds + async_load + "global_load_async_to_lds_b32 v2, v1, s[4:5]")
                  .rule() == "lds-race");
    }

} // TEST_SUITE

} // namespace
} // namespace gemmery::test
