// The log-likelihood of one-channel images under a mixture of warped templates, and in the same
// pass every gradient.
//
// Outside its template a part has mean 0 and its presence as its weight. So each small block of
// pixels samples only the parts that reach it, and the others act as one component whose weight is
// their sum. Nothing is subtracted and each log-sum-exp uses its true maximum, so a small deviation
// neither cancels nor underflows.
#include <cmath>

#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

// Bilinear sampling has a kink at every texel, and the gradient jumps there. Only coordinates in
// double precision put each pixel on the same side of it as the exact result.
typedef double Half __attribute__((vector_size(4 * SPAN)));
typedef std::int32_t HalfInts __attribute__((vector_size(2 * SPAN)));
typedef float HalfFloats __attribute__((vector_size(2 * SPAN)));

// A block is two rows of pixels, one in each half of a vector.
constexpr Index BLOCK_WIDTH = SPAN / 2;
constexpr float NOTHING = -1e30f;

template <class Whole, class Part, int... L>
ALWAYS_INLINE Whole joined(Part low, Part high, std::integer_sequence<int, L...>) {
  return Whole{low[L]..., high[L]...};
}

// The four texels around a point: top left, top right, bottom left, bottom right, first of the
// mean and then of the alpha logit. Texels beyond the template are zero.
struct Cell {
  Span values[8 / SPAN];
  float& operator[](int n) { return reinterpret_cast<float*>(values)[n]; }
};

// One coordinate of the template as a function of the pixel, with texel 0 at 1.
struct Axis {
  Half across;
  double origin, per_column, per_row;
  int size;

  Axis() = default;
  Axis(const float* lookup, Index texels, Index height, Index width) : size(int(texels)) {
    const double half = 0.5 * double(texels - 1);
    origin = 1 + half * (1 + double(lookup[2]) - lookup[0] - lookup[1]);
    per_column = half * lookup[0] * 2 / double(std::max<Index>(width - 1, 1));
    per_row = half * lookup[1] * 2 / double(std::max<Index>(height - 1, 1));
    for (Index n = 0; n < BLOCK_WIDTH; ++n) across[n] = per_column * double(n);
  }

  // Narrows [first, last] to the columns at which a block in this row can reach the template.
  void narrow(Index row, double& first, double& last) const {
    const double wide = per_column * (BLOCK_WIDTH - 1), start = origin + per_row * double(row);
    const double low = -1e-6 - start - std::max(wide, 0.) - std::max(per_row, 0.);
    const double high = size + 1.000001 - start - std::min(wide, 0.) - std::min(per_row, 0.);
    if (per_column == 0) {
      if (low > 0 || high < 0) last = -1;
      return;
    }
    first = std::max(first, std::min(low / per_column, high / per_column));
    last = std::min(last, std::max(low / per_column, high / per_column));
  }

  // The cell of each of a block's pixels, and how far across that cell the pixel is.
  ALWAYS_INLINE Ints<Span> locate(Index row, Index column, Span& fraction) const {
    HalfInts cells[2];
    HalfFloats fractions[2];
    for (int r = 0; r < 2; ++r) {
      Half at = across + (origin + per_row * double(row + r) + per_column * double(column));
      const Half beyond = double(size + 1) - Half{};
      at = at >= 0. ? at : beyond;
      at = at < beyond ? at : beyond;
      cells[r] = __builtin_convertvector(at, HalfInts);
      fractions[r] =
          __builtin_convertvector(at - __builtin_convertvector(cells[r], Half), HalfFloats);
    }
    constexpr auto lanes = std::make_integer_sequence<int, BLOCK_WIDTH>{};
    fraction = joined<Span>(fractions[0], fractions[1], lanes);
    return joined<Ints<Span>>(cells[0], cells[1], lanes);
  }
};

struct Part {
  Axis x, y;
  Span d_lookup[6], d_log_presence;
  double d_lumped;  // The gradient of its presence, from the blocks that it does not reach.
  float presence, log_presence;
  Index first, last;  // The columns of this row's blocks that it reaches.
};

// What one part gives at one block.
struct Sample {
  Ints<Span> cell;
  Span fx, fy, error, logit, joint, mean_dx, mean_dy, alpha_dx, alpha_dy;
  Index part;
};

struct Arrays {
  Input<3> images;
  Input<4> templates, alpha, lookups;
  Input<2> presence, background;
  Output<1> results;
  Output<3> d_images;
  Output<4> d_templates, d_alpha, d_lookups;
  Output<2> d_presence, d_background;
};

// Works through one image at a time. Each thread has its own.
class Mixture {
 public:
  Mixture(const Arrays& arrays, float deviation, bool with_gradients)
      : a(arrays),
        height(a.images.shape(1)),
        width(a.images.shape(2)),
        rows(a.templates.shape(2)),
        columns(a.templates.shape(3)),
        stride(columns + 2),
        cells_per_part((rows + 2) * stride),
        deviation(deviation),
        precision(1 / (deviation * deviation)),
        with_gradients(with_gradients),
        parts(a.templates.shape(1)),
        samples(parts.size()),
        cells(parts.size() * cells_per_part),
        d_cells(with_gradients ? cells.size() : 0) {}

  void run(Index image) {
    load(image);
    for (Index row = 0; row < height; row += 2) {
      for (Part& part : parts) {
        double first = 0, last = double(width);
        part.x.narrow(row, first, last);
        part.y.narrow(row, first, last);
        part.first = Index(std::min(first, double(width)));
        part.last = last < 0 ? -1 : Index(last);
      }
      for (Index column = 0; column < width; column += BLOCK_WIDTH) block(image, row, column);
    }
    const double constant = std::log(deviation) + 0.9189385332046727;  // ln √(2π)
    a.results.data()[image] = float(total - constant * double(height * width));
    if (with_gradients) store_gradients(image);
  }

 private:
  const Arrays& a;
  const Index height, width, rows, columns, stride, cells_per_part;
  const float deviation, precision;
  const bool with_gradients;
  std::vector<Part> parts;
  std::vector<Sample> samples;
  std::vector<Cell> cells, d_cells;
  Span d_background_mean, d_background_logit;
  double total;

  // Calls visit(texel, cell) with each texel of an image's templates, and the cell that has it as
  // its bottom right corner.
  template <class Visit>
  ALWAYS_INLINE void for_each_texel(Index image, Visit visit) const {
    Index texel = image * Index(parts.size()) * rows * columns;
    for (Index m = 0; m < Index(parts.size()); ++m)
      for (Index r = 0; r < rows; ++r)
        for (Index c = 0; c < columns; ++c) visit(texel++, m * cells_per_part + r * stride + c);
  }

  void load(Index image) {
    total = 0;
    d_background_mean = d_background_logit = Span{};
    for (Index m = 0; m < Index(parts.size()); ++m) {
      const Index at = image * Index(parts.size()) + m;
      const float *lookup = a.lookups.data() + 6 * at, presence = a.presence.data()[at];
      parts[m] = Part{Axis(lookup, columns, height, width), Axis(lookup + 3, rows, height, width)};
      parts[m].presence = presence < 1e-16f ? 0 : presence;
      parts[m].log_presence = presence < 1e-16f ? NOTHING : std::log(presence);
      for (int n = 0; n < 6; ++n) total += 0 * lookup[n];  // A lookup that is not finite must show.
    }
    const float *means = a.templates.data(), *alpha = a.alpha.data();
    Cell* to = cells.data();
    const Index offsets[4] = {stride + 1, stride, 1, 0};
    for_each_texel(image, [&](Index texel, Index cell) {
      const float mean = means[texel], logit = alpha[texel];
      for (int n = 0; n < 4; ++n)
        to[cell + offsets[n]][n] = mean, to[cell + offsets[n]][4 + n] = logit;
    });
    std::fill(d_cells.begin(), d_cells.end(), Cell{});
  }

  ALWAYS_INLINE void sample(Index m, Index row, Index column, Span pixels, Sample& s) const {
    const Part& part = parts[m];
    Span fx, fy, corners[8];
    s.cell = part.y.locate(row, column, fy) * int(stride) + part.x.locate(row, column, fx);
    const Cell* from = cells.data() + m * cells_per_part;
    for (Index half = 0; half < 8 / SPAN; ++half) {
      for (Index lane = 0; lane < SPAN; ++lane)
        corners[half * SPAN + lane] = from[s.cell[lane]].values[half];
      transpose(corners + half * SPAN);
    }
    auto interpolate = [&](const Span* c, Span& dx, Span& dy) {
      const Span upper_dx = c[1] - c[0], lower_dx = c[3] - c[2], upper = c[0] + fx * upper_dx;
      dx = upper_dx + fy * (lower_dx - upper_dx);
      dy = c[2] + fx * lower_dx - upper;
      return upper + fy * dy;
    };
    s.error = pixels - interpolate(corners, s.mean_dx, s.mean_dy);
    s.logit = interpolate(corners + 4, s.alpha_dx, s.alpha_dy) + part.log_presence;
    s.joint = s.logit - 0.5f * precision * s.error * s.error;
    s.fx = fx, s.fy = fy, s.part = m;
  }

  // Passes the gradients of a sample's mean and logit on to its texels and its lookup.
  ALWAYS_INLINE void spread(const Sample& s, Span d_mean, Span d_logit, Span x, Span y) {
    Span corners[8];
    auto share = [&](Span gradient, Span* c) {
      const Span lower = gradient * s.fy, upper = gradient - lower;
      c[1] = upper * s.fx, c[0] = upper - c[1], c[3] = lower * s.fx, c[2] = lower - c[3];
    };
    share(d_mean, corners);
    share(d_logit, corners + 4);
    Cell* to = d_cells.data() + s.part * cells_per_part;
    for (Index half = 0; half < 8 / SPAN; ++half) {
      transpose(corners + half * SPAN);
      for (Index lane = 0; lane < SPAN; ++lane)
        to[s.cell[lane]].values[half] += corners[half * SPAN + lane];
    }
    Part& part = parts[s.part];
    const Span dx = d_mean * s.mean_dx + d_logit * s.alpha_dx;
    const Span dy = d_mean * s.mean_dy + d_logit * s.alpha_dy;
    Span* d = part.d_lookup;
    d[0] += dx * x, d[1] += dx * y, d[2] += dx, d[3] += dy * x, d[4] += dy * y, d[5] += dy;
    part.d_log_presence += d_logit;
  }

  void block(Index image, Index row, Index column) {
    Span pixels{}, real{}, x, y;
    Index places[SPAN];
    for (Index lane = 0; lane < SPAN; ++lane) {
      const Index r = row + lane / BLOCK_WIDTH, c = column + lane % BLOCK_WIDTH;
      places[lane] = r < height && c < width ? (image * height + r) * width + c : -1;
      if (places[lane] >= 0) pixels[lane] = a.images.data()[places[lane]], real[lane] = 1;
      x[lane] = float(c), y[lane] = float(r);
    }
    x = x * (2.f / float(std::max<Index>(width - 1, 1))) - 1.f;
    y = y * (2.f / float(std::max<Index>(height - 1, 1))) - 1.f;

    Index count = 0;
    float lumped = 0;
    for (Index m = 0; m < Index(parts.size()); ++m) {
      const bool reaches = (parts[m].first <= column) & (column <= parts[m].last);
      samples[count].part = m;
      count += reaches;
      lumped += parts[m].presence * float(!reaches);
    }
    for (Index n = 0; n < count; ++n) sample(samples[n].part, row, column, pixels, samples[n]);

    // Two more components: the background, and all the parts that do not reach this block.
    const float* background = a.background.data() + 2 * image;
    Sample flat[2];
    flat[0].error = pixels - background[0], flat[0].logit = splat<Span>(background[1]);
    flat[1].error = pixels, flat[1].logit = splat<Span>(lumped == 0 ? NOTHING : std::log(lumped));
    for (Sample& s : flat) s.joint = s.logit - 0.5f * precision * s.error * s.error;
    auto for_each_component = [&](auto visit) {
      visit(flat[0]), visit(flat[1]);
      for (Index n = 0; n < count; ++n) visit(samples[n]);
    };

    Span top_logit = flat[0].logit, top_joint = flat[0].joint, prior{}, evidence{};
    for_each_component([&](Sample& s) {
      top_logit = max(top_logit, s.logit), top_joint = max(top_joint, s.joint);
    });
    for_each_component([&](Sample& s) {
      prior += s.logit = exp(s.logit - top_logit);
      evidence += s.joint = exp(s.joint - top_joint);
    });
    const Span ratios = evidence / prior * real + (1.f - real);
    double product = 1;
    for (Index lane = 0; lane < SPAN; ++lane) product *= ratios[lane];
    total += std::log(product) + sum((top_joint - top_logit) * real);
    if (!with_gradients) return;

    // A logit's gradient is its posterior less its prior. A mean's is posterior * error / variance.
    const Span to_prior = real / prior, to_posterior = real / evidence;
    Span d_pixels{};
    auto d_logit = [&](const Sample& s) { return s.joint * to_posterior - s.logit * to_prior; };
    auto d_mean = [&](const Sample& s) {
      const Span gradient = s.joint * to_posterior * s.error * precision;
      d_pixels -= gradient;
      return gradient;
    };
    for (Index n = 0; n < count; ++n)
      spread(samples[n], d_mean(samples[n]), d_logit(samples[n]), x, y);
    d_background_mean += d_mean(flat[0]);
    d_background_logit += d_logit(flat[0]);
    d_mean(flat[1]);
    const double d_lumped = lumped == 0 ? 0 : sum(d_logit(flat[1])) / lumped;
    for (Part& part : parts)
      part.d_lumped += d_lumped * double((column < part.first) | (part.last < column));
    for (Index lane = 0; lane < SPAN; ++lane)
      if (places[lane] >= 0) a.d_images.data()[places[lane]] = d_pixels[lane];
  }

  void store_gradients(Index image) {
    float *d_means = a.d_templates.data(), *d_alpha = a.d_alpha.data();
    Cell* from = d_cells.data();
    for_each_texel(image, [&](Index texel, Index cell) {
      Cell *upper = from + cell, *lower = upper + stride;
      d_means[texel] = lower[1][0] + lower[0][1] + upper[1][2] + upper[0][3];
      d_alpha[texel] = lower[1][4] + lower[0][5] + upper[1][6] + upper[0][7];
    });
    for (Index m = 0; m < Index(parts.size()); ++m) {
      const Part& part = parts[m];
      const Index at = image * Index(parts.size()) + m;
      for (int n = 0; n < 6; ++n)
        a.d_lookups.data()[6 * at + n] =
            sum(part.d_lookup[n]) * 0.5f * float((n < 3 ? columns : rows) - 1);
      a.d_presence.data()[at] =
          part.presence == 0 ? 0 : float(part.d_lumped) + sum(part.d_log_presence) / part.presence;
    }
    a.d_background.data()[2 * image] = sum(d_background_mean);
    a.d_background.data()[2 * image + 1] = sum(d_background_logit);
  }
};

// The gradients are wanted if they have a row for each image, and skipped if they have none.
void likelihood(Input<3> images, Input<4> templates, Input<4> alpha, Input<4> lookups,
                Input<2> presence, Input<2> background, float deviation, Output<1> results,
                Output<3> d_images, Output<4> d_templates, Output<4> d_alpha, Output<4> d_lookups,
                Output<2> d_presence, Output<2> d_background, int threads) {
  const Index batch = images.shape(0), height = images.shape(1), width = images.shape(2);
  const Index parts = templates.shape(1), rows = templates.shape(2), columns = templates.shape(3);
  const Index wanted = d_images.shape(0) ? batch : 0;
  require(parts > 0 && rows > 0 && columns > 0 && deviation > 0 && threads > 0,
          "sizes must be positive");
  require((rows + 2) * (columns + 2) < INT32_MAX, "the templates are too large");
  require_shape("templates", templates, {batch});
  require_shape("alpha", alpha, {batch, parts, rows, columns});
  require_shape("lookups", lookups, {batch, parts, 2, 3});
  require_shape("presence", presence, {batch, parts});
  require_shape("background", background, {batch, 2});
  require_shape("results", results, {batch});
  require_shape("d_images", d_images, {wanted, height, width});
  require_shape("d_templates", d_templates, {wanted, parts, rows, columns});
  require_shape("d_alpha", d_alpha, {wanted, parts, rows, columns});
  require_shape("d_lookups", d_lookups, {wanted, parts, 2, 3});
  require_shape("d_presence", d_presence, {wanted, parts});
  require_shape("d_background", d_background, {wanted, 2});
  const Arrays arrays{images,   templates,   alpha,   lookups,   presence,   background,  results,
                      d_images, d_templates, d_alpha, d_lookups, d_presence, d_background};
  nb::gil_scoped_release unlocked;
  std::vector<Mixture> workers(threads, Mixture(arrays, deviation, wanted > 0));
  parallel_for(batch, threads, [&](Index image, int worker) { workers[worker].run(image); });
}

}  // namespace

void bind_templates(nb::module_& module) { module.def("template_likelihood", likelihood); }

}  // namespace partwhole
