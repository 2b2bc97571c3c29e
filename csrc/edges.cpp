// Moving frames until the edges of their examples meet those of an image.
#include <cmath>

#include "bilinear.h"
#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

constexpr int REACH = 4, TAPS = 2 * REACH + 1, AMOUNTS = 4;

// One frame and its example, whose points come in `count` vectors.
struct Fit {
  const float *image, *edges;
  Index channels, height, width, count;
  float* frame;
  Vec *offsets, *strengths;

  Vec field(Index which, Index n) const { return load<Vec>(edges + (which * count + n) * LANES); }
  Vec read(const Bilinear& at, Index c) const { return at.of(image + c * height * width); }

  void find_peaks(float spacing) const {
    for (Index n = 0; n < count; ++n) {
      const Vec x = field(0, n), y = field(1, n), across = field(2, n), down = field(3, n);
      Vec slopes[TAPS - 2]{};
      for (Index c = 0; c < channels; ++c) {
        Vec profile[TAPS];
        for (int tap = 0; tap < TAPS; ++tap) {
          const float along = spacing * (tap - REACH);
          profile[tap] = read({frame, x + along * across, y + along * down, height, width}, c);
        }
        for (int tap = 0; tap < TAPS - 2; ++tap) {
          const Vec slope = profile[tap + 2] - profile[tap];
          slopes[tap] = max(slopes[tap], max(slope, -0.7f * slope));
        }
      }
      Vec best{}, offset{};
      for (int tap = 1; tap < TAPS - 3; ++tap) {
        const Vec before = slopes[tap - 1], middle = slopes[tap], after = slopes[tap + 1];
        const float place = tap + 1 - REACH;
        const Vec strength =
            middle >= max(before, after) ? middle / (1 + place * place / 6) : Vec{};
        const Vec between = (after - before) / max(2 * (2 * middle - before - after), splat(1e-6f));
        offset = strength > best ? place + between : offset;
        best = max(best, strength);
      }
      offsets[n] = spacing * offset, strengths[n] = best;
    }
  }

  void move(float spacing) const {
    Vec total{}, squares{};
    for (Index n = 0; n < count; ++n)
      total += strengths[n], squares += field(0, n) * field(0, n) + field(1, n) * field(1, n);
    const float usual = 0.5f * sum(total) / (count * LANES) + 1e-6f;
    const double damping = 0.5 + 0.005 * sum(squares) / (count * LANES);
    float amounts[AMOUNTS]{};
    for (float tolerance : {1.5f * spacing, 0.6f * spacing}) {
      Vec sums[AMOUNTS][AMOUNTS + 1]{};
      for (Index n = 0; n < count; ++n) {
        const Vec x = field(0, n), y = field(1, n), across = field(2, n), down = field(3, n);
        const Vec row[] = {across, down, x * down - y * across, x * across + y * down, offsets[n]};
        Vec missed = offsets[n];
        for (int i = 0; i < AMOUNTS; ++i) missed -= amounts[i] * row[i];
        const Vec weight = strengths[n] / ((strengths[n] + usual) *
                                           (1 + missed * missed / (tolerance * tolerance)));
        for (int i = 0; i < AMOUNTS; ++i)
          for (int j = i; j <= AMOUNTS; ++j) sums[i][j] += weight * row[i] * row[j];
      }
      double system[AMOUNTS][AMOUNTS + 1];
      for (int i = 0; i < AMOUNTS; ++i) {
        for (int j = 0; j <= AMOUNTS; ++j) system[i][j] = j < i ? system[j][i] : sum(sums[i][j]);
        system[i][i] += i < 2 ? 0.05 : damping;
      }
      solve(system, amounts);
    }
    const float scale = std::exp(amounts[3]);
    const float cos = scale * std::cos(amounts[2]), sin = scale * std::sin(amounts[2]);
    for (float* row : {frame, frame + 3}) {
      const float a = row[0], b = row[1];
      row[0] = a * cos + b * sin, row[1] = b * cos - a * sin;
      row[2] += a * amounts[0] + b * amounts[1];
    }
  }

  // By Gauss-Jordan elimination, which needs no pivoting where the matrix is positive definite.
  static void solve(double (&system)[AMOUNTS][AMOUNTS + 1], float* solution) {
    for (int i = 0; i < AMOUNTS; ++i)
      for (int other = 0; other < AMOUNTS; ++other) {
        const double factor = other == i ? 0 : system[other][i] / system[i][i];
        for (int j = 0; j <= AMOUNTS; ++j) system[other][j] -= factor * system[i][j];
      }
    for (int i = 0; i < AMOUNTS; ++i) solution[i] = system[i][AMOUNTS] / system[i][i];
  }

  void match(float step, float* matches) const {
    Vec *crossing = offsets, *running = strengths, total{};
    for (Index n = 0; n < count; ++n) {
      const auto rise = [&](Vec dx, Vec dy) {
        const Bilinear ahead(frame, field(0, n) + dx, field(1, n) + dy, height, width);
        const Bilinear behind(frame, field(0, n) - dx, field(1, n) - dy, height, width);
        Vec square{};
        for (Index c = 0; c < channels; ++c) {
          const Vec difference = read(ahead, c) - read(behind, c);
          square += difference * difference;
        }
        return square;
      };
      total += crossing[n] = rise(step * field(2, n), step * field(3, n));
      running[n] = rise(-step * field(3, n), step * field(2, n));
    }
    const float faint = 0.03f * sum(total) / (count * LANES) + 1e-5f;
    for (Index n = 0; n < count; ++n)
      store(matches + n * LANES, (crossing[n] - running[n]) / (crossing[n] + running[n] + faint));
  }
};

void fit_edges(Input<4> images, Places<1> image_of, Input<3> edges, Places<1> example_of,
               Input<1> spacings, float step, Output<3> frames, Output<2> matches, int threads) {
  const Index channels = images.shape(1), height = images.shape(2), width = images.shape(3);
  const Index fits = frames.shape(0), points = edges.shape(2), count = points / LANES;
  require(height > 0 && width > 0 && height * width < INT32_MAX, "an image has the wrong size");
  require(points > 0 && points % LANES == 0, "an example has the wrong number of points");
  require_shape("edges", edges, {Index(edges.shape(0)), 4, points});
  require_shape("frames", frames, {fits, 2, 3});
  require_shape("image_of", image_of, {fits});
  require_shape("example_of", example_of, {fits});
  require_shape("matches", matches, {fits, points});
  require_places(image_of, images.shape(0));
  require_places(example_of, edges.shape(0));
  nb::gil_scoped_release unlocked;
  const Rows scratch(threads, 2 * count);
  parallel_for(fits, threads, [&](Index n, int worker) {
    const Fit fit{images.data() + image_of.data()[n] * channels * height * width,
                  edges.data() + example_of.data()[n] * 4 * points,
                  channels,
                  height,
                  width,
                  count,
                  frames.data() + 6 * n,
                  scratch[worker],
                  scratch[worker] + count};
    for (std::size_t round = 0; round < spacings.size(); ++round)
      fit.find_peaks(spacings.data()[round]), fit.move(spacings.data()[round]);
    fit.match(step, matches.data() + n * points);
  });
}

}  // namespace

void bind_edges(nb::module_& module) { module.def("fit_edges", fit_edges); }

}  // namespace partwhole
