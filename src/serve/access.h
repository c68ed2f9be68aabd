// Who may use a server.
#pragma once

#include "serve/message.h"
#include "serve/options.h"

namespace headway::serve {

// Throws if the key could not be sent, or there is none and the address is not loopback.
void check_exposure(const Options& options, bool is_loopback);

// With a key, refuses a request that lacks it. Without one, refuses those that a page from
// elsewhere has made through a browser on this machine.
void check_access(const Request& request, const Options& options);

}  // namespace headway::serve
