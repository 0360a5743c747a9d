#include "io/las/las.hpp"
#include "io/lines/cells.hpp"
#include "io/rows.hpp"

namespace rankfold::io {
namespace {

constexpr int deepest_nesting = 16;

using Keywords = std::initializer_list<std::string_view>;

/// KEYWORD["value", 1, CHILD[...]], with the keyword in lower case.
struct WktNode {
  std::string keyword;
  std::vector<std::string_view> values;
  std::vector<WktNode> children;

  const WktNode* child(Keywords keywords) const {
    const auto found = std::ranges::find_first_of(children, keywords, {}, &WktNode::keyword);
    return found == children.end() ? nullptr : &*found;
  }

  /// The first at any depth.
  const WktNode* find(Keywords keywords) const {
    for (const WktNode& node : children) {
      if (std::ranges::count(keywords, node.keyword) > 0) return &node;
      if (const WktNode* found = node.find(keywords)) return found;
    }
    return nullptr;
  }
};

/// Takes what `node` holds off `text`, up to its closing bracket.
void read_contents(std::string_view& text, WktNode& node, int depth) {
  const auto take = [&](std::size_t length) {
    const std::string_view taken = text.substr(0, length);
    text.remove_prefix(taken.size());
    return taken;
  };
  const auto skip = [&](std::string_view characters) { take(text.find_first_not_of(characters)); };
  for (skip(", \t\r\n"); !text.empty() && depth < deepest_nesting; skip(", \t\r\n")) {
    if (text.starts_with(']') || text.starts_with(')')) return text.remove_prefix(1);
    if (text.starts_with('"')) {
      take(1);
      node.values.push_back(take(text.find('"')));
      take(1);
      continue;
    }
    const std::string_view word = take(text.find_first_of("[](),\" \t\r\n"));
    skip(" \t\r\n");
    if (text.starts_with('[') || text.starts_with('(')) {
      take(1);
      read_contents(text, node.children.emplace_back(WktNode{lower_case(word)}), depth + 1);
    } else {
      node.values.push_back(word);
    }
  }
}

/// 0 if it has none.
Index epsg_code_of(const WktNode* system) {
  const WktNode* id = system ? system->child({"authority", "id"}) : nullptr;
  const bool is_epsg = id && id->values.size() > 1 && lower_case(id->values[0]) == "epsg";
  return is_epsg ? parse_count(id->values[1]).value_or(0) : 0;
}

double unit_of(const WktNode* system) {
  if (!system) return 0;
  const WktNode* unit = system->child({"unit", "lengthunit"});
  if (const WktNode* axis = system->child({"axis"}); axis && !unit) unit = axis->child({"unit", "lengthunit"});
  return unit && unit->values.size() > 1 ? parse_real(unit->values[1]).value_or(0) : 0;
}

class GeoKeys {
 public:
  enum Key {
    model = 1024,
    citation = 1026,
    geographic_system = 2048,
    projected_system = 3072,
    projected_citation = 3073,
    projected_unit = 3076,
    vertical_system = 4096,
    vertical_unit = 4099,
  };

  GeoKeys(std::string_view directory, std::string_view text) : directory_(directory), text_(text) {}

  /// 0 if it is absent or user-defined.
  Index code(Key key) const {
    constexpr int user_defined = 32767;
    const Entry entry = find(key);
    return entry.location == 0 && entry.value < user_defined ? entry.value : 0;
  }

  std::string_view words(Key key) const {
    constexpr int in_text = 34737;
    const Entry entry = find(key);
    if (entry.location != in_text || entry.value > text_.size()) return {};
    const std::string_view found = text_.substr(entry.value, entry.count);
    return found.substr(0, std::min(found.find('|'), found.find('\0')));
  }

  /// In metres, for the metre, the foot and the US survey foot; else 0.
  double unit(Key key) const {
    const Index unit = code(key);
    return unit == 9001 ? 1 : unit == 9002 ? 0.3048 : unit == 9003 ? 1200.0 / 3937 : 0;
  }

 private:
  struct Entry {
    std::uint16_t key, location, count, value;
  };

  /// The directory's own header is as long as an entry.
  Entry find(Key key) const {
    for (std::size_t at = sizeof(Entry); at + sizeof(Entry) <= directory_.size(); at += sizeof(Entry)) {
      if (const auto entry = load<Entry>(&directory_[at]); entry.key == key) return entry;
    }
    return {};
  }

  std::string_view directory_;
  std::string_view text_;
};

}  // namespace

CoordinateSystem system_from_wkt(std::string_view text) {
  WktNode root;
  text = text.substr(0, text.find('\0'));
  read_contents(text, root, 0);
  const WktNode* plan = root.find({"projcs", "projcrs", "projectedcrs", "geogcs", "geogcrs", "geographiccrs", "geoccs",
                                   "geodcrs", "geodeticcrs", "local_cs", "engcrs"});
  if (!plan) return {};
  const WktNode* height = root.find({"vert_cs", "vertcs", "vertcrs", "verticalcrs"});
  const WktNode* axes = plan->child({"cs"});
  const bool in_degrees = plan->keyword.starts_with("geog") ||
                          (axes && !axes->values.empty() && lower_case(axes->values[0]) == "ellipsoidal");
  return {epsg_code_of(plan), epsg_code_of(height),           std::string(plan->values.empty() ? "" : plan->values[0]),
          in_degrees,         in_degrees ? 0 : unit_of(plan), unit_of(height)};
}

CoordinateSystem system_from_geo_keys(std::string_view directory, std::string_view text) {
  constexpr Index geographic_model = 2;
  const GeoKeys keys(directory, text);
  const Index model = keys.code(GeoKeys::model), projected = keys.code(GeoKeys::projected_system);
  const Index geographic = keys.code(GeoKeys::geographic_system);
  const bool in_degrees = projected == 0 && (model == geographic_model || (model == 0 && geographic != 0));
  std::string_view title = keys.words(GeoKeys::projected_citation);
  if (title.empty()) title = keys.words(GeoKeys::citation);
  return {in_degrees ? geographic : projected, keys.code(GeoKeys::vertical_system), std::string(title), in_degrees,
          keys.unit(GeoKeys::projected_unit),  keys.unit(GeoKeys::vertical_unit)};
}

}  // namespace rankfold::io
