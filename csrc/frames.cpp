// Reading images in the frames of parts: resampling, finding edges, and sampling about a frame.
#include <cmath>

#include "bilinear.h"
#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<4>, nb::c_contig, nb::device::cpu>;

constexpr Index ROWS_PER_TASK = 32, SAMPLES_PER_TASK = 8192;

// The tent filter's weights along one axis: `width` for each output, from its `first` input on.
struct Taps {
  bool is_copy;
  Index width;
  std::vector<Index> first;
  std::vector<float> weights;

  Taps(Index inputs, Index outputs, double origin, double step) {
    const double reach = std::max(step, 1.0);
    is_copy =
        step == 1 && origin == std::floor(origin) && origin >= 0 && origin + outputs <= inputs;
    width = is_copy ? 1 : Index(std::min<double>(std::ceil(2 * reach), inputs));
    first.resize(outputs), weights.resize(outputs * width);
    for (Index out = 0; out < outputs; ++out) {
      const double centre = std::clamp(origin + (out + 0.5) * step - 0.5, 0.0, inputs - 1.0);
      first[out] = Index(std::clamp<double>(std::floor(centre - reach) + 1, 0, inputs - width));
      float *own = &weights[out * width], total = 0;
      for (Index n = 0; n < width; ++n)
        total += own[n] = std::max(1 - std::abs(first[out] + n - centre) / reach, 0.0);
      for (Index n = 0; n < width; ++n) own[n] /= total;
    }
  }
};

void resample(Bytes pixels, double left, double top, double step, Output<4> images, int threads) {
  const Index batch = pixels.shape(0), height = pixels.shape(1), width = pixels.shape(2);
  const Index channels = pixels.shape(3), rows = images.shape(2), columns = images.shape(3);
  require_shape("images", images, {batch, channels, rows, columns});
  require(height > 0 && width > 0 && rows > 0 && columns > 0, "an image needs pixels");
  require(step > 0 && std::isfinite(left + top + step), "the grid must be finite");
  nb::gil_scoped_release unlocked;
  const Taps down(height, rows, top, step), across(width, columns, left, step);
  const Index start = across.first.front(), bands = ceil_div(rows, ROWS_PER_TASK);
  const Index span = (across.first.back() + across.width - start) * channels;
  const RowsOf<float> lines(threads, span);
  parallel_for(batch * bands, threads, [&](Index task, int worker) {
    const Index b = task / bands, begin = task % bands * ROWS_PER_TASK;
    float* __restrict line = lines[worker];
    for (Index row = begin; row < std::min(begin + ROWS_PER_TASK, rows); ++row) {
      std::fill_n(line, span, 0.f);
      for (Index n = 0; n < down.width; ++n) {
        const std::uint8_t* __restrict from =
            pixels.data() + ((b * height + down.first[row] + n) * width + start) * channels;
        const float weight = down.weights[row * down.width + n] / 255;
        for (Index at = 0; at < span; ++at) line[at] += weight * from[at];
      }
      for (Index c = 0; c < channels; ++c) {
        float* __restrict to = images.data() + ((b * channels + c) * rows + row) * columns;
        if (across.is_copy && channels == 1) {
          std::copy_n(line, columns, to);
          continue;
        }
        for (Index at = 0; at < columns; ++at) {
          const float *from = line + (across.first[at] - start) * channels + c,
                      *weights = &across.weights[at * across.width];
          float total = 0;
          for (Index n = 0; n < across.width; ++n) total += weights[n] * from[n * channels];
          to[at] = total;
        }
      }
    }
  });
}

ALWAYS_INLINE float binomial(float a, float b, float c, float d, float e) {
  return ((a + e) + 4 * (b + d) + 6 * c) / 16;
}

// A band of rows is blurred two pixels beyond itself, and has its gradient one beyond.
void ridges(Input<4> images, Output<4> gradients, int threads) {
  const Index batch = images.shape(0), channels = images.shape(1);
  const Index height = images.shape(2), width = images.shape(3);
  require_shape("gradients", gradients, {batch, 2, height, width});
  require(channels > 0 && height > 0 && width > 0, "an image needs pixels");
  nb::gil_scoped_release unlocked;
  const Index bands = ceil_div(height, ROWS_PER_TASK), pitch = width + 8;
  const Index plane = (ROWS_PER_TASK + 4) * pitch;
  const RowsOf<float> scratch(threads, 4 * plane + pitch);
  parallel_for(batch * bands, threads, [&](Index task, int worker) {
    const Index b = task / bands, begin = task % bands * ROWS_PER_TASK;
    const Index rows = std::min(ROWS_PER_TASK, height - begin);
    float* __restrict blurred = scratch[worker], * __restrict dx = blurred + plane;
    float* __restrict dy = dx + plane, * __restrict squares = dy + plane;
    float* __restrict line = squares + plane;
    std::fill_n(squares, plane, -1.f);
    for (Index c = 0; c < channels; ++c) {
      const float* image = images.data() + (b * channels + c) * height * width;
      for (Index r = 0; r < rows + 4; ++r) {
        const float* in[5];
        for (Index n = 0; n < 5; ++n)
          in[n] = image + std::clamp<Index>(begin + r + n - 4, 0, height - 1) * width;
        for (Index x = 0; x < width; ++x)
          line[x + 4] = binomial(in[0][x], in[1][x], in[2][x], in[3][x], in[4][x]);
        std::fill_n(line, 4, line[4]), std::fill_n(line + width + 4, 4, line[width + 3]);
        for (Index x = 0; x < width + 4; ++x)
          blurred[r * pitch + x] =
              binomial(line[x], line[x + 1], line[x + 2], line[x + 3], line[x + 4]);
      }
      for (Index r = 1; r < rows + 3; ++r)
        _Pragma("GCC ivdep") for (Index at = r * pitch + 1; at < r * pitch + width + 3; ++at) {
          const float x = (blurred[at + 1] - blurred[at - 1]) / 2;
          const float y = (blurred[at + pitch] - blurred[at - pitch]) / 2;
          const bool wins = x * x + y * y > squares[at];
          dx[at] = wins ? x : dx[at], dy[at] = wins ? y : dy[at];
          squares[at] = wins ? x * x + y * y : squares[at];
        }
    }
    for (Index r = 0; r < rows; ++r) {
      float* out = gradients.data() + (2 * b * height + begin + r) * width;
      const auto keep = [&](auto zero, Index x) {
        using V = decltype(zero);
        const Index at = (r + 2) * pitch + x + 2;
        const auto beside = [&](Index step) {
          return max(load<V>(squares + at + step), load<V>(squares + at - step));
        };
        const V gx = load<V>(dx + at), gy = load<V>(dy + at);
        const V slanted = gx * gy > 0 ? beside(pitch + 1) : beside(pitch - 1);
        const V rival = gy * gy < 0.17157288f * gx * gx   ? beside(1)
                        : gx * gx < 0.17157288f * gy * gy ? beside(pitch)
                                                          : slanted;
        const auto is_ridge = load<V>(squares + at) >= 0.999f * rival;
        store(out + x, is_ridge ? gx : zero), store(out + height * width + x, is_ridge ? gy : zero);
      };
      Index x = 0;
      for (; x + LANES <= width; x += LANES) keep(Vec{}, x);
      for (; x < width; ++x) keep(0.f, x);
    }
  });
}

void sample_frames(Input<4> images, Places<1> image_of, Input<3> frames, Input<3> patterns,
                   Places<1> pattern_of, Output<3> samples, int threads) {
  const Index channels = images.shape(1), height = images.shape(2), width = images.shape(3);
  const Index count = frames.shape(0), points = patterns.shape(2);
  require(height > 0 && width > 0 && height * width < INT32_MAX, "an image has the wrong size");
  require_shape("frames", frames, {count, 2, 3});
  require_shape("patterns", patterns, {Index(patterns.shape(0)), 2, points});
  require_shape("image_of", image_of, {count});
  require_shape("pattern_of", pattern_of, {count});
  require_shape("samples", samples, {count, channels, points});
  require_places(image_of, images.shape(0));
  require_places(pattern_of, patterns.shape(0));
  nb::gil_scoped_release unlocked;
  const Index each = ceil_div(SAMPLES_PER_TASK, points + 1);
  parallel_for(ceil_div(count, each), threads, [&](Index task, int) {
    for (Index n = task * each; n < std::min((task + 1) * each, count); ++n) {
      const float* f = frames.data() + 6 * n;
      const float* pattern = patterns.data() + pattern_of.data()[n] * 2 * points;
      const auto some = [&](Index first, Index filled) __attribute__((always_inline)) {
        Vec u{}, v{};
        std::memcpy(&u, pattern + first, 4 * filled);
        std::memcpy(&v, pattern + points + first, 4 * filled);
        const Bilinear at(f, u, v, height, width);
        for (Index c = 0; c < channels; ++c) {
          const Vec value =
              at.of(images.data() + (image_of.data()[n] * channels + c) * height * width);
          std::memcpy(samples.data() + (n * channels + c) * points + first, &value, 4 * filled);
        }
      };
      Index first = 0;
      for (; first + LANES <= points; first += LANES) some(first, LANES);
      if (first < points) some(first, points - first);
    }
  });
}

}  // namespace

void bind_frames(nb::module_& module) {
  module.def("resample", resample);
  module.def("ridges", ridges);
  module.def("sample_frames", sample_frames);
}

}  // namespace partwhole
