// Reading an image between its pixels, at a vector of points.
#pragma once

#include <algorithm>

#include "simd.h"

namespace partwhole {

// The points (u, v) of a frame, in an image that continues as it ends.
class Bilinear {
 public:
  ALWAYS_INLINE Bilinear(const float* frame, Vec u, Vec v, Index height, Index width)
      : x_(frame[0] * u + frame[1] * v + (frame[2] - 0.5f)),
        y_(frame[3] * u + frame[4] * v + (frame[5] - 0.5f)),
        below_(height > 1 ? width : 0),
        has_right_(width > 1) {
    store(reinterpret_cast<float*>(places_),
          split(y_, height) * std::int32_t(width) + split(x_, width));
  }

  ALWAYS_INLINE Vec of(const float* image) const {
    constexpr auto lanes = std::make_integer_sequence<int, LANES>{};
    const Vec upper = along(image, lanes);
    return upper + y_ * (along(image + below_, lanes) - upper);
  }

 private:
  // The pixel before a coordinate, which becomes the share of the next. A NaN reads the first.
  static ALWAYS_INLINE Ints<Vec> split(Vec& x, Index size) {
    x = x > 0 ? x : Vec{};
    x = x < size - 1.f ? x : splat(size - 1.f);
    const std::int32_t last = std::max<Index>(size - 2, 0);
    Ints<Vec> whole = __builtin_convertvector(x, Ints<Vec>);
    whole = whole < last ? whole : Ints<Vec>{} + last;
    x -= __builtin_convertvector(whole, Vec);
    return whole;
  }

  // One load fetches a pixel and the one to its right.
  template <int... L>
  ALWAYS_INLINE Vec along(const float* image, std::integer_sequence<int, L...> lanes) const {
    if (!has_right_) return Vec{image[places_[L]]...};
    constexpr auto half = std::make_integer_sequence<int, LANES / 2>{};
    Vec left = pairs(image, places_, half), right = pairs(image, places_ + 1, half);
    swap_runs<1>(left, right, lanes);
    return left + x_ * (right - left);
  }

  template <int... N>
  static ALWAYS_INLINE Vec pairs(const float* image, const std::uint32_t* places,
                                 std::integer_sequence<int, N...>) {
    typedef double Pairs __attribute__((vector_size(4 * LANES)));
    return (Vec)Pairs{load<double>(image + places[2 * N])...};
  }

  Vec x_, y_;
  std::uint32_t places_[LANES];
  Index below_;
  bool has_right_;
};

}  // namespace partwhole
