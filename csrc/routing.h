// What the two ways of doing dynamic routing share.
#pragma once

#include "simd.h"

namespace partwhole {

struct Routing {
  const float *poses, *weight;
  const float* presence;  // Multiplies each part's couplings. Null where all are fully present.
  Index batch, parts, part_dim, wholes, whole_dim, iterations;
  bool leaky;
  int threads;
};

struct Gradients {
  float *poses, *weight, *bias;
  float* presence;  // Null if it is not wanted.
};

// Both passes, with a sample in each vector lane.
void route_in_tiles(const Routing& problem, const float* bias, float* totals, float* outputs);
void differentiate_in_tiles(const Routing& problem, const float* upstream, const float* totals,
                            bool detach, const Gradients& gradients);

// The forward pass for a sample or two, which would leave most lanes of a tile empty.
bool suits_one_by_one(const Routing& problem);
void route_one_by_one(const Routing& problem, const float* bias, float* totals, float* outputs);

}  // namespace partwhole
