#include "serve/access.h"

#include <strings.h>

#include <algorithm>

#include "base/fail.h"

namespace headway::serve {
namespace {

constexpr std::string_view kScheme = "Bearer ";

// Its time does not tell how much of a guess was right.
bool is_same_key(std::string_view given, std::string_view key) {
  size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<uint8_t>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

// Any other name may be one that its owner has pointed at this machine.
bool names_this_machine(const std::string& host, const Options& options) {
  if (host.starts_with('[')) return host.starts_with("[::1]");
  const std::string name = host.substr(0, host.find(':'));
  return name.find_first_not_of("0123456789.") == std::string::npos ||
         ::strcasecmp(name.c_str(), "localhost") == 0 ||
         ::strcasecmp(name.c_str(), options.host.c_str()) == 0;
}

}  // namespace

void check_exposure(const Options& options, bool is_loopback) {
  if (!std::ranges::all_of(options.api_key, [](char c) { return c > ' ' && c <= '~'; }))
    refuse("an API key is made of ASCII letters, digits and punctuation, without spaces");
  if (options.api_key.empty() && !is_loopback)
    refuse("other machines can reach {}, so it needs a key; set HEADWAY_API_KEY or --api-key",
           options.host);
}

void check_access(const Request& request, const Options& options) {
  if (!options.api_key.empty()) {
    const std::string& header = request.authorization;
    if (::strncasecmp(header.c_str(), kScheme.data(), kScheme.size()) != 0 ||
        !is_same_key(header.substr(kScheme.size()), options.api_key)) {
      throw Refusal(401, "invalid_api_key",
                    "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'");
    }
  } else if (!names_this_machine(request.host, options) ||
             (!request.origin.empty() && request.origin != "http://" + request.host)) {
    throw Refusal(403, "foreign_origin",
                  "without an API key, the server answers only as localhost, and no other site");
  }
}

}  // namespace headway::serve
