// One round of EM routing, an E-step and then the sums of an M-step, without the votes in memory.
//
// A part is its pose, then its presence. A whole is its mean, its precision, then a logit. For each
// part, the kernel casts the votes for every whole that sees it, shares the part among those by
// softmax(logit - Σ precision gap²), and adds share * presence * (gap, gap², 1) to their sums,
// where gap = vote - mean. Each vector lane is a sample.
#include "binding.h"
#include "parallel.h"
#include "wide.h"

namespace partwhole {
namespace {

constexpr Index TASKS = 4;

using Packs = RowsOf<Pack>;

struct Round {
  const float *parts, *weight, *offsets, *wholes;
  const std::int64_t* wiring;  // [places, seen] of parts.
  Index batch, count, places, seen, slots, types, rows, part_dim, whole_dim;
  int threads;
};

// A pose is [R, K] and a weight [K, D]. Zeros leave the sizes to the round.
template <Index FixedR, Index FixedK, Index FixedD>
class Stepper : Round {
 public:
  explicit Stepper(const Round& round)
      : Round(round),
        tiles(ceil_div(batch, PACK)),
        slices(std::clamp<Index>(TASKS / std::max<Index>(tiles, 1), 1, count)),
        width(places * types * whole_size()),
        edges(count),
        state(tiles, width),
        partial(tiles * slices, width) {
    for (Index edge = 0; edge < places * seen; ++edge) edges[wiring[edge]].push_back(edge);
    for (const auto& own : edges) most = std::max(most, Index(own.size()) * types);
    into_lanes(wholes, state);
  }

  void forward(float* sums) {
    for_each_part([&](const Work& w) {
      const Pack presence = w.part[R() * K()];
      for_each_vote(w, [&](Index n, Index whole, Index, Index) {
        const Pack share = w.shares[n] * presence, *gap = w.gaps + n * H();
        Pack* sum = partial[w.task] + whole;
        for (Index h = 0, size = H(); h < size; ++h) {
          const Pack x = gap[h], weighted = share * x;
          sum[h] += weighted, sum[size + h] += weighted * x;
        }
        sum[2 * H()] += share;
      });
    });
    add_slices(sums);
  }

  void backward(const float* upstream, float* d_parts, float* d_weight, float* d_wholes) {
    const Index size = slots * types * K() * D();
    Packs given(tiles, width), scratch(threads, most + H() + part_size() + K() * D());
    RowsOf<float> d_weights(tiles * slices, size);
    into_lanes(upstream, given);
    for_each_part([&](const Work& w) {
      Pack *d_share = scratch[w.worker], *d_gap = d_share + most, *d_part = d_gap + H();
      Pack *d_matrix = d_part + part_size(), d_presence{};
      const Pack presence = w.part[R() * K()];
      for_each_vote(w, [&](Index n, Index whole, Index, Index) {
        const Pack *g = given[w.tile] + whole, *gap = w.gaps + n * H();
        Pack total = g[2 * H()];
        for (Index h = 0; h < H(); ++h) total += gap[h] * (g[h] + g[H() + h] * gap[h]);
        d_share[n] = total, d_presence += w.shares[n] * total;
      });
      std::fill_n(d_part, R() * K(), Pack{});
      d_part[R() * K()] = d_presence;
      for_each_vote(w, [&](Index n, Index whole, Index matrix, Index) {
        const Pack *g = given[w.tile] + whole, *gap = w.gaps + n * H();
        const Pack* precision = state[w.tile] + whole + H();
        const Pack share = w.shares[n] * presence, d_logit = share * (d_share[n] - d_presence);
        Pack* d_whole = partial[w.task] + whole;
        for (Index h = 0, size = H(); h < size; ++h) {
          const Pack x = gap[h], pull = d_logit * x;
          const Pack d = share * g[h] + (share * g[size + h] * x - pull * precision[h]) * 2.f;
          d_gap[h] = d, d_whole[h] -= d, d_whole[size + h] -= pull * x;
        }
        d_whole[2 * H()] += d_logit;
        for (Index r = 0; r < R(); ++r)
          multiply<true>(Matrix<float>{weight + matrix, K(), D(), D(), 1}, d_gap + r * D(),
                         d_part + r * K());
        add_outer_product(w.part, d_gap, d_matrix, d_weights[w.task] + matrix);
      });
      Tile(w.tile, batch)
          .scatter(d_part, count * part_size(), part_size(), d_parts + w.index * part_size());
    });
    add_slices(d_wholes);
    std::fill_n(d_weight, size, 0.f);
    for (Index task = 0; task < tiles * slices; ++task)
      for (Index n = 0; n < size; ++n) d_weight[n] += d_weights[task][n];
  }

 private:
  const Index tiles, slices, width;
  Index most = 0;                         // Votes that one part casts.
  std::vector<std::vector<Index>> edges;  // Of each part: its places in the wiring.
  Packs state, partial;

  struct Work {
    Index task, tile, index;
    int worker;
    Pack *part, *gaps, *shares;
  };

  Index R() const { return FixedR ? FixedR : rows; }
  Index K() const { return FixedK ? FixedK : part_dim; }
  Index D() const { return FixedD ? FixedD : whole_dim; }
  Index H() const { return R() * D(); }
  Index part_size() const { return R() * K() + 1; }
  Index whole_size() const { return 2 * H() + 1; }

  void into_lanes(const float* from, const Packs& to) const {
    parallel_for(tiles, threads,
                 [&](Index tile, int) { Tile(tile, batch).gather(from, width, width, to[tile]); });
  }

  void add_slices(float* to) const {
    parallel_for(tiles, threads, [&](Index tile, int) {
      for (Index slice = 1; slice < slices; ++slice)
        for (Index n = 0; n < width; ++n) partial[tile][n] += partial[slice * tiles + tile][n];
      Tile(tile, batch).scatter(partial[tile], width, width, to);
    });
  }

  // Calls visit(number of the vote, start of its whole, of its matrix, of its offset).
  template <class Visit>
  ALWAYS_INLINE void for_each_vote(const Work& w, Visit visit) const {
    const Index J = types;
    Index n = 0;
    for (const Index edge : edges[w.index]) {
      const Index place = edge / seen, within = edge % seen, slot = within % slots;
      for (Index j = 0; j < J; ++j)
        visit(n++, (place * J + j) * whole_size(), (slot * J + j) * K() * D(), within * H());
    }
  }

  // Calls `use` with each part's gaps and shares: the E-step.
  template <class Use>
  void for_each_part(Use use) const {
    Packs scratch(threads, part_size() + most * (H() + 1));
    parallel_for(tiles * slices, threads, [&](Index task, int worker) {
      const Index tile = task % tiles, slice = task / tiles;
      Pack *part = scratch[worker], *gaps = part + part_size(), *shares = gaps + most * H();
      for (Index index = count * slice / slices; index < count * (slice + 1) / slices; ++index) {
        const Work w{task, tile, index, worker, part, gaps, shares};
        Tile(tile, batch)
            .gather(parts + index * part_size(), count * part_size(), part_size(), part);
        for_each_vote(w, [&](Index n, Index whole, Index matrix, Index offset) {
          const Pack *mean = state[tile] + whole, *precision = mean + H();
          const float* shift = offsets + offset;
          const Matrix<float> turned{weight + matrix, D(), K(), 1, D()};
          Pack *gap = gaps + n * H(), logit = mean[2 * H()];
          for (Index r = 0; r < R(); ++r) multiply<false>(turned, part + r * K(), gap + r * D());
          for (Index h = 0, size = H(); h < size; ++h) {
            const Pack x = gap[h] + shift[h] - mean[h];
            gap[h] = x, logit -= precision[h] * x * x;
          }
          shares[n] = logit;
        });
        if (!edges[index].empty()) softmax(shares, edges[index].size() * types);
        use(w);
      }
    });
  }

  // d_weight[k, d] += the sum over samples and r of pose[r, k] d_vote[r, d].
  ALWAYS_INLINE void add_outer_product(const Pack* pose, const Pack* d_vote, Pack* scratch,
                                       float* d_weight) const {
    Vec* products = scratch->v;
    const Index size = K() * D();
    for (Index k = 0; k < K(); ++k)
      for (Index d = 0; d < D(); ++d) {
        Vec total{};
        for (Index r = 0; r < R(); ++r)
          for (Index v = 0; v < PACK / LANES; ++v)
            total += pose[r * K() + k].v[v] * d_vote[r * D() + d].v[v];
        products[k * D() + d] = total;
      }
    Index n = 0;
    for (; n + LANES <= size; n += LANES) {
      Vec block[LANES];
      UNROLL for (Index r = 0; r < LANES; ++r) block[r] = products[n + r];
      store(d_weight + n, load<Vec>(d_weight + n) + row_sums(block));
    }
    for (; n < size; ++n)
      for (Index lane = 0; lane < LANES; ++lane) d_weight[n] += products[n][lane];
  }
};

template <class Job>
void with_stepper(const Input<3>& parts, const Input<4>& weight, const Places<2>& wiring,
                  const Input<2>& offsets, const Input<4>& wholes, int threads, Job job) {
  auto size = [](const auto& array, int axis) { return Index(array.shape(axis)); };
  require(weight.size() > 0 && wiring.size() > 0 && threads > 0, "sizes must be positive");
  const Index K = size(weight, 2), D = size(weight, 3), R = (size(parts, 2) - 1) / K;
  const Round r{parts.data(),
                weight.data(),
                offsets.data(),
                wholes.data(),
                wiring.data(),
                size(parts, 0),
                size(parts, 1),
                size(wiring, 0),
                size(wiring, 1),
                size(weight, 0),
                size(weight, 1),
                R,
                K,
                D,
                threads};
  require(R > 0, "a pose needs rows");
  require_shape("parts", parts, {r.batch, r.count, R * K + 1});
  require_shape("offsets", offsets, {r.seen, R * D});
  require_shape("wholes", wholes, {r.batch, r.places, r.types, 2 * R * D + 1});
  require_places(wiring, r.count);
  nb::gil_scoped_release unlocked;
  if (R == 4 && K == 4 && D == 4) job(Stepper<4, 4, 4>(r));
  else if (R == 1 && K == 8 && D == 16) job(Stepper<1, 8, 16>(r));
  else job(Stepper<0, 0, 0>(r));
}

void forward(Input<3> parts, Input<4> weight, Places<2> wiring, Input<2> offsets, Input<4> wholes,
             Output<4> sums, int threads) {
  require_same_shape("sums", sums, wholes);
  with_stepper(parts, weight, wiring, offsets, wholes, threads,
               [&](auto stepper) { stepper.forward(sums.data()); });
}

void backward(Input<4> upstream, Input<3> parts, Input<4> weight, Places<2> wiring,
              Input<2> offsets, Input<4> wholes, Output<3> d_parts, Output<4> d_weight,
              Output<4> d_wholes, int threads) {
  require_same_shape("upstream", upstream, wholes);
  require_same_shape("d_parts", d_parts, parts);
  require_same_shape("d_weight", d_weight, weight);
  require_same_shape("d_wholes", d_wholes, wholes);
  with_stepper(parts, weight, wiring, offsets, wholes, threads, [&](auto stepper) {
    stepper.backward(upstream.data(), d_parts.data(), d_weight.data(), d_wholes.data());
  });
}

}  // namespace

void bind_em(nb::module_& module) {
  module.def("em_round_forward", forward);
  module.def("em_round_backward", backward);
}

}  // namespace partwhole
