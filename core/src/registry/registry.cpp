#include <gemmery/core/registry.hpp>
