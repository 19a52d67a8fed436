// Adds the rules' candidates to a query's pool, and describes every candidate by the graph.
// A stored network was fitted on exactly these numbers: a change needs a new format version.
#include <cmath>

#include "walk.hpp"

namespace {

constexpr int kFeatureCount = 26;
constexpr int64_t kMaxNeighbours = 256;
// In a query, a rule's record on the known answers counts beside this many cases of its usual.
constexpr float kUsualCases = 8;

// What the rules say of one entity.
struct Support {
  float best[3];  // the highest confidences
  float best_short[2];  // of the rules with one step, and with two
  float confidence_sum, path_sum, rule_count;
  float best_chance, chance_sum;
  float best_local, local_sum;
  float nearness;
  bool is_pooled;
};

struct Rules {
  const int64_t* first;  // of each relation
  const Body* bodies;
  const float* confidences;
  const float* hit_rates;
};

// Spreads the small values, which are most of them.
float stretched(float value) { return value > 0 ? std::log(1 + 1000 * value) : 0; }
float log_count(int64_t count) { return std::log(1 + static_cast<float>(count)); }

void apply_rules(const Rules& rules, int32_t relation, Walk& walk, Reach<Support>& reach) {
  for (int64_t rule = rules.first[relation]; rule < rules.first[relation + 1]; ++rule) {
    const int length = length_of(rules.bodies[rule]);
    reach.collect(walk.follow(rules.bodies[rule], length));
    if (!(reach.new_flow > 0)) continue;
    const float confidence = rules.confidences[rule];
    const float chance_per_flow = rules.hit_rates[rule] / reach.new_flow;
    const float local = (static_cast<float>(reach.answer_count) + kUsualCases * confidence) /
                        (static_cast<float>(reach.ends.size()) + kUsualCases);
    const float nearness = 1.0f / static_cast<float>(length);
    for (int32_t place : reach.ends) {
      auto& end = reach.map.values[place];
      Support& support = end.value;
      float rest = confidence;
      for (float& best : support.best) {
        const float higher = std::max(best, rest);
        rest = std::min(best, rest);
        best = higher;
      }
      if (length <= 2) {
        support.best_short[length - 1] = std::max(support.best_short[length - 1], confidence);
      }
      support.confidence_sum += confidence;
      support.path_sum += confidence * static_cast<float>(end.paths);
      support.rule_count += 1;
      support.best_chance = std::max(support.best_chance, chance_per_flow * end.flow);
      support.chance_sum += chance_per_flow * end.flow;
      support.best_local = std::max(support.best_local, local);
      support.local_sum += local;
      support.nearness = std::max(support.nearness, nearness);
    }
  }
}

// Fills `pool` from `size` on with the best entities that are neither in it nor excluded.
void add_candidates(Reach<Support>& reach, const int64_t* excluded, const int64_t* excluded_end,
                    int64_t* pool, int64_t capacity) {
  const int64_t size = std::find(pool, pool + capacity, kNone) - pool;
  for (int64_t at = 0; at < size; ++at) {
    reach.map.values[reach.place_of(static_cast<int32_t>(pool[at]))].value.is_pooled = true;
  }
  std::vector<std::pair<float, int32_t>> others;
  for (size_t place = 0; place < reach.map.values.size(); ++place) {
    const auto& entry = reach.map.values[place];
    const int32_t entity = reach.map.entities[place];
    if (!entry.value.is_pooled && !entry.is_answer &&
        !std::binary_search(excluded, excluded_end, entity)) {
      others.emplace_back(-entry.value.chance_sum - entry.value.best_local, entity);
    }
  }
  const int64_t count = std::min(capacity - size, static_cast<int64_t>(others.size()));
  std::partial_sort(others.begin(), others.begin() + count, others.end());
  for (int64_t at = 0; at < count; ++at) pool[size + at] = others[at].second;
}

// An even sample of an entity's neighbours, to count those that a candidate shares, whatever the
// relations. Rules miss a likeness that is spread over many rare paths.
class Neighbourhood {
 public:
  void start(const Links& links, int32_t entity) {
    weights_.reset(links.entity_count);
    const Span all = links.neighbours(entity);
    stride_ = std::max<int64_t>(1, (all.size + kMaxNeighbours - 1) / kMaxNeighbours);
    for (int64_t at = 0; at < all.size; at += stride_) {
      weights_.add(all.first[at], 1.0f / static_cast<float>(links.neighbours(all.first[at]).size));
    }
  }

  // Their number, and their sum with each counting one over its own number of neighbours.
  std::array<float, 2> shared_with(Span others) const {
    float count = 0, weight = 0;
    const auto size = static_cast<int64_t>(weights_.entities.size());
    if (others.size <= 16 * size) {
      for (int64_t at = 0; at < others.size; ++at) {
        const int32_t place = weights_.find(others.first[at]);
        if (place != kNone) count += 1, weight += weights_.values[place];
      }
    } else {
      for (int64_t place = 0; place < size; ++place) {
        if (others.has(weights_.entities[place])) count += 1, weight += weights_.values[place];
      }
    }
    return {count * static_cast<float>(stride_), weight * static_cast<float>(stride_)};
  }

 private:
  EntityMap<float> weights_;
  int64_t stride_ = 1;
};

void describe(const Links& links, int32_t entity, int32_t relation, int32_t candidate,
              const Support& support, const Neighbourhood& near, float* features) {
  const auto [shared, shared_weight] = near.shared_with(links.neighbours(candidate));
  const int64_t popularity = links.answers(candidate, links.reciprocal(relation)).size;
  const std::array<float, kFeatureCount> values = {
      support.best[0],
      stretched(support.best[0]),
      stretched(support.best[1]),
      stretched(support.best[2]),
      stretched(support.best_short[0]),
      stretched(support.best_short[1]),
      stretched(support.confidence_sum),
      stretched(support.path_sum),
      std::log(1 + support.rule_count),
      support.best_chance,
      stretched(support.best_chance),
      stretched(support.chance_sum),
      support.best_local,
      stretched(support.best_local),
      stretched(support.local_sum),
      support.nearness,
      static_cast<float>(links.neighbours(entity).has(candidate)),
      static_cast<float>(candidate == entity),
      log_count(links.degree(candidate)),
      log_count(links.neighbours(candidate).size),
      log_count(links.first_group[candidate + 1] - links.first_group[candidate]),
      log_count(popularity),
      static_cast<float>(popularity == 0),
      static_cast<float>(popularity) / static_cast<float>(1 + links.degree(candidate)),
      std::log(1 + shared),
      stretched(shared_weight),
  };
  std::copy(values.begin(), values.end(), features);
}

}  // namespace

extern "C" int feature_count() { return kFeatureCount; }

// `pools` [B, capacity] come with the model's candidates and then kNone. `features` [B, capacity,
// stride] get their first kFeatureCount columns.
extern "C" void describe_pools(const Links* links, const int64_t* first_rule, const Body* bodies,
                               const float* confidences, const float* hit_rates, int64_t width,
                               int64_t query_count, const int64_t* entities,
                               const int64_t* relations, const int64_t* first_excluded,
                               const int64_t* excluded, int64_t capacity, int64_t* pools,
                               int64_t stride, float* features) {
  thread_local std::pair<Reach<Support>, Neighbourhood> scratch;
  auto& [reach, near] = scratch;  // a thread's variable is slow to find from a library
  const Rules rules{first_rule, bodies, confidences, hit_rates};
  Walk walk(*links, width);
  for (int64_t row = 0; row < query_count; ++row) {
    const auto entity = static_cast<int32_t>(entities[row]);
    const auto relation = static_cast<int32_t>(relations[row]);
    walk.start(entity);
    reach.start(*links, links->answers(entity, relation));
    apply_rules(rules, relation, walk, reach);
    near.start(*links, entity);

    int64_t* pool = pools + row * capacity;
    add_candidates(reach, excluded + first_excluded[row], excluded + first_excluded[row + 1], pool,
                   capacity);
    for (int64_t at = 0; at < capacity && pool[at] != kNone; ++at) {
      const auto candidate = static_cast<int32_t>(pool[at]);
      const Support& support = reach.map.values[reach.map.find(candidate)].value;
      describe(*links, entity, relation, candidate, support, near,
               features + (row * capacity + at) * stride);
    }
  }
}
