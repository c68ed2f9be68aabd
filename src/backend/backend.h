// What a device has to provide. Nothing above this layer touches tensor memory directly.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "compile/plan.h"
#include "compile/recognise.h"
#include "compile/weight_matrices.h"
#include "headway/error.h"

namespace headway {

// A fault after which the device does no more work for this process.
class DeviceLost : public Error {
 public:
  using Error::Error;
};

// A tensor's memory on the device. It starts as zeros. Offsets count elements.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual void write(std::span<const float> values, int64_t offset = 0) = 0;
  virtual void write(std::span<const int32_t> values) = 0;
  virtual void read(std::span<float> values, int64_t offset = 0) const = 0;
};

constexpr int64_t kRowsInAWrite = 32;

// Bytes in a file, which stays mapped while they are in use. Null for none.
using Mapped = std::shared_ptr<const char>;

using Bindings = std::map<std::string, std::shared_ptr<Buffer>, std::less<>>;

// A plan tied to its buffers.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual void run() = 0;
  // Runs this and the `others`, which were loaded from the same plan and share nothing that it
  // writes. Each gets the bits that it would get alone, but a device may read common weights once.
  virtual void run_with(std::span<Executable* const> others) {
    run();
    for (Executable* const other : others) other->run();
  }
  // Runs it too, and gives the seconds of each of the plan's instructions.
  virtual std::vector<double> time_instructions() = 0;
};

// How well some work kept a team of threads busy.
struct Teamwork {
  int64_t meetings = 0;  // times that all waited for the last
  double serial_seconds = 0;
  double waiting_seconds = 0;  // at meetings, of the mean thread
};

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string description() const = 0;
  // Of its driver and libraries, for a bug report.
  [[nodiscard]] virtual std::string versions() const { return {}; }
  // What has so far had to run in a slower way than it should, and why.
  [[nodiscard]] virtual std::vector<std::string> warnings() const { return {}; }
  // Roughly how many processor cores it is worth, for choosing a model's size.
  [[nodiscard]] virtual int parallelism() const = 0;
  // For the host's own work, such as tokenising.
  [[nodiscard]] virtual int host_threads() const { return parallelism(); }
  // Or else the composite runs as the primitives that define it.
  [[nodiscard]] virtual bool has_kernel(const Composite& composite, Precision precision) const = 0;
  [[nodiscard]] virtual int64_t free_bytes() const = 0;
  // The memory that a run needs beside the named buffers, of which some are `allocated` already.
  // Plans take turns, and so share it.
  [[nodiscard]] virtual int64_t working_bytes(const Plan& plan,
                                              const Bindings& allocated) const = 0;

  // A plan that asks for a precision which the device lacks runs in float32.
  [[nodiscard]] virtual bool has_precision(Precision precision) const = 0;
  [[nodiscard]] virtual Precision fastest_precision() const = 0;
  // The most operations in a second with nothing to read, which takes some milliseconds,
  [[nodiscard]] virtual double measure_flops(Precision precision) const = 0;
  // and the mean seconds to read so many bytes, over and over for up to a second.
  [[nodiscard]] virtual double measure_reading(int64_t bytes) const = 0;
  // Does `work`. A device without a team of threads has no meetings.
  virtual Teamwork watch_team(const std::function<void()>& work) const {
    work();
    return {};
  }

  virtual std::shared_ptr<Buffer> allocate(int64_t elements, DType type) = 0;
  // Whether the next gives a buffer that takes memory only as it is written.
  [[nodiscard]] virtual bool has_growing_buffers() const { return false; }
  virtual std::shared_ptr<Buffer> allocate_growing(int64_t elements, DType type) {
    return allocate(elements, type);
  }
  // For weights that no plan changes. They are written before any plan is loaded with them, in
  // multiples of kRowsInAWrite rows and then the rest, unless they are `mapped`.
  virtual std::shared_ptr<Buffer> allocate_matrix(const WeightMatrix& matrix,
                                                  const Mapped& /*mapped*/) {
    return allocate(matrix.depth * matrix.columns, DType::float32);
  }
  // Whether it can use that matrix where it lies in a file, in its `mappable_order`.
  [[nodiscard]] virtual bool maps(const WeightMatrix& /*matrix*/) const { return false; }
  // Gives back the working memory of earlier plans, once their executables are gone.
  virtual void release_working_memory() {}
  // `bindings` holds every named buffer of the plan.
  virtual std::unique_ptr<Executable> load(const Plan& plan, const Bindings& bindings) = 0;
};

}  // namespace headway
