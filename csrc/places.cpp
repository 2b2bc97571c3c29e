// Comparing each part of an image with the parts that other images have near its place.
#include <cmath>

#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

using Levels = nb::ndarray<const std::int8_t, nb::ndim<4>, nb::c_contig, nb::device::cpu>;

// Squared distances from one part to `Count` in a row. Each is `width` vectors long.
template <int Count>
ALWAYS_INLINE void distances(const Vec* part, const Vec* others, Index width, float* found) {
  Vec totals[Count] = {};
  for (Index at = 0; at < width; ++at)
#pragma GCC unroll 8
    for (int n = 0; n < Count; ++n) {
      const Vec apart = others[n * width + at] - part[at];
      totals[n] += apart * apart;
    }
  for (int n = 0; n < Count; ++n) found[n] = sum(totals[n]);
}

// A NaN is kept, so a diverged input gives a diverged output.
ALWAYS_INLINE void lower(float& least, float value) {
  least = value < least || value != value ? value : least;
}

void match_nearby(Input<4> parts, Levels wholes, Input<1> steps, Places<2> chosen, Index reach,
                  float toll, Output<4> extra, Output<4> missing, int threads) {
  const Index batch = parts.shape(0), rows = parts.shape(1), columns = parts.shape(2);
  const Index dim = parts.shape(3), count = chosen.shape(1), width = ceil_div(dim, LANES);
  require_shape("wholes", wholes, {Index(wholes.shape(0)), rows, columns, dim});
  require_shape("steps", steps, {dim});
  require_shape("chosen", chosen, {batch, count});
  require_shape("extra", extra, {batch, count, rows, columns});
  require_same_shape("missing", missing, extra);
  require_places(chosen, wholes.shape(0));
  require(reach >= 0, "reach must not be negative");
  nb::gil_scoped_release unlocked;
  constexpr int RUN = 5;
  const Index cells = rows * columns;
  // A row of a whole ends in spare parts, so that a run may start at any of its own.
  const Rows padded(batch, cells * width), lines(std::max(threads, 1), (columns + RUN) * width);
  parallel_for(batch * rows, threads, [&](Index task, int) {
    for (Index cell = task * columns; cell < (task + 1) * columns; ++cell)
      std::memcpy(padded[task / rows] + cell % cells * width, parts.data() + cell * dim, 4 * dim);
  });
  parallel_for(batch * count, threads, [&](Index task, int worker) {
    const std::int8_t* whole = wholes.data() + chosen.data()[task] * cells * dim;
    float *of_parts = extra.data() + task * cells, *of_whole = missing.data() + task * cells;
    std::fill_n(of_parts, cells, INFINITY), std::fill_n(of_whole, cells, INFINITY);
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
          for (Index first = std::max<Index>(x - reach, 0); first < end; first += RUN) {
            float found[RUN];
            distances<RUN>(padded[task / count] + own * width, lines[worker] + first * width, width,
                           found);
            for (Index at = first; at < std::min(first + RUN, end); ++at) {
              const float cost =
                  found[at - first] + toll * ((at - x) * (at - x) + (row - y) * (row - y));
              lower(of_parts[own], cost), lower(of_whole[row * columns + at], cost);
            }
          }
        }
    }
  });
}

}  // namespace

void bind_places(nb::module_& module) { module.def("match_nearby", match_nearby); }

}  // namespace partwhole
