// Comparing each part of an image with the parts that other images have near its place.
#include <cmath>

#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

using Levels = nb::ndarray<const std::int8_t, nb::ndim<4>, nb::c_contig, nb::device::cpu>;

// Lowers `least` to the squared distance from a part to the nearest of `Count` in a row, if that
// is lower. Each is `width` vectors long. A NaN is kept, so a diverged input stays diverged.
template <int Count>
ALWAYS_INLINE void lower(float& least, const Vec* part, const Vec* others, Index width) {
  Vec totals[Count] = {};
  for (Index at = 0; at < width; ++at)
#pragma GCC unroll 8
    for (int n = 0; n < Count; ++n) {
      const Vec apart = others[n * width + at] - part[at];
      totals[n] += apart * apart;
    }
  for (int n = 0; n < Count; ++n)
    if (const float total = sum(totals[n]); total < least || total != total) least = total;
}

void match_nearby(Input<4> parts, Levels wholes, Input<1> steps, Places<2> chosen, Index reach,
                  Output<4> distances, int threads) {
  const Index batch = parts.shape(0), rows = parts.shape(1), columns = parts.shape(2);
  const Index dim = parts.shape(3), count = chosen.shape(1), width = ceil_div(dim, LANES);
  require_shape("wholes", wholes, {Index(wholes.shape(0)), rows, columns, dim});
  require_shape("steps", steps, {dim});
  require_shape("chosen", chosen, {batch, count});
  require_shape("distances", distances, {batch, count, rows, columns});
  require_places(chosen, wholes.shape(0));
  require(reach >= 0, "reach must not be negative");
  nb::gil_scoped_release unlocked;
  const Index cells = rows * columns;
  const Rows padded(batch, cells * width), lines(std::max(threads, 1), columns * width);
  parallel_for(batch * rows, threads, [&](Index task, int) {
    for (Index cell = task * columns; cell < (task + 1) * columns; ++cell)
      std::memcpy(padded[task / rows] + cell % cells * width, parts.data() + cell * dim, 4 * dim);
  });
  // Each row of a whole is made floats once, and meets every row of the image within reach.
  parallel_for(batch * count, threads, [&](Index task, int worker) {
    const std::int8_t* whole = wholes.data() + chosen.data()[task] * cells * dim;
    float* least = distances.data() + task * cells;
    std::fill_n(least, cells, INFINITY);
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        float* __restrict to = reinterpret_cast<float*>(lines[worker] + column * width);
        const std::int8_t* __restrict from = whole + (row * columns + column) * dim;
        const float* __restrict step = steps.data();
        for (Index at = 0; at < dim; ++at) to[at] = from[at] * step[at];
      }
      for (Index x = 0; x < columns; ++x)
        for (Index y = std::max<Index>(row - reach, 0); y < std::min(row + reach + 1, rows); ++y) {
          const Index own = y * columns + x, end = std::min(x + reach + 1, columns);
          const Vec *part = padded[task / count] + own * width, *line = lines[worker];
          Index at = std::max<Index>(x - reach, 0);
          for (; at + 5 <= end; at += 5) lower<5>(least[own], part, line + at * width, width);
          for (; at + 3 <= end; at += 3) lower<3>(least[own], part, line + at * width, width);
          for (; at < end; ++at) lower<1>(least[own], part, line + at * width, width);
        }
    }
    for (Index cell = 0; cell < cells; ++cell) least[cell] = std::sqrt(least[cell]);
  });
}

}  // namespace

void bind_places(nb::module_& module) { module.def("match_nearby", match_nearby); }

}  // namespace partwhole
