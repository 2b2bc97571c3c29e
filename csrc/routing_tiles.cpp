// Dynamic routing without the votes in memory.
//
// The logit of part i for whole j is its vote dotted with the sum of that whole's earlier outputs,
// called the consensus here. So the state between iterations is only [batch, wholes, whole_dim].
// Each pass walks over the parts and recomputes their votes in cache, for one tile of samples at a
// time, with a sample in each vector lane.
#include <algorithm>

#include "parallel.h"
#include "routing.h"
#include "squash.h"
#include "wide.h"

namespace partwhole {
namespace {

// Parts whose poses are moved into lanes together, and whose weights stay in cache for every tile.
constexpr Index BLOCK = 8, RUN = 32;
constexpr Index TOGETHER = 2;  // Parts whose votes are added in one pass over the sums.
constexpr Index TILES_PER_TASK = 4, TASKS = 16;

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
        presence_rows(threads, 2 * BLOCK),
        vote_rows(threads, TOGETHER * width),
        whole_rows(threads, BLOCK * 2 * iterations * wholes) {}

  // Writes every iteration's input to the squash: all that backward needs.
  void forward(const float* bias, float* totals, float* outputs) {
    Packs sums(tiles, width), squashed(1, width);
    for (Index t = 0; t < iterations; ++t) {
      sum_over_parts(sums, [&](Index tile, Index part, Index count, int worker, Pack* sum) {
        if (t == 0) {
          scale_by_presence(pose_rows[worker], count, worker);
          return add_votes(pose_rows[worker], part, count, sum);
        }
        add_routed(part, count, worker, sum, std::array{consensus[t * tiles + tile]},
                   [&](Pack* logits) { return softmax(logits, wholes, leaky), logits; });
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

  void backward(const float* upstream, const float* totals, bool detach,
                const Gradients& gradients) {
    float* d_bias = gradients.bias;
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
        const std::array states{consensus[t * tiles + tile], d_total[t * tiles + tile]};
        add_routed(part, count, worker, sum, states,
                   [&](Pack* dots) { return softmax_and_back(dots), dots + wholes; });
      });
      // An earlier output is a term of every later consensus, and of nothing else.
      for (Index tile = 0; tile < tiles; ++tile)
        for (Index n = 0; n < width; ++n)
          d_output[tile][n] = d_consensus[tile][n] + (t == last ? Pack{} : d_output[tile][n]);
    }
    for (Index tile = 0; tile < tiles; ++tile)
      for (Index n = 0; n < width; ++n) d_total[tile][n] *= uniform();
    backward_through_votes(d_total, first, detach, gradients);
  }

 private:
  const Index width, tiles, groups, slices;
  Packs consensus, partial, pose_rows, presence_rows, vote_rows, whole_rows;

  Index K() const { return PartDim ? PartDim : part_dim; }
  Index D() const { return WholeDim ? WholeDim : whole_dim; }
  float uniform() const { return 1.f / float(wholes + leaky); }

  Matrix<float> matrix(Index part, Index j) const {
    return {weight + (part * width + j * D()) * K(), D(), K(), K(), 1};
  }

  // Moves a block of parts into the lanes, and tells whether any is present. The pose of one that
  // is not becomes zero, whatever it held.
  ALWAYS_INLINE bool gather(Index tile, Index part, Index count, int worker) const {
    Pack *pose = pose_rows[worker], *present = presence_rows[worker], most{};
    Tile(tile, batch).gather(poses + part * K(), parts * K(), count * K(), pose);
    if (!presence) return true;
    Tile(tile, batch).gather(presence + part, parts, count, present);
    for (Index p = 0; p < count; ++p) {
      most = each([](Vec a, Vec so_far) { return a == 0.f ? so_far : a; }, present[p], most);
      for (Index k = p * K(); k < (p + 1) * K(); ++k)
        pose[k] = each([](Vec a, Vec x) { return a == 0.f ? Vec{} : x; }, present[p], pose[k]);
    }
    return std::any_of(most.lanes(), most.lanes() + PACK, [](float a) { return a != 0; });
  }

  ALWAYS_INLINE void scale_by_presence(Pack* rows, Index count, int worker) const {
    for (Index p = 0; p < count && presence; ++p)
      for (Index k = 0; k < K(); ++k) rows[p * K() + k] *= presence_rows[worker][p];
  }

  // Casts a part's vote for whole j, and dots it with that whole's row of each state while it is
  // in registers. The n-th product goes to dots[n * wholes + j].
  template <bool Keep, std::size_t N>
  ALWAYS_INLINE void cast_vote(const Pack* pose, Index part, Index j,
                               const std::array<Pack*, N>& states, Pack* dots, Pack* vote) const {
    const Matrix<float> m = matrix(part, j);
    std::array<Pack, N> products{};
    for_row_blocks<Pack>(m.rows, [&](Index first, auto block) INLINED {
      add_product(m, first, pose, 1, block);
      EACH_ROW(r, block) {
        EACH_ROW(n, products) products[n] += block[r] * states[n][j * m.rows + first + r];
        if (Keep) vote[first + r] = block[r];
      }
    });
    EACH_ROW(n, products) dots[n * wholes + j] = products[n];
  }

  // Uniform couplings need no single vote, so the first iteration is a matrix product.
  ALWAYS_INLINE void add_votes(const Pack* pose, Index part, Index count, Pack* sum) const {
    for_row_blocks<Pack>(width, [&](Index first, auto block) INLINED {
      for (Index p = 0; p < count; ++p)
        add_product(matrix(part + p, 0), first, pose + p * K(), 1, block);
      EACH_ROW(r, block) sum[first + r] += block[r];
    });
  }

  // Adds the votes of a block of parts to `sum`, each times the factor that `weigh` makes of the
  // part's products with the states.
  template <std::size_t N, class Weigh>
  ALWAYS_INLINE void add_routed(Index part, Index count, int worker, Pack* sum,
                                const std::array<Pack*, N> states, Weigh weigh) const {
    const Index dim = D(), J = wholes;
    Pack *votes = vote_rows[worker], *dots = whole_rows[worker];
    for (Index p = 0; p < count; p += TOGETHER) {
      const Index some = std::min(TOGETHER, count - p);
      Pack* factors[TOGETHER];
      for (Index j = 0; j < J; ++j)
        for (Index q = 0; q < some; ++q)
          cast_vote<true>(pose_rows[worker] + (p + q) * K(), part + p + q, j, states,
                          dots + q * N * J, votes + (j * TOGETHER + q) * dim);
      for (Index q = 0; q < some; ++q) factors[q] = weigh(dots + q * N * J);
      for (Index q = 0; q < some && presence; ++q)
        for (Index j = 0; j < J; ++j) factors[q][j] *= presence_rows[worker][p + q];
      for (Index j = J - 1; j >= 0; --j)  // The latest votes are the likeliest to be in cache.
        for_row_blocks<Pack>(dim, [&](Index first, auto block) INLINED {
          Pack* own = sum + j * dim + first;
          EACH_ROW(r, block) block[r] = own[r];
          for (Index q = 0; q < some; ++q) {
            const Pack factor = factors[q][j], *vote = votes + (j * TOGETHER + q) * dim + first;
            EACH_ROW(r, block) block[r] += factor * vote[r];
          }
          EACH_ROW(r, block) own[r] = block[r];
        });
    }
  }

  // Turns logits into couplings, and the couplings' gradient, which follows, into the logits'.
  ALWAYS_INLINE void softmax_and_back(Pack* coupling) const {
    const Index count = wholes;
    Pack* gradient = coupling + count;
    softmax(coupling, count, leaky);
    const Pack mean = dot(coupling, gradient, count);
    for (Index j = 0; j < count; ++j) gradient[j] = coupling[j] * (gradient[j] - mean);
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
            if (gather(tile, part, count, worker)) add(tile, part, count, worker, run);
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
  // `through_logits`, if given, gets each part's sum of logit * d_logit.
  ALWAYS_INLINE void find_factors(const Packs& d_total, Index tile, Index part, Index count,
                                  Index from, int worker, Pack* through_logits) const {
    auto fill = [&](Index t, const auto states) INLINED {
      for (Index j = 0; j < wholes; ++j)
        for (Index p = 0; p < count; ++p)
          cast_vote<false>(pose_rows[worker] + p * K(), part + p, j, states, factors(worker, p, t),
                           nullptr);
    };
    for (Index t = from; t < iterations; t += 2) {
      const Index now = t * tiles + tile, next = now + tiles;
      if (t + 1 == iterations) fill(t, std::array{consensus[now], d_total[now]});
      else fill(t, std::array{consensus[now], d_total[now], consensus[next], d_total[next]});
    }
    for (Index p = 0; p < count; ++p)
      for (Index t = from; t < iterations; ++t) {
        Pack *own = factors(worker, p, t), *logits = vote_rows[worker];
        if (through_logits) std::copy_n(own, wholes, logits);
        softmax_and_back(own);
        if (through_logits) through_logits[p] += dot(logits, own + wholes, wholes);
      }
  }

  // Over the iterations, the sum of coupling * d_total + d_logit * consensus. The first iteration's
  // d_total already holds its uniform coupling, and is zero when it is detached.
  ALWAYS_INLINE void vote_gradient(const Packs& d_total, Index tile, Index p, Index j, Index from,
                                   bool detach, int worker, Pack* d_vote) const {
    for_row_blocks<Pack>(D(), [&](Index first, auto block) INLINED {
      const Index at = j * D() + first;
      EACH_ROW(r, block) block[r] = d_total[tile][at + r];
      for (Index t = from; t < iterations; ++t) {
        const Pack* own = factors(worker, p, t);
        const Pack coupling = own[j], d_logit = detach ? Pack{} : own[wholes + j];
        const Pack *d_sum = d_total[t * tiles + tile], *agreed = consensus[t * tiles + tile];
        EACH_ROW(r, block)
        block[r] = block[r] + coupling * d_sum[at + r] + d_logit * agreed[at + r];
      }
      EACH_ROW(r, block) d_vote[first + r] = block[r];
    });
  }

  // Each task owns some parts, and with them their weights and poses, so nothing is shared. The
  // weight gradient sums over samples, so its lanes run along part_dim instead, a Group at a time.
  //
  // Votes are differentiated as if each part were fully present, and the results scaled. Presence
  // acts as a longer pose would, but for the logits, so its gradient is pose · d_pose less theirs.
  void backward_through_votes(const Packs& d_total, Index first, bool detach,
                              const Gradients& gradients) const {
    constexpr Index GROUPS = PACK / GROUP;
    const Index from = std::max<Index>(first, 1), most = ceil_div(GROUP * K(), PACK);
    Packs d_pose_rows(threads, BLOCK * K()), group_rows(threads, BLOCK * GROUPS * most);
    Packs d_matrix_rows(threads, BLOCK * width * most);
    parallel_for(ceil_div(parts, BLOCK), threads, [&](Index task, int worker) {
      const Index part = task * BLOCK, count = std::min(BLOCK, parts - part), rows = width;
      const Index spans = ceil_div(GROUP * K(), PACK);
      Pack *pose = pose_rows[worker], *d_pose = d_pose_rows[worker], *d_vote = vote_rows[worker];
      Pack *grouped = group_rows[worker], *d_matrices = d_matrix_rows[worker];
      Pack *present = presence_rows[worker], *d_present = present + BLOCK;
      for (Index tile = 0; tile < tiles; ++tile) {
        gather(tile, part, count, worker);
        for (Index p = 0; p < count; ++p)
          for (Index k = 0; k < K(); ++k) {
            const Pack sent = presence ? pose[p * K() + k] * present[p] : pose[p * K() + k];
            for (Index group = 0; group < GROUPS; ++group)
              store(grouped[(p * GROUPS + group) * spans].lanes() + GROUP * k,
                    load<Group>(sent.lanes() + GROUP * group));
          }
        std::fill_n(d_present, count, Pack{});
        find_factors(d_total, tile, part, count, from, worker,
                     gradients.presence && !detach ? d_present : nullptr);
        std::fill_n(d_pose, count * K(), Pack{});
        for (Index j = 0; j < wholes; ++j)
          for (Index p = 0; p < count; ++p) {
            vote_gradient(d_total, tile, p, j, from, detach, worker, d_vote);
            multiply<true>(Matrix<float>{matrix(part + p, j).data, K(), D(), 1, K()}, d_vote,
                           d_pose + p * K());
            const Matrix<Group> m{reinterpret_cast<const Group*>(d_vote), D(), GROUPS, GROUPS, 1};
            for (Index span = 0; span < spans; ++span) {
              const Pack* in = grouped + p * GROUPS * spans + span;
              Pack* out = d_matrices + (p * rows + j * D()) * spans + span;
              if (tile == 0) multiply<false>(m, in, out, spans, spans);
              else multiply<true>(m, in, out, spans, spans);
            }
          }
        if (gradients.presence) {
          for (Index p = 0; p < count; ++p)
            d_present[p] = dot(pose + p * K(), d_pose + p * K(), K()) - d_present[p];
          Tile(tile, batch).scatter(d_present, parts, count, gradients.presence + part);
        }
        scale_by_presence(d_pose, count, worker);
        Tile(tile, batch).scatter(d_pose, parts * K(), count * K(), gradients.poses + part * K());
      }
      const bool is_dense = spans * PACK == GROUP * K();
      const Index runs = is_dense ? 1 : count * rows, length = count * rows * K() / runs;
      for (Index n = 0; n < runs; ++n)
        add_groups(d_matrices[n * spans].lanes(), length,
                   gradients.weight + (part * rows + n) * K());
    });
  }

  static void add_groups(const float* __restrict from, Index count, float* __restrict to) {
    for (Index n = 0; n < count; ++n, from += GROUP)
      to[n] = from[0] + from[1] + (GROUP == 4 ? from[GROUP - 2] + from[GROUP - 1] : 0.f);
  }
};

template <class Job>
void with_router(const Routing& problem, Job job) {
  if (problem.part_dim == 8 && problem.whole_dim == 16) job(Router<8, 16>(problem));
  else if (problem.part_dim == 8) job(Router<8, 0>(problem));
  else if (problem.part_dim == 16) job(Router<16, 0>(problem));
  else job(Router<0, 0>(problem));
}

}  // namespace

void route_in_tiles(const Routing& problem, const float* bias, float* totals, float* outputs) {
  with_router(problem, [&](auto router) { router.forward(bias, totals, outputs); });
}

void differentiate_in_tiles(const Routing& problem, const float* upstream, const float* totals,
                            bool detach, const Gradients& gradients) {
  with_router(problem, [&](auto router) { router.backward(upstream, totals, detach, gradients); });
}

}  // namespace partwhole
