// What the compiler knows about a primitive. The definitions are in graph/primitives/.
#pragma once

#include <array>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string_view>

#include "graph/graph.h"

namespace headway {

// How a primitive takes part in fusion.
enum class Kind : uint8_t {
  input,
  view,         // the same memory under another shape
  elementwise,  // computed from the same element of each operand, or from the element's index
  offset_read,  // reads its operand from memory, at other elements
  row_reduce,   // along the last axis
  accumulate,   // across rows; complete only when its region ends
  kernel,       // an instruction of its own
  result,       // one of the several outputs of a kernel
};

// How far into the future a tensor can see. Leads are in time steps.
struct Reach {
  static constexpr int64_t kNothing = std::numeric_limits<int32_t>::min();
  static constexpr int64_t kEverything = std::numeric_limits<int32_t>::max();

  int64_t lead = kNothing;         // row t depends on steps up to t + lead
  int64_t key_lead = kNothing;     // besides, column s depends on steps up to s + key_lead
  std::optional<int64_t> edge{};   // the columns beyond t + edge ...
  double fill = 0;                 // ... all hold this value
  std::optional<int64_t> bound{};  // the value itself is at most t + bound

  // For an operation that mixes columns: whatever any column sees, the result sees.
  [[nodiscard]] int64_t lead_of_whole_row() const {
    return key_lead == kNothing ? lead : kEverything;
  }
  static int64_t moved(int64_t lead, int64_t steps) {
    return lead == kNothing || lead == kEverything ? lead : lead + steps;
  }
};

// What a one-token rule may ask for while a graph is turned into its decoding step.
class StepContext {
 public:
  virtual ~StepContext() = default;
  // `shape` with its time axis cut to the tokens of one step.
  [[nodiscard]] virtual Shape shorten(const Shape& shape) const = 0;
  // [B, n, 1, 1]: where each new token stands in its sequence.
  virtual Tensor positions() = 0;
  // [B, context, H, C]: every value that `x` has had so far. Anything not in time passes through.
  virtual Tensor history(Tensor x) = 0;
  // [B, n, H, C]: the value that `x` had `steps` tokens earlier, or zero before the start.
  virtual Tensor earlier(Tensor x, int64_t steps) = 0;
  // A value of `shape` that `next` computes from its own last one, [B, 1, H, C], which is zero at
  // the start.
  virtual Tensor recur(const Shape& shape, const std::function<Tensor(Tensor)>& next) = 0;
};

using Scalars = std::array<double, 3>;
using Shapes = std::span<const Shape>;
using Reaches = std::span<const Reach>;
using Tensors = std::vector<Tensor>;

// A node in the backward pass. A gradient rule may return a larger shape than the operand's; the
// caller sums it down.
struct Backward {
  Tensor y;  // the node
  Tensor g;  // the gradient of the loss with respect to it

  [[nodiscard]] Tensor x(size_t i = 0) const { return y.operand(i); }
  [[nodiscard]] const Attributes& attributes() const { return y.node().attributes; }
};

struct Primitive {
  Op op = Op::count;
  std::string_view name;
  Kind kind = Kind::kernel;
  // Throws on operands that do not fit.
  Shape (*shape)(Shapes, const Attributes&) = nullptr;
  // Absent: the result sees all of any operand that sees anything.
  Reach (*reach)(const Graph&, const Node&, Reaches) = nullptr;
  // One entry for each leading operand that has a gradient. Absent: none has.
  Tensors (*gradient)(const Backward&) = nullptr;
  // The node in a decoding step, given its operands there. Absent: the same operation.
  Tensor (*step)(StepContext&, const Node&, const Tensors&) = nullptr;
  double (*flops)(const Graph&, const Node&) = nullptr;
  // Element-wise primitives only: their meaning, for constant folding and the reference back end.
  double (*scalar)(const Scalars&) = nullptr;
  int arity = 0;
  bool commutative = false;
  DType type = DType::float32;
};

const Primitive& primitive(Op op);

// Rules that several primitives share.
Shape shape_from_attributes(Shapes shapes, const Attributes& attributes);
Reach reach_within_rows(const Graph& graph, const Node& node, Reaches operands);
Shape outer_shape(Shapes shapes, const Attributes& attributes);
void check_one_index_per_row(const Shape& indices);
// Each element of the result sums over the first operand's last axis.
double row_product_flops(const Graph& graph, const Node& node);
// Each element of the first operand meets one row of the second.
double column_product_flops(const Graph& graph, const Node& node);

std::vector<Primitive> source_primitives();
std::vector<Primitive> elementwise_primitives();
std::vector<Primitive> row_primitives();
std::vector<Primitive> layout_primitives();
std::vector<Primitive> product_primitives();
std::vector<Primitive> indexing_primitives();
std::vector<Primitive> sequence_primitives();
std::vector<Primitive> choice_primitives();
std::vector<Primitive> exchange_primitives();
std::vector<Primitive> tuned_primitives();

}  // namespace headway
