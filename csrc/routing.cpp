// Checks the arrays of dynamic routing, and chooses the way to do it.
#include "routing.h"

#include "binding.h"

namespace partwhole {
namespace {

// An empty array stands for none.
template <class Array>
auto for_each_part(const char* name, const Array& array, const Input<3>& poses) {
  if (array.size()) require_shape(name, array, {Index(poses.shape(0)), Index(poses.shape(1))});
  return array.size() ? array.data() : nullptr;
}

template <class Totals>
Routing describe(const Input<3>& poses, const Input<4>& weight, const Input<2>& presence,
                 const Totals& totals, bool leaky, int threads) {
  const Routing p{poses.data(),
                  weight.data(),
                  for_each_part("presence", presence, poses),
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

void forward(Input<3> poses, Input<4> weight, Input<2> bias, Input<2> presence, bool leaky,
             Output<3> outputs, Output<4> totals, int threads) {
  const Routing p = describe(poses, weight, presence, totals, leaky, threads);
  require_shape("bias", bias, {p.wholes, p.whole_dim});
  require_shape("outputs", outputs, {p.batch, p.wholes, p.whole_dim});
  nb::gil_scoped_release unlocked;
  const auto route = suits_one_by_one(p) ? route_one_by_one : route_in_tiles;
  route(p, bias.data(), totals.data(), outputs.data());
}

void backward(Input<3> upstream, Input<3> poses, Input<4> weight, Input<2> presence,
              Input<4> totals, bool leaky, bool detach, Output<3> d_poses, Output<4> d_weight,
              Output<2> d_bias, Output<2> d_presence, int threads) {
  const Routing p = describe(poses, weight, presence, totals, leaky, threads);
  require_shape("upstream", upstream, {p.batch, p.wholes, p.whole_dim});
  require_shape("d_poses", d_poses, {p.batch, p.parts, p.part_dim});
  require_shape("d_weight", d_weight, {p.parts, p.wholes, p.whole_dim, p.part_dim});
  require_shape("d_bias", d_bias, {p.wholes, p.whole_dim});
  const Gradients gradients{d_poses.data(), d_weight.data(), d_bias.data(),
                            for_each_part("d_presence", d_presence, poses)};
  require(p.presence || !gradients.presence, "d_presence needs a presence");
  nb::gil_scoped_release unlocked;
  differentiate_in_tiles(p, upstream.data(), totals.data(), detach, gradients);
}

}  // namespace

void bind_routing(nb::module_& module) {
  module.def("routing_forward", forward);
  module.def("routing_backward", backward);
}

}  // namespace partwhole
