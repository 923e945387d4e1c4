#include "plan/machine.hpp"

#include <bit>

namespace gemmery::amdgpu {

Machine::Machine(const Chip& facts, const Value& generator) : chip(facts), timing(facts, facts.table["timing"]) {
    generator.expect_keys({"direct_loads", "transposing_read", "scales_across_lanes", "enough_waves", "operands",
                           "cache", "instructions", "transfers", "errata"});
    if (const Value* loads = generator.find("direct_loads")) {
        loads->expect_keys({"widths", "asynchronous", "window", "alignment"});
        for (const Value& width : (*loads)["widths"].items())
            direct.widths.push_back(width.count(1));
        direct.asynchronous = (*loads)["asynchronous"].boolean();
        direct.window = (*loads)["window"].count(1);
        if (const Value* alignment = loads->find("alignment"))
            direct.alignment = static_cast<int>(std::bit_ceil<unsigned>(alignment->integer(1, 4)));
    }
    if (const Value* read = generator.find("transposing_read")) {
        read->expect_keys({"elements", "lanes"});
        transposing_read = {(*read)["elements"].count(1), (*read)["lanes"].count(1)};
    }
    if (const Value* across = generator.find("scales_across_lanes"))
        scales_across_lanes = across->boolean();
    enough_waves = generator["enough_waves"].count(1);
}

} // namespace gemmery::amdgpu
