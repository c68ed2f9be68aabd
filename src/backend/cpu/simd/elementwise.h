// The flat loops of the vector interpreter: one line for each element-wise primitive.
#pragma once

#include "backend/cpu/simd/vectors.h"
#include "backend/cpu/vector_program.h"
#include "graph/ops.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::HEADWAY_ISA {

constexpr int64_t kBlock = 4 * kLanes;
static_assert(kBlock <= kBlockFloats);

// An operand, and how far it moves after each block: by the block, or not at all for a uniform.
struct Stream {
  const float* data;
  int64_t advance;
};

struct FlatLoop {
  float* out;
  int64_t count;
  Stream a;
  Stream b;
  Stream c;
};

// out = function(a, b, c). Reads may pass the end, but writes never do.
template <typename Function>
HWY_INLINE void map(FlatLoop loop, const Function& function) {
  const auto at = [&](int64_t i) HWY_ATTR {
    return function(load(loop.a.data + i), load(loop.b.data + i), load(loop.c.data + i));
  };
  for (; loop.count >= kBlock; loop.count -= kBlock) {
    const Floats first = at(0);
    const Floats second = at(kLanes);
    const Floats third = at(2 * kLanes);
    const Floats fourth = at(3 * kLanes);
    store(first, loop.out);
    store(second, loop.out + kLanes);
    store(third, loop.out + 2 * kLanes);
    store(fourth, loop.out + 3 * kLanes);
    loop.out += kBlock;
    loop.a.data += loop.a.advance;
    loop.b.data += loop.b.advance;
    loop.c.data += loop.c.advance;
  }
  for (int64_t i = 0; i < loop.count; i += kLanes) store_first(at(i), loop.out + i, loop.count - i);
}

// Highway's functions hold only on part of the line. Any vector with a lane outside it, which is
// rare, goes through the C library for those lanes.
HWY_NOINLINE inline Floats patch_lanes(Floats x, Floats y, float lowest, float highest,
                                       float (*exact)(float)) {
  std::array<float, kLanes> inputs{};
  std::array<float, kLanes> results{};
  store(x, inputs.data());
  store(y, results.data());
  for (int64_t i = 0; i < kLanes; ++i) {
    if (!(inputs[i] >= lowest && inputs[i] <= highest)) results[i] = exact(inputs[i]);
  }
  return load(results.data());
}

template <typename Fast>
HWY_INLINE void map_within(const FlatLoop& loop, float lowest, float highest, float (*exact)(float),
                           const Fast& fast) {
  map(loop, [&](Floats x, Floats, Floats) HWY_ATTR {
    const auto inside = hn::And(x >= splat(lowest), x <= splat(highest));
    const Floats y = fast(hn::IfThenElse(inside, x, splat(1)));
    return hn::AllTrue(kFloats, inside) ? y : patch_lanes(x, y, lowest, highest, exact);
  });
}

HWY_INLINE Floats truth(hn::Mask<decltype(kFloats)> condition) {
  return hn::IfThenElseZero(condition, splat(1));
}

HWY_INLINE Floats tanh(Floats x) {
  // Beyond 10 the result is 1 in float32.
  const Floats y =
      hn::Tanh(kFloats, hn::IfThenElse(hn::Abs(x) < splat(10), x, hn::CopySign(splat(10), x)));
  return hn::IfThenElse(hn::IsNaN(x), x, y);
}

HWY_INLINE void multiply_add(const FlatLoop& loop) {
  map(loop, [](Floats a, Floats b, Floats c) HWY_ATTR { return hn::MulAdd(a, b, c); });
}

// False if `op` is not element-wise.
HWY_INLINE bool run_elementwise(Op op, const FlatLoop& loop) {
  using V = Floats;
  constexpr float kLargest = std::numeric_limits<float>::max();
  // clang-format off
  switch (op) {
    case Op::add:      map(loop, [](V a, V b, V) HWY_ATTR { return a + b; }); break;
    case Op::subtract: map(loop, [](V a, V b, V) HWY_ATTR { return a - b; }); break;
    case Op::multiply: map(loop, [](V a, V b, V) HWY_ATTR { return a * b; }); break;
    case Op::divide:   map(loop, [](V a, V b, V) HWY_ATTR { return a / b; }); break;
    case Op::maximum:  map(loop, [](V a, V b, V) HWY_ATTR { return maximum(a, b); }); break;
    case Op::minimum:  map(loop, [](V a, V b, V) HWY_ATTR { return minimum(a, b); }); break;
    case Op::less:     map(loop, [](V a, V b, V) HWY_ATTR { return truth(a < b); }); break;
    case Op::equal:    map(loop, [](V a, V b, V) HWY_ATTR { return truth(a == b); }); break;
    case Op::negate:   map(loop, [](V a, V, V) HWY_ATTR { return hn::Neg(a); }); break;
    case Op::abs:      map(loop, [](V a, V, V) HWY_ATTR { return hn::Abs(a); }); break;
    case Op::floor:    map(loop, [](V a, V, V) HWY_ATTR { return hn::Floor(a); }); break;
    case Op::sqrt:     map(loop, [](V a, V, V) HWY_ATTR { return hn::Sqrt(a); }); break;
    case Op::exp:      map(loop, [](V a, V, V) HWY_ATTR { return exp(a); }); break;
    case Op::tanh:     map(loop, [](V a, V, V) HWY_ATTR { return tanh(a); }); break;
    case Op::sigmoid:  map(loop, [](V a, V, V) HWY_ATTR { return sigmoid(a); }); break;
    case Op::detach:
    case Op::broadcast: map(loop, [](V a, V, V) HWY_ATTR { return a; }); break;
    case Op::select:
      map(loop, [](V a, V b, V c) HWY_ATTR { return hn::IfThenElse(a == splat(0), c, b); });
      break;
    case Op::sign:
      map(loop, [](V a, V, V) HWY_ATTR {
        return hn::IfThenElse(hn::Abs(a) > splat(0), hn::CopySign(splat(1), a), a);
      });
      break;
    case Op::to_index:
      map(loop, [](V a, V, V) HWY_ATTR {
        const auto valid = hn::And(a >= splat(0), a < splat(kIndexLimit));
        return hn::IfThenElse(valid, hn::Floor(a), splat(-1));
      });
      break;
    case Op::log:
      map_within(loop, 1e-37F, kLargest, logf, [](V a) HWY_ATTR { return hn::CallLog(kFloats, a); });
      break;
    case Op::sin:
      map_within(loop, -3e4F, 3e4F, sinf, [](V a) HWY_ATTR { return hn::CallSin(kFloats, a); });
      break;
    case Op::cos:
      map_within(loop, -3e4F, 3e4F, cosf, [](V a) HWY_ATTR { return hn::CallCos(kFloats, a); });
      break;
    default: return false;
  }
  // clang-format on
  return true;
}

}  // namespace headway::cpu::HEADWAY_ISA
HWY_AFTER_NAMESPACE();
