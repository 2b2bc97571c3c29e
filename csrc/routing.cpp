// Dynamic routing without the votes in memory.
//
// The logit of part i for whole j is its vote dotted with the sum of that whole's earlier outputs,
// called the consensus here. So the state between iterations is only [batch, wholes, whole_dim].
// Each pass walks over the parts and recomputes their votes in cache, for one tile of samples at a
// time, with a sample in each vector lane.
#include "routing.h"

#include "binding.h"
#include "parallel.h"
#include "squash.h"
#include "wide.h"

namespace partwhole {
namespace {

// Parts whose poses are moved into lanes together, and whose weights stay in cache for every tile.
constexpr Index BLOCK = 8, RUN = 32;
constexpr Index TILES_PER_TASK = 8, TASKS = 16;

using Packs = RowsOf<Pack>;

// PartDim and WholeDim fix the common sizes at compile time; zero leaves them to the problem.
template <Index PartDim, Index WholeDim>
class Router : Routing {
 public:
  explicit Router(const Routing& problem)
      : Routing(problem),
        width(wholes * whole_dim),
        tiles(ceil_div(batch, PACK)),
        groups(ceil_div(tiles, TILES_PER_TASK)),
        slices(std::clamp<Index>(TASKS / std::max<Index>(groups, 1), 1, ceil_div(parts, RUN))),
        consensus(iterations * tiles, width),
        partial(tiles * slices, width),
        pose_rows(threads, BLOCK * part_dim),
        vote_rows(threads, width),
        whole_rows(threads, BLOCK * 2 * iterations * wholes) {}

  // Writes every iteration's input to the squash: all that backward needs.
  void forward(const float* bias, float* totals, float* outputs) {
    Packs sums(tiles, width), squashed(1, width);
    for (Index t = 0; t < iterations; ++t) {
      sum_over_parts(sums, [&](Index tile, Index part, Index count, int worker, Pack* sum) {
        if (t == 0) return add_votes(pose_rows[worker], part, count, sum);
        Pack *votes = vote_rows[worker], *coupling = whole_rows[worker];
        const Pack* agreed = consensus[t * tiles + tile];
        for (Index p = 0; p < count; ++p) {
          cast_votes(pose_rows[worker] + p * K(), part + p, votes,
                     [&](Index j, const Pack* vote) { coupling[j] = along(vote, agreed, j); });
          softmax(coupling, wholes, leaky);
          add_weighted(coupling, votes, sum);
        }
      });
      for (Index tile = 0; tile < tiles; ++tile) {
        Pack* total = sums[tile];
        for (Index n = 0; n < width; ++n) total[n] = total[n] * (t ? 1.f : uniform()) + bias[n];
        Tile(tile, batch).scatter(total, width, width, totals + t * batch * width);
        advance(t, tile, total, squashed[0]);
        if (t + 1 == iterations) Tile(tile, batch).scatter(squashed[0], width, width, outputs);
      }
    }
  }

  void backward(const float* upstream, const float* totals, bool detach, float* d_poses,
                float* d_weight, float* d_bias) {
    const Index last = iterations - 1, first = detach ? last : 0;
    Packs total(iterations * tiles, width), d_total(iterations * tiles, width);
    Packs d_output(tiles, width), d_consensus(tiles, width), squashed(1, width);
    for (Index tile = 0; tile < tiles; ++tile) {
      Tile(tile, batch).gather(upstream, width, width, d_output[tile]);
      for (Index t = 0; t < iterations; ++t) {
        Tile(tile, batch).gather(totals + t * batch * width, width, width, total[t * tiles + tile]);
        advance(t, tile, total[t * tiles + tile], squashed[0]);
      }
    }
    std::fill_n(d_bias, width, 0.f);
    for (Index t = last; t >= first; --t) {
      for (Index tile = 0; tile < tiles; ++tile) {
        Pack* d = d_total[t * tiles + tile];
        unsquash(total[t * tiles + tile], d_output[tile], d);
        for (Index lane = 0; lane < Tile(tile, batch).filled; ++lane)
          for (Index n = 0; n < width; ++n) d_bias[n] += d[n].lanes()[lane];
      }
      if (t == first) break;
      sum_over_parts(d_consensus, [&](Index tile, Index part, Index count, int worker, Pack* sum) {
        Pack *votes = vote_rows[worker], *coupling = whole_rows[worker];
        Pack* d_logit = coupling + wholes;
        const Pack *agreed = consensus[t * tiles + tile], *d = d_total[t * tiles + tile];
        for (Index p = 0; p < count; ++p) {
          cast_votes(pose_rows[worker] + p * K(), part + p, votes, [&](Index j, const Pack* vote) {
            coupling[j] = along(vote, agreed, j), d_logit[j] = along(vote, d, j);
          });
          softmax_and_back(coupling, d_logit);
          add_weighted(d_logit, votes, sum);
        }
      });
      // An earlier output is a term of every later consensus, and of nothing else.
      for (Index tile = 0; tile < tiles; ++tile)
        for (Index n = 0; n < width; ++n)
          d_output[tile][n] = d_consensus[tile][n] + (t == last ? Pack{} : d_output[tile][n]);
    }
    backward_through_votes(d_total, first, detach, d_poses, d_weight);
  }

 private:
  const Index width, tiles, groups, slices;
  Packs consensus, partial, pose_rows, vote_rows, whole_rows;

  Index K() const { return PartDim ? PartDim : part_dim; }
  Index D() const { return WholeDim ? WholeDim : whole_dim; }
  float uniform() const { return 1.f / float(wholes + leaky); }

  Matrix<float> matrix(Index part, Index j) const {
    return {weight + (part * width + j * D()) * K(), D(), K(), K(), 1};
  }

  ALWAYS_INLINE Pack along(const Pack* vote, const Pack* capsules, Index j) const {
    return dot(vote, capsules + j * D(), D());
  }

  // `use` sees each vote as soon as it is cast.
  template <class Use>
  ALWAYS_INLINE void cast_votes(const Pack* pose, Index part, Pack* votes, Use use) const {
    for (Index j = 0, count = wholes; j < count; ++j) {
      multiply<false>(matrix(part, j), pose, votes + j * D());
      use(j, votes + j * D());
    }
  }

  // Uniform couplings need no single vote, so the first iteration is a matrix product.
  ALWAYS_INLINE void add_votes(const Pack* pose, Index part, Index count, Pack* sum) const {
    for (Index p = 0; p < count; ++p)
      multiply<true>(Matrix<float>{matrix(part + p, 0).data, width, K(), K(), 1}, pose + p * K(),
                     sum);
  }

  // Turns logits into couplings, and the couplings' gradient into the logits'.
  ALWAYS_INLINE void softmax_and_back(Pack* coupling, Pack* gradient) const {
    const Index count = wholes;
    softmax(coupling, count, leaky);
    const Pack mean = dot(coupling, gradient, count);
    for (Index j = 0; j < count; ++j) gradient[j] = coupling[j] * (gradient[j] - mean);
  }

  ALWAYS_INLINE void add_weighted(const Pack* factors, const Pack* capsules, Pack* sum) const {
    const Index count = wholes, dim = D();
    for (Index j = 0; j < count; ++j, sum += dim, capsules += dim) {
      const Pack factor = factors[j];
      for (Index d = 0; d < dim; ++d) sum[d] += factor * capsules[d];
    }
  }

  // Squashes iteration t's totals, and adds them to the next iteration's consensus.
  void advance(Index t, Index tile, const Pack* total, Pack* squashed) const {
    for (Index n = 0; n < width; n += D()) {
      const Pack gain = each(squash_gain, dot(total + n, total + n, D()));
      for (Index d = n; d < n + D(); ++d) squashed[d] = gain * total[d];
    }
    if (t + 1 == iterations) return;
    for (Index n = 0; n < width; ++n)
      consensus[(t + 1) * tiles + tile][n] = consensus[t * tiles + tile][n] + squashed[n];
  }

  void unsquash(const Pack* total, const Pack* d_output, Pack* d_total) const {
    for (Index n = 0; n < width; n += D()) {
      const Pack square = dot(total + n, total + n, D()), gain = each(squash_gain, square);
      const Pack slope = each(squash_slope, square, dot(total + n, d_output + n, D()));
      for (Index d = n; d < n + D(); ++d) d_total[d] = gain * d_output[d] + slope * total[d];
    }
  }

  // sums[tile] = the sum of what `add` contributes for each block of parts. Parts are summed in
  // short runs, so rounding error grows slowly with their number.
  template <class Add>
  void sum_over_parts(const Packs& sums, Add add) const {
    Packs runs(threads, width);
    parallel_for(groups * slices, threads, [&](Index task, int worker) {
      const Index low = task % groups * TILES_PER_TASK, slice = task / groups;
      const Index begin = parts * slice / slices, end = parts * (slice + 1) / slices;
      for (Index start = begin; start < end; start += RUN)
        for (Index tile = low; tile < std::min(low + TILES_PER_TASK, tiles); ++tile) {
          Pack *sum = partial[slice * tiles + tile], *run = start == begin ? sum : runs[worker];
          std::fill_n(run, width, Pack{});
          for (Index part = start; part < std::min(start + RUN, end); part += BLOCK) {
            const Index count = std::min(BLOCK, end - part);
            Tile(tile, batch).gather(poses + part * K(), parts * K(), count * K(), pose_rows[worker]);
            add(tile, part, count, worker, run);
          }
          for (Index n = 0; n < width && run != sum; ++n) sum[n] += run[n];
        }
    });
    for (Index tile = 0; tile < tiles; ++tile) {
      std::copy_n(partial[tile], width, sums[tile]);
      for (Index slice = 1; slice < slices; ++slice)
        for (Index n = 0; n < width; ++n) sums[tile][n] += partial[slice * tiles + tile][n];
    }
  }

  // A part's couplings in iteration t, followed by the gradient of their logits.
  Pack* factors(int worker, Index p, Index t) const {
    return whole_rows[worker] + 2 * (p * iterations + t) * wholes;
  }

  // Wholes are the outer loop from here on, so that only one whole's state is in cache at a time.
  ALWAYS_INLINE void find_factors(const Packs& d_total, Index tile, Index part, Index count,
                                  Index from, int worker) const {
    const Pack* pose = pose_rows[worker];
    Pack* vote = vote_rows[worker];
    for (Index j = 0; j < wholes && from < iterations; ++j)
      for (Index p = 0; p < count; ++p) {
        multiply<false>(matrix(part + p, j), pose + p * K(), vote);
        for (Index t = from; t < iterations; ++t) {
          const Pack logit = along(vote, consensus[t * tiles + tile], j);
          const Pack d_coupling = along(vote, d_total[t * tiles + tile], j);
          Pack* own = factors(worker, p, t);
          own[j] = logit, own[wholes + j] = d_coupling;
        }
      }
    for (Index p = 0; p < count; ++p)
      for (Index t = from; t < iterations; ++t)
        softmax_and_back(factors(worker, p, t), factors(worker, p, t) + wholes);
  }

  // Over the iterations, the sum of coupling * d_total + d_logit * consensus. When the first
  // iteration is detached, its d_total is zero.
  ALWAYS_INLINE void vote_gradient(const Packs& d_total, Index tile, Index p, Index j, Index from,
                                   bool detach, int worker, Pack* d_vote) const {
    const Index dim = D();
    const Pack* d_first = d_total[tile] + j * dim;
    const float share = uniform();
    for (Index d = 0; d < dim; ++d) d_vote[d] = d_first[d] * share;
    for (Index t = from; t < iterations; ++t) {
      const Pack* own = factors(worker, p, t);
      const Pack coupling = own[j], d_logit = detach ? Pack{} : own[wholes + j];
      const Pack* d_sum = d_total[t * tiles + tile] + j * dim;
      const Pack* agreed = consensus[t * tiles + tile] + j * dim;
      for (Index d = 0; d < dim; ++d) d_vote[d] = d_vote[d] + coupling * d_sum[d] + d_logit * agreed[d];
    }
  }

  // Each task owns some parts, and with them their weights and poses, so nothing is shared. The
  // weight gradient sums over samples, so its lanes run along part_dim instead, two samples at once.
  void backward_through_votes(const Packs& d_total, Index first, bool detach, float* d_poses,
                              float* d_weight) const {
    constexpr Index PAIRS = PACK / 2;
    const Index from = std::max<Index>(first, 1), most = ceil_div(2 * K(), PACK);
    Packs d_pose_rows(threads, BLOCK * K()), pair_rows(threads, BLOCK * PAIRS * most);
    Packs d_matrix_rows(threads, BLOCK * width * most);
    parallel_for(ceil_div(parts, BLOCK), threads, [&](Index task, int worker) {
      const Index part = task * BLOCK, count = std::min(BLOCK, parts - part), rows = width;
      const Index spans = ceil_div(2 * K(), PACK);
      Pack *pose = pose_rows[worker], *d_pose = d_pose_rows[worker], *d_vote = vote_rows[worker];
      Pack *paired = pair_rows[worker], *d_matrices = d_matrix_rows[worker];
      std::fill_n(d_matrices, count * rows * spans, Pack{});
      for (Index tile = 0; tile < tiles; ++tile) {
        Tile(tile, batch).gather(poses + part * K(), parts * K(), count * K(), pose);
        for (Index p = 0; p < count; ++p)
          for (Index pair = 0; pair < PAIRS; ++pair)
            for (Index k = 0; k < K(); ++k)
              store(paired[(p * PAIRS + pair) * spans].lanes() + 2 * k,
                    load<Pair>(pose[p * K() + k].lanes() + 2 * pair));
        find_factors(d_total, tile, part, count, from, worker);
        std::fill_n(d_pose, count * K(), Pack{});
        for (Index j = 0; j < wholes; ++j)
          for (Index p = 0; p < count; ++p) {
            vote_gradient(d_total, tile, p, j, from, detach, worker, d_vote);
            multiply<true>(Matrix<float>{matrix(part + p, j).data, K(), D(), 1, K()}, d_vote,
                           d_pose + p * K());
            const Matrix<Pair> pairs{reinterpret_cast<const Pair*>(d_vote), D(), PAIRS, PAIRS, 1};
            for (Index span = 0; span < spans; ++span)
              multiply<true>(pairs, paired + p * PAIRS * spans + span,
                             d_matrices + (p * rows + j * D()) * spans + span, spans, spans);
          }
        Tile(tile, batch).scatter(d_pose, parts * K(), count * K(), d_poses + part * K());
      }
      const float* __restrict both = d_matrices->lanes();
      float* __restrict out = d_weight + part * rows * K();
      for (Index n = 0, dim = K(); n < count * rows; ++n, both += spans * PACK, out += dim)
        for (Index k = 0; k < dim; ++k) out[k] = both[2 * k] + both[2 * k + 1];
    });
  }
};

template <class Job>
void with_router(const Routing& problem, Job job) {
  nb::gil_scoped_release unlocked;
  if (problem.part_dim == 8 && problem.whole_dim == 16) job(Router<8, 16>(problem));
  else if (problem.part_dim == 8) job(Router<8, 0>(problem));
  else if (problem.part_dim == 16) job(Router<16, 0>(problem));
  else job(Router<0, 0>(problem));
}

template <class Totals>
Routing describe(const Input<3>& poses, const Input<4>& weight, const Totals& totals, bool leaky,
                 int threads) {
  const Routing p{poses.data(),
                  weight.data(),
                  Index(poses.shape(0)),
                  Index(weight.shape(0)),
                  Index(weight.shape(3)),
                  Index(weight.shape(1)),
                  Index(weight.shape(2)),
                  Index(totals.shape(0)),
                  leaky,
                  threads};
  require(weight.size() > 0 && p.iterations > 0 && threads > 0, "sizes must be positive");
  require_shape("poses", poses, {p.batch, p.parts, p.part_dim});
  require_shape("totals", totals, {p.iterations, p.batch, p.wholes, p.whole_dim});
  return p;
}

void forward(Input<3> poses, Input<4> weight, Input<2> bias, bool leaky, Output<3> outputs,
             Output<4> totals, int threads) {
  const Routing p = describe(poses, weight, totals, leaky, threads);
  require_shape("bias", bias, {p.wholes, p.whole_dim});
  require_shape("outputs", outputs, {p.batch, p.wholes, p.whole_dim});
  if (suits_one_by_one(p)) {
    nb::gil_scoped_release unlocked;
    return route_one_by_one(p, bias.data(), totals.data(), outputs.data());
  }
  with_router(p, [&](auto router) { router.forward(bias.data(), totals.data(), outputs.data()); });
}

void backward(Input<3> upstream, Input<3> poses, Input<4> weight, Input<4> totals, bool leaky,
              bool detach, Output<3> d_poses, Output<4> d_weight, Output<2> d_bias, int threads) {
  const Routing p = describe(poses, weight, totals, leaky, threads);
  require_shape("upstream", upstream, {p.batch, p.wholes, p.whole_dim});
  require_shape("d_poses", d_poses, {p.batch, p.parts, p.part_dim});
  require_shape("d_weight", d_weight, {p.parts, p.wholes, p.whole_dim, p.part_dim});
  require_shape("d_bias", d_bias, {p.wholes, p.whole_dim});
  with_router(p, [&](auto router) {
    router.backward(upstream.data(), totals.data(), detach, d_poses.data(), d_weight.data(),
                    d_bias.data());
  });
}

}  // namespace

void bind_routing(nb::module_& module) {
  module.def("routing_forward", forward);
  module.def("routing_backward", backward);
}

}  // namespace partwhole
