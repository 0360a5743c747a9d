#pragma once

// Inputs that have a value for each row of some vectors: labels, masks and ids. Every rank holds all of one.

#include <unordered_map>

#include "pipeline/job.hpp"

namespace rankfold::algorithms {

/// A column of whole numbers or of text.
class RowValues {
 public:
  /// Collective. It may be absent.
  RowValues(Job& job, const Input& input, const std::string& role, Index rows, bool takes_booleans = false);

  explicit operator bool() const { return source_ != nullptr; }
  const std::shared_ptr<const io::Source>& source() const { return source_; }
  bool is_text() const { return is_text_; }

  /// Throws unless it is absent, or has a value for each of the rows.
  void check(const io::Source& vectors, Index rows, const char* what) const;

  using Codes = std::unordered_map<std::string, Index>;
  /// Collective. Texts are numbered by `codes`, which gains the new ones.
  std::vector<Index> integers(Job& job, Codes& codes) const;
  /// Collective.
  std::vector<bool> booleans(Job& job) const;
  /// Shows `take` each row's text. It must come from files.
  void for_each_text(const std::function<void(std::string&&)>& take) const;

 private:
  std::shared_ptr<const io::Source> source_;
  bool is_text_;
};

/// Whether a row of NaN stands for a vector that is missing.
bool may_have_nulls(const io::Source& vectors, bool skips_nan);

/// Collective. A pass that finds those rows, and refuses any other that is not finite. It says so if there are some.
std::vector<bool> find_nulls(Job& job, const io::Source& vectors, Index rows, Index dims);

}  // namespace rankfold::algorithms
