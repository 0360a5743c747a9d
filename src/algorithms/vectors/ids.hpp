#pragma once

// Outputs that name rows by their ids. They are staged as arrays of row numbers, and become tables at the end.

#include "algorithms/vectors/row_values.hpp"

namespace rankfold::algorithms {

class Ids;

/// Collective. `given` may be the name of a column of the files of `vectors`. Null if there are none.
std::shared_ptr<Ids> open_ids(Job& job, const Input& given, const std::string& role, const Input& vectors, Index rows);
/// Collective, and only once all inputs are open. It checks that they are as many as the rows.
void load_ids(Job& job, const std::shared_ptr<Ids>& ids, const io::Source& vectors, Index rows);

/// Throws if there are ids, but no output that could show them.
void require_table(const Input& ids, const char* option, std::initializer_list<Output> outputs);

/// What an output with an int64 for each row says.
enum class RowResult {
  kept_row,  ///< which the table gives only where it is another
  group,     ///< its least row
  cluster,
};

/// Collective. Such an output, which is a table if it can be and there are ids.
io::Sink* output_for_rows(Job& job, const Output& output, OutputPlan plan, RowResult result,
                          const std::shared_ptr<Ids>& ids);

/// Where matches go: their rows, as pairs or as lists; and their scores, which a table needs too.
struct MatchSinks {
  io::Sink* rows = nullptr;
  std::vector<io::Sink*> scores;
  std::vector<std::shared_ptr<io::Sink>> owned;
};

struct MatchIds {
  std::shared_ptr<Ids> of_probes, of_gallery;
};

/// Collective. `rows` are (pairs, 2) and have the role "pairs", or else are (probes, top).
MatchSinks output_for_matches(Job& job, const Output& rows, const OutputPlan& of_rows, const Output& scores,
                              const OutputPlan& of_scores, const MatchIds& ids);

}  // namespace rankfold::algorithms
