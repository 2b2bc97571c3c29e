// The three axes that most parts of a shape agree on, by weighted Jacobi rotations.
#include <cmath>

#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

// LANES symmetric matrices without their traces. Entry 3 + a is off the diagonal, opposite axis a.
struct Votes {
  Vec entries[6], energy, weight;
};

void weigh(Votes& votes, Index sharpness) {
  Vec off{};
  for (int a = 3; a < 6; ++a) off += 2 * votes.entries[a] * votes.entries[a];
  const Vec agreement = max(1 - off / votes.energy, Vec{});
  votes.weight = splat(1);
  for (Index n = 0; n < sharpness; ++n) votes.weight *= agreement;
}

// Turns the two other axes about axis a, to where the votes are most nearly diagonal.
void turn_about(int a, Votes* all, Index vectors, float* axes) {
  const int b = (a + 1) % 3, c = (a + 2) % 3;
  Vec across{}, along{};
  for (Index n = 0; n < vectors; ++n) {
    const Vec* t = all[n].entries;
    const Vec u = t[b] - t[c], v = 2 * t[3 + a];
    across += all[n].weight * 2 * u * v;
    along += all[n].weight * (u * u - v * v + 1e-5f * all[n].energy);
  }
  const float angle = std::atan2(sum(across), sum(along)) / 4;
  const float cos = std::cos(angle), sin = std::sin(angle);
  const float cos2 = cos * cos - sin * sin, sin2 = 2 * cos * sin;
  for (Index n = 0; n < vectors; ++n) {
    Vec* t = all[n].entries;
    const Vec mean = (t[b] + t[c]) / 2, u = (t[b] - t[c]) / 2, v = t[3 + a];
    const Vec ab = t[3 + c], ac = t[3 + b], half = u * cos2 + v * sin2;
    t[b] = mean + half, t[c] = mean - half, t[3 + a] = v * cos2 - u * sin2;
    t[3 + c] = cos * ab + sin * ac, t[3 + b] = cos * ac - sin * ab;
  }
  for (int i = 0; i < 3; ++i) {
    const float first = axes[3 * b + i], second = axes[3 * c + i];
    axes[3 * b + i] = cos * first + sin * second, axes[3 * c + i] = cos * second - sin * first;
  }
}

void agreed_axes(Input<3> given, Places<1> sharpness, Output<3> axes, int threads) {
  const Index batch = given.shape(1), parts = given.shape(2), vectors = ceil_div(parts, LANES);
  require_shape("votes", given, {6, batch, parts});
  require_shape("axes", axes, {batch, 3, 3});
  const RowsOf<Votes> room(threads, vectors);
  nb::gil_scoped_release unlocked;
  parallel_for(batch, threads, [&](Index b, int worker) {
    Votes* all = room[worker];
    for (Index p = 0; p < vectors * LANES; ++p)
      for (int e = 0; e < 6; ++e) all[p / LANES].entries[e][p % LANES] = p < parts ? given(e, b, p) : 0;
    for (Index n = 0; n < vectors; ++n) {
      Vec* t = all[n].entries;
      const Vec mean = (t[0] + t[1] + t[2]) / 3;
      Vec energy{};
      for (int a = 0; a < 3; ++a) t[a] -= mean, energy += t[a] * t[a] + 2 * t[3 + a] * t[3 + a];
      all[n].energy = max(energy, splat(1e-12f));
    }
    float* own = &axes(b, 0, 0);
    for (int e = 0; e < 9; ++e) own[e] = e % 4 == 0;
    for (std::size_t round = 0; round < sharpness.shape(0); ++round) {
      for (Index n = 0; n < vectors; ++n) weigh(all[n], sharpness(round));
      for (int a = 0; a < 3; ++a) turn_about(a, all, vectors, own);
    }
  });
}

}  // namespace

void bind_axes(nb::module_& module) { module.def("agreed_axes", agreed_axes); }

}  // namespace partwhole
