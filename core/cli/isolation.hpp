#pragma once

// An assembler can die on a user's text, or take all the time and memory there is. So the commands
// read such files in a child process.

#include <gemmery/codec.hpp>
#include <gemmery/value.hpp>

#include <functional>

#include <sys/resource.h>
#include <sys/types.h>

namespace gemmery::cli {

/// Work on a user's file, which starts at once in a process of its own. Make it only while no other thread runs.
class Isolated {
public:
    Isolated(std::string file, const std::function<Value()>& work);
    Isolated(const Isolated&) = delete;
    Isolated& operator=(const Isolated&) = delete;
    ~Isolated();

    /// What the work returned. Throws what it threw, or an Error that says how it died.
    Value wait();

private:
    std::string file_;
    pid_t child_ = 0;
    int pipe_ = -1;
};

/// While it lives, an Isolated process may take only the time and memory that reading `file` can need.
class ReadingLimits {
public:
    explicit ReadingLimits(const SourceFile& file, int readings = 1);
    ReadingLimits(const ReadingLimits&) = delete;
    ReadingLimits& operator=(const ReadingLimits&) = delete;
    ~ReadingLimits();

private:
    rlimit seconds_{};
    rlimit bytes_{};
};

} // namespace gemmery::cli
