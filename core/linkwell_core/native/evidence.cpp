// Finds a path between two given entities along each of some rules.
#include "walk.hpp"

namespace {

using Path = std::array<int32_t, kMaxLength + 1>;

// The last step is looked up, not walked, so a hub at the far end costs nothing.
bool find_path(const Links& links, Walk& walk, const Body& body, int32_t end, Path& path) {
  const int length = length_of(body);
  const Span last = links.answers(end, links.reciprocal(body[length - 1]));
  const std::vector<Step>& steps = walk.follow(body, last.size ? length - 1 : 0);
  for (int32_t place = 0; place < static_cast<int32_t>(steps.size()); ++place) {
    if (!last.has(steps[place].entity)) continue;
    walk.trace(length - 1, place, path.data());
    path[length] = end;
    if (std::find(path.begin(), path.end(), end) == path.begin() + length) return true;
  }
  return false;
}

}  // namespace

// Tries `bodies` in order, and writes the place and the entities of the first `limit` that join
// `head` to `tail`. Returns how many did.
extern "C" int64_t find_paths(const Links* links, int64_t head, int64_t tail, int64_t body_count,
                              const Body* bodies, int64_t width, int64_t limit, int64_t* places,
                              Path* paths) {
  Walk forward(*links, width), backward(*links, width);
  forward.start(static_cast<int32_t>(head));
  backward.start(static_cast<int32_t>(tail));
  int64_t found = 0;
  for (int64_t at = 0; at < body_count && found < limit; ++at) {
    Path& path = paths[found];
    if (find_path(*links, forward, bodies[at], static_cast<int32_t>(tail), path)) {
      places[found++] = at;
    } else if (forward.is_sample() && find_path(*links, backward, links->reversed(bodies[at]),
                                                static_cast<int32_t>(head), path)) {
      std::reverse(path.begin(), path.begin() + length_of(bodies[at]) + 1);
      places[found++] = at;
    }
  }
  return found;
}
