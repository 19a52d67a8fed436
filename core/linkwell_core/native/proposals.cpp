// Proposes rules: the paths of relations that join the two ends of sampled facts.
#include <unordered_map>

#include "walk.hpp"

namespace {

constexpr int kMaxSide = (kMaxLength + 1) / 2;
constexpr int64_t kMaxJoined = 256;  // for one fact and one pair of lengths

// A path out of one end of a fact, along any relations.
struct Branch {
  std::array<int32_t, kMaxSide + 1> entities;
  std::array<int32_t, kMaxSide> relations;
  float outward, inward;  // the chance of a random walk along its relations, each way
};
using Side = std::array<std::vector<Branch>, kMaxSide + 1>;

struct BodyHash {
  size_t operator()(const Body& body) const {
    uint64_t hash = 0;
    for (int32_t relation : body) hash = (hash + static_cast<uint32_t>(relation)) * 0x9E3779B97F4A7C15;
    return hash ^ (hash >> 32);
  }
};
using Weights = std::unordered_map<Body, std::array<float, 2>, BodyHash>;

// Groups share `width` evenly, since a path through a small group says the most.
void grow(const Links& links, const std::vector<Branch>& from, int level, int32_t other_end,
          int64_t width, std::vector<Branch>& to) {
  to.clear();
  int64_t groups = 0;
  for (const Branch& branch : from) {
    const int32_t entity = branch.entities[level];
    groups += links.first_group[entity + 1] - links.first_group[entity];
  }
  if (groups == 0) return;
  const int64_t stride = (groups + width - 1) / width, quota = std::max<int64_t>(1, width / groups);
  int64_t offset = other_end % stride;
  for (const Branch& branch : from) {
    const int32_t entity = branch.entities[level];
    int64_t at = links.first_group[entity] + offset;
    for (; at < links.first_group[entity + 1]; at += stride) {
      const Span span = links.group(at);
      const int64_t taken = std::min(quota, span.size);
      for (int64_t place = 0; place < taken; ++place) {
        const int32_t next = span.first[(place * span.size / taken + other_end) % span.size];
        const auto visited = branch.entities.begin() + level + 1;
        if (next == other_end || std::find(branch.entities.begin(), visited, next) != visited) continue;
        Branch longer = branch;
        longer.entities[level + 1] = next;
        longer.relations[level] = links.group_relations[at];
        longer.outward /= static_cast<float>(span.size);
        longer.inward /= static_cast<float>(
            links.answers(next, links.reciprocal(links.group_relations[at])).size);
        to.push_back(longer);
      }
    }
    offset = at - links.first_group[entity + 1];
  }
}

void grow_side(const Links& links, int32_t end, int32_t other_end, int64_t width, Side& side) {
  side[0].assign(1, Branch{{end}, {}, 1, 1});
  for (int level = 0; level < kMaxSide; ++level) {
    grow(links, side[level], level, other_end, width, side[level + 1]);
    std::stable_sort(side[level + 1].begin(), side[level + 1].end(), [&](auto& a, auto& b) {
      return a.entities[level + 1] < b.entities[level + 1];
    });
  }
}

void add_path(const Links& links, const Branch& left, int left_length, const Branch& right,
              int right_length, Weights& weights) {
  for (int at = 1; at < left_length; ++at) {
    for (int other = 1; other < right_length; ++other) {
      if (left.entities[at] == right.entities[other]) return;
    }
  }
  Body body;
  body.fill(kNone);
  std::copy_n(left.relations.begin(), left_length, body.begin());
  for (int at = 0; at < right_length; ++at) {
    body[left_length + at] = links.reciprocal(right.relations[right_length - 1 - at]);
  }
  auto& weight = weights[body];
  weight[0] += left.outward * right.inward;
  weight[1] += left.inward * right.outward;
}

void join(const Links& links, const Side& left, int left_length, const Side& right,
          int right_length, Weights& weights) {
  const std::vector<Branch>& others = right[right_length];
  auto first = others.begin();
  int64_t joined = 0;
  for (const Branch& branch : left[left_length]) {
    const int32_t middle = branch.entities[left_length];
    while (first != others.end() && first->entities[right_length] < middle) ++first;
    for (auto other = first; other != others.end() && other->entities[right_length] == middle; ++other) {
      if (++joined > kMaxJoined) return;
      add_path(links, branch, left_length, *other, right_length, weights);
    }
  }
}

void add_direct_links(const Links& links, int32_t head, int32_t relation, int32_t tail,
                      Weights& weights) {
  for (int64_t at = links.first_group[head]; at < links.first_group[head + 1]; ++at) {
    if (links.group_relations[at] != relation && links.group(at).has(tail)) {
      Body body;
      body.fill(kNone);
      body[0] = links.group_relations[at];
      for (float& weight : weights[body]) weight += 1;
    }
  }
}

}  // namespace

// Writes the `limit` best bodies [2, limit] for tail queries and for head queries, both read from
// head to tail: those along which a random walk would most often have found the facts' other end.
extern "C" void propose_bodies(const Links* links, int64_t relation, int64_t fact_count,
                               const int64_t* heads, const int64_t* tails, int64_t width,
                               int64_t limit, Body* bodies) {
  Weights weights;
  Side left, right;
  for (int64_t fact = 0; fact < fact_count; ++fact) {
    const auto head = static_cast<int32_t>(heads[fact]), tail = static_cast<int32_t>(tails[fact]);
    if (head == tail) continue;
    add_direct_links(*links, head, static_cast<int32_t>(relation), tail, weights);
    grow_side(*links, head, tail, width, left);
    grow_side(*links, tail, head, width, right);
    for (int left_length = 1; left_length <= kMaxSide; ++left_length) {
      for (int length = 1; length <= std::min(kMaxSide, kMaxLength - left_length); ++length) {
        join(*links, left, left_length, right, length, weights);
      }
    }
  }
  std::vector<std::pair<float, Body>> ranked;
  for (int side = 0; side < 2; ++side) {
    ranked.clear();
    for (const auto& [body, weight] : weights) ranked.emplace_back(-weight[side], body);
    const int64_t count = std::min(limit, static_cast<int64_t>(ranked.size()));
    std::partial_sort(ranked.begin(), ranked.begin() + count, ranked.end());
    for (int64_t at = 0; at < count; ++at) bodies[side * limit + at] = ranked[at].second;
  }
}
