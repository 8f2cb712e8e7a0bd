#pragma once

#include <stdexcept>

namespace skerry {

/// The base of every error that Skerry raises on purpose.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The input or the options are at fault. The program exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A solve or a chain did not converge. The program exits with status 3.
class ConvergenceError : public Error {
 public:
  using Error::Error;
};

/// Thrown by a progress callback to stop a job. A sampler saves its checkpoint on the way out.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

}  // namespace skerry
