#include "binding.h"

// The indirection expands the module's name before NB_MODULE pastes it into symbols.
#define DEFINE_MODULE(name, variable) NB_MODULE(name, variable)

DEFINE_MODULE(PARTWHOLE_MODULE, module) {
  partwhole::bind_agreement(module);
  partwhole::bind_axes(module);
  partwhole::bind_edges(module);
  partwhole::bind_em(module);
  partwhole::bind_frames(module);
  partwhole::bind_neighbour_mlp(module);
  partwhole::bind_neighbourhoods(module);
  partwhole::bind_places(module);
  partwhole::bind_points(module);
  partwhole::bind_routing(module);
  partwhole::bind_squash(module);
  partwhole::bind_templates(module);
  partwhole::bind_tiles(module);
}
