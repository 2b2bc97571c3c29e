// Maxima and moments over each centre's neighbours, without gathering them first.
#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

// The first of equal values wins, and a NaN wins over numbers.
template <class V, class Place>
ALWAYS_INLINE void pool(const float* features, Index width, const std::int64_t* neighbours, Index k,
                        float* maxima, std::int32_t* winners) {
  V best, value;
  std::memcpy(&best, features + neighbours[0] * width, sizeof(V));
  Place winner = Place{} + std::int32_t(neighbours[0]);
  for (Index n = 1; n < k; ++n) {
    std::memcpy(&value, features + neighbours[n] * width, sizeof(V));
    const auto wins = (value > best) | (value != value);
    winner = wins ? Place{} + std::int32_t(neighbours[n]) : winner;
    best = wins ? value : best;
  }
  std::memcpy(maxima, &best, sizeof best), std::memcpy(winners, &winner, sizeof winner);
}

void forward(Input<3> features, Places<3> neighbours, Output<3> maxima, Winners winners,
             int threads) {
  const Index batch = features.shape(0), size = features.shape(1), width = features.shape(2);
  const Index centres = neighbours.shape(1), k = neighbours.shape(2);
  require(k > 0 && size < INT32_MAX, "a centre needs neighbours");
  require_shape("neighbours", neighbours, {batch, centres, k});
  require_shape("maxima", maxima, {batch, centres, width});
  require_shape("winners", winners, {batch, centres, width});
  require_places(neighbours, size);
  nb::gil_scoped_release unlocked;
  parallel_for(batch, threads, [&](Index b, int) {
    const float* own = features.data() + b * size * width;
    for (Index row = b * centres; row < (b + 1) * centres; ++row) {
      const std::int64_t* near = neighbours.data() + row * k;
      float* out = maxima.data() + row * width;
      std::int32_t* from = winners.data() + row * width;
      Index c = 0;
      for (; c + LANES <= width; c += LANES)
        pool<Vec, Ints<Vec>>(own + c, width, near, k, out + c, from + c);
      for (; c < width; ++c) pool<float, std::int32_t>(own + c, width, near, k, out + c, from + c);
    }
  });
}

void backward(Input<3> upstream, Winners winners, Output<3> gradient, int threads) {
  const Index batch = upstream.shape(0), centres = upstream.shape(1), width = upstream.shape(2);
  const Index size = gradient.shape(1);
  require_shape("winners", winners, {batch, centres, width});
  require_shape("gradient", gradient, {batch, size, width});
  require_places(winners, size);
  nb::gil_scoped_release unlocked;
  parallel_for(batch, threads, [&](Index b, int) {
    float* __restrict own = gradient.data() + b * size * width;
    std::fill_n(own, size * width, 0.f);
    for (Index row = b * centres; row < (b + 1) * centres; ++row)
      for (Index c = 0; c < width; ++c)
        own[winners.data()[row * width + c] * width + c] += upstream.data()[row * width + c];
  });
}

// The mean and covariance of each centre's first k neighbours, for each k of the rising `counts`.
// Sums are of offsets from the first neighbour, so that they keep their digits far from the origin.
void neighbor_moments(Input<3> points, Places<3> neighbors, Places<1> counts, Output<4> moments,
                      int threads) {
  typedef float Row __attribute__((vector_size(16)));
  const Index batch = points.shape(0), size = points.shape(1), centres = neighbors.shape(1);
  const Index most = neighbors.shape(2), scales = counts.shape(0);
  require_shape("points", points, {batch, size, 3});
  require_shape("neighbors", neighbors, {batch, centres, most});
  require_shape("moments", moments, {9, batch, centres, scales});
  require(most > 0, "a centre needs neighbours");
  require_places(neighbors, size);
  for (Index s = 0; s < scales; ++s)
    require((s ? counts(s - 1) : 0) < counts(s) && counts(s) <= most, "counts must rise, up to k");
  const RowsOf<Row> room(threads, size);
  nb::gil_scoped_release unlocked;
  parallel_for(batch, threads, [&](Index b, int worker) {
    Row* rows = room[worker];
    for (Index n = 0; n < size; ++n)
      rows[n] = Row{points(b, n, 0), points(b, n, 1), points(b, n, 2)};
    for (Index c = 0; c < centres; ++c) {
      const std::int64_t* own = &neighbors(b, c, 0);
      const Row origin = rows[own[0]];
      Row total{}, products[3] = {};
      for (Index s = 0, n = 0; s < scales; ++s) {
        for (; n < counts(s); ++n) {
          const Row offset = rows[own[n]] - origin;
          total += offset;
          for (int i = 0; i < 3; ++i) products[i] += offset * offset[i];
        }
        const Row mean = total / float(n);
        for (int i = 0; i < 3; ++i) {
          const Row spread = products[i] / float(n) - mean * mean[i];
          moments(i, b, c, s) = origin[i] + mean[i];
          moments(3 + i, b, c, s) = spread[i];
          moments(6 + (i + 2) % 3, b, c, s) = spread[(i + 1) % 3];
        }
      }
    }
  });
}

}  // namespace

void bind_neighbourhoods(nb::module_& module) {
  module.def("neighbor_moments", neighbor_moments);
  module.def("neighbor_max_forward", forward);
  module.def("neighbor_max_backward", backward);
}

}  // namespace partwhole
