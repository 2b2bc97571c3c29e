// Vectors of floats as wide as the instruction set that this module is compiled for.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>

#define ALWAYS_INLINE inline __attribute__((always_inline))

namespace partwhole {

using Index = std::int64_t;

constexpr Index LANES = PARTWHOLE_LANES;
typedef float Vec __attribute__((vector_size(4 * LANES), may_alias));
typedef std::int32_t IntVec __attribute__((vector_size(4 * LANES), may_alias));

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

ALWAYS_INLINE Vec splat(float x) { return x - Vec{}; }

// A NaN in `a` is kept, so a diverged input gives a diverged output.
ALWAYS_INLINE Vec max(Vec a, Vec b) { return a < b ? b : a; }

ALWAYS_INLINE Vec sqrt(Vec x) {
  for (Index lane = 0; lane < LANES; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

// e^x for x <= 88, within 2e-7. It never falls below e^-60, which keeps products out of the slow
// subnormal range without changing the processor's mode.
ALWAYS_INLINE Vec exp(Vec x) {
  x = max(x, splat(-60.f));
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n to an integer, held in the low bits.
  const Vec rounded = x * 1.44269504f + 12582912.f;
  const Vec n = rounded - 12582912.f;
  const Vec r = x - n * 0.693359375f + n * 2.12194440e-4f;
  Vec series = splat(1.f / 5040);
  for (float term : {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f})
    series = series * r + term;
  return series * (Vec)((((IntVec)rounded + 127) & 255) << 23);
}

}  // namespace partwhole
