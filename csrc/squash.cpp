// Squash, forward and backward, each in one pass over rows of capsules.
#include "squash.h"

#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

constexpr Index ROWS_PER_TASK = 4096;

// Calls work(first, count, dim) for each run of up to LANES rows. Common widths get their own code.
template <class Work>
void for_each_run(Index rows, Index dim, int threads, Work work) {
  nb::gil_scoped_release unlocked;
  parallel_for(ceil_div(rows, ROWS_PER_TASK), threads, [&](Index task, int) {
    const Index end = std::min(rows, (task + 1) * ROWS_PER_TASK);
    for (Index first = task * ROWS_PER_TASK; first < end; first += LANES) {
      const Index count = std::min(LANES, end - first);
      if (dim == 8) work(first * 8, count, std::integral_constant<Index, 8>{});
      else work(first * dim, count, dim);
    }
  });
}

ALWAYS_INLINE Vec row_dots(const float* a, const float* b, Index count, Index dim) {
  float dots[LANES] = {};
  for (Index row = 0; row < count; ++row)
    for (Index d = 0; d < dim; ++d) dots[row] += a[row * dim + d] * b[row * dim + d];
  Vec packed;
  std::memcpy(&packed, dots, sizeof packed);
  return packed;
}

void forward(Input<2> capsules, Output<2> squashed, int threads) {
  const Index rows = capsules.shape(0), width = capsules.shape(1);
  require_shape("squashed", squashed, {rows, width});
  for_each_run(rows, width, threads, [&](Index at, Index count, auto dim) {
    const float* __restrict s = capsules.data() + at;
    float* __restrict v = squashed.data() + at;
    const Vec gain = squash_gain(row_dots(s, s, count, dim));
    for (Index row = 0; row < count; ++row)
      for (Index d = 0; d < dim; ++d) v[row * dim + d] = gain[row] * s[row * dim + d];
  });
}

void backward(Input<2> upstream, Input<2> capsules, Output<2> gradient, int threads) {
  const Index rows = capsules.shape(0), width = capsules.shape(1);
  require_shape("upstream", upstream, {rows, width});
  require_shape("gradient", gradient, {rows, width});
  for_each_run(rows, width, threads, [&](Index at, Index count, auto dim) {
    const float* __restrict s = capsules.data() + at;
    const float* __restrict g = upstream.data() + at;
    float* __restrict out = gradient.data() + at;
    const Vec square = row_dots(s, s, count, dim);
    const Vec gain = squash_gain(square), slope = squash_slope(square, row_dots(s, g, count, dim));
    for (Index row = 0; row < count; ++row)
      for (Index d = 0; d < dim; ++d)
        out[row * dim + d] = gain[row] * g[row * dim + d] + slope[row] * s[row * dim + d];
  });
}

}  // namespace

void bind_squash(nb::module_& module) {
  module.def("squash_forward", forward);
  module.def("squash_backward", backward);
}

}  // namespace partwhole
