// The exceptions that Headway throws. Each message names the cause and, where there is one, the
// fix.
#pragma once

#include <stdexcept>

namespace headway {

// A failure that is not the caller's mistake: a full disk, a diverged run.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A mistake in what the caller supplied: a flag, a text file, an architecture, a model folder.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace headway
