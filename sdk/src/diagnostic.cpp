#include <gemmery/diagnostic.hpp>

namespace gemmery {

Status combine(Status a, Status b) {
    for (const Status status : {Status::bad_input, Status::unregistered, Status::wrong, Status::incomplete})
        if (a == status || b == status)
            return status;
    return Status::ok;
}

} // namespace gemmery
