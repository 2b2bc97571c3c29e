// What every kernel needs to take arrays from Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>
#include <string>

#include "simd.h"

namespace partwhole {

namespace nb = nanobind;

template <int Axes>
using Input = nb::ndarray<const float, nb::ndim<Axes>, nb::c_contig, nb::device::cpu>;
template <int Axes>
using Output = nb::ndarray<float, nb::ndim<Axes>, nb::c_contig, nb::device::cpu>;
template <int Axes>
using Places = nb::ndarray<const std::int64_t, nb::ndim<Axes>, nb::c_contig, nb::device::cpu>;
template <int Axes>
using Found = nb::ndarray<std::int64_t, nb::ndim<Axes>, nb::c_contig, nb::device::cpu>;
using Winners = nb::ndarray<std::int32_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

template <class Array>
void require_shape(const char* name, const Array& array, std::initializer_list<Index> shape) {
  std::size_t axis = 0;
  for (Index size : shape)
    require(Index(array.shape(axis++)) == size, std::string(name) + " has the wrong shape");
}

template <class Array, class Other>
void require_same_shape(const char* name, const Array& array, const Other& other) {
  for (std::size_t axis = 0; axis < other.ndim(); ++axis)
    require(array.shape(axis) == other.shape(axis), std::string(name) + " has the wrong shape");
}

template <class Array>
void require_places(const Array& places, Index size) {
  bool stray = false;
  for (std::size_t at = 0, count = places.size(); at < count; ++at)
    stray |= std::uint64_t(places.data()[at]) >= std::uint64_t(size);
  require(!stray, "an index is out of range");
}

void bind_agreement(nb::module_& module);
void bind_axes(nb::module_& module);
void bind_edges(nb::module_& module);
void bind_em(nb::module_& module);
void bind_frames(nb::module_& module);
void bind_neighbour_mlp(nb::module_& module);
void bind_neighbourhoods(nb::module_& module);
void bind_places(nb::module_& module);
void bind_points(nb::module_& module);
void bind_routing(nb::module_& module);
void bind_squash(nb::module_& module);
void bind_templates(nb::module_& module);
void bind_tiles(nb::module_& module);

}  // namespace partwhole
