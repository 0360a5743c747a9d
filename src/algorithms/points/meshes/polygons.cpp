#include <algorithm>

#include "algorithms/points/meshes/meshes.hpp"
#include "kernels/nearest/triangle.hpp"

namespace rankfold::algorithms {
namespace {

using Vector = nearest::Vector<double>;
using TriangleRows = std::array<Index, 3>;

// A fan's triangle may turn backwards by this share of the face's area, as rounding makes a flat one do.
constexpr double negligible_area = 0x1p-40;

/// A face's corners in the plane of the two axes that it is nearest to, anticlockwise.
class Outline {
 public:
  Outline(std::span<const TriangleRows> fan, std::span<const Vector> vertices, const Vector& normal) {
    const Vector sizes = magnitudes(normal);
    const int up = sizes.x == sizes.largest() ? 0 : sizes.y == sizes.largest() ? 1 : 2;
    const int across = (up + (normal.along(up) > 0 ? 1 : 2)) % 3, count = static_cast<int>(fan.size()) + 2;
    for (int i = 0; i < count; ++i) {
      const Index row = i < 2 ? fan[0][i] : fan[i - 2][2];
      const Vector& at = vertices[row];
      corners_.push_back({at.along(across), at.along(3 - up - across), row, (i + count - 1) % count, (i + 1) % count});
    }
    for (int i = 0; i < count; ++i) {
      if (turn_at(corners_[i]) <= 0) reflex_.emplace_back(corners_[i].x, i);
    }
    std::ranges::sort(reflex_);
  }

  void cut(std::span<TriangleRows> triangles) {
    int tip = 0;
    bool is_simple = true;
    for (Index left = std::ssize(corners_); left > 2; --left) {
      // One that crosses itself may have no ear, and the rest of it is then cut as it comes.
      for (Index tried = 1; is_simple && !is_ear(corners_[tip]); ++tried) {
        tip = corners_[tip].next;
        is_simple = tried < left;
      }
      Corner& ear = corners_[tip];
      Corner &previous = corners_[ear.previous], &next = corners_[ear.next];
      triangles[corners_.size() - left] = {previous.row, ear.row, next.row};
      previous.next = ear.next;
      next.previous = ear.previous;
      ear.is_cut = true;
      // Leaving one out avoids a fan of slivers, but a spike goes at once, since it would hide its neighbours' turns.
      tip = is_spike(previous) ? ear.previous : is_spike(next) ? ear.next : next.next;
    }
  }

 private:
  struct Corner {
    double x, y;
    Index row;
    int previous, next;
    bool is_cut = false;

    bool is_at(const Corner& other) const { return x == other.x && y == other.y; }
  };

  static double turn(const Corner& a, const Corner& b, const Corner& c) {
    return nearest::difference_of_products(a.x - c.x, b.y - c.y, a.y - c.y, b.x - c.x);
  }
  double turn_at(const Corner& b) const { return turn(corners_[b.previous], b, corners_[b.next]); }

  /// Whether the outline stands still at a corner, or goes back the way that it came.
  bool is_spike(const Corner& b) const {
    const Corner &a = corners_[b.previous], &c = corners_[b.next];
    return turn(a, b, c) == 0 && (a.x - b.x) * (c.x - b.x) + (a.y - b.y) * (c.y - b.y) >= 0;
  }

  bool is_ear(const Corner& b) const {
    if (turn_at(b) <= 0) return is_spike(b);
    const Corner &a = corners_[b.previous], &c = corners_[b.next];
    const auto [west, east] = std::minmax({a.x, b.x, c.x});
    for (auto entry = std::ranges::lower_bound(reflex_, std::pair(west, 0));
         entry != reflex_.end() && entry->first <= east; ++entry) {
      const Corner& p = corners_[entry->second];
      // The bridge to a hole passes its two ends twice.
      if (p.is_cut || p.is_at(a) || p.is_at(b) || p.is_at(c)) continue;
      if (turn(a, b, p) >= 0 && turn(b, c, p) >= 0 && turn(c, a, p) >= 0) return false;
    }
    return true;
  }

  std::vector<Corner> corners_;
  /// Only these can lie within an ear. They are sorted by x.
  std::vector<std::pair<double, int>> reflex_;
};

void cut_if_concave(std::span<TriangleRows> fan, std::span<const Vector> vertices) {
  const auto normal_of = [&](const TriangleRows& at) {
    return cross(vertices[at[1]] - vertices[at[0]], vertices[at[2]] - vertices[at[0]]);
  };
  Vector normal{};
  for (const TriangleRows& triangle : fan) normal = normal + normal_of(triangle);
  const auto turns_back = [&](const TriangleRows& triangle) {
    return dot(normal_of(triangle), normal) < -negligible_area * squared_length(normal);
  };
  if (normal.finite() && std::ranges::any_of(fan, turns_back)) Outline(fan, vertices, normal).cut(fan);
}

}  // namespace

void cut_concave_faces(io::Faces& faces, std::span<const Vector> vertices) {
  const std::vector<Index>& owners = faces.owners;
  for (std::size_t first = 0, end = 0; first < owners.size(); first = end) {
    while (end < owners.size() && owners[end] == owners[first]) ++end;
    if (end - first > 1) cut_if_concave(std::span(faces.triangles).subspan(first, end - first), vertices);
  }
}

}  // namespace rankfold::algorithms
