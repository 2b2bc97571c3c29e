// The transforms around a Winograd convolution: M tile Mᵀ for every square tile of a channels-last
// map, and its adjoint. Each is one pass, with channels in the vector lanes.
#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

constexpr Index LARGEST = 12;

// Tiles of `reach` pixels start every `step`, from -margin. Pixels beyond the map are zero.
struct Tiling {
  Index batch, height, width, channels, down, across, points, reach, step, margin;
  Index image_step, row_step, column_step;  // A map may be a view of every other pixel.
  const float* matrix;                      // [points, reach]

  float* pixel(const float* maps, Index image, Index tile, Index r, Index c) const {
    r += tile / across * step - margin, c += tile % across * step - margin;
    if (r < 0 || r >= height || c < 0 || c >= width) return nullptr;
    return const_cast<float*>(maps) + image * image_step + r * row_step + c * column_step;
  }

  float* point(const float* spectra, Index image, Index tile, Index p, Index q) const {
    const Index tiles = down * across;
    return const_cast<float*>(spectra) +
           (((p * points + q) * batch + image) * tiles + tile) * channels;
  }
};

template <class V>
ALWAYS_INLINE V load(const float* row, Index at) {
  return row ? partwhole::load<V>(row + at) : V{};
}

// to = M from Mᵀ, or to += with Add, for the channels from `at` that fit in a V. M is [Out, in].
template <Index Out, bool Add, class V>
ALWAYS_INLINE void sandwich(const float (*m)[LARGEST], Index in, float* const (*from)[LARGEST],
                            float* const (*to)[LARGEST], Index at) {
  V half[LARGEST][Out];
  for (Index c = 0; c < in; ++c) {
    V sums[Out] = {};
    for (Index r = 0; r < in; ++r) {
      const V x = load<V>(from[r][c], at);
      for (Index p = 0; p < Out; ++p) sums[p] += m[p][r] * x;
    }
    for (Index p = 0; p < Out; ++p) half[c][p] = sums[p];
  }
  for (Index p = 0; p < Out; ++p) {
    V sums[Out];
    for (Index q = 0; q < Out; ++q) sums[q] = Add ? load<V>(to[p][q], at) : V{};
    for (Index c = 0; c < in; ++c)
      for (Index q = 0; q < Out; ++q) sums[q] += m[q][c] * half[c][p];
    for (Index q = 0; q < Out; ++q)
      if (to[p][q]) store(to[p][q] + at, sums[q]);
  }
}

// Each task is one image, so overlapping tiles never add to a pixel from two threads.
template <bool Adjoint, Index Out = LARGEST>
void transform(const Tiling& t, const float* maps, const float* spectra, int threads) {
  if constexpr (Out > 1)
    if ((Adjoint ? t.reach : t.points) < Out)
      return transform<Adjoint, Out - 1>(t, maps, spectra, threads);
  float m[LARGEST][LARGEST];
  for (Index p = 0; p < t.points; ++p)
    for (Index r = 0; r < t.reach; ++r) (Adjoint ? m[r][p] : m[p][r]) = t.matrix[p * t.reach + r];
  parallel_for(t.batch, threads, [&](Index image, int) {
    const Index in = Adjoint ? t.points : t.reach;
    for (Index r = 0; r < t.height && Adjoint; ++r)
      for (Index c = 0; c < t.width; ++c)
        std::fill_n(t.pixel(maps, image, 0, r + t.margin, c + t.margin), t.channels, 0.f);
    for (Index tile = 0; tile < t.down * t.across; ++tile) {
      float *pixels[LARGEST][LARGEST], *points[LARGEST][LARGEST];
      for (Index n = 0; n < t.reach * t.reach; ++n)
        pixels[n / t.reach][n % t.reach] = t.pixel(maps, image, tile, n / t.reach, n % t.reach);
      for (Index n = 0; n < t.points * t.points; ++n)
        points[n / t.points][n % t.points] =
            t.point(spectra, image, tile, n / t.points, n % t.points);
      const auto from = Adjoint ? points : pixels, to = Adjoint ? pixels : points;
      Index at = 0;
      for (; at + LANES <= t.channels; at += LANES)
        sandwich<Out, Adjoint, Vec>(m, in, from, to, at);
      for (; at < t.channels; ++at) sandwich<Out, Adjoint, float>(m, in, from, to, at);
    }
  });
}

template <class Float>
using View = nb::ndarray<Float, nb::ndim<4>, nb::device::cpu>;

template <bool Adjoint, class Maps, class Spectra>
void run(Maps maps, Spectra spectra, Input<2> matrix, Index step, Index margin, int threads) {
  auto size = [](const auto& array, int axis) { return Index(array.shape(axis)); };
  const Tiling t{
      size(maps, 0),    size(maps, 1),   size(maps, 2),   size(maps, 3), size(spectra, 3),
      size(spectra, 4), size(matrix, 0), size(matrix, 1), step,          margin,
      maps.stride(0),   maps.stride(1),  maps.stride(2),  matrix.data()};
  require(maps.size() == 0 || t.channels == 1 || maps.stride(3) == 1, "channels must be last");
  require(matrix.size() > 0 && std::max(t.points, t.reach) <= LARGEST, "tiles are 1 to 12 wide");
  require_shape("spectra", spectra, {t.points, t.points, t.batch, t.down, t.across, t.channels});
  nb::gil_scoped_release unlocked;
  transform<Adjoint>(t, maps.data(), spectra.data(), threads);
}

}  // namespace

void bind_tiles(nb::module_& module) {
  module.def("to_tiles", run<false, View<const float>, Output<6>>);
  module.def("from_tiles", run<true, View<float>, Input<6>>);
}

}  // namespace partwhole
