// v = s n / (1 + n²) with n = |s|, for one capsule per lane.
#pragma once

#include "simd.h"

namespace partwhole {

template <class V>
ALWAYS_INLINE V dot(const V* a, const V* b, Index count) {
  V even{}, odd{};
  for (Index d = 0; d + 1 < count; d += 2) {
    even += a[d] * b[d];
    odd += a[d + 1] * b[d + 1];
  }
  if (count % 2) even += a[count - 1] * b[count - 1];
  return even + odd;
}

// The factor n / (1 + n²), from n².
ALWAYS_INLINE Vec squash_gain(Vec square) { return sqrt(square) / (1.f + square); }

// With g the gradient of v, that of s is gain * g + squash_slope(n², s·g) * s.
ALWAYS_INLINE Vec squash_slope(Vec square, Vec along) {
  const Vec inverse = 1.f / (1.f + square);
  const Vec slope = along / sqrt(square) * ((1.f - square) * inverse) * inverse;
  return square == 0.f ? Vec{} : slope;
}

}  // namespace partwhole
