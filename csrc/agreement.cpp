// Gathering votes about the places where they are densest.
#include <array>
#include <cmath>
#include <tuple>

#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

constexpr Index AXES = 4, VOTES_PER_TASK = 256;

// Votes in order of their pool, their strip of height 1, and their x. All that lie within 1 of a
// vote are then in three stretches.
struct Sorted {
  struct Key {
    Index pool;
    float strip, x;
    bool operator<(const Key& other) const {
      return pool != other.pool     ? pool < other.pool
             : strip != other.strip ? strip < other.strip
                                    : x < other.x;
    }
  };
  std::vector<Index> order;
  std::vector<std::array<Index, 6>> stretches;
  // Each ends in a spare vector, so that a load may start at any vote.
  std::vector<float> axes[AXES], weights;

  Sorted(const float* votes, const float* given, const std::int64_t* pools, Index count)
      : stretches(count) {
    std::vector<std::pair<Key, Index>> rows(count);
    for (Index n = 0; n < count; ++n)
      rows[n] = {{pools[n], std::floor(votes[n * AXES + 1]), votes[n * AXES]}, n};
    std::sort(rows.begin(), rows.end());
    std::array<Index, 6> ends{};
    for (const auto& [key, n] : rows) {
      for (Index end = 0; end < 6; ++end) {
        const Key bound{key.pool, key.strip + end / 2 - 1, key.x + (end % 2 ? 1 : -1)};
        while (ends[end] < count && rows[ends[end]].first < bound) ++ends[end];
      }
      stretches[order.size()] = ends;
      order.push_back(n), weights.push_back(given[n]);
      for (Index axis = 0; axis < AXES; ++axis) axes[axis].push_back(votes[n * AXES + axis]);
    }
    weights.resize(count + LANES);
    for (auto& axis : axes) axis.resize(count + LANES);
  }

  // Calls visit(first, max(0, 1 - squared distance)) for vectors of the votes that may be near.
  template <class Visit>
  ALWAYS_INLINE void near(Index at, Visit visit) const {
    Vec lanes;
    for (Index lane = 0; lane < LANES; ++lane) lanes[lane] = lane;
    for (Index strip = 0; strip < 3; ++strip)
      for (Index first = stretches[at][2 * strip], end = stretches[at][2 * strip + 1]; first < end;
           first += LANES) {
        Vec closeness = splat(1);
        for (const auto& axis : axes) {
          const Vec apart = load<Vec>(&axis[first]) - axis[at];
          closeness -= apart * apart;
        }
        visit(first, lanes < float(end - first) ? max(closeness, Vec{}) : Vec{});
      }
  }
};

void lead_votes(Input<2> votes, Input<1> weights, Places<1> pools, Found<1> leaders, int threads) {
  const Index count = votes.shape(0);
  require_shape("votes", votes, {count, AXES});
  require_shape("weights", weights, {count});
  require_shape("pools", pools, {count});
  require_shape("leaders", leaders, {count});
  const auto is_finite = [](float value) { return std::abs(value) < 1e7f; };
  require(std::all_of(votes.data(), votes.data() + count * AXES, is_finite) &&
              std::all_of(weights.data(), weights.data() + count, is_finite),
          "votes must be finite");
  nb::gil_scoped_release unlocked;
  const Sorted sorted(votes.data(), weights.data(), pools.data(), count);
  std::vector<std::tuple<float, Index, Index>> ranks(count);
  parallel_for(ceil_div(count, VOTES_PER_TASK), threads, [&](Index task, int) {
    for (Index at = task * VOTES_PER_TASK; at < std::min((task + 1) * VOTES_PER_TASK, count);
         ++at) {
      Vec density{};
      sorted.near(at, [&](Index first, Vec closeness) {
        density += load<Vec>(&sorted.weights[first]) * closeness;
      });
      ranks[at] = {-sum(density), sorted.order[at], at};
    }
  });
  std::sort(ranks.begin(), ranks.end());
  std::int64_t* led_by = leaders.data();
  std::fill_n(led_by, count, -1);
  for (const auto& [_, vote, at] : ranks)
    if (const Index leader = vote; led_by[leader] < 0) {
      led_by[leader] = leader;
      sorted.near(at, [&](Index first, Vec closeness) {
        for (Index lane = 0; lane < LANES; ++lane)
          if (closeness[lane] > 0 && led_by[sorted.order[first + lane]] < 0)
            led_by[sorted.order[first + lane]] = leader;
      });
    }
}

}  // namespace

void bind_agreement(nb::module_& module) { module.def("lead_votes", lead_votes); }

}  // namespace partwhole
