// All that is particular to this PE is in its capability table.

#include <gemmery/pe/pe_target.hpp>

GEMMERY_PLUGIN(gemmery::pe::PePlugin);
