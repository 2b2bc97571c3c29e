// Searches among points. This file is built without fused multiply-adds, so a squared distance has
// exactly the bits of the reference's, and the two break ties alike: by the lowest index.
#include <limits>

#include "binding.h"
#include "parallel.h"

namespace partwhole {
namespace {

// A squared distance is compared by its bits, which order as the numbers do. NaN comes after
// infinity, so no input leads to an index that is out of range.
using Keys = Ints<Vec>;
using Key = std::int32_t;
constexpr Key LAST = std::numeric_limits<Key>::max();
constexpr Index QUERIES_PER_TASK = 256;

ALWAYS_INLINE Keys least(Keys a, Keys b) { return a < b ? a : b; }

ALWAYS_INLINE Key least(Keys keys) {
  Key found = LAST;
  for (Index lane = 0; lane < LANES; ++lane) found = std::min<Key>(found, keys[lane]);
  return found;
}

ALWAYS_INLINE Keys lane_numbers() {
  Keys numbers{};
  for (Index lane = 0; lane < LANES; ++lane) numbers[lane] = lane;
  return numbers;
}

// The lowest place among the lanes that hold the least key.
ALWAYS_INLINE Key first_of_least(Keys keys, Keys places) {
  return least(keys == least(keys) ? places : Keys{} + LAST);
}

// One cloud, with LANES points to a vector. The last vector is filled up with the last point.
template <class Dim>
struct Cloud {
  Vec* axes;
  Index size, vectors;
  Dim dim;

  Cloud(Vec* room, const float* points, Index size, Dim dim)
      : axes(room), size(size), vectors(ceil_div(size, LANES)), dim(dim) {
    for (Index n = 0; n < vectors * LANES; ++n)
      for (Index d = 0; d < dim; ++d)
        axes[n / LANES * dim + d][n % LANES] = points[std::min(n, size - 1) * dim + d];
  }

  ALWAYS_INLINE Keys distances(Index vector, const float* __restrict to) const {
    Vec gap = axes[vector * dim] - to[0], total = gap * gap;
    for (Index d = 1; d < dim; ++d) gap = axes[vector * dim + d] - to[d], total += gap * gap;
    return (Keys)total & LAST;
  }
};

template <class Work>
void with_dim(Index dim, Work work) {
  nb::gil_scoped_release unlocked;
  if (dim == 3) work(std::integral_constant<Index, 3>{});
  else work(dim);
}

void require_cloud(const Input<3>& points) {
  require(points.shape(1) > 0 && points.shape(2) > 0, "a cloud needs points and coordinates");
  require(points.shape(1) < LAST - LANES, "a cloud has too many points");
}

void farthest_points(Input<3> points, Places<1> start, Found<2> chosen, int threads) {
  require_cloud(points);
  const Index batch = points.shape(0), size = points.shape(1), count = chosen.shape(1);
  require_shape("start", start, {batch});
  require_shape("chosen", chosen, {batch, count});
  require(count <= size, "more points are asked for than there are");
  require_places(start, size);
  const Index vectors = ceil_div(size, LANES);
  const Rows room(threads, vectors * (points.shape(2) + 1));
  with_dim(points.shape(2), [&](auto dim) {
    parallel_for(batch, threads, [&](Index b, int worker) {
      const float* own = points.data() + b * size * dim;
      const Cloud cloud(room[worker] + vectors, own, size, dim);
      // The distance to the nearest chosen point. Padding and chosen points hold -1.
      Keys* __restrict gaps = reinterpret_cast<Keys*>(room[worker]);
      for (Index n = 0; n < vectors * LANES; ++n) gaps[n / LANES][n % LANES] = n < size ? LAST : -1;
      Index last = start.data()[b];
      for (Index taken = 0; taken < count; ++taken) {
        chosen.data()[b * count + taken] = last;
        gaps[last / LANES][last % LANES] = -1;
        Keys widest = Keys{} - 1, where{};
        for (Index v = 0; v < vectors; ++v) {
          const Keys gap = gaps[v] = least(gaps[v], cloud.distances(v, own + last * dim));
          where = gap > widest ? Keys{} + Key(v) : where;
          widest = max(widest, gap);
        }
        last = first_of_least(-widest, where * Key(LANES) + lane_numbers());
      }
    });
  });
}

// Room for choosing the k nearest of one query.
struct Selection {
  Index k, groups, most;
  std::vector<Key> keys, places;
  std::vector<std::int64_t> crowd;

  Selection(Index k, Index size)
      : k(k),
        groups(ceil_div(2 * k, LANES)),
        most(std::min<Index>(4 * k + 32, 512)),
        keys(size + LANES),
        places(size + LANES),
        crowd(size) {}

  // A key that at least k points are within. The points are dealt into 2k groups or more, and the
  // k-th least of the groups' minima leaves few others within it.
  Key bound(Keys* minima) const {
    Keys best = Keys{} + LAST;
    const Key* flat = reinterpret_cast<const Key*>(minima);
    for (Index g = 0; g < groups; ++g) {
      Keys within{};
      for (Index n = 0; n < groups * LANES; ++n) within -= flat[n] <= minima[g];
      best = within >= Key(k) ? least(best, minima[g]) : best;
    }
    return least(best);
  }

  Index gather(const Keys* distances, Index size, Key limit) {
    Index found = 0;
    const Index vectors = ceil_div(size, LANES);
    for (Index first = 0; first < vectors; first += 64) {
      Keys marks[2] = {};  // A bit for each vector, in each lane.
      for (Index v = std::min<Index>(64, vectors - first); v-- > 0;)
        marks[v / 32] = marks[v / 32] + marks[v / 32] - (distances[first + v] <= limit);
      for (Index lane = 0; lane < LANES; ++lane) {
        auto bits = std::uint64_t(std::uint32_t(marks[1][lane])) << 32;
        for (bits |= std::uint32_t(marks[0][lane]); bits; bits &= bits - 1) {
          const Index v = first + __builtin_ctzll(bits);
          keys[found] = distances[v][lane], places[found] = v * LANES + lane;
          found += places[found] < size;
        }
      }
    }
    return found;
  }

  // Few candidates go straight to their ranks, with no branch to mispredict.
  void write_in_order(Index found, std::int64_t* nearest) {
    if (found > most) {
      for (Index n = 0; n < found; ++n) crowd[n] = std::int64_t(keys[n]) << 32 | places[n];
      std::partial_sort(crowd.begin(), crowd.begin() + k, crowd.begin() + found);
      for (Index n = 0; n < k; ++n) nearest[n] = crowd[n] & LAST;
      return;
    }
    for (Index first = 0; first < found; first += LANES) {
      Keys key, place, rank{};
      std::memcpy(&key, &keys[first], sizeof key), std::memcpy(&place, &places[first], sizeof key);
      for (Index n = 0; n < found; ++n) rank -= keys[n] + (places[n] < place) < key;
      for (Index lane = 0; lane < std::min(LANES, found - first); ++lane)
        crowd[rank[lane]] = place[lane];
    }
    std::copy_n(crowd.begin(), k, nearest);
  }
};

void nearest_neighbors(Input<3> points, Input<3> queries, Found<3> nearest, int threads) {
  require_cloud(points);
  const Index batch = points.shape(0), size = points.shape(1), width = points.shape(2);
  const Index count = queries.shape(1), k = nearest.shape(2);
  require_shape("queries", queries, {batch, count, width});
  require_shape("nearest", nearest, {batch, count, k});
  require(0 < k && k <= size, "k must be from 1 to the number of points");
  const Index vectors = ceil_div(size, LANES), runs = ceil_div(count, QUERIES_PER_TASK);
  std::vector<Selection> selections(threads, Selection(k, size));
  const Index groups = selections[0].groups;
  const Rows room(threads, vectors * (width + 1) + groups);
  with_dim(width, [&](auto dim) {
    parallel_for(batch * runs, threads, [&](Index task, int worker) {
      const Index b = task / runs, first = task % runs * QUERIES_PER_TASK;
      Keys* __restrict distances = reinterpret_cast<Keys*>(room[worker]);
      Keys* __restrict minima = distances + vectors;
      const Cloud cloud(room[worker] + vectors + groups, points.data() + b * size * dim, size, dim);
      const Keys padding = (lane_numbers() >= Key(size - (vectors - 1) * LANES)) & LAST;
      Selection& selection = selections[worker];
      for (Index q = first; q < std::min(count, first + QUERIES_PER_TASK); ++q) {
        const float* query = queries.data() + (b * count + q) * dim;
        for (Index v = 0; v < vectors; ++v) distances[v] = cloud.distances(v, query);
        distances[vectors - 1] |= padding;
        for (Index g = 0; g < groups; ++g) {
          minima[g] = Keys{} + LAST;
          for (Index v = g; v < vectors; v += groups) minima[g] = least(minima[g], distances[v]);
        }
        const Key limit = k > 256 ? LAST : selection.bound(minima);
        selection.write_in_order(selection.gather(distances, size, limit),
                                 nearest.data() + (b * count + q) * k);
      }
    });
  });
}

// The nearest of b to each point of a, and of a to each of b, from one pass over all pairs.
void mutual_nearest(Input<3> a, Input<3> b, Found<2> of_a, Found<2> of_b, int threads) {
  require_cloud(a), require_cloud(b);
  const Index batch = a.shape(0), rows = a.shape(1), size = b.shape(1), width = a.shape(2);
  require_shape("b", b, {batch, size, width});
  require_shape("of_a", of_a, {batch, rows});
  require_shape("of_b", of_b, {batch, size});
  const Index vectors = ceil_div(size, LANES);
  const Rows room(threads, vectors * (width + 2));
  with_dim(width, [&](auto dim) {
    parallel_for(batch, threads, [&](Index n, int worker) {
      Keys* __restrict gaps = reinterpret_cast<Keys*>(room[worker]);
      Keys* __restrict partners = gaps + vectors;
      const Cloud cloud(room[worker] + 2 * vectors, b.data() + n * size * dim, size, dim);
      for (Index v = 0; v < vectors; ++v) gaps[v] = Keys{} + LAST, partners[v] = Keys{};
      for (Index row = 0; row < rows; ++row) {
        Keys best = Keys{} + LAST, where{};
        for (Index v = 0; v < vectors; ++v) {
          const Keys gap = cloud.distances(v, a.data() + (n * rows + row) * dim);
          where = gap < best ? Keys{} + Key(v) : where, best = least(best, gap);
          partners[v] = gap < gaps[v] ? Keys{} + Key(row) : partners[v];
          gaps[v] = least(gaps[v], gap);
        }
        // Padding repeats the last point, which wins the tie by its lower place.
        of_a.data()[n * rows + row] = first_of_least(best, where * Key(LANES) + lane_numbers());
      }
      for (Index p = 0; p < size; ++p) of_b.data()[n * size + p] = partners[p / LANES][p % LANES];
    });
  });
}

}  // namespace

void bind_points(nb::module_& module) {
  module.def("farthest_points", farthest_points);
  module.def("nearest_neighbors", nearest_neighbors);
  module.def("mutual_nearest", mutual_nearest);
}

}  // namespace partwhole
