#include <gemmery/plugin.hpp>

extern "C" const GemmeryPluginEntry gemmery_plugin = {gemmery::plugin_interface_version + 1, nullptr, nullptr};
