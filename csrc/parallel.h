// Spreading tasks over threads, and the memory that they work in.
#pragma once

#include <algorithm>
#include <atomic>
#include <new>
#include <thread>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "simd.h"

namespace partwhole {

// Calls work(task, worker) once for each task, with worker < threads. Kernels cut their work into
// tasks by its shape alone, so no result depends on the thread count. `work` must not throw.
template <class Work>
void parallel_for(Index tasks, int threads, Work work) {
  std::atomic<Index> next{0};
  auto drain = [&](int worker) {
    for (Index task; (task = next++) < tasks;) work(task, worker);
  };
  // One thread never enters OpenMP, whose pool does not survive a fork.
  if (threads <= 1 || tasks <= 1) return drain(0);
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
  drain(omp_get_thread_num());
#else
  std::vector<std::thread> helpers;
  for (int worker = 1; worker < std::min<Index>(threads, tasks); ++worker)
    helpers.emplace_back(drain, worker);
  drain(0);
  for (std::thread& helper : helpers) helper.join();
#endif
}

// Zeroed rows of vectors. Each row starts on its own cache line, so threads can own one each.
class Rows {
 public:
  Rows(Index rows, Index width)
      : stride_(ceil_div(width, PER_LINE) * PER_LINE),
        data_(static_cast<Vec*>(::operator new(rows * stride_ * sizeof(Vec), LINE))) {
    std::memset(data_, 0, rows * stride_ * sizeof(Vec));
  }
  Rows(const Rows&) = delete;
  ~Rows() { ::operator delete(data_, LINE); }

  Vec* operator[](Index row) const { return data_ + row * stride_; }

 private:
  static constexpr std::align_val_t LINE{64};
  static constexpr Index PER_LINE = 64 / sizeof(Vec);
  Index stride_;
  Vec* data_;
};

}  // namespace partwhole
