#include <gemmery/plugin.hpp>

extern "C" gemmery::Plugin* defined_nowhere();

extern "C" const GemmeryPluginEntry gemmery_plugin = {gemmery::plugin_interface_version, GEMMERY_CXX_ABI,
                                                      [] { return defined_nowhere(); }};
