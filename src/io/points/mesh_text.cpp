#include "io/points/mesh_text.hpp"

#include "core/error.hpp"
#include "io/columns.hpp"
#include "io/lines/held_text.hpp"
#include "io/lines/lines.hpp"

namespace rankfold::io {
namespace {

/// How far into a piece its first line is looked for.
constexpr Index look_bytes = kibibyte;

/// Joins continued lines, and splits them into words.
class LineReader {
 public:
  explicit LineReader(std::string_view text) : rest(text) {}

  /// False at the end. There may be no words.
  bool next() {
    continued_.clear();
    while (!rest.empty()) {
      last_line = take_line(rest);
      const std::string_view line = trimmed(last_line.substr(0, last_line.find('#')));
      if (!line.ends_with('\\')) {
        split_words(continued_.empty() ? line : continued_.append(line));
        return true;
      }
      continued_.append(line).back() = ' ';
    }
    return false;
  }

  std::string_view rest, last_line;
  std::vector<std::string_view> words;

 private:
  void split_words(std::string_view line) {
    words.clear();
    const auto is_blank = [](char letter) { return letter == ' ' || letter == '\t'; };
    for (const char* start = std::find_if_not(line.begin(), line.end(), is_blank); start != line.end();) {
      const char* end = std::find_if(start, line.end(), is_blank);
      words.emplace_back(start, end);
      start = std::find_if_not(end, line.end(), is_blank);
    }
  }

  std::string continued_;
};

std::array<double, 3> parse_vertex(Words words, Index first) {
  std::array<double, 3> vertex{};
  for (Index column = first; column < first + 3; ++column) {
    if (column >= std::ssize(words)) throw CellError{column, "a vertex needs x, y and z"};
    const std::optional<double> value = parse_real(words[column]);
    if (!value) throw CellError{column, why_not_a_number(words[column])};
    vertex[column - first] = *value;
  }
  return vertex;
}

class Pieces {
 public:
  Pieces(const File& file, const MeshGrammar& grammar) : file_(file), grammar_(grammar) {}

  Index count() const { return ceil_div(std::max<Index>(file_.size() - grammar_.origin, 0), bytes_per_block); }

  /// One in which no start is found is empty, and its lines go to the one before.
  Range bytes_of(Index piece) const {
    const std::optional<Index> begin = start_of(piece);
    if (!begin) return {};
    while (++piece < count()) {
      if (const std::optional<Index> end = start_of(piece)) return {*begin, *end};
    }
    return {*begin, file_.size()};
  }

  /// Collective. Each block's row is the number of counted lines before it.
  std::vector<BlockStart> skim(const Team& team) const {
    const auto skim_one = [&](Index piece) {
      const Range bytes = bytes_of(piece);
      Index counted = 0;
      for_each_line(file_, bytes, [&](Words words) {
        counted += grammar_.counts(words);
        return true;
      });
      return BlockStart{counted, bytes.end};
    };
    std::vector<BlockStart> blocks{{0, grammar_.origin}};
    for (const auto& [counted, end] : team.gather(file_.name(), count(), skim_one)) {
      if (end > blocks.back().offset) blocks.push_back({blocks.back().row + counted, end});
    }
    return blocks;
  }

  MeshPiece parse(const BlockStart& start, const BlockStart& end, bool checks_vertices) const {
    MeshPiece piece{start.row};
    for_each_line(file_, {start.offset, end.offset}, [&](Words words) {
      const bool counts = grammar_.counts(words);
      if (!counts || piece.counted >= grammar_.most_vertices) {
        grammar_.take(words, piece);
      } else if (checks_vertices) {
        parse_vertex(words, grammar_.x_word);
      }
      piece.counted += counts;
      return true;
    });
    if (piece.counted != end.row) reject_changed_file(file_.name());
    return piece;
  }

 private:
  std::optional<Index> start_of(Index piece) const {
    if (piece == 0) return grammar_.origin;
    const Index from = grammar_.origin + piece * bytes_per_block;
    const HeldText lines(file_, find_lines(file_, {from, std::min(from + look_bytes, file_.size())}, grammar_.origin));
    for (LineReader reader(lines.text()); reader.next();) {
      const Index end = lines.offset_of(reader.rest);
      if (!reader.words.empty() && grammar_.may_end(reader.words) && end < from + bytes_per_block) return end;
    }
    return std::nullopt;
  }

  const File& file_;
  const MeshGrammar& grammar_;
};

class TextVertices final : public BlockSource {
 public:
  TextVertices(File file, const std::vector<BlockStart>& blocks, MeshGrammar grammar, const std::vector<Index>& axes)
      : BlockSource(std::move(file), blocks, DType::float64, table_shape(blocks.back().row, std::ssize(axes))),
        counts_(std::move(grammar.counts)),
        x_word_(grammar.x_word),
        axes_(axes) {}

 private:
  void decode(std::string_view bytes, Range rows, std::byte* destination) const override {
    LineReader reader(bytes);
    try {
      for (Index row = 0; row < rows.end;) {
        if (!reader.next()) reject_changed_file();
        if (reader.words.empty() || !counts_(reader.words) || row++ < rows.begin) continue;
        const std::array<double, 3> vertex = parse_vertex(reader.words, x_word_);
        for (const Index axis : axes_) destination = store(destination, vertex[axis]);
      }
    } catch (const CellError&) {
      reject_changed_file();
    }
  }

  std::function<bool(Words)> counts_;
  Index x_word_;
  std::vector<Index> axes_;
};

}  // namespace

Index for_each_line(const File& file, Range bytes, const std::function<bool(Words)>& take) {
  const HeldText lines(file, bytes);
  LineReader reader(lines.text());
  try {
    while (reader.next() && (reader.words.empty() || take(reader.words))) {
    }
  } catch (const CellError& error) {
    reject_line(file, lines.offset_of(reader.last_line), error);
  }
  return lines.offset_of(reader.rest);
}

Index count_at(Words words, Index column, const char* what) {
  if (column >= std::ssize(words)) throw CellError{column, fmt::format("{} is missing", what)};
  if (const std::optional<Index> count = parse_count(words[column])) return *count;
  throw CellError{column, fmt::format("{} is not {}", excerpt(words[column]), what)};
}

void add_counted_face(Words words, Index first, MeshPiece& piece) {
  piece.corners.clear();
  const Index count = count_at(words, first, "a number of corners");
  for (Index corner = 0; corner < count; ++corner)
    piece.corners.push_back(count_at(words, first + 1 + corner, "the number of a vertex"));
  piece.faces.add(piece.corners);
}

std::unique_ptr<Source> open_text_vertices(File file, MeshGrammar grammar, const std::vector<Index>& axes,
                                           const Team& team) {
  const Pieces pieces(file, grammar);
  std::vector<BlockStart> blocks = pieces.skim(team);
  const auto ending_of = [&](Index block) -> Index {
    const std::optional<bool> has_ended = pieces.parse(blocks[block], blocks[block + 1], true).has_ended;
    return has_ended ? *has_ended : -1;
  };
  std::vector<Index> endings = team.gather(file.name(), std::ssize(blocks) - 1, ending_of);
  std::erase(endings, -1);
  grammar.check_end(blocks.back().row, !endings.empty() && endings.back() == 1);
  for (BlockStart& block : blocks) block.row = std::min(block.row, grammar.most_vertices);
  return std::make_unique<TextVertices>(std::move(file), blocks, std::move(grammar), axes);
}

Faces parse_text_faces(const File& file, const MeshGrammar& grammar, const Team& team) {
  const Pieces pieces(file, grammar);
  const std::vector<BlockStart> blocks = pieces.skim(team);
  Faces faces = parse_blocks_of_faces(file, std::ssize(blocks) - 1, team, [&](Index block) {
    return pieces.parse(blocks[block], blocks[block + 1], false).faces;
  });
  grammar.check_end(blocks.back().row, true);
  return faces;
}

bool has_line(const File& file, const MeshGrammar& grammar, const std::function<bool(Words)>& is_wanted,
              const Team& team) {
  const Pieces pieces(file, grammar);
  const Range own = team.share(pieces.count());
  bool is_found = false;
  for (Index piece = own.end; piece-- > own.begin && !is_found;) {
    for_each_line(file, pieces.bytes_of(piece), [&](Words words) {
      is_found = is_wanted(words);
      return !is_found;
    });
  }
  return is_found;
}

}  // namespace rankfold::io
