// Vectors of floats as wide as the instruction set that this module is compiled for.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <utility>

#define ALWAYS_INLINE inline __attribute__((always_inline))

namespace partwhole {

using Index = std::int64_t;

constexpr Index LANES = PARTWHOLE_LANES;
typedef float Vec __attribute__((vector_size(4 * LANES)));

// A vector of at most 8, for work whose natural width is 8.
constexpr Index SPAN = LANES < 8 ? LANES : 8;
typedef float Span __attribute__((vector_size(4 * SPAN)));

// The vector of 32-bit integers that is as wide as V.
template <class V>
using Ints = decltype(V{} < V{});

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

template <class V = Vec>
ALWAYS_INLINE V splat(float x) {
  return x - V{};
}

template <class V>
ALWAYS_INLINE V load(const float* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
ALWAYS_INLINE void store(float* to, const V& value) {
  std::memcpy(to, &value, sizeof value);
}

// A NaN in `a` is kept, so a diverged input gives a diverged output.
template <class V>
ALWAYS_INLINE V max(V a, V b) {
  return a < b ? b : a;
}

ALWAYS_INLINE Vec sqrt(Vec x) {
  for (Index lane = 0; lane < LANES; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

// e^x for x <= 88, within 2e-7. It never falls below e^-60, which keeps products out of the slow
// subnormal range without changing the processor's mode.
template <class V>
ALWAYS_INLINE V exp(V x) {
  x = max(x, splat<V>(-60.f));
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n to an integer, held in the low bits.
  const V rounded = x * 1.44269504f + 12582912.f;
  const V n = rounded - 12582912.f;
  const V r = x - n * 0.693359375f + n * 2.12194440e-4f;
  V series = splat<V>(1.f / 5040);
  for (float term : {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f})
    series = series * r + term;
  return series * (V)((((Ints<V>)rounded + 127) & 255) << 23);
}

template <class V>
ALWAYS_INLINE float sum(V x) {
  float total = 0;
  for (std::size_t lane = 0; lane < sizeof x / sizeof total; ++lane) total += x[lane];
  return total;
}

// Swaps the odd runs of Run lanes in `a` with the even runs in `b`.
template <int Run, class V, int... L>
ALWAYS_INLINE void swap_runs(V& a, V& b, std::integer_sequence<int, L...>) {
  constexpr int N = sizeof...(L);
#ifdef __clang__
  const V even = __builtin_shufflevector(a, b, (L & Run ? N + L - Run : L)...);
  b = __builtin_shufflevector(a, b, (L & Run ? N + L : L + Run)...);
#else
  const V even = __builtin_shuffle(a, b, Ints<V>{(L & Run ? N + L - Run : L)...});
  b = __builtin_shuffle(a, b, Ints<V>{(L & Run ? N + L : L + Run)...});
#endif
  a = even;
}

// Lane r of the result is the sum of rows[r]. The rows are overwritten.
template <class V, int Run = sizeof(V) / 8>
ALWAYS_INLINE V row_sums(V* rows) {
#pragma GCC unroll 8
  for (int r = 0; r < Run; ++r) {
    swap_runs<Run>(rows[r], rows[r + Run], std::make_integer_sequence<int, sizeof(V) / 4>{});
    rows[r] += rows[r + Run];
  }
  if constexpr (Run > 1) return row_sums<V, Run / 2>(rows);
  return rows[0];
}

// Transposes SPAN rows in place.
template <int Run = SPAN / 2>
ALWAYS_INLINE void transpose(Span* rows) {
#pragma GCC unroll 8
  for (int r = 0; r < SPAN; ++r)
    if (!(r & Run)) swap_runs<Run>(rows[r], rows[r + Run], std::make_integer_sequence<int, SPAN>{});
  if constexpr (Run > 1) transpose<Run / 2>(rows);
}

}  // namespace partwhole
