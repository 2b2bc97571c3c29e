// What the two ways of doing dynamic routing share.
#pragma once

#include "simd.h"

namespace partwhole {

struct Routing {
  const float *poses, *weight;
  Index batch, parts, part_dim, wholes, whole_dim, iterations;
  bool leaky;
  int threads;
};

// Both passes, with a sample in each vector lane.
void route_in_tiles(const Routing& problem, const float* bias, float* totals, float* outputs);
void differentiate_in_tiles(const Routing& problem, const float* upstream, const float* totals,
                            bool detach, float* d_poses, float* d_weight, float* d_bias);

// The forward pass for a sample or two, which would leave most lanes of a tile empty.
bool suits_one_by_one(const Routing& problem);
void route_one_by_one(const Routing& problem, const float* bias, float* totals, float* outputs);

}  // namespace partwhole
