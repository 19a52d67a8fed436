// Follows a path of relations through the graph, in bounded work.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

constexpr int kMaxLength = 5;
constexpr int32_t kNone = -1;

// The relations of a path, padded with kNone.
using Body = std::array<int32_t, kMaxLength>;

inline int length_of(const Body& body) {
  return static_cast<int>(std::find(body.begin(), body.end(), kNone) - body.begin());
}

// Entities in rising order.
struct Span {
  const int32_t* first = nullptr;
  int64_t size = 0;

  bool has(int32_t entity) const { return std::binary_search(first, first + size, entity); }
};

// The arrays of links.py. A group is the answers of one entity under one relation.
struct Links {
  int64_t entity_count;
  int64_t relation_count;  // without the reciprocals
  const int64_t* first_group;
  const int32_t* group_relations;
  const int64_t* first_answer;
  const int32_t* all_answers;
  const int64_t* first_neighbour;
  const int32_t* all_neighbours;

  int32_t reciprocal(int32_t relation) const {
    return static_cast<int32_t>(relation < relation_count ? relation + relation_count
                                                          : relation - relation_count);
  }

  Span group(int64_t at) const {
    return {all_answers + first_answer[at], first_answer[at + 1] - first_answer[at]};
  }

  Span answers(int32_t entity, int32_t relation) const {
    int64_t at = first_group[entity], count = first_group[entity + 1] - at;
    if (count == 0) return {};
    // Most of a walk's time is spent here, and this search has no branch to mispredict.
    while (count > 1) {
      const int64_t half = count / 2;
      at += group_relations[at + half] <= relation ? half : 0;
      count -= half;
    }
    return group_relations[at] == relation ? group(at) : Span{};
  }

  Span neighbours(int32_t entity) const {
    return {all_neighbours + first_neighbour[entity],
            first_neighbour[entity + 1] - first_neighbour[entity]};
  }

  int64_t degree(int32_t entity) const {
    return first_answer[first_group[entity + 1]] - first_answer[first_group[entity]];
  }

  Body reversed(const Body& body) const {
    Body result = body;
    const int length = length_of(body);
    for (int at = 0; at < length; ++at) result[at] = reciprocal(body[length - 1 - at]);
    return result;
  }
};

// The end of a path.
struct Step {
  int32_t entity;
  int32_t parent;  // its place among the paths that are one step shorter
  float flow;      // the chance that a random walk along the relations takes this path
};

// The paths from one entity. None visits an entity twice, so a path of two steps or more never
// uses a fact that joins its own ends. Past `width` paths, a step keeps an even sample.
class Walk {
 public:
  Walk(const Links& links, int64_t width) : links_(links), width_(width) {}

  void start(int32_t entity) {
    levels_[0].assign(1, {entity, kNone, 1.0f});
    depth_ = 0;
  }

  // The paths along the first `length` relations. Steps shared with the last call are reused.
  const std::vector<Step>& follow(const Body& body, int length) {
    int level = 0;
    while (level < std::min(depth_, length) && body_[level] == body[level]) ++level;
    for (; level < length; ++level) extend(level, body[level]);
    body_ = body;
    depth_ = length;
    return levels_[length];
  }

  // Writes the `level` + 1 entities of a path, in order.
  void trace(int level, int32_t place, int32_t* entities) const {
    for (; level >= 0; --level) {
      entities[level] = levels_[level][place].entity;
      place = levels_[level][place].parent;
    }
  }

  bool is_sample() const { return is_sample_[depth_]; }
  int64_t work() const { return work_; }

 private:
  void extend(int level, int32_t relation) {
    const std::vector<Step>& from = levels_[level];
    std::vector<Step>& to = levels_[level + 1];
    to.clear();
    spans_.clear();
    int64_t total = 0;
    for (const Step& step : from) {
      spans_.push_back(links_.answers(step.entity, relation));
      total += spans_.back().size;
    }
    const int64_t stride = total <= width_ ? 1 : (total + width_ - 1) / width_;
    is_sample_[level + 1] = is_sample_[level] || stride > 1;
    int64_t at = 0;
    for (int32_t place = 0; place < static_cast<int32_t>(from.size()); ++place) {
      const Span span = spans_[place];
      if (at < span.size) {
        int32_t visited[kMaxLength + 1];
        std::fill_n(visited, kMaxLength + 1, kNone);
        trace(level, place, visited);
        const float flow = from[place].flow / static_cast<float>(span.size);
        for (; at < span.size; at += stride) {
          bool is_visited = false;
          for (int earlier = 0; earlier < kMaxLength; ++earlier) {
            is_visited |= visited[earlier] == span.first[at];
          }
          if (!is_visited) to.push_back({span.first[at], place, flow});
        }
      }
      at -= span.size;
    }
    work_ += static_cast<int64_t>(from.size() + to.size());
  }

  const Links& links_;
  const int64_t width_;
  std::array<std::vector<Step>, kMaxLength + 1> levels_;
  std::array<bool, kMaxLength + 1> is_sample_{};
  std::vector<Span> spans_;
  Body body_{};
  int depth_ = 0;
  int64_t work_ = 0;
};

// A value for each of the few entities that a query reaches. Clearing costs only those few.
template <typename Value>
class EntityMap {
 public:
  void reset(int64_t entity_count) {
    for (int32_t entity : entities) places_[entity] = kNone;
    entities.clear();
    values.clear();
    if (static_cast<int64_t>(places_.size()) < entity_count) places_.resize(entity_count, kNone);
  }

  int32_t find(int32_t entity) const { return places_[entity]; }

  int32_t add(int32_t entity, const Value& value) {
    entities.push_back(entity);
    values.push_back(value);
    return places_[entity] = static_cast<int32_t>(entities.size()) - 1;
  }

  std::vector<int32_t> entities;
  std::vector<Value> values;

 private:
  std::vector<int32_t> places_;
};

// The entities that one rule reaches from one start, each with its paths added up.
template <typename Value>
class Reach {
 public:
  struct Entry {
    int32_t paths = 0;
    float flow = 0;
    bool is_answer = false;  // the graph has the fact that the rule implies
    Value value{};           // the caller's, kept from rule to rule
  };

  void start(const Links& links, Span answers) {
    map.reset(links.entity_count);
    answers_ = answers;
    ends.clear();
  }

  void collect(const std::vector<Step>& paths) {
    for (int32_t place : ends) map.values[place].paths = 0;
    ends.clear();
    answer_count = 0;
    new_flow = 0;
    for (const Step& step : paths) {
      const int32_t place = place_of(step.entity);
      Entry& entry = map.values[place];
      if (entry.paths++ == 0) {
        entry.flow = 0;
        ends.push_back(place);
        answer_count += entry.is_answer;
      }
      entry.flow += step.flow;
      new_flow += entry.is_answer ? 0 : step.flow;
    }
  }

  int32_t place_of(int32_t entity) {
    const int32_t place = map.find(entity);
    return place != kNone ? place : map.add(entity, {0, 0, answers_.has(entity), {}});
  }

  EntityMap<Entry> map;
  std::vector<int32_t> ends;  // places in the map
  int64_t answer_count = 0;   // of the ends
  float new_flow = 0;         // into the ends that are not answers

 private:
  Span answers_;
};
