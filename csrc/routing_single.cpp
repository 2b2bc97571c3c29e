// Dynamic routing of one sample, with the lanes along part_dim, as the weight lies in memory.
//
//   logit[i, j] = pose[i] · (W[i, j]ᵀ consensus[j])
//   total[j, d] = Σ_k Σ_i W[i, j, d, k] (coupling[i, j] pose[i, k])
//
// The sum over k waits until every part has been added, so no vote is ever formed.
#include <cmath>

#include "parallel.h"
#include "routing.h"

namespace partwhole {
namespace {

constexpr Index PARTS_PER_SLICE = 64, MOST_SLICES = 16;

void couple(const Routing& p, const float* pose, const float* matrix, const float* consensus,
            float* coupling) {
  const Index K = p.part_dim, D = p.whole_dim, wholes = p.wholes;
  float top = p.leaky ? 0.f : -INFINITY;
  for (Index j = 0; j < wholes; ++j, matrix += D * K, consensus += D) {
    Span logit{};
    for (Index k = 0; k < K; k += SPAN) {
      Span sums[4] = {};
      for (Index d = 0; d < D; d += 4)
        for (Index n = 0; n < 4; ++n)
          sums[n] += load<Span>(matrix + (d + n) * K + k) * consensus[d + n];
      logit += (sums[0] + sums[1] + (sums[2] + sums[3])) * load<Span>(pose + k);
    }
    top = max(top, coupling[j] = sum(logit));
  }
  for (Index j = 0; j < wholes; j += SPAN) store(coupling + j, exp(load<Span>(coupling + j) - top));
  float total = p.leaky ? std::exp(-top) : 0.f;
  for (Index j = 0; j < wholes; ++j) total += coupling[j];
  for (Index j = 0; j < wholes; ++j) coupling[j] /= total;
}

void add_part(const Routing& p, const float* pose, const float* matrix, const float* coupling,
              float presence, Span* sums) {
  const Index K = p.part_dim, D = p.whole_dim, wholes = p.wholes;
  for (Index j = 0; j < wholes; ++j, matrix += D * K, sums += D)
    for (Index k = 0; k < K; k += SPAN) {
      const Span sent = load<Span>(pose + k) * (coupling[j] * presence);
      for (Index d = 0; d < D; ++d) sums[d] += load<Span>(matrix + d * K + k) * sent;
    }
}

}  // namespace

bool suits_one_by_one(const Routing& p) {
  return p.batch <= 2 && p.part_dim % SPAN == 0 && p.whole_dim % 4 == 0;
}

void route_one_by_one(const Routing& p, const float* bias, float* totals, float* outputs) {
  const Index K = p.part_dim, D = p.whole_dim, width = p.wholes * D;
  const Index slices = std::min(ceil_div(p.parts, PARTS_PER_SLICE), MOST_SLICES);
  RowsOf<Span> partial(slices, width);
  RowsOf<float> couplings(p.threads, p.wholes + SPAN), consensus(p.batch, width);
  for (Index b = 0; b < p.batch; ++b)
    for (Index t = 0; t < p.iterations; ++t) {
      parallel_for(slices, p.threads, [&](Index slice, int worker) {
        std::fill_n(partial[slice], width, Span{});
        std::fill_n(couplings[worker], p.wholes, 1.f / float(p.wholes + p.leaky));
        for (Index i = p.parts * slice / slices; i < p.parts * (slice + 1) / slices; ++i) {
          const float *pose = p.poses + (b * p.parts + i) * K, *matrix = p.weight + i * width * K;
          const float presence = p.presence ? p.presence[b * p.parts + i] : 1.f;
          if (presence == 0) continue;
          if (t > 0) couple(p, pose, matrix, consensus[b], couplings[worker]);
          add_part(p, pose, matrix, couplings[worker], presence, partial[slice]);
        }
      });
      float *total = totals + (t * p.batch + b) * width, *output = outputs + b * width;
      for (Index n = 0; n < width; ++n) {
        for (Index slice = 1; slice < slices; ++slice) partial[0][n] += partial[slice][n];
        total[n] = sum(partial[0][n]) + bias[n];
      }
      for (Index start = 0; start < width; start += D) {
        float square = 0;
        for (Index n = start; n < start + D; ++n) square += total[n] * total[n];
        for (Index n = start; n < start + D; ++n)
          consensus[b][n] += output[n] = total[n] * (std::sqrt(square) / (1 + square));
      }
    }
}

}  // namespace partwhole
