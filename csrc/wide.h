// Several vectors that act as one, and the small matrix products that the kernels are made of.
#pragma once

#include <algorithm>
#include <array>

#ifdef __AVX512F__
#include <immintrin.h>
#endif

#include "simd.h"

#define UNROLL _Pragma("GCC unroll 16")
#define EACH_ROW(r, block) UNROLL for (Index r = 0; r < Index(block.size()); ++r)
#define INLINED __attribute__((always_inline))

namespace partwhole {

template <int N>
struct Wide {
  static constexpr Index SIZE = N * LANES;
  // Rows of a product that are summed at once, within the registers that there are.
  static constexpr int HEIGHT = LANES == 16 ? 8 : 4;
  Vec v[N];

  float* lanes() { return reinterpret_cast<float*>(v); }
  const float* lanes() const { return reinterpret_cast<const float*>(v); }
};

// A sample in each lane. Loads are scarcer than multiplications, so each weight serves two vectors.
using Pack = Wide<2>;
constexpr Index PACK = Pack::SIZE;

template <int N, class Function, class... Others>
ALWAYS_INLINE Wide<N> each(Function function, const Wide<N>& first, const Others&... others) {
  Wide<N> result;
  UNROLL for (int n = 0; n < N; ++n) result.v[n] = function(first.v[n], others.v[n]...);
  return result;
}

#define WIDE_OPERATOR(op)                                                 \
  template <int N>                                                        \
  ALWAYS_INLINE Wide<N> operator op(const Wide<N>& a, const Wide<N>& b) { \
    return each([](Vec x, Vec y) { return x op y; }, a, b);               \
  }                                                                       \
  template <int N>                                                        \
  ALWAYS_INLINE Wide<N> operator op(const Wide<N>& a, float b) {          \
    return each([b](Vec x) { return x op b; }, a);                        \
  }                                                                       \
  template <int N, class Other>                                           \
  ALWAYS_INLINE Wide<N>& operator op## = (Wide<N> & a, const Other& b) {  \
    return a = a op b;                                                    \
  }
WIDE_OPERATOR(+)
WIDE_OPERATOR(-)
WIDE_OPERATOR(*)
WIDE_OPERATOR(/)
#undef WIDE_OPERATOR

// A few floats, which as a factor repeat along the lanes.
constexpr Index GROUP = LANES == 16 ? 4 : 2;
struct Group {
  float values[GROUP];
};

template <int N>
ALWAYS_INLINE Wide<N> operator*(const Wide<N>& a, const Group& b) {
#ifdef __AVX512F__
  const Vec repeated = _mm512_broadcast_f32x4(_mm_loadu_ps(b.values));
#else
  typedef std::uint64_t Pairs __attribute__((vector_size(4 * LANES)));
  Pairs pairs = load<std::uint64_t>(b.values) + Pairs{};
  for (Index n = 1; n < LANES / 2 && GROUP == 4; n += 2)
    pairs[n] = load<std::uint64_t>(b.values + GROUP - 2);
  const Vec repeated = (Vec)pairs;
#endif
  return each([repeated](Vec x) { return x * repeated; }, a);
}

// The softmax of `count` logits, in place. A leak is one more logit, of zero.
ALWAYS_INLINE void softmax(Pack* logits, Index count, bool leaky = false) {
  const auto raise = [](Vec x) { return exp(x); };
  Pack top = leaky ? Pack{} : logits[0];
  for (Index n = 0; n < count; ++n)
    top = each([](Vec a, Vec b) { return max(a, b); }, top, logits[n]);
  Pack sum = leaky ? each(raise, Pack{} - top) : Pack{};
  for (Index n = 0; n < count; ++n) sum += logits[n] = each(raise, logits[n] - top);
  const Pack inverse = (Pack{} + 1.f) / sum;
  for (Index n = 0; n < count; ++n) logits[n] *= inverse;
}

template <class Scalar>
struct Matrix {
  const Scalar* data;
  Index rows, columns, row_step, column_step;
};

// Calls visit(first row, an array of zeros) for blocks of rows that the registers can hold.
template <class V, class Visit>
ALWAYS_INLINE void for_row_blocks(Index rows, Visit visit) {
  Index r = 0;
  for (; r + V::HEIGHT <= rows; r += V::HEIGHT) visit(r, std::array<V, V::HEIGHT>{});
  if constexpr (V::HEIGHT > 4)
    for (; r + 4 <= rows; r += 4) visit(r, std::array<V, 4>{});
  for (; r < rows; ++r) visit(r, std::array<V, 1>{});
}

// sums += the rows of m from `first` on, times a column of vectors.
template <class Scalar, class V, std::size_t Height>
ALWAYS_INLINE void add_product(const Matrix<Scalar> m, Index first, const V* in, Index in_step,
                               std::array<V, Height>& sums) {
  const Scalar* data = m.data + first * m.row_step;
  _Pragma("GCC unroll 8") for (Index c = 0; c < m.columns; ++c) {
    const V x = in[c * in_step];
    EACH_ROW(r, sums) sums[r] += x * data[r * m.row_step + c * m.column_step];
  }
}

// out = m @ in, or out += with Add.
template <bool Add, class Scalar, class V>
ALWAYS_INLINE void multiply(const Matrix<Scalar> m, const V* in, V* out, Index in_step = 1,
                            Index out_step = 1) {
  for_row_blocks<V>(m.rows, [&](Index first, auto sums) INLINED {
    if (Add) EACH_ROW(r, sums) sums[r] = out[(first + r) * out_step];
    add_product(m, first, in, in_step, sums);
    EACH_ROW(r, sums) out[(first + r) * out_step] = sums[r];
  });
}

// One pack's worth of the samples of a batch, whose rows are `stride` floats apart.
struct Tile {
  Index first, filled;

  Tile(Index index, Index batch) : first(index * PACK), filled(std::min(PACK, batch - first)) {}

  // Moves `count` values of each sample into its lane. Spare lanes are zero.
  void gather(const float* rows, Index stride, Index count, Pack* to) const {
    if (filled < PACK) std::fill_n(to, count, Pack{});
    turn(rows + first * stride, stride, filled, count, to->lanes(), PACK);
  }

  void scatter(const Pack* from, Index stride, Index count, float* rows) const {
    turn(from->lanes(), PACK, count, filled, rows + first * stride, stride);
  }

 private:
  static void turn(const float* from, Index from_step, Index rows, Index columns, float* to,
                   Index to_step) {
    const Index even_rows = rows / SPAN * SPAN, even_columns = columns / SPAN * SPAN;
    for (Index r = 0; r < even_rows; r += SPAN)
      for (Index c = 0; c < even_columns; c += SPAN) {
        Span block[SPAN];
        UNROLL for (Index n = 0; n < SPAN; ++n) block[n] =
            load<Span>(from + (r + n) * from_step + c);
        transpose(block);
        UNROLL for (Index n = 0; n < SPAN; ++n) store(to + (c + n) * to_step + r, block[n]);
      }
    for (Index r = 0; r < rows; ++r)
      for (Index c = r < even_rows ? even_columns : 0; c < columns; ++c)
        to[c * to_step + r] = from[r * from_step + c];
  }
};

}  // namespace partwhole
