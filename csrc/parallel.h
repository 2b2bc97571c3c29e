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
template <class V>
class RowsOf {
 public:
  RowsOf(Index rows, Index width)
      : bytes_(ceil_div(width * sizeof(V), LINE) * LINE),
        data_(static_cast<char*>(::operator new(rows * bytes_, std::align_val_t{LINE}))) {
    std::memset(data_, 0, rows * bytes_);
  }
  RowsOf(const RowsOf&) = delete;
  ~RowsOf() { ::operator delete(data_, std::align_val_t{LINE}); }

  V* operator[](Index row) const { return reinterpret_cast<V*>(data_ + row * bytes_); }

 private:
  static constexpr Index LINE = 64;
  Index bytes_;
  char* data_;
};

using Rows = RowsOf<Vec>;

}  // namespace partwhole
