// Counts how often rules hold, and how much they would help a query.
#include "walk.hpp"

namespace {

struct Nothing {};

Reach<Nothing>& thread_reach() {
  thread_local Reach<Nothing> reach;
  return reach;
}

}  // namespace

// Asks the queries (`starts`, `relation`), each with one of its answers hidden in turn. For each
// body, adds up by `weights` [4]: whether it offered a candidate, whether the hidden answer was
// one, that answer's share of the flow, and the work.
extern "C" void try_bodies(const Links* links, int64_t relation, int64_t body_count,
                           const Body* bodies, int64_t start_count, const int64_t* starts,
                           const int64_t* weights, int64_t width, double* sums) {
  Reach<Nothing>& reach = thread_reach();
  Walk walk(*links, width);
  for (int64_t at = 0; at < start_count; ++at) {
    const auto start = static_cast<int32_t>(starts[at]);
    const Span answers = links->answers(start, static_cast<int32_t>(relation));
    const auto weight = static_cast<double>(weights[at]);
    walk.start(start);
    reach.start(*links, answers);
    for (int64_t body = 0; body < body_count; ++body) {
      const int64_t work = walk.work();
      reach.collect(walk.follow(bodies[body], length_of(bodies[body])));
      double shares = 0;
      for (int32_t place : reach.ends) {
        const auto& end = reach.map.values[place];
        if (end.is_answer) shares += end.flow / (end.flow + reach.new_flow);
      }
      const double hits = static_cast<double>(reach.answer_count) / static_cast<double>(answers.size);
      double* sum = sums + 4 * body;
      sum[0] += weight * (reach.new_flow > 0 ? 1 : hits);
      sum[1] += weight * hits;
      sum[2] += weight * shares / static_cast<double>(answers.size);
      sum[3] += weight * static_cast<double>(walk.work() - work);
    }
  }
}

// For each rule, writes [3]: the pairs of entities that its body joins, those of them that its
// relation joins too, and whether they are a sample. `starts` holds each relation's entities in
// random order, and a rule stops taking them at `max_work`.
extern "C" void count_rules(const Links* links, int64_t rule_count, const int64_t* relations,
                            const Body* bodies, const int64_t* first_start, const int64_t* starts,
                            int64_t width, int64_t max_work, int64_t* counts) {
  Reach<Nothing>& reach = thread_reach();
  for (int64_t rule = 0; rule < rule_count; ++rule) {
    const Body& body = bodies[rule];
    Walk walk(*links, width);
    int64_t cases = 0, support = 0, at = first_start[body[0]];
    bool is_sample = false;
    for (; at < first_start[body[0] + 1] && walk.work() < max_work; ++at) {
      const auto start = static_cast<int32_t>(starts[at]);
      walk.start(start);
      const std::vector<Step>& paths = walk.follow(body, length_of(body));
      is_sample |= walk.is_sample();
      if (paths.empty()) continue;
      reach.start(*links, links->answers(start, static_cast<int32_t>(relations[rule])));
      reach.collect(paths);
      cases += static_cast<int64_t>(reach.ends.size());
      support += reach.answer_count;
    }
    counts[3 * rule] = cases;
    counts[3 * rule + 1] = support;
    counts[3 * rule + 2] = is_sample || at < first_start[body[0] + 1];
  }
}
