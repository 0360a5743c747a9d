#include "algorithms/points/meshes/solids.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/cpu/parallel.hpp"

namespace rankfold::algorithms {
namespace {

using nearest::BvhNode, nearest::Corners, nearest::Place, nearest::Places;
using Box = nearest::Box<float>;
using Vector = nearest::Vector<double>;
using Triangle = std::array<Vector, 3>;

constexpr std::size_t triangles_per_leaf = 2;
// A BVH's subtrees of up to so many items are shared among the threads.
constexpr std::size_t items_per_task = 1 << 15;
// Surfaces that are within this share of a triangle's size only touch.
constexpr double touching_share = 0x1p-16;

struct Item {
  Box box;
  Place number;
};

Box box_around(std::span<const Item> items) {
  Box box = Box::empty();
  for (const Item& item : items) box.include(item.box);
  return box;
}

/// Moves the first `count` to the front, along the axis in which they are farthest apart.
void split(std::span<Item> items, std::size_t count) {
  Box lows = Box::empty();
  for (const Item& item : items) lows.include(item.box.low);
  const nearest::Vector<float> sides = lows.half_sides();
  using Lows = nearest::Vector<float>;
  const auto axis = sides.x == sides.largest() ? &Lows::x : sides.y == sides.largest() ? &Lows::y : &Lows::z;
  std::ranges::nth_element(items, items.begin() + static_cast<Index>(count), {},
                           [&](const Item& item) { return item.box.low.*axis; });
}

bool overlap(const Box& a, const Box& b) { return !((a.low - b.high).largest() > 0 || (b.low - a.high).largest() > 0); }
bool covers(const Box& a, const Box& b) { return !((a.low - b.low).largest() > 0 || (b.high - a.high).largest() > 0); }

/// Whether an edge of the first goes right through the second.
bool pierces(const Triangle& first, const Triangle& second) {
  const Vector normal = normalised(cross(second[1] - second[0], second[2] - second[0]));
  for (int edge = 0; edge < 3; ++edge) {
    const Vector from = first[edge], step = first[(edge + 1) % 3] - from;
    const double before = dot(from - second[0], normal), after = before + dot(step, normal);
    const double margin = touching_share * std::sqrt(squared_length(step));
    if (!(std::min(before, after) < -margin && std::max(before, after) > margin)) continue;
    const Vector hit = from + step * (before / (before - after));
    const auto is_within = [&](int side) {
      return dot(cross(normalised(second[(side + 1) % 3] - second[side]), hit - second[side]), normal) > margin;
    };
    if (is_within(0) && is_within(1) && is_within(2)) return true;
  }
  return false;
}

std::vector<Place> vertices_of(const Shell& shell) {
  std::vector<Place> rows;
  for (const Corners& corners : shell.faces) rows.insert(rows.end(), corners.begin(), corners.end());
  std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

}  // namespace

class SolidParts::Builder {
 public:
  Builder(SolidParts& made, std::vector<Shell> shells, int threads)
      : made_(made), shells_(std::move(shells)), threads_(threads) {}

  void run() {
    std::erase_if(shells_, [](const Shell& shell) { return !std::isfinite(shell.volume); });
    if (shells_.empty()) return;
    made_.origin_ = made_.vertices_[shells_.front().faces.front()[0]];
    drop_copies();
    std::ranges::stable_sort(shells_, std::greater{}, [](const Shell& shell) { return std::abs(shell.volume); });
    for (const Shell& shell : shells_) {
      const Places faces = add_faces(shell.faces);
      parts_.push_back({made_.nodes_[faces.begin].box, static_cast<Place>(parts_.size())});
      made_.parts_.push_back({.faces = faces, .boundary = add_boundary(shell.loops)});
    }
    nest();
  }

 private:
  Triangle points_of(const Corners& at) const {
    return {made_.vertices_[at[0]], made_.vertices_[at[1]], made_.vertices_[at[2]]};
  }

  Box box_of(std::span<const Place> rows) const {
    const nearest::Solids solids = made_.view();
    Box box = Box::empty();
    for (const Place row : rows) box.include(solids.narrowed(made_.vertices_[row]));
    return box;
  }

  /// Of shells with the same vertices, the file's first counts.
  void drop_copies() {
    std::map<std::pair<Place, Place>, std::vector<Shell*>> by_ends;
    for (Shell& shell : shells_) {
      std::pair<Place, Place> ends{nearest::nowhere, 0};
      for (const auto [a, b, c] : shell.faces)
        ends = {std::min({ends.first, a, b, c}), std::max({ends.second, a, b, c})};
      by_ends[ends].push_back(&shell);
    }
    for (const auto& [ends, alike] : by_ends) {
      if (alike.size() == 1) continue;
      std::map<std::vector<Place>, Shell*> firsts;
      for (Shell* shell : alike) {
        Shell* first = firsts.try_emplace(vertices_of(*shell), shell).first->second;
        first->is_two_sided |= first->is_reversed != shell->is_reversed;
        if (first != shell) shell->faces.clear();
      }
    }
    std::erase_if(shells_, [](const Shell& shell) { return shell.faces.empty(); });
  }

  struct Subtree {
    std::span<Item> items;
    Place root;
  };

  /// Sorts the items into a new BVH. `link_of(item)` names a leaf's first.
  template <class LinkOf>
  Places add_bvh(std::span<Item> items, std::size_t per_leaf, const LinkOf& link_of) {
    if (items.empty()) return {};
    const auto leaves_in = [&](std::span<Item> some) { return static_cast<Place>((some.size() - 1) / per_leaf + 1); };
    const auto begin = static_cast<Place>(made_.nodes_.size());
    made_.nodes_.resize(begin + 2 * leaves_in(items) - 1);
    std::vector<Subtree> tasks;
    const auto fill = [&](const auto& self, const Subtree& tree, bool defers) -> void {
      if (defers && tree.items.size() <= items_per_task) return tasks.push_back(tree);
      const Place leaves = leaves_in(tree.items), left = leaves / 2;
      BvhNode& node = made_.nodes_[tree.root] = {box_around(tree.items), tree.root + 2 * leaves - 1, 0};
      if (leaves == 1) {
        node = {node.box, link_of(tree.items.front()), static_cast<Place>(tree.items.size())};
        return;
      }
      split(tree.items, left * per_leaf);
      self(self, {tree.items.first(left * per_leaf), tree.root + 1}, defers);
      self(self, {tree.items.subspan(left * per_leaf), tree.root + 2 * left}, defers);
    };
    fill(fill, {items, begin}, items.size() > items_per_task);
    if (!tasks.empty())
      parallel_for(threads_, std::ssize(tasks), 1, [&](Range task, int) { fill(fill, tasks[task.begin], false); });
    return {begin, static_cast<Place>(made_.nodes_.size())};
  }

  Places add_faces(std::span<const Corners> faces) {
    std::vector<Item> items;
    items.reserve(faces.size());
    for (const Corners& corners : faces) items.push_back({box_of(corners), static_cast<Place>(items.size())});
    const Index first = std::ssize(made_.triangles_);
    const Places bvh = add_bvh(items, triangles_per_leaf,
                               [&](const Item& item) { return static_cast<Place>(first + (&item - items.data())); });
    for (const Item& item : items) made_.triangles_.push_back(faces[item.number]);
    return bvh;
  }

  Places add_parts(std::vector<Item> items) { return add_bvh(items, 1, std::mem_fn(&Item::number)); }

  /// Adds an arc, and those under it. Each half adds its own, and returns it.
  template <class First, class Second>
  nearest::Arc add_arc(const First& add_first, const Second& add_second) {
    std::vector<nearest::Arc>& arcs = made_.arcs_;
    const std::size_t place = arcs.size();
    arcs.emplace_back();
    nearest::Arc arc = add_first();
    const nearest::Arc second = add_second();
    arc.box.include(second.box);
    arc.area += second.area;
    if (arc.to == second.from) {
      const auto [a, b, c] = points_of({arc.from, arc.to, second.to});
      arc.area += std::sqrt(squared_length(cross(b - a, c - a))) / 2;
      arc.to = second.to;
    }
    arc.after = second.after;
    return arcs[place] = arc;
  }

  nearest::Arc add_edges(std::span<const Place> loop, std::size_t begin, std::size_t end) {
    const std::size_t middle = std::midpoint(begin, end);
    if (middle > begin)
      return add_arc([&] { return add_edges(loop, begin, middle); }, [&] { return add_edges(loop, middle, end); });
    const Place from = loop[begin], to = loop[end % loop.size()];
    nearest::Box<double> box{made_.vertices_[from], made_.vertices_[from]};
    box.include(made_.vertices_[to]);
    return made_.arcs_.emplace_back(nearest::Arc{box, 0, from, to, static_cast<Place>(made_.arcs_.size() + 1)});
  }

  nearest::Arc add_loops(std::span<const std::vector<Place>> loops, std::span<Item> items) {
    const std::size_t half = items.size() / 2;
    if (half == 0) return add_edges(loops[items[0].number], 0, loops[items[0].number].size());
    split(items, half);
    return add_arc([&] { return add_loops(loops, items.first(half)); },
                   [&] { return add_loops(loops, items.subspan(half)); });
  }

  Places add_boundary(std::span<const std::vector<Place>> loops) {
    if (loops.empty()) return {};
    std::vector<Item> items;
    for (const std::vector<Place>& loop : loops) items.push_back({box_of(loop), static_cast<Place>(items.size())});
    const auto begin = static_cast<Place>(made_.arcs_.size());
    return {begin, add_loops(loops, items).after};
  }

  /// The inner one may touch the outer, but not cross it.
  bool contains(Place outer, Place inner) const {
    const nearest::Solids solids = made_.view();
    const nearest::Part& part = solids.parts[outer];
    const double inwards = std::copysign(touching_share, -shells_[inner].volume);
    return std::ranges::all_of(shells_[inner].faces, [&](const Corners& corners) {
      const Triangle face = points_of(corners);
      const Vector u = face[1] - face[0], v = face[2] - face[0], normal = cross(u, v);
      const Vector step = normal * (inwards / std::sqrt(std::sqrt(squared_length(normal))));
      if (step.finite() && !solids.winds_around(part, face[0] + ((u + v) * (1.0 / 3) + step))) return false;
      const auto is_near = [own = box_of(corners)](const Box& box) { return overlap(box, own); };
      return !solids.any_of(part.faces, is_near, [&](Place triangle) {
        const Triangle other = points_of(solids.triangles[triangle]);
        return pierces(face, other) || pierces(other, face);
      });
    });
  }

  /// The earlier parts whose boxes cover this one's, from the smallest up.
  std::vector<Place> parts_around(const Item& part, Places all) const {
    std::vector<Place> around;
    const auto covers_it = [&](const Box& box) { return covers(box, part.box); };
    made_.view().any_of(all, covers_it, [&](Place other) {
      if (other < part.number) around.push_back(other);
      return false;
    });
    std::ranges::sort(around, std::greater{});
    return around;
  }

  /// The least part that contains it, if it is reversed within that. One that is also there the right way round is an
  /// insert that fills the cavity.
  std::optional<Place> body_around(const Item& part, Places all) const {
    const Shell& shell = shells_[part.number];
    const auto is_opposed = [&](Place other) {
      return shells_[other].is_reversed != shell.is_reversed && (shells_[other].is_two_sided || !shell.is_two_sided);
    };
    const std::vector<Place> around = parts_around(part, all);
    if (std::ranges::none_of(around, is_opposed)) return std::nullopt;
    const auto least = std::ranges::find_if(around, [&](Place other) { return contains(other, part.number); });
    return least != around.end() && is_opposed(*least) ? std::optional(*least) : std::nullopt;
  }

  void nest() {
    const Places all = add_parts(parts_);
    std::vector<std::optional<Place>> around;
    std::set<std::optional<Index>> solid_families;
    for (const Item& part : parts_) {
      const std::optional<Index> family = shells_[part.number].family;
      if (!around.emplace_back(body_around(part, all)) && family) solid_families.insert(family);
    }
    std::vector<Item> bodies;
    std::vector<std::vector<Item>> cavities(parts_.size());
    std::vector<bool> is_cavity(parts_.size());
    for (const Item& part : parts_) {
      const std::optional<Place> body = around[part.number];
      is_cavity[part.number] = body && !is_cavity[*body] && !solid_families.contains(shells_[part.number].family);
      (is_cavity[part.number] ? cavities[*body] : bodies).push_back(part);
    }
    made_.nodes_.resize(all.begin);
    made_.bodies_ = add_parts(bodies);
    for (const Item& body : bodies) made_.parts_[body.number].cavities = add_parts(std::move(cavities[body.number]));
  }

  SolidParts& made_;
  /// From the largest down, as the parts are.
  std::vector<Shell> shells_;
  int threads_;
  std::vector<Item> parts_;
};

SolidParts::SolidParts(std::vector<Vector> vertices, std::vector<Shell> shells, int threads)
    : vertices_(std::move(vertices)) {
  Builder(*this, std::move(shells), threads).run();
}

nearest::Solids SolidParts::view() const {
  return placed([](const auto& array) { return array.data(); });
}

Index SolidParts::bytes() const {
  Scratch memory;
  placed([&]<class T>(const std::vector<T>& array) { return memory.take<T>(std::ssize(array)); });
  return memory.used();
}

nearest::Solids SolidParts::upload(const Device& device, Scratch memory) const {
  return placed([&]<class T>(const std::vector<T>& array) {
    T* copy = memory.take<T>(std::ssize(array));
    if (!array.empty()) device.upload(copy, array.data(), std::ssize(array) * Index{sizeof(T)});
    return copy;
  });
}

}  // namespace rankfold::algorithms
