// An MLP on every neighbour of every centre, reduced to maxima and moments before it leaves cache.
//
//   x₀ = features[neighbour] - origin[centre]        xₗ = relu(xₗ₋₁) Wₗ + bₗ
//
// Backward computes the layers again. Each task is a cloud, and channels are in the vector lanes.
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "parallel.h"
#include "wide.h"

namespace partwhole {
namespace {

using Chunk = Pack;
constexpr Index CHUNK = Chunk::SIZE, ROWS = 64;

struct Network {
  const float *features, *origins, *parameters;  // Each layer's weight, then its bias.
  const std::int64_t* neighbours;
  Index batch, points, centres, k, depth, block;  // A block of centres is worked on at once.
  std::vector<Index> spans, starts{0};            // Chunks in each xₗ; floats before each layer.

  Index widest() const { return *std::max_element(spans.begin(), spans.end()); }
  Index width(Index l) const { return spans[l] * CHUNK; }
  // In chunks, the room for a block's rows of any one layer.
  Index room() const { return block * k * widest(); }
  const std::int64_t* near(Index b, Index centre) const {
    return neighbours + (b * centres + centre) * k;
  }

  // Leaves relu(xₗ) at x + l * room() for each layer but the last, which is left as it is.
  Chunk* run(const Chunk* layers, Index b, Index centre, Index count, Chunk* x) const {
    const Index rows = count * k, first = spans[0];
    for (Index row = 0; row < rows; ++row) {
      const float* own = features + (b * points + near(b, centre)[row]) * first * CHUNK;
      const float* origin = origins + (b * centres + centre + row / k) * first * CHUNK;
      for (Index s = 0; s < first; ++s)
        for (int v = 0; v < 2; ++v)
          x[row * first + s].v[v] =
              load<Vec>(own + s * CHUNK + v * LANES) - load<Vec>(origin + s * CHUNK + v * LANES);
    }
    for (Index l = 0; l < depth; ++l, x += room()) {
      const Index out = spans[l + 1], in = width(l), size = rows * spans[l];
      const Chunk* weight = layers + starts[l] / CHUNK;
      Chunk* next = x + room();
      for (Index n = 0; n < size; ++n) x[n] = each([](Vec a) { return max(a, Vec{}); }, x[n]);
      for (Index row = 0; row < rows; ++row)
        for (Index s = 0; s < out; ++s) next[row * out + s] = weight[in * out + s];
      for (Index s = 0; s < out; ++s)
        multiply<true>(Matrix<float>{x->lanes(), rows, in, in, 1}, weight + s, next + s, out, out);
    }
    return x;
  }
};

Network describe(const Input<3>& features, const Input<3>& origins, const Places<3>& neighbours,
                 const Input<1>& parameters, const std::vector<Index>& widths) {
  const Index k = neighbours.shape(2);
  require(k > 0 && neighbours.shape(1) > 0 && !widths.empty(), "sizes must be positive");
  Network net{features.data(),          origins.data(),
              parameters.data(),        neighbours.data(),
              Index(features.shape(0)), Index(features.shape(1)),
              Index(origins.shape(1)),  k,
              Index(widths.size()) - 1, std::max<Index>(ROWS / k, 1)};
  for (Index width : widths) {
    require(width > 0 && width % CHUNK == 0, "widths must be multiples of 32");
    net.spans.push_back(width / CHUNK);
  }
  for (Index l = 0; l < net.depth; ++l)
    net.starts.push_back(net.starts[l] + (widths[l] + 1) * widths[l + 1]);
  require_shape("features", features, {net.batch, net.points, widths[0]});
  require_shape("origins", origins, {net.batch, net.centres, widths[0]});
  require_shape("neighbours", neighbours, {net.batch, net.centres, k});
  require_shape("parameters", parameters, {net.starts.back()});
  require_places(neighbours, net.points);
  return net;
}

// The moments are each cloud's mean, then its variance. The first of equal maxima wins.
void forward(Input<3> features, Input<3> origins, Places<3> neighbours, Input<1> parameters,
             std::vector<Index> widths, Output<3> maxima, Output<3> moments, Winners winners,
             int threads) {
  const Network net = describe(features, origins, neighbours, parameters, widths);
  const Index width = widths.back(), vectors = width / LANES, k = net.k;
  require_shape("maxima", maxima, {net.batch, net.centres, width});
  require_shape("moments", moments, {net.batch, 2, width});
  require_same_shape("winners", winners, maxima);
  nb::gil_scoped_release unlocked;
  RowsOf<Chunk> layers(1, net.starts.back() / CHUNK), scratch(threads, widths.size() * net.room());
  Rows totals(net.batch, 3 * vectors);
  std::copy_n(net.parameters, net.starts.back(), reinterpret_cast<float*>(layers[0]));
  parallel_for(net.batch, threads, [&](Index b, int worker) {
    Vec *pivot = totals[b], *first = pivot + vectors, *second = first + vectors;
    for (Index centre = 0; centre < net.centres; centre += net.block) {
      const Index count = std::min(net.block, net.centres - centre);
      const Vec* x = net.run(layers[0], b, centre, count, scratch[worker])->v;
      if (centre == 0) std::copy_n(x, vectors, pivot);
      for (Index v = 0; v < vectors; ++v) {
        Vec sum{}, square{};
        for (Index c = 0; c < count; ++c) {
          Vec best = x[c * k * vectors + v];
          Ints<Vec> winner{};
          for (Index n = 0; n < k; ++n) {
            const Vec value = x[(c * k + n) * vectors + v], gap = value - pivot[v];
            const auto wins = (value > best) | (value != value);
            winner = wins ? Ints<Vec>{} + std::int32_t(n) : winner, best = wins ? value : best;
            sum += gap, square += gap * gap;
          }
          const Index at = (b * net.centres + centre + c) * width + v * LANES;
          store(maxima.data() + at, best);
          std::memcpy(winners.data() + at, &winner, sizeof winner);
        }
        first[v] += sum, second[v] += square;
      }
    }
    for (Index v = 0; v < vectors; ++v) {
      const Vec shift = first[v] / float(net.centres * k);
      float* own = moments.data() + b * 2 * width + v * LANES;
      store(own, pivot[v] + shift);
      store(own + width, max(second[v] / float(net.centres * k) - shift * shift, Vec{}));
    }
  });
}

// Replaces the gradient of xₗ₊₁, at x + room(), and relu(xₗ), at x, by the gradient of xₗ.
void back_through_layer(const Network& net, Index l, Index rows, const Chunk* turned, Chunk* x,
                        Chunk* spare, Chunk* d_weight) {
  const Index in = net.spans[l], out = net.spans[l + 1];
  const Chunk* d_next = x + net.room();
  for (Index s = 0; s < out; ++s) {
    multiply<true>(Matrix<float>{x->lanes(), in * CHUNK, rows, 1, in * CHUNK}, d_next + s,
                   d_weight + s, out, out);
    Chunk d_bias{};
    for (Index row = 0; row < rows; ++row) d_bias += d_next[row * out + s];
    d_weight[in * CHUNK * out + s] += d_bias;
  }
  for (Index s = 0; s < in; ++s)
    multiply<false>(Matrix<float>{d_next->lanes(), rows, out * CHUNK, out * CHUNK, 1}, turned + s,
                    spare + s, in, in);
  for (Index n = 0; n < rows * in; ++n)
    x[n] = each([](Vec a, Vec d) { return a > 0.f ? d : Vec{}; }, x[n], spare[n]);
}

void backward(Input<3> d_maxima, Input<3> d_moments, Input<3> features, Input<3> origins,
              Places<3> neighbours, Input<1> parameters, std::vector<Index> widths,
              Input<3> moments, Winners winners, Output<3> d_features, Output<3> d_origins,
              Output<2> d_parameters, int threads) {
  const Network net = describe(features, origins, neighbours, parameters, widths);
  const Index width = widths.back(), vectors = width / LANES, k = net.k, size = net.starts.back();
  require_shape("d_maxima", d_maxima, {net.batch, net.centres, width});
  require_shape("moments", moments, {net.batch, 2, width});
  require_shape("d_parameters", d_parameters, {net.batch, size});
  require_same_shape("d_moments", d_moments, moments);
  require_same_shape("winners", winners, d_maxima);
  require_same_shape("d_features", d_features, features);
  require_same_shape("d_origins", d_origins, origins);
  nb::gil_scoped_release unlocked;
  RowsOf<Chunk> layers(2, size / CHUNK), d_layers(net.batch, size / CHUNK);
  RowsOf<Chunk> scratch(threads, (widths.size() + 1) * net.room());
  std::copy_n(net.parameters, size, reinterpret_cast<float*>(layers[0]));
  for (Index l = 0; l < net.depth; ++l)
    for (Index i = 0; i < widths[l]; ++i)
      for (Index o = 0; o < widths[l + 1]; ++o)
        layers[1]->lanes()[net.starts[l] + o * widths[l] + i] =
            net.parameters[net.starts[l] + i * widths[l + 1] + o];
  parallel_for(net.batch, threads, [&](Index b, int worker) {
    const Index first = widths[0];
    float* d_own = d_features.data() + b * net.points * first;
    std::fill_n(d_own, net.points * first, 0.f);
    for (Index centre = 0; centre < net.centres; centre += net.block) {
      const Index count = std::min(net.block, net.centres - centre);
      Chunk* all = scratch[worker];
      Vec* x = net.run(layers[0], b, centre, count, all)->v;
      for (Index v = 0; v < vectors; ++v) {
        const float* d_moment = d_moments.data() + b * 2 * width + v * LANES;
        const Vec mean = load<Vec>(moments.data() + b * 2 * width + v * LANES);
        const Vec level = load<Vec>(d_moment) / float(net.centres * k);
        const Vec slope = load<Vec>(d_moment + width) * 2.f / float(net.centres * k);
        for (Index c = 0; c < count; ++c) {
          const Index at = (b * net.centres + centre + c) * width + v * LANES;
          const Vec d_best = load<Vec>(d_maxima.data() + at);
          Ints<Vec> winner;
          std::memcpy(&winner, winners.data() + at, sizeof winner);
          for (Index n = 0; n < k; ++n) {
            Vec& value = x[(c * k + n) * vectors + v];
            value = level + slope * (value - mean) + (winner == std::int32_t(n) ? d_best : Vec{});
          }
        }
      }
      for (Index l = net.depth - 1; l >= 0; --l)
        back_through_layer(net, l, count * k, layers[1] + net.starts[l] / CHUNK,
                           all + l * net.room(), all + widths.size() * net.room(),
                           d_layers[b] + net.starts[l] / CHUNK);
      for (Index c = 0; c < count; ++c)
        for (Index at = 0; at < first; at += LANES) {
          Vec total{};
          for (Index row = c * k; row < (c + 1) * k; ++row) {
            const Vec d = load<Vec>(all->lanes() + row * first + at);
            float* to = d_own + net.near(b, centre)[row] * first + at;
            store(to, load<Vec>(to) + d), total -= d;
          }
          store(d_origins.data() + (b * net.centres + centre + c) * first + at, total);
        }
    }
    std::copy_n(reinterpret_cast<float*>(d_layers[b]), size, d_parameters.data() + b * size);
  });
}

}  // namespace

void bind_neighbour_mlp(nb::module_& module) {
  module.def("neighbor_mlp_forward", forward);
  module.def("neighbor_mlp_backward", backward);
}

}  // namespace partwhole
