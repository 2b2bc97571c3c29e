// Dynamic routing without the votes in memory.
//
// The logit of part i for whole j is its vote dotted with the sum of that whole's earlier outputs,
// called the consensus here. So the state between iterations is only [batch, wholes, whole_dim].
// Each pass walks over the parts and recomputes their votes in cache, for one tile of samples at a
// time, with a sample in each vector lane.
#include "binding.h"
#include "parallel.h"
#include "squash.h"

namespace partwhole {
namespace {

constexpr Index PARTS_PER_TASK = 16;

template <int Height, bool Add, class V>
ALWAYS_INLINE void multiply_block(const float* matrix, Index row_step, Index column_step,
                                  const V* in, Index columns, V* out) {
  V sums[Height];
  for (int r = 0; r < Height; ++r) sums[r] = Add ? out[r] : V{};
#pragma GCC unroll 8
  for (Index c = 0; c < columns; ++c) {
    const V x = in[c];
    for (int r = 0; r < Height; ++r) sums[r] += matrix[r * row_step + c * column_step] * x;
  }
  for (int r = 0; r < Height; ++r) out[r] = sums[r];
}

// out = matrix @ in, or out += with Add: a matrix of scalars times a column of vectors.
template <bool Add, class V>
ALWAYS_INLINE void multiply(const float* matrix, Index rows, Index row_step, Index column_step,
                            const V* in, Index columns, V* out) {
  Index r = 0;
  for (; r + 8 <= rows; r += 8)
    multiply_block<8, Add>(matrix + r * row_step, row_step, column_step, in, columns, out + r);
  for (; r + 4 <= rows; r += 4)
    multiply_block<4, Add>(matrix + r * row_step, row_step, column_step, in, columns, out + r);
  for (; r < rows; ++r)
    multiply_block<1, Add>(matrix + r * row_step, row_step, column_step, in, columns, out + r);
}

struct Problem {
  const float *poses, *weight;
  Index batch, parts, part_dim, wholes, whole_dim, iterations;
  bool leaky;
  int threads;
};

// PartDim and WholeDim fix the common sizes at compile time; zero leaves them to the problem.
template <Index PartDim, Index WholeDim>
class Router : Problem {
 public:
  explicit Router(const Problem& problem)
      : Problem(problem),
        width(wholes * whole_dim),
        tiles(ceil_div(batch, LANES)),
        // Small batches also split the parts, so that every thread has work.
        slices(
            std::clamp<Index>(32 / std::max<Index>(tiles, 1), 1, ceil_div(parts, PARTS_PER_TASK))),
        consensus(iterations * tiles, width),
        partial(tiles * slices, width),
        pose_rows(threads, part_dim),
        vote_rows(threads, width),
        whole_rows(threads, 2 * iterations * wholes) {}

  // Writes every iteration's input to the squash: all that backward needs.
  void forward(const float* bias, float* totals, float* outputs) {
    Rows sums(tiles, width), squashed(1, width);
    for (Index t = 0; t < iterations; ++t) {
      sum_over_parts(sums, [&](Index tile, Index part, int worker, Vec* sum) {
        const Vec* pose = gather_pose(tile, part, worker);
        if (t == 0) return multiply<true>(matrix(part), width, K(), 1, pose, K(), sum);
        const Vec* votes = cast_votes(pose, part, worker);
        Vec* coupling = whole_rows[worker];
        couple(votes, consensus[t * tiles + tile], coupling);
        add_weighted(coupling, votes, sum);
      });
      for (Index tile = 0; tile < tiles; ++tile) {
        Vec* total = sums[tile];
        for (Index n = 0; n < width; ++n) total[n] = total[n] * (t ? 1.f : uniform()) + bias[n];
        scatter(total, tile, width, width, totals + t * batch * width);
        advance(t, tile, total, squashed[0]);
        if (t + 1 == iterations) scatter(squashed[0], tile, width, width, outputs);
      }
    }
  }

  void backward(const float* upstream, const float* totals, bool detach, float* d_poses,
                float* d_weight, float* d_bias) {
    const Index last = iterations - 1, first = detach ? last : 0;
    Rows total(iterations * tiles, width), d_total(iterations * tiles, width);
    Rows d_output(tiles, width), d_consensus(tiles, width), squashed(1, width);
    for (Index tile = 0; tile < tiles; ++tile) {
      gather(upstream, tile, width, width, d_output[tile]);
      for (Index t = 0; t < iterations; ++t) {
        gather(totals + t * batch * width, tile, width, width, total[t * tiles + tile]);
        advance(t, tile, total[t * tiles + tile], squashed[0]);
      }
    }
    std::fill_n(d_bias, width, 0.f);
    for (Index t = last; t >= first; --t) {
      for (Index tile = 0; tile < tiles; ++tile) {
        Vec* d = d_total[t * tiles + tile];
        unsquash(total[t * tiles + tile], d_output[tile], d);
        for (Index n = 0; n < width; ++n)
          for (Index lane = 0; lane < filled(tile); ++lane) d_bias[n] += d[n][lane];
      }
      if (t == first) break;
      sum_over_parts(d_consensus, [&](Index tile, Index part, int worker, Vec* sum) {
        const Vec* votes = cast_votes(gather_pose(tile, part, worker), part, worker);
        Vec *coupling = whole_rows[worker], *d_logit = coupling + wholes;
        couple(votes, consensus[t * tiles + tile], coupling);
        uncouple(votes, coupling, d_total[t * tiles + tile], d_logit);
        add_weighted(d_logit, votes, sum);
      });
      // An earlier output is a term of every later consensus, and of nothing else.
      for (Index tile = 0; tile < tiles; ++tile)
        for (Index n = 0; n < width; ++n)
          d_output[tile][n] = d_consensus[tile][n] + (t == last ? Vec{} : d_output[tile][n]);
    }
    backward_through_votes(d_total, first, detach, d_poses, d_weight);
  }

 private:
  const Index width, tiles, slices;
  Rows consensus, partial, pose_rows, vote_rows, whole_rows;

  Index K() const { return PartDim ? PartDim : part_dim; }
  Index D() const { return WholeDim ? WholeDim : whole_dim; }
  Index filled(Index tile) const { return std::min(LANES, batch - tile * LANES); }
  float uniform() const { return 1.f / float(wholes + leaky); }
  const float* matrix(Index part) const { return weight + part * width * K(); }

  // Moves `count` values of each of a tile's samples into lanes. Spare lanes are zero.
  ALWAYS_INLINE void gather(const float* from, Index tile, Index stride, Index count,
                            Vec* to) const {
    if (filled(tile) < LANES) std::fill_n(to, count, Vec{});
    for (Index lane = 0; lane < filled(tile); ++lane)
      for (Index n = 0; n < count; ++n) to[n][lane] = from[(tile * LANES + lane) * stride + n];
  }

  ALWAYS_INLINE void scatter(const Vec* from, Index tile, Index stride, Index count,
                             float* to) const {
    for (Index lane = 0; lane < filled(tile); ++lane)
      for (Index n = 0; n < count; ++n) to[(tile * LANES + lane) * stride + n] = from[n][lane];
  }

  ALWAYS_INLINE const Vec* gather_pose(Index tile, Index part, int worker) const {
    gather(poses + part * K(), tile, parts * K(), K(), pose_rows[worker]);
    return pose_rows[worker];
  }

  ALWAYS_INLINE Vec* cast_votes(const Vec* pose, Index part, int worker) const {
    multiply<false>(matrix(part), width, K(), 1, pose, K(), vote_rows[worker]);
    return vote_rows[worker];
  }

  // The softmax over wholes of vote · consensus. Leaky routing adds a logit of zero.
  ALWAYS_INLINE void couple(const Vec* votes, const Vec* agreed, Vec* coupling) const {
    Vec top = splat(leaky ? 0.f : -__builtin_inff());
    for (Index j = 0; j < wholes; ++j) {
      coupling[j] = dot(votes + j * D(), agreed + j * D(), D());
      top = max(top, coupling[j]);
    }
    Vec sum = leaky ? exp(-top) : Vec{};
    for (Index j = 0; j < wholes; ++j) sum += coupling[j] = exp(coupling[j] - top);
    const Vec inverse = 1.f / sum;
    for (Index j = 0; j < wholes; ++j) coupling[j] *= inverse;
  }

  // The gradient of the logits, from that of the totals.
  ALWAYS_INLINE void uncouple(const Vec* votes, const Vec* coupling, const Vec* d_total,
                              Vec* d_logit) const {
    Vec mean{};
    for (Index j = 0; j < wholes; ++j) {
      d_logit[j] = dot(votes + j * D(), d_total + j * D(), D());
      mean += coupling[j] * d_logit[j];
    }
    for (Index j = 0; j < wholes; ++j) d_logit[j] = coupling[j] * (d_logit[j] - mean);
  }

  ALWAYS_INLINE void add_weighted(const Vec* factors, const Vec* capsules, Vec* sum) const {
    const Index count = wholes, dim = D();
    for (Index j = 0; j < count; ++j) {
      const Vec factor = factors[j];
      for (Index n = j * dim; n < (j + 1) * dim; ++n) sum[n] += factor * capsules[n];
    }
  }

  // Squashes iteration t's totals, and adds them to the next iteration's consensus.
  void advance(Index t, Index tile, const Vec* total, Vec* squashed) const {
    for (Index n = 0; n < width; n += D()) {
      const Vec gain = squash_gain(dot(total + n, total + n, D()));
      for (Index d = n; d < n + D(); ++d) squashed[d] = gain * total[d];
    }
    if (t + 1 == iterations) return;
    for (Index n = 0; n < width; ++n)
      consensus[(t + 1) * tiles + tile][n] = consensus[t * tiles + tile][n] + squashed[n];
  }

  void unsquash(const Vec* total, const Vec* d_output, Vec* d_total) const {
    for (Index n = 0; n < width; n += D()) {
      const Vec square = dot(total + n, total + n, D()), gain = squash_gain(square);
      const Vec slope = squash_slope(square, dot(total + n, d_output + n, D()));
      for (Index d = n; d < n + D(); ++d) d_total[d] = gain * d_output[d] + slope * total[d];
    }
  }

  // sums[tile] = the sum over parts of what `add` contributes. Parts are summed in short runs, so
  // rounding error grows slowly with their number.
  template <class Add>
  void sum_over_parts(const Rows& sums, Add add) const {
    Rows runs(threads, width);
    parallel_for(tiles * slices, threads, [&](Index task, int worker) {
      const Index tile = task % tiles, slice = task / tiles, end = parts * (slice + 1) / slices;
      Vec *sum = partial[task], *run = runs[worker];
      std::fill_n(sum, width, Vec{});
      for (Index part = parts * slice / slices; part < end;) {
        std::fill_n(run, width, Vec{});
        for (const Index stop = std::min(end, part + 64); part < stop; ++part)
          add(tile, part, worker, run);
        for (Index n = 0; n < width; ++n) sum[n] += run[n];
      }
    });
    for (Index tile = 0; tile < tiles; ++tile) {
      std::copy_n(partial[tile], width, sums[tile]);
      for (Index slice = 1; slice < slices; ++slice)
        for (Index n = 0; n < width; ++n) sums[tile][n] += partial[slice * tiles + tile][n];
    }
  }

  // Replaces one part's votes with their gradient: over the iterations, the sum of
  // coupling * d_total + d_logit * consensus.
  ALWAYS_INLINE void vote_gradient(Vec* votes, const Rows& d_total, Index tile, Index first,
                                   bool detach, int worker) const {
    const Index count = wholes, dim = D();
    for (Index t = std::max<Index>(first, 1); t < iterations; ++t) {
      Vec *coupling = whole_rows[worker] + 2 * t * count, *d_logit = coupling + count;
      couple(votes, consensus[t * tiles + tile], coupling);
      if (!detach) uncouple(votes, coupling, d_total[t * tiles + tile], d_logit);
    }
    // When the first iteration is detached its d_total is zero, as is every d_logit.
    const Vec* d_first = d_total[tile];
    const float share = uniform();
    for (Index n = 0; n < count * dim; ++n) votes[n] = share * d_first[n];
    for (Index t = std::max<Index>(first, 1); t < iterations; ++t) {
      const Vec* factors = whole_rows[worker] + 2 * t * count;
      const Vec *d = d_total[t * tiles + tile], *agreed = consensus[t * tiles + tile];
      for (Index j = 0; j < count; ++j) {
        const Vec coupling = factors[j], d_logit = factors[count + j];
        for (Index n = j * dim; n < (j + 1) * dim; ++n)
          votes[n] += coupling * d[n] + d_logit * agreed[n];
      }
    }
  }

  // Each task owns some parts, and with them their weights and poses, so nothing is shared.
  // The weight gradient sums over samples, so its vectors run along part_dim instead.
  void backward_through_votes(const Rows& d_total, Index first, bool detach, float* d_poses,
                              float* d_weight) const {
    const Index spans = ceil_div(K(), SPAN), rows = width;
    Rows d_pose_rows(threads, K()), sample_rows(threads, SPAN);
    Rows d_matrix_rows(threads, ceil_div(PARTS_PER_TASK * spans * rows * SPAN, LANES));
    parallel_for(ceil_div(parts, PARTS_PER_TASK), threads, [&](Index task, int worker) {
      const Index begin = task * PARTS_PER_TASK, count = std::min(PARTS_PER_TASK, parts - begin);
      Span* d_matrices = reinterpret_cast<Span*>(d_matrix_rows[worker]);
      Span* samples = reinterpret_cast<Span*>(sample_rows[worker]);
      std::fill_n(d_matrices, count * spans * rows, Span{});
      for (Index tile = 0; tile < tiles; ++tile)
        for (Index part = begin; part < begin + count; ++part) {
          Vec *votes = vote_rows[worker], *d_pose = d_pose_rows[worker];
          if (iterations > 1) cast_votes(gather_pose(tile, part, worker), part, worker);
          vote_gradient(votes, d_total, tile, first, detach, worker);
          multiply<false>(matrix(part), K(), 1, K(), votes, rows, d_pose);
          scatter(d_pose, tile, parts * K(), K(), d_poses + part * K());
          for (Index span = 0; span < spans; ++span) {
            std::fill_n(samples, LANES, Span{});
            for (Index lane = 0; lane < filled(tile); ++lane)
              std::memcpy(samples + lane,
                          poses + ((tile * LANES + lane) * parts + part) * K() + span * SPAN,
                          span_bytes(span));
            multiply<true>(reinterpret_cast<const float*>(votes), rows, LANES, 1, samples, LANES,
                           d_matrices + ((part - begin) * spans + span) * rows);
          }
        }
      for (Index p = 0; p < count; ++p)
        for (Index span = 0; span < spans; ++span)
          for (Index n = 0; n < rows; ++n)
            std::memcpy(d_weight + ((begin + p) * rows + n) * K() + span * SPAN,
                        d_matrices + (p * spans + span) * rows + n, span_bytes(span));
    });
  }

  Index span_bytes(Index span) const {
    return sizeof(float) * (K() % SPAN ? std::min(SPAN, K() - span * SPAN) : SPAN);
  }
};

template <class Job>
void with_router(const Problem& problem, Job job) {
  nb::gil_scoped_release unlocked;
  if (problem.part_dim == 8 && problem.whole_dim == 16) job(Router<8, 16>(problem));
  else if (problem.part_dim == 8) job(Router<8, 0>(problem));
  else if (problem.part_dim == 16) job(Router<16, 0>(problem));
  else job(Router<0, 0>(problem));
}

template <class Totals>
Problem describe(const Input<3>& poses, const Input<4>& weight, const Totals& totals, bool leaky,
                 int threads) {
  const Problem p{poses.data(),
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
  const Problem p = describe(poses, weight, totals, leaky, threads);
  require_shape("bias", bias, {p.wholes, p.whole_dim});
  require_shape("outputs", outputs, {p.batch, p.wholes, p.whole_dim});
  with_router(p, [&](auto router) { router.forward(bias.data(), totals.data(), outputs.data()); });
}

void backward(Input<3> upstream, Input<3> poses, Input<4> weight, Input<4> totals, bool leaky,
              bool detach, Output<3> d_poses, Output<4> d_weight, Output<2> d_bias, int threads) {
  const Problem p = describe(poses, weight, totals, leaky, threads);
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
