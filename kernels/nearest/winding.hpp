#pragma once

// Whether points are inside solids, by their generalised winding numbers: the solid angle of the faces, in turns.
//
// That is the signed count of the faces that a ray along +z crosses, less the solid angle of the strips that hang along
// -z from the boundary's edges. Only its nearest whole number matters, so the angles are added by multiplying complex
// numbers, and host and device agree to the bit.

#include <array>

#include "kernels/nearest/triangle.hpp"

namespace rankfold::nearest {

/// Rows of the vertices.
using Corners = std::array<Place, 3>;

/// Two layers that lie on each other hold less than this share of their area to the power 3/2.
inline constexpr double flat_share = 0x1p-24;

/// What vertices are welded by. CAD programs write one corner as 0 for one face and as 1e-16 for the next. `size` is
/// the largest coordinate of all.
RANKFOLD_HD Vector<double> without_noise(const Vector<double>& at, double size) {
  const auto cleaned = [&](double value) { return std::abs(value) < 0x1p-44 * size || value == 0 ? 0 : value; };
  return {cleaned(at.x), cleaned(at.y), cleaned(at.z)};
}

struct Places {
  Place begin = 0, end = 0;
};

/// Of a bounding volume hierarchy (BVH) in preorder, which is walked with no stack.
struct alignas(16) BvhNode {
  Box<float> box;
  /// A leaf's first item; otherwise the node that follows this one's descendants.
  Place link;
  /// Zero unless it is a leaf.
  Place items;
};

/// The same for a boundary: one edge, a run of edges, or whole loops, whose ends are equal.
struct Arc {
  Box<double> box;
  /// Of a surface within the box that lies between the edges and their chord.
  double area;
  Place from, to;
  Place after;
};

/// A closed surface, or one with holes.
struct Part {
  /// Two BVHs, of triangles and of parts.
  Places faces, cavities;
  Places boundary;
};

/// Of the edge from a to b, seen along z from the origin.
struct EdgeFunction {
  double value;
  /// Exact. By simulation of simplicity the origin is at (e, e^2), so this is zero only if the edge is vertical.
  int sign;

  RANKFOLD_HD EdgeFunction(const Vector<double>& a, const Vector<double>& b)
      : value(difference_of_products(a.x, b.y, a.y, b.x)) {
    const double decisive = value != 0 ? value : a.y != b.y ? a.y - b.y : b.x - a.x;
    sign = (decisive > 0) - (decisive < 0);
  }
};

/// 1 if the ray from the origin leaves through the triangle, and -1 if it enters.
RANKFOLD_HD int crossing(const Vector<double>& a, const Vector<double>& b, const Vector<double>& c) {
  const EdgeFunction ab(a, b), bc(b, c), ca(c, a);
  if (ab.sign != bc.sign || ab.sign != ca.sign) return 0;
  return dot(Vector<double>{bc.value, ca.value, ab.value}, {a.z, b.z, c.z}) * ab.sign > 0 ? ab.sign : 0;
}

/// A sum of half solid angles: whole turns, and the argument of a complex number.
class Turns {
 public:
  /// By stereographic projection from +z, which stays accurate where the ray passes near a corner.
  RANKFOLD_HD void add_strip(const Vector<double>& from, const Vector<double>& to) {
    const int sign = EdgeFunction(from, to).sign;
    const Vector<double> a = projected(from), b = projected(to);
    const double real = dot(a, b);
    // Never zero, so that a half turn keeps its direction.
    const double imaginary = sign * greater_of(std::abs(EdgeFunction(a, b).value), std::abs(real) * 0x1p-200);
    if (imaginary == 0) return;
    const double x = x_ * real - y_ * imaginary, y = x_ * imaginary + y_ * real;
    if ((y_ < 0) != (y < 0) && (y < 0) == (sign > 0)) whole_ += sign;
    const double scale = 1 / greater_of(std::abs(x), std::abs(y));
    x_ = x * scale;
    y_ = y * scale;
  }

  RANKFOLD_HD int rounded() const { return whole_; }
  /// The sum could change by so many radians, and round alike.
  RANKFOLD_HD double margin() const { return x_ > 0 ? 1.5 : 0.75 * std::abs(y_); }

 private:
  /// In homogeneous coordinates.
  static RANKFOLD_HD Vector<double> projected(const Vector<double>& v) {
    const double aside = v.x * v.x + v.y * v.y, length = std::sqrt(aside + v.z * v.z);
    if (v.z <= 0) return {v.x, v.y, length - v.z};
    return aside > 0 ? Vector<double>{v.x, v.y, aside / (length + v.z)} : Vector<double>{-1, 0, 0};
  }

  int whole_ = 0;
  double x_ = 1, y_ = 0;
};

template <class T>
RANKFOLD_HD bool ray_meets(const Box<T>& box, const Vector<T>& start) {
  return box.low.x <= start.x && start.x <= box.high.x && box.low.y <= start.y && start.y <= box.high.y &&
         start.z <= box.high.z;
}

/// A mesh's parts.
struct Solids {
  Vector<double> origin;
  const Vector<double>* vertices;
  const Corners* triangles;
  const BvhNode* nodes;
  const Arc* arcs;
  const Part* parts;
  /// The BVH of the parts that are no cavities.
  Places bodies;

  /// As the nodes' boxes have it. Rounding is monotonic, so they need no margin.
  RANKFOLD_HD Vector<float> narrowed(const Vector<double>& at) const {
    const Vector<double> offset = at - origin;
    return {static_cast<float>(offset.x), static_cast<float>(offset.y), static_cast<float>(offset.z)};
  }

  /// Whether `test(item)` holds for any item whose boxes are all `wanted`.
  template <class Wanted, class Test>
  RANKFOLD_HD bool any_of(Places bvh, const Wanted& wanted, const Test& test) const {
    // Two loops rather than one, so that a warp's lanes scan their leaves together.
    for (Place place = bvh.begin; place < bvh.end;) {
      Places items;
      while (place < bvh.end && items.begin == items.end) {
        const BvhNode node = nodes[place];
        const bool enters = wanted(node.box);
        if (enters) items = {node.link, node.link + node.items};
        place = enters || node.items > 0 ? place + 1 : node.link;
      }
      for (Place item = items.begin; item < items.end; ++item) {
        if (test(item)) return true;
      }
    }
    return false;
  }

  /// Whether the part's winding number exceeds a half in size.
  RANKFOLD_HD bool winds_around(const Part& part, const Vector<double>& query) const {
    const Vector<float> start = narrowed(query);
    int crossings = 0;
    const auto count = [&](Place triangle) {
      const Corners at = triangles[triangle];
      crossings += crossing(vertices[at[0]] - query, vertices[at[1]] - query, vertices[at[2]] - query);
      return false;
    };
    const auto is_met = [&](const Box<float>& box) { return ray_meets(box, start); };
    any_of(part.faces, is_met, count);
    return crossings != turns_of(part.boundary, query);
  }

  RANKFOLD_HD bool contain(const Vector<double>& query) const {
    const Vector<float> at = narrowed(query);
    const auto holds = [&](const Box<float>& box) { return ray_meets(box, at) && box.low.z <= at.z; };
    const auto winds = [&](Place part) { return winds_around(parts[part], query); };
    return any_of(bodies, holds,
                  [&](Place part) { return winds(part) && !any_of(parts[part].cavities, holds, winds); });
  }

 private:
  /// A chord stands for an arc that looks small, until the sum of those errors cannot change the answer.
  RANKFOLD_HD int turns_of(Places boundary, const Vector<double>& query) const {
    constexpr double least_solid_angle = 0x1p-30;
    for (double small = 1;; small /= 16) {
      Turns turns;
      double error = 0;
      for (Place place = boundary.begin; place < boundary.end;) {
        const Arc& arc = arcs[place++];
        if (arc.after != place) {
          const double squared = least_squared(arc.box, query);
          if (ray_meets(arc.box, query) || !(arc.area <= small * squared)) continue;
          error += arc.area / squared;
        }
        if (arc.from != arc.to) turns.add_strip(vertices[arc.from] - query, vertices[arc.to] - query);
        place = arc.after;
      }
      if (error / 2 <= turns.margin() || small < least_solid_angle) return turns.rounded();
    }
  }
};

/// Says which of some queries are inside.
template <class T>
struct Classification {
  Solids solids;
  Rows<T> queries;
  double z_scale;
  /// If they have been ordered, it is faster to take them so.
  Queries<T> ordered;
  /// For each row. Those that are not finite may be left alone.
  bool* inside;

  RANKFOLD_HD Index count() const { return ordered.points ? ordered.count : queries.count; }

  RANKFOLD_HD void operator()(Index place) const {
    const Index row = ordered.points ? ordered.points[place].row : place;
    const Vector<T> at = queries.stored(row);
    const Vector<double> scaled{at.x, at.y, at.z * z_scale};
    inside[row] = solids.contain(scaled);
  }
};

template <class T>
void classify(const Cpu& cpu, const Classification<T>& job);
template <class T>
void classify(const Gpu& gpu, const Classification<T>& job);

}  // namespace rankfold::nearest
