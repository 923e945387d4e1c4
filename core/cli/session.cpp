#include "session.hpp"

#include <gemmery/core/json.hpp>

#include <algorithm>
#include <cstdio>

#include <unistd.h>

namespace gemmery::cli {

void Session::result(const Value& value) const {
    if (json)
        fmt::print("{}", to_json(value));
}

void Session::report(const Diagnostic& diagnostic) {
    std::fflush(stdout);
    fmt::print(stderr, "{}{}\n", diagnostic.place.file.empty() ? "gemmery: " : "", to_string(diagnostic));
}

void Session::report(const Error& error) {
    for (const Diagnostic& diagnostic : error.diagnostics())
        report(diagnostic);
}

ProgressBar::~ProgressBar() {
    if (drawn_)
        std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::operator()(std::uint64_t done, std::uint64_t total) {
    const Clock::time_point now = Clock::now();
    if (now < next_draw_ || total == 0)
        return;
    next_draw_ = now + std::chrono::milliseconds(100);
    if (isatty(STDERR_FILENO) == 0)
        return;
    constexpr int width = 40;
    const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
    const std::string filled(static_cast<std::size_t>(share * width), '#');
    fmt::print(stderr, "\r{} [{:.<{}}] {:3.0f}%", label_, filled, width, 100 * share);
    drawn_ = true;
}

} // namespace gemmery::cli
