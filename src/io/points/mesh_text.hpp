#pragma once

// A mesh in text is cut into pieces, which ranks and threads parse apart. A skim first counts the lines that give a
// later one its meaning.

#include "io/lines/cells.hpp"
#include "io/points/mesh.hpp"
#include "io/rows.hpp"

namespace rankfold::io {

using Words = std::span<const std::string_view>;

/// What a parser knows as it goes through a piece.
struct MeshPiece {
  /// The counted lines before this one, in the whole file.
  Index counted = 0;
  Faces faces;
  std::vector<Index> corners;
  /// For STL: the first vertex that is in no facet, and whether the latest solid has ended, if the piece says.
  Index first_loose = counted;
  std::optional<bool> has_ended;
};

struct MeshGrammar {
  Index origin = 0;
  /// The first `most_vertices` lines that count are vertices, with x as this word.
  std::function<bool(Words)> counts = [](Words) { return true; };
  Index most_vertices = element_limit, x_word = 0;
  /// For each line that is no vertex. It may throw a CellError.
  std::function<void(Words, MeshPiece&)> take;
  /// Whether a piece may end with this line.
  std::function<bool(Words)> may_end = [](Words) { return true; };
  /// Throws if the file was cut short.
  std::function<void(Index counted, bool has_ended)> check_end = [](Index, bool) {};
};

/// Collective. It checks every line.
std::unique_ptr<Source> open_text_vertices(File file, MeshGrammar grammar, const std::vector<Index>& axes,
                                           const Team& team);
/// Collective. This rank's run of them.
Faces parse_text_faces(const File& file, const MeshGrammar& grammar, const Team& team);
/// Whether this rank's share has such a line. It looks from the end, where faces are.
bool has_line(const File& file, const MeshGrammar& grammar, const std::function<bool(Words)>& is_wanted,
              const Team& team);

/// Shows `take` the words of each line in `bytes` that has any before a `#`, until it returns false. A backslash
/// continues a line. A CellError becomes an InputError that names the line. Returns the offset after the last.
Index for_each_line(const File& file, Range bytes, const std::function<bool(Words)>& take);

Index count_at(Words words, Index column, const char* what);
/// Adds a face that is written as the number of its corners, from word `first` on, and then their rows.
void add_counted_face(Words words, Index first, MeshPiece& piece);

}  // namespace rankfold::io
