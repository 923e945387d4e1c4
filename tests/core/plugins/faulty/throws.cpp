#include <gemmery/plugin.hpp>

struct Thrower : gemmery::Plugin {
    std::unique_ptr<gemmery::Target> make_target(gemmery::Capabilities /*capabilities*/) const override { throw 7; }
};

GEMMERY_PLUGIN(Thrower);
