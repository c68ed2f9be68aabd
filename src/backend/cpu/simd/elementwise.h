// The flat loops of the vector interpreter: one line for each element-wise primitive.
#pragma once

#include <numbers>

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

// Abramowitz and Stegun's 7.1.26 is good to 1.5e-7, which near 0 is too large a share of the
// result. There the Taylor series takes over.
HWY_INLINE Floats erf(Floats x) {
  const Floats square = x * x;
  Floats series = splat(-1.0F / 1320);
  for (const float term : {1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F})
    series = hn::MulAdd(series, square, splat(term));
  const Floats t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  Floats tail = splat(1.061405429F);
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    tail = hn::MulAdd(tail, t, splat(term));
  const Floats far = hn::NegMulAdd(tail * t, exp_bounded(hn::Neg(square)), splat(1));
  return hn::IfThenElse(square < splat(0.25F),
                        series * x * splat(2 * std::numbers::inv_sqrtpi_v<float>),
                        hn::CopySign(far, x));
}

HWY_INLINE void multiply_add(const FlatLoop& loop) {
  map(loop, [](Floats a, Floats b, Floats c) HWY_ATTR { return hn::MulAdd(a, b, c); });
}

HWY_INLINE void apply_twice(Op op, const FlatLoop& loop) {
  if (op == Op::add)
    return map(loop, [](Floats a, Floats b, Floats c) HWY_ATTR { return a + b + c; });
  map(loop, [](Floats a, Floats b, Floats c) HWY_ATTR { return a * b * c; });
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
    case Op::erf:      map(loop, [](V a, V, V) HWY_ATTR { return erf(a); }); break;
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
